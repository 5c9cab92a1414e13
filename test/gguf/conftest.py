import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "parity"))
pytest.register_assert_rewrite("comparison", "driver")

from driver import Plan, call  # noqa: E402


@pytest.fixture
def compile_file(tmp_path_factory):
    """compile_file(a path or a Model, *attnc's flags) is a Plan."""

    def compile_one(model, *flags):
        folder = tmp_path_factory.mktemp("plan")
        source = model if isinstance(model, Path) else model.write(folder / "model.gguf")
        call("attnc", source, "-t", 1, *flags, "-o", folder / "plan.bin")
        return Plan(folder / "plan.bin")

    return compile_one
