"""MLA and DSA beyond test_transformers.py: chunks, windows, MoBA, batches and FP8."""

import json
import random

import numpy as np
import pytest
from checkpoints import (
    LATENT_NAMES,
    random_tokens,
    read_config,
    read_reference,
    read_tensors,
    write_tensors,
    write_variant,
)
from comparison import assert_close, assert_far, assert_follows
from driver import F32, GREEDY, LEVELS, around, call
from formula import Formula, Moba
from test_experts import FP8_CONFIG, compile_noisily, save, to_fp8

MLA, DSA = "deepseek-v3", "deepseek-v3.2"  # of 3 layers each


@pytest.mark.parametrize("chunk", [1, 5, 64])
@pytest.mark.parametrize("name", LATENT_NAMES)
def test_any_chunk_matches_transformers(compile_plan, name, chunk):
    prompt, _, logits = read_reference(name)
    run = compile_plan(name, "-O2", *F32).run(prompt, 1, "--chunk", chunk)
    assert_close(run.logits, logits[: len(prompt)])


@pytest.mark.parametrize("name", [MLA, DSA])
def test_across_the_splits_of_the_keys(compile_plan, name):
    plan = compile_plan(name, "-O2", *F32)
    assert_follows(Formula(name), plan.run(random_tokens(name, 500), 40, "--chunk", 200))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("top_k", [1, 64, 65])
def test_the_indexer_keeps_top_k(compile_plan, level, top_k):
    run = compile_plan(DSA, level, *F32, "--set", f"index_topk={top_k}").run(
        random_tokens(DSA, 90), 50
    )
    formula = Formula(DSA)
    formula.config = formula.config | {"index_topk": top_k}
    assert_follows(formula, run)
    formula.config = formula.config | {"index_topk": top_k + 1}
    assert_far(formula.logits(run.tokens), run.logits)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("window", [1, 17, 64, 65])
@pytest.mark.parametrize("name", [MLA, DSA])
def test_windows(compile_plan, name, window, level):
    plan = compile_plan(name, level, *F32, "--sliding-window", window)
    formula, tokens = Formula(name, (window,) * 3), random_tokens(name, 150)
    expected, lengths = formula.logits(tokens), around(window, 128)
    assert_close(plan.last_logits(tokens, lengths), expected[[n - 1 for n in lengths]])
    assert_follows(formula, plan.run(tokens, 50, "--chunk", 70))
    assert_far(Formula(name, (window + 1,) * 3).logits(tokens), expected)


MIXED = {
    "layer_types": {
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        "sliding_window": 30,
    },
    "fastdeploy": {"window_attn_skip_freq": [1, 0, 1], "sliding_window": [30, 0]},
    "fastdeploy-theta": {
        "window_attn_skip_freq": [1, 0, 1],
        "sliding_window": 30,
        "swa_rope_theta": 200,
    },
}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("spelling", MIXED)
@pytest.mark.parametrize("name", [MLA, DSA])
def test_sliding_and_full_layers_mix(compile_plan, tmp_path, name, spelling, level):
    theta = MIXED[spelling].get("swa_rope_theta")
    plan = compile_plan(write_variant(tmp_path / "model", name, **MIXED[spelling]), level, *F32)
    run = plan.run(random_tokens(name, 100), 40)
    assert_follows(Formula(name, (30, None, 30), window_theta=theta), run)
    ignored = Formula(name, (30, None, 30) if theta else None)
    assert_far(ignored.logits(run.tokens), run.logits)


@pytest.mark.parametrize("name", [MLA, DSA])
def test_memory_under_a_window_is_constant(compile_plan, name):
    def peak(length, *flags):
        report, _ = compile_plan(name, *flags).generate(
            random_tokens(name, length), 1, "--chunk", 64
        )
        return report["peak_kv_bytes"]

    assert peak(192, "--sliding-window", 40) == peak(512, "--sliding-window", 40) < peak(512) / 2


def test_the_cache_holds_only_the_latent_and_the_rope_key(compile_plan):
    config, plan = read_config(MLA), compile_plan(MLA, *F32)
    report, _ = plan.generate(random_tokens(MLA, 128), 1)
    assert report["peak_kv_bytes"] == 128 * 3 * 4 * (
        config["kv_lora_rank"] + config["qk_rope_head_dim"]
    )


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("keys", [{}, {"share": "head"}, {"decode_top_k": 0}], ids=json.dumps)
@pytest.mark.parametrize("name", [MLA, "deepseek-v2"])
def test_moba(compile_plan, isa_flags, tmp_path, name, keys, level):
    keys = keys | {"block_size": 16, "top_k": 5}
    plan = compile_plan(write_variant(tmp_path / "model", name, moba=keys), level, *F32)
    run = plan.run(random_tokens(name, 150), 30, *isa_flags)
    assert_follows(Formula(name, moba=Moba(**keys)), run)
    assert_far(Formula(name).logits(run.tokens), run.logits)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_moba_with_a_gate(compile_plan, tmp_path, level):
    keys, config = {"block_size": 16, "top_k": 5}, read_config(MLA)
    shape = (1, 16, config["kv_lora_rank"] + config["qk_rope_head_dim"])
    gate = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    folder = write_variant(tmp_path / "model", MLA, moba=keys | {"gate": "gate.safetensors"})
    write_tensors(folder / "gate.safetensors", {"layers.1.self_attn.attn_gate.weight": gate})
    run = compile_plan(folder, level, *F32).run(random_tokens(MLA, 150), 30)
    assert_follows(Formula(MLA, moba=Moba(**keys, gate={1: gate})), run)
    assert_far(Formula(MLA, moba=Moba(**keys, dense_layers=(0, 2))).logits(run.tokens), run.logits)


ATTENTION = [(), ("--sliding-window", 70), ("--moba", "block_size=32,top_k=4")]


@pytest.mark.parametrize("attention", ATTENTION, ids=str)
@pytest.mark.parametrize(("weights", "cache"), [("f32", "f32"), ("bf16", "q4"), ("q4", "f16")])
def test_chunks_and_phases_change_no_bit(compile_plan, weights, cache, attention):
    flags = ("--weight-type", weights, "--kv-type", cache)
    rng = random.Random(f"{flags} {attention}")
    for name in (MLA, "kimi-k2" if attention else DSA):
        plan = compile_plan(name, *flags, *attention)
        expected = plan.run(random_tokens(name, 500), 30)
        for chunk in (rng.randint(1, 9), rng.randint(10, 600)):  # the answer too is now a prompt
            actual = plan.run(expected.tokens, 1, "--threads", rng.randint(1, 3), "--chunk", chunk)
            np.testing.assert_array_equal(actual.logits, expected.logits)


@pytest.mark.parametrize("keys", [{}, MIXED["fastdeploy"]], ids=["full", "mixed"])
@pytest.mark.parametrize("name", [MLA, DSA])
def test_a_batch_mixes_prefill_and_decode(compile_plan, tmp_path, name, keys):
    plan = compile_plan(write_variant(tmp_path / "model", name, **keys), *F32)
    prompts = [random_tokens(name, length, length) for length in (1, 40, 200, 130)]
    batch = tmp_path / "batch.jsonl"
    batch.write_text("".join(json.dumps({"tokens": prompt}) + "\n" for prompt in prompts))
    flags = ("--batch", batch, "-n", 12, "--chunk", 48, "--ignore-eos", *GREEDY)
    for prompt, line in zip(prompts, call("attn-rt", plan.path, *flags).splitlines(), strict=True):
        generated = json.loads(line)["tokens"]
        logits = Formula(name, (30, None, 30) if keys else None).logits(prompt + generated[:-1])
        logits[:, read_config(name)["eos_token_id"]] = -np.inf
        assert logits[len(prompt) - 1 :].argmax(axis=1).tolist() == generated


def test_fp8_with_a_prediction_layer_compiles_as_its_twin(tmp_path):
    """As V3.2 is published. Blocks of 16 rows straddle the heads of kv_b_proj."""
    tensors = read_tensors(DSA)
    stored, dtypes, twin = to_fp8(tensors, (16, 24), "F32")
    assert "model.layers.0.self_attn.kv_b_proj.weight" in dtypes
    last = {key: value for key, value in tensors.items() if ".layers.2." in key}
    stored |= {key.replace(".layers.2.", ".layers.3."): value for key, value in last.items()}
    quantisation = {"quantization_config": FP8_CONFIG | {"weight_block_size": [16, 24]}}
    fp8 = save(tmp_path / "fp8", read_config(DSA) | quantisation, stored, dtypes)
    twin = save(tmp_path / "twin", read_config(DSA), twin)
    for ours, theirs in [("f32", "f32"), ("auto", "q8")]:
        status, messages = compile_noisily(fp8, "--weight-type", ours)
        assert status == 0
        assert "does not use" not in messages
        call("attnc", twin, "--weight-type", theirs, "-o", twin / "plan.bin")
        assert (fp8 / "plan.bin").read_bytes() == (twin / "plan.bin").read_bytes()


def test_an_indexer_that_the_config_does_not_know_is_refused(tmp_path):
    status, errors = compile_noisily(
        write_variant(tmp_path / "model", DSA, model_type="deepseek_v3", index_topk=None)
    )
    assert status == 1
    assert "no place for tensor 'model.layers.0.self_attn.indexer.k_norm.bias'" in errors
