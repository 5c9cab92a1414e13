"""GGUF files by name and by path, through the front ends that keep plans."""

import json
import sys

import pytest
from gguf_files import CONVERTED, read_converted, read_reference
from loopback import serve
from mock_hub import NAME
from user import TOOLS

TOKENS, LOGITS = read_reference("llama")
PROMPT, CONTINUATION = TOKENS[:24], TOKENS[24:]
EXACT = ("--weight-type", "f32", "--kv-type", "f32")


def generate(user, model, **variables):
    flags = ("--tokens", ",".join(map(str, PROMPT)), "-n", len(CONTINUATION), "--temperature", 0)
    return json.loads(user.run("attn-rt", model, *EXACT, *flags, "--json", **variables))["tokens"]


@pytest.fixture
def parts(tmp_path):
    read_converted("llama").write(tmp_path / "Tiny-BF16.gguf", split_max_tensors=20)
    return sorted(tmp_path.glob("*.gguf"))


@pytest.fixture
def files(parts):
    others = ["tiny.q8_0.gguf", "Tiny-Q4_K_M.gguf", "Tiny-UD-Q4_K_M.gguf", "mmproj-BF16.gguf"]
    whole = dict.fromkeys(others, (CONVERTED / "llama.gguf").read_bytes())
    return whole | {f"BF16/{part.name}": part.read_bytes() for part in parts}


def test_a_tag_brings_the_parts_of_one_file(user, hub, parts):
    assert generate(user, f"{NAME}:bf16") == CONTINUATION
    assert hub.fetched() == [f"BF16/{part.name}" for part in parts]
    assert generate(user, f"{NAME}:BF16", HF_HUB_OFFLINE=1) == CONTINUATION
    assert "has to be downloaded" in user.fails(
        "attn-rt", f"{NAME}:Q8_0", "--info", HF_HUB_OFFLINE=1
    )
    assert user.run("attnc", f"{NAME}:Q8_0", "--download").endswith("/tiny.q8_0.gguf\n")


def test_a_tag_must_leave_one_file(user, hub):
    said = user.fails("attnc", f"{NAME}:Q4_K_M", "--download")
    assert "more than one" in said
    assert "one of Tiny-Q4_K_M.gguf, Tiny-UD-Q4_K_M.gguf\n" in said
    said = user.fails("attnc", f"{NAME}:Q4_K", "--download")
    assert "no GGUF file is for Q4_K" in said
    assert not hub.fetched()
    user.run("attnc", f"{NAME}:Tiny-Q4_K_M.gguf", "--download")
    assert hub.fetched() == ["Tiny-Q4_K_M.gguf"]


def test_a_kept_plan_follows_every_part(user, parts):
    plan, _ = user.keep(parts[0])
    assert user.keep(parts[0]) == (plan, False)
    parts[-1].write_bytes(parts[-1].read_bytes())
    assert user.keep(parts[0])[1]


def test_python_and_the_server_take_a_file(user, monkeypatch):
    path = user.home / "sha256-0123"  # as Ollama names them
    path.write_bytes((CONVERTED / "llama.gguf").read_bytes())
    options = {"max_tokens": len(CONTINUATION), "temperature": 0}
    program = f"""import attn_rt
model = attn_rt.Model({str(path)!r}, weight_type="f32", kv_type="f32", threads=1)
print(model.generate({PROMPT}, **{options}).tokens)"""
    printed = user.run(sys.executable, "-c", program, PYTHONPATH=TOOLS.parent / "python")
    assert json.loads(printed) == CONTINUATION
    monkeypatch.setenv("ATTNC_PLAN_CACHE", str(user.plan_cache))
    with serve(TOOLS / "attn-serve", path, *EXACT) as complete:
        answer = complete(prompt=PROMPT, **options)
    assert answer["model"] == path.name
    assert answer["usage"]["completion_tokens"] == len(CONTINUATION)
