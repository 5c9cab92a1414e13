"""Merged adapters against what scripts/fixtures/make_adapters.py recorded from PEFT."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from checkpoints import MODELS, read_tensors, write_tensors, write_variant
from comparison import assert_close, assert_far
from driver import F32, TOOLS, Plan, call
from safetensors.numpy import load_file

FIXTURES = MODELS.parent
ADAPTERS = FIXTURES / "adapters"
NAMES = sorted(folder.name for folder in ADAPTERS.iterdir())
WEIGHTS = "adapter_model.safetensors"
QUERY = "base_model.model.model.layers.0.self_attn.q_proj"


class Recorded:
    def __init__(self, name):
        reference = json.loads((ADAPTERS / name / "reference.json").read_text())
        self.base, self.prompt = FIXTURES / reference["base"], reference["prompt"]
        self.logits = np.load(ADAPTERS / name / "logits.npy")
        self.flags = ["--lora", ADAPTERS / reference["after"]] if reference["after"] else []
        self.flags += ["--lora", f"{ADAPTERS / name}:{reference['scale']}"]

    def run(self, folder, *arguments):
        call("attnc", *arguments, "-t", 1, "-o", folder / "plan.bin")
        return Plan(folder / "plan.bin").run(self.prompt, 1).logits[-len(self.logits) :]


def variant(folder, name="plain", change=None, **keys):
    """A copy of an adapter, with `keys` added to its config and `change` done to its tensors."""
    folder.mkdir()
    config = json.loads((ADAPTERS / name / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps(config | keys))
    tensors = load_file(ADAPTERS / name / WEIGHTS)
    if change:
        change(tensors)
    write_tensors(folder / WEIGHTS, tensors)
    return folder


def refusal(*arguments):
    done = subprocess.run([TOOLS / "attnc", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode in (1, 2), done.stderr
    return done.stderr


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", NAMES)
def test_logits_match(tmp_path, name, level):
    case = Recorded(name)
    assert_close(case.run(tmp_path, case.base, level, *F32, *case.flags), case.logits)


@pytest.mark.parametrize("name", ["second", "more-tokens", "experts"])
def test_emitted_ir_takes_the_same_adapters(tmp_path, name):
    case, ir = Recorded(name), tmp_path / "model.mlir"
    call("attnc", case.base, *F32, *case.flags, "--emit", "attn", "-o", ir)
    assert_close(case.run(tmp_path, ir, "--checkpoint", case.base, *case.flags), case.logits)
    assert "name them with --lora" in refusal(ir, "--explain")


def test_a_scale_of_zero_gives_the_base(tmp_path):
    case = Recorded("plain")
    base = case.run(tmp_path, case.base, *F32)
    assert_far(base, case.logits)
    assert (case.run(tmp_path, case.base, *F32, "--lora", f"{ADAPTERS}/plain:0") == base).all()


def test_merging_comes_before_rounding(tmp_path):
    """So the plan is that of a checkpoint that was merged in full precision."""
    tensors = read_tensors("llama3.1")

    def make_exact(factors):
        for name in [name for name in factors if "lora_A" in name]:
            down, up = factors[name], factors[name.replace("lora_A", "lora_B")]
            down[:], up[:] = np.round(down * 256) / 256, np.round(up * 256) / 256
            up[:, 1:] = 0
            tensors[name.removeprefix("base_model.model.").replace(".lora_A", "")] += 2 * up @ down

    adapter = variant(tmp_path / "adapter", change=make_exact, lora_alpha=6)
    merged = write_variant(tmp_path / "merged", "llama3.1")
    (merged / "model.safetensors").unlink()
    write_tensors(merged / "model.safetensors", tensors)
    for kind in ("bf16", "q8", "q4"):
        flags = ("--weight-type", kind, "-o")
        call("attnc", merged, *flags, tmp_path / "expected.bin")
        call("attnc", MODELS / "llama3.1", "--lora", adapter, *flags, tmp_path / "actual.bin")
        assert (tmp_path / "actual.bin").read_bytes() == (tmp_path / "expected.bin").read_bytes()


def test_a_quantised_matrix_that_is_changed_cannot_keep_its_codes(tmp_path):
    case, ir = Recorded("plain"), tmp_path / "model.mlir"
    text = call("attnc", case.base, "-O0", *case.flags, "--emit", "attn")
    ir.write_text(text.replace(", bf16>", ", int4>"))
    text = call("attnc", ir, "-O0", "--checkpoint", case.base, *case.flags, "--emit", "attn")
    adapted = set(re.findall(r"(%\w+) = attn.adapt", text))
    packs = re.findall(r"attn.pack (%\w+) .*, (\w+)>$", text, re.MULTILINE)
    assert {(value in adapted, kind) for value, kind in packs} == {(True, "q8"), (False, "int4")}


def test_each_expert_may_have_factors_of_its_own(tmp_path):
    """As PEFT saved them before transformers 5 fused the experts."""

    def part(tensors):
        for name in [name for name in tensors if name.endswith("experts.lora_A.weight")]:
            down, up = tensors.pop(name), tensors.pop(name.replace("lora_A", "lora_B"))
            experts = len(down) // 3
            module = name.removesuffix(".lora_A.weight").replace(".mlp.", ".block_sparse_moe.")
            for e in range(experts):
                tensors[f"{module}.{e}.w2.lora_A.weight"] = down[3 * e : 3 * e + 3]
                tensors[f"{module}.{e}.w2.lora_B.weight"] = up[:, e::experts]

    case = Recorded("expert-outputs")
    old = variant(tmp_path / "old", "expert-outputs", part, target_parameters=None)
    assert_close(case.run(tmp_path, case.base, *F32, "--lora", old), case.logits)


def test_a_large_embedding_is_read_in_parts(tmp_path):
    rng = np.random.default_rng(0)
    table, head = rng.normal(size=(2, 5000, 41))
    down, up = rng.normal(size=(3, 5000)), rng.normal(size=(41, 3))

    def adapter(name, tensors):
        named = {f"base_model.model.{key}": value for key, value in tensors.items()}
        named["base_model.model.lm_head.weight"] = head
        return variant(tmp_path / name, change=lambda old: (old.clear(), old.update(named)))

    module = "model.embed_tokens"
    factors = {f"{module}.lora_embedding_A": down, f"{module}.lora_embedding_B": up}
    apart = adapter("apart", {f"{module}.base_layer.weight": table} | factors)
    summed = adapter("summed", {f"{module}.weight": table + 5 / 3 * (up @ down).T})
    case = Recorded("embeddings")
    case.prompt[-3:] = [4999, 17, 4100]
    assert_close(*(case.run(tmp_path, case.base, *F32, "--lora", a) for a in (apart, summed)))


def test_an_adapter_alone_finds_its_base(tmp_path):
    case = Recorded("plain")
    adapter = variant(tmp_path / "tuned", base_model_name_or_path=str(case.base))
    assert_close(case.run(tmp_path, adapter, *F32), case.logits)
    assert_close(
        case.run(tmp_path, ADAPTERS / "plain", "--checkpoint", case.base, *F32), case.logits
    )
    second = Recorded("second")
    assert_close(second.run(tmp_path, adapter, *F32, *second.flags[2:]), second.logits)
    assert "give the base with --checkpoint" in refusal(ADAPTERS / "plain", "--explain")


def test_an_adapter_brings_its_tokens_and_its_template(tmp_path):
    base, adapter = MODELS / "llama3.1", variant(tmp_path / "tuned")
    shutil.copy(base / "tokenizer.json", adapter)
    config = json.loads((base / "tokenizer_config.json").read_text())
    (adapter / "tokenizer_config.json").write_text(json.dumps(config | {"pad_token": "<pad>"}))
    (adapter / "chat_template.jinja").write_text("{{ pad_token if messages }}")
    call("attnc", base, "--lora", adapter, "-o", tmp_path / "plan.bin")
    assert len(Plan(tmp_path / "plan.bin").call("--chat", "-p", "Hi", "--tokenize").split(",")) == 1


def put(name, *shape, value=0.0):
    return lambda tensors: tensors.update({name: np.full(shape, value)})


@pytest.mark.parametrize(
    ("keys", "change", "says"),
    [
        ({"peft_type": "IA3"}, None, "'peft_type' is \"IA3\""),
        ({"task_type": "SEQ_CLS"}, None, "'task_type'"),
        ({"init_lora_weights": "pissa"}, None, "'init_lora_weights' is \"pissa\""),
        ({"layer_replication": [[0, 2]]}, None, "'layer_replication'"),
        ({"trainable_token_indices": [1]}, None, "'trainable_token_indices'"),
        ({"of_the_future": True}, None, "'of_the_future' is true; that setting is not supported"),
        ({"rank_pattern": {"(": 2}}, None, "rank_pattern"),
        ({"r": 4}, None, "has shape [3, 64]; expected [4, 64]"),
        ({"use_dora": True}, None, "should have magnitudes"),
        ({}, lambda tensors: tensors.clear(), "it has no tensor"),
        ({}, lambda tensors: tensors.pop(f"{QUERY}.lora_B.weight"), "lacks one of its two factors"),
        ({}, put(f"{QUERY}.lora_E", 3), f"no place for tensor '{QUERY}.lora_E'"),
        ({}, put(f"{QUERY}.lora_B.bias", 64), "no place for tensor"),
        ({}, put("base_model.model.score.weight", 2, 64), "no place for tensor"),
        ({}, put("base_model.model.model.norm.weight", 63), "has shape [63]; expected [64]"),
        ({}, put(f"{QUERY}.lora_A.weight", 3, 64, value=np.nan), "weights must be finite"),
        ({"lora_alpha": 1e9}, None, "which the weight type cannot hold"),
        (
            {"modules_to_save": ["embed_tokens"]},
            put("base_model.model.model.embed_tokens.weight", 340, 64),
            "has 340 tokens and the model has 331",
        ),
    ],
)
def test_nothing_in_an_adapter_is_ignored(tmp_path, keys, change, says):
    adapter = variant(tmp_path / "adapter", change=change, **keys)
    flags = ("--weight-type", "f16", "-o", tmp_path / "plan.bin")
    assert says in refusal(MODELS / "llama3.1", "--lora", adapter, *flags)


@pytest.mark.parametrize(
    ("adapters", "says"),
    [
        (["plain:half"], "expected DIR, or DIR:SCALE"),
        (["plain:inf"], "expected DIR, or DIR:SCALE"),
        (["../models/qwen3"], "no adapter_config.json is there"),
        (["plain"] * 8, "the limit is 7"),
        (["scaled", "scaled"], "would undo what an earlier adapter does"),
        (["experts"], "no place for tensor"),
    ],
)
def test_a_wrong_adapter_is_refused(adapters, says):
    flags = [word for name in adapters for word in ("--lora", f"{ADAPTERS}/{name}")]
    assert says in refusal(MODELS / "llama3.1", *flags, "--explain")
