from functools import cache
from pathlib import Path

import pytest

pytest.register_assert_rewrite("comparison", "driver")

from checkpoints import MODELS  # noqa: E402
from driver import Plan, call  # noqa: E402


@pytest.fixture(scope="session")
def compile_plan(tmp_path_factory):
    """compile_plan(a fixture's name or a folder, *attnc's flags) is a Plan, made once."""

    @cache
    def compile_once(model, *flags):
        path = tmp_path_factory.mktemp("plan") / "plan.bin"
        call("attnc", MODELS / model, *flags, "-o", path)
        return Plan(path, flags[flags.index("--ranks") + 1] if "--ranks" in flags else 1)

    return compile_once


@pytest.fixture(scope="session", params=["best", "avx2", "reference"])
def isa_flags(request):
    """The kernels that a user gets, those for older x86 processors, and the plain ones."""
    if request.param == "avx2" and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    return () if request.param == "best" else ("--isa", request.param)
