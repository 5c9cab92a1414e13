import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "parity"))

from checkpoints import write_variant  # noqa: E402
from driver import F32, TOOLS, call  # noqa: E402

# The module that was built with the tools, for these tests and for the programs that they start.
os.environ["PYTHONPATH"] = str(TOOLS.parent / "python")
sys.path.insert(0, os.environ["PYTHONPATH"])

TEMPLATE = (
    "{{ bos_token }}{{ mood }}{{ reasoning_effort }}{{ verbosity }}{{ tools | tojson if tools }}"
    "{% for m in messages %}"
    "{{ raise_exception('no robots') if m.role == 'robot' }}[{{ m.role }}]{{ m.content }};"
    "{% endfor %}"
    "{{ '[assistant]' if add_generation_prompt }}"
)


@pytest.fixture(scope="session")
def plan(tmp_path_factory):
    """The fixture llama3.1 in f32, with its tokenizer and a chat template."""
    folder = write_variant(tmp_path_factory.mktemp("model"), "llama3.1")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    call("attnc", folder, *F32, "-o", folder / "plan.bin")
    return folder / "plan.bin"
