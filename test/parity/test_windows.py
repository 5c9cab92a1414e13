"""Sliding windows against the formula. test_transformers.py has each family's own spelling."""

import numpy as np
import pytest
from checkpoints import WINDOWS, random_tokens, read_config, write_variant
from comparison import assert_close, assert_far, assert_follows
from driver import F32, LEVELS, around
from formula import Formula

NAME = "llama3.1"
LAYERS = 3


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("window", [1, 2, 17, 63, 64, 65, 128])
def test_window_follows_the_formula(compile_plan, level, window):
    plan = compile_plan(NAME, level, *F32, "--sliding-window", window)
    formula, tokens = Formula(NAME, (window,) * LAYERS), random_tokens(NAME, 270)
    expected = formula.logits(tokens)
    for chunk in (512, 50):
        assert_close(plan.run(tokens, 1, "--chunk", chunk).logits, expected)
    lengths = around(window, 64, window + 64, 2 * window)
    assert_close(plan.last_logits(tokens, lengths), expected[[n - 1 for n in lengths]])
    assert_follows(formula, plan.run(tokens[:1], 270))

    assert_far(Formula(NAME).logits(tokens), expected)
    assert_far(Formula(NAME, (window + 1,) * LAYERS).logits(tokens), expected)


@pytest.mark.parametrize("window", [100, 512, 513, 700])
def test_window_across_the_splits_of_the_keys(compile_plan, window):
    plan = compile_plan(NAME, "-O2", *F32, "--sliding-window", window)
    formula, tokens = Formula(NAME, (window,) * LAYERS), random_tokens(NAME, 1250)
    expected, lengths = formula.logits(tokens), around(512, 1024, window + 512)
    assert_close(plan.run(tokens, 1).logits, expected)
    assert_close(plan.last_logits(tokens, lengths), expected[[n - 1 for n in lengths]])
    assert_follows(formula, plan.run(tokens[:500], 750))
    assert_far(Formula(NAME).logits(tokens), expected)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", WINDOWS)
def test_families_far_past_their_windows(compile_plan, isa_flags, name, level):
    run = compile_plan(name, level, *F32).run(random_tokens(name, 250), 80, *isa_flags)
    assert_follows(Formula(name, WINDOWS[name]), run)


@pytest.mark.parametrize("level", LEVELS)
def test_layer_types_work_for_llama(compile_plan, tmp_path, level):
    types = ["full_attention", "sliding_attention", "full_attention"]
    folder = write_variant(tmp_path / "model", NAME, layer_types=types, sliding_window=30)
    run = compile_plan(folder, level, *F32).run(random_tokens(NAME, 150), 50)
    assert_follows(Formula(NAME, (None, 30, None)), run)
    assert_far(Formula(NAME).logits(run.tokens), run.logits)


def test_the_flag_replaces_the_windows_of_the_config(compile_plan):
    plan = compile_plan("qwen3-swa", *F32, "--sliding-window", 40)
    run = plan.run(random_tokens("qwen3-swa", 150), 50)
    assert_follows(Formula("qwen3-swa", (40, 40, 40)), run)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("kv_type", ["f32", "f16", "q8"])
def test_a_window_as_long_as_the_text_is_dense(compile_plan, level, kv_type):
    flags, prompt = (level, "--kv-type", kv_type), random_tokens(NAME, 150)
    dense = compile_plan(NAME, *flags).run(prompt, 51)
    windowed = compile_plan(NAME, *flags, "--sliding-window", 200).run(prompt, 51)
    np.testing.assert_array_equal(windowed.logits, dense.logits)


def peak_bytes(plan, name, prompt_length, new_tokens):
    flags = ("--chunk", 64, "--no-speculation")
    report, _ = plan.generate(random_tokens(name, prompt_length), new_tokens, *flags)
    return report["peak_kv_bytes"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("kv_type", ["f16", "q4"])
def test_memory_under_a_window_is_constant(compile_plan, level, kv_type):
    plan = compile_plan(NAME, level, "--kv-type", kv_type, "--sliding-window", 40)
    assert peak_bytes(plan, NAME, 192, 1) == peak_bytes(plan, NAME, 512, 1)
    assert peak_bytes(plan, NAME, 1, 192) == peak_bytes(plan, NAME, 1, 512)
    dense = compile_plan(NAME, level, "--kv-type", kv_type)
    assert 0 < 2 * peak_bytes(plan, NAME, 512, 1) < peak_bytes(dense, NAME, 512, 1)


def test_only_the_full_layer_of_a_mixed_model_grows(compile_plan):
    name = "qwen3-swa"
    config, plan = read_config(name), compile_plan(name, "-O2", *F32)
    token_bytes = 2 * config["num_key_value_heads"] * config["head_dim"] * 4
    assert peak_bytes(plan, name, 1280, 1) - peak_bytes(plan, name, 320, 1) == 960 * token_bytes
