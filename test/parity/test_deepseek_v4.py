"""DeepSeek V4 beyond test_families.py: its formats, its cache, and what it refuses."""

import json
import struct

import numpy as np
import pytest
from checkpoints import write_variant
from comparison import assert_far, row_errors
from driver import F32, call
from families import read_case
from test_experts import compile_noisily

PUBLISHED = "../families/deepseek-v4"
CASE = read_case("deepseek-v4")


def test_experts_keep_their_four_bits_and_fp8_becomes_q8(compile_plan):
    plan = compile_plan(PUBLISHED)
    types = {entry["type"] for entry in json.loads(plan.call("--info", "--json"))["weights"]}
    assert types == {"fp4", "q8", "f32"}
    errors = row_errors(plan.run(CASE.prompt, 1).logits, CASE.logits[: len(CASE.prompt)])
    assert np.median(errors) < 0.1


@pytest.mark.parametrize(
    "setting",
    ["sliding_window=21", "index_topk=9", "swiglu_limit=10", "hc_sinkhorn_iters=1", "hc_eps=0.02"],
)
def test_the_fixture_would_show_a_wrong_setting(compile_plan, setting):
    run = compile_plan(PUBLISHED, *F32, "--set", setting).run(CASE.prompt, 1)
    assert_far(run.logits, CASE.logits[: len(CASE.prompt)])


@pytest.mark.parametrize("cache", ["f16", "q8"])
def test_guesses_are_taken_back_across_the_ends_of_pools(compile_plan, cache):
    plan, prompt = compile_plan(PUBLISHED, "--kv-type", cache), CASE.random_tokens(100)
    sampling = ("--temperature", 1, "--seed", 5)
    _, expected = plan.generate(prompt, 170, *sampling, "--no-speculation")
    draft = compile_plan(PUBLISHED, "--weight-type", "q4").path
    report, found = plan.generate(prompt, 170, *sampling, "--draft", draft)
    np.testing.assert_array_equal(found, expected)
    assert report["timings"]["drafted_tokens"] > report["timings"]["accepted_tokens"] > 0


def test_only_pooled_entries_grow_with_the_context(compile_plan):
    plan = compile_plan(PUBLISHED)
    short, long = (
        plan.generate(CASE.random_tokens(length), 1, "--chunk", 64)[0]["peak_kv_bytes"]
        for length in (512, 1536)
    )
    # In f16: two layers of entries of 32 and indexer keys of 16 for every 4 tokens, and one layer
    # whose page of 64 tokens has room for two entries.
    assert long - short == 1024 * 2 * (32 + 16) * 2 // 4 + 16 * 2 * 32 * 2


def test_the_plan_says_what_each_layer_sees(compile_plan):
    info = compile_plan(PUBLISHED).call("--info")
    assert "swa (window 20); f16 cache, keys of 32 that are also values\n" in info
    assert "swa (window 20) and pools of 128; f16 cache" in info
    assert "swa (window 20) and 8 pools of 4; f16 cache, keys of 32" in info
    assert "; f16 indexer keys of 16" in info
    launches = call("attnc", CASE.folder, "--emit", "plan")
    assert launches.count("plan.tied_attention ") == 4
    assert "plan.rms_norm" in launches and "plan.gate " not in launches


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"compress_ratios": [0, 4, 64, 4]}, "expected 0, 4 or 128"),
        ({"compress_ratios": [0, 4]}, "one for each of the 4 layers"),
        ({"layer_types": ["full_attention"] * 4}, "expected sliding_attention"),
        ({"mlp_layer_types": ["dense"] * 4}, "expected hash_moe or moe"),
        ({"compress_rate_hca": 96}, "expected a power of two"),
        ({"num_key_value_heads": 2}, "only 1 is supported"),
        ({"n_shared_experts": 2}, "only 1 is supported"),
        ({"n_group": 2}, "only 1 is supported"),
        ({"norm_topk_prob": False}, "only true is supported"),
        ({"attention_bias": True}, "only false is supported"),
        ({"scoring_func": "softmax"}, "expected sqrtsoftplus or sigmoid"),
        ({"swiglu_limit": 0}, "expected"),
        ({"hc_mult": 9}, "8"),
        ({"o_groups": 3}, "a divisor of the heads' 128 values"),
        ({"qk_rope_head_dim": 7}, "an even number"),
        ({"index_head_dim": 4}, "at least the 8 entries"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "only RoPE of the kinds"),
    ],
)
def test_settings_are_refused_by_name(tmp_path, keys, message):
    status, errors = compile_noisily(write_variant(tmp_path, PUBLISHED, **keys))
    assert status == 1 and message in errors and next(iter(keys)) in errors, errors


def test_a_negative_expert_is_refused(tmp_path):
    path = write_variant(tmp_path, PUBLISHED) / "model.safetensors"
    data = bytearray(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    offset = json.loads(data[8:start])["layers.1.ffn.gate.tid2eid"]["data_offsets"][0]
    struct.pack_into("<q", data, start + offset, -1)
    path.unlink()
    path.write_bytes(data)
    status, errors = compile_noisily(tmp_path)
    assert status == 1 and "'layers.1.ffn.gate.tid2eid' has the value -1" in errors
