"""Qwen3.5 and Qwen3-Next. test_families.py compares their logits with transformers'."""

import json
import re
import subprocess

import numpy as np
import pytest
from checkpoints import MODELS, write_variant
from comparison import assert_close, assert_far
from driver import F32, GREEDY, TOOLS, call
from families import read_case

DENSE = read_case("qwen3.5")
PREDICTOR = MODELS.parent / "predictors/qwen3.5-moe"
# Three heads of 32 x 64, and two earlier inputs for each of the convolution's 256 channels.
STATE_BYTES = 4 * (3 * 32 * 64 + 2 * 256)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("attn_output_gate", False),
        ("output_gate_type", "sigmoid"),
        ("mtp_use_dedicated_embeddings", True),
        ("mtp_num_hidden_layers", 2),
        ("linear_key_head_dim", 24),
        ("linear_value_head_dim", 272),
        ("linear_num_key_heads", 2),
        ("linear_conv_kernel_dim", 17),
        ("layer_types", ["linear_attention", "sliding_attention", "full_attention"]),
    ],
)
def test_unsupported_settings_are_refused_by_name(tmp_path, key, value):
    folder = write_variant(tmp_path / "model", DENSE.folder, **{key: value})
    done = subprocess.run([TOOLS / "attnc", folder, "--explain"], capture_output=True, text=True)
    assert done.returncode == 1
    assert key in done.stderr


def test_info_and_explain_give_the_size_of_the_state(compile_plan):
    plan = compile_plan(DENSE.folder, "-O2", *F32)
    layers = json.loads(plan.call("--info", "--json"))["layers"]
    assert [layer["state_bytes"] for layer in layers] == [STATE_BYTES, 0, STATE_BYTES]
    assert "of f32 state, 3 heads of 32 x 64" in plan.call("--info")
    assert "of recurrent state, whatever the context" in call("attnc", DENSE.folder, "--explain")


def test_the_mixer_is_four_launches():
    plan = call("attnc", DENSE.folder, "--emit", "plan")
    mixer = ["linear", "causal_conv", "delta_rule", "linear"]
    launches = re.findall(r"plan\.(?!program|slot|view)(\w+) ", plan)
    assert launches[:9] == ["embed", *mixer, "linear", "linear", "linear", "rope_table"]


def test_memory_does_not_grow_without_attention(compile_plan, tmp_path):
    only = {"num_hidden_layers": 1, "layer_types": ["linear_attention"]}
    plan = compile_plan(write_variant(tmp_path / "model", DENSE.folder, **only))
    reports = [plan.generate(DENSE.random_tokens(count), 40)[0] for count in (1500, 4000)]
    short, long = (report["peak_kv_bytes"] for report in reports)
    assert STATE_BYTES < short == long


@pytest.mark.parametrize(
    "sparse", [("--sliding-window", 32), ("--moba", "block_size=16,top_k=3")], ids=["swa", "moba"]
)
def test_sparse_attention_applies_to_the_other_layers(compile_plan, sparse):
    """Both see all of the first 32 tokens."""
    logits = compile_plan(DENSE.folder, *F32, *sparse).run(DENSE.prompt, 1).logits
    assert_close(logits[:32], DENSE.logits[:32])
    assert_far(logits, DENSE.logits[: len(logits)])


def test_the_prediction_layer_guesses_and_changes_no_bit(compile_plan):
    plan, prompt = compile_plan(PREDICTOR), list(range(3, 50))
    without = compile_plan(PREDICTOR, "--set", "mtp_num_hidden_layers=0")
    assert "predictor" in plan.call("--info")
    assert "predictor" not in without.call("--info")
    run = plan.run(prompt, 60)
    assert run.report["timings"]["accepted_tokens"] > 0
    np.testing.assert_array_equal(run.logits, without.run(prompt, 60, "--no-speculation").logits)


def test_a_recurrent_model_is_a_draft(compile_plan):
    plan, draft = (
        compile_plan(DENSE.folder, *F32),
        compile_plan(DENSE.folder, "--weight-type", "q4"),
    )
    run = plan.run(DENSE.prompt, len(DENSE.continuation), "--draft", draft.path, sampling=GREEDY)
    assert_close(run.logits, DENSE.logits)
    assert run.report["timings"]["accepted_tokens"] > 0


@pytest.mark.parametrize(("experts", "steps"), [(32, 8), (64, 4), (256, 2)])
def test_the_default_chunk_grows_with_the_experts(compile_plan, experts, steps):
    """Two are active, and each should get 16 tokens of a step."""
    plan = compile_plan(PREDICTOR, "--random-weights", "--set", f"num_experts={experts}")
    flags = ["--bench-prefill=2048", "--bench-decode=0", "--bench-repeat=1", "--threads=1"]
    command = [TOOLS / "attn-rt", plan.path, "--bench", "--profile", *flags]
    profile = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.search(rf"^Embed +{steps} ", profile, re.MULTILINE)
