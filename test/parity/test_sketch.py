"""Sketch attention against the formula, and with everything else that uses the cache."""

import json

import numpy as np
import pytest
from checkpoints import WINDOWS, random_tokens, write_variant
from comparison import assert_far, assert_follows
from driver import F32, LEVELS
from formula import Formula
from sketch_formula import Sketch

NAME = "llama3.1"
SMALL = {"keys": 80, "dense_below": 0, "keep_recent": 8}


def flag(keys):
    return "--sketch", ",".join(f"{key}={value}" for key, value in keys.items())


def assert_differs(run, sketch, name=NAME):
    formula = Formula(name, WINDOWS.get(name), sketch=sketch)
    assert_far(formula.logits(run.tokens, run.prompt_length), run.logits)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", ["llama2", "llama-odd", "qwen2", "qwen3-swa", "deepseek-v2-lite"])
def test_each_kind_of_layer(compile_plan, isa_flags, name, level):
    plan = compile_plan(name, level, *F32, *flag(SMALL))
    run = plan.run(random_tokens(name, 180), 25, *isa_flags)
    assert_follows(Formula(name, WINDOWS.get(name), sketch=Sketch(**SMALL)), run)
    assert_differs(run, None, name)


KEYS = [
    {"keys": 120},
    {"prefill_keys": 0},
    {"prefill_keys": 110},
    {"one_in": 2},
    {"dense_below": 101},
    {"prefill_dense_below": 190},
    {"bits": 1},
    {"bits": 4},
    {"keep_first": 0},
    {"keep_recent": 1},
    {"dense_layers": []},
    {"dense_layers": [1, -3]},
]


@pytest.mark.parametrize("keys", KEYS, ids=json.dumps)
def test_each_key_of_the_config(compile_plan, tmp_path, keys):
    plan = compile_plan(write_variant(tmp_path / "model", NAME, sketch=SMALL | keys), *F32)
    run = plan.run(random_tokens(NAME, 180), 25)
    assert_follows(Formula(NAME, sketch=Sketch(**SMALL | keys)), run)
    assert_differs(run, None)
    assert_differs(run, Sketch(**SMALL))


@pytest.mark.parametrize("cache", ["f32", "f16", "bf16", "q8", "q4"])
@pytest.mark.parametrize("name", [NAME, "deepseek-v2-lite"])
def test_within_its_budget_it_is_dense_to_the_bit(compile_plan, name, cache):
    prompt, types = random_tokens(name, 590), ("--kv-type", cache)
    sparse = compile_plan(name, *types, *flag(SMALL | {"keys": 600})).run(prompt, 20)
    dense = compile_plan(name, *types).run(prompt, 20)
    np.testing.assert_array_equal(sparse.logits[:600], dense.logits[:600])
    assert (sparse.logits[600] != dense.logits[600]).any()


@pytest.mark.parametrize("cache", ["f16", "q4"])
@pytest.mark.parametrize("name", ["llama-odd", "deepseek-v2-lite"])
def test_no_bit_depends_on_threads_or_chunks(compile_plan, name, cache):
    plan = compile_plan(name, "--kv-type", cache, *flag(SMALL | {"one_in": 4, "dense_below": 530}))
    prompt, sampling = random_tokens(name, 2090), ("--temperature", 2, "--seed", 5)
    _, expected = plan.generate(prompt, 40, *sampling)
    for flags in [("--threads", 3, "--chunk", 7), ("--chunk", 100)]:
        np.testing.assert_array_equal(plan.generate(prompt, 40, *sampling, *flags)[1], expected)


def test_no_bit_depends_on_neighbours(compile_plan, tmp_path):
    plan = compile_plan(NAME, *flag(SMALL))
    prompts = [random_tokens(NAME, length, seed=length) for length in (3, 150, 520, 600, 777)]
    flags = ("-n", 12, "--temperature", 0, "--ignore-eos", "--logprobs", 1)
    (batch := tmp_path / "batch.jsonl").write_text(
        "".join(json.dumps({"tokens": prompt}) + "\n" for prompt in prompts)
    )
    together = plan.call("--batch", batch, "--threads", 2, *flags).splitlines()
    for prompt, line in zip(prompts, together, strict=True):
        alone = plan.call("--tokens", ",".join(map(str, prompt)), "--json", *flags)
        assert json.loads(line)["logprobs"] == json.loads(alone)["logprobs"]
