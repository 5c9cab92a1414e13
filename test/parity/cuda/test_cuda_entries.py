"""Hidden states on their way to and from the GPU: prediction layers and embeddings."""

import json

import numpy as np
import pytest
from comparison import assert_close
from driver import F32, GREEDY
from embedders import CASES, EMBEDDERS, embed
from gpu import GIB
from test_cuda_budgets import SIZES, STEP, least_budgets
from test_prediction import FRESH_PROMPT, FRESH_TOKENS, RANDOM, TRAINED


def generate(plan, prompt, count, *flags):
    flags += ("--tokens", ",".join(map(str, prompt)), "-n", count, "--ignore-eos", "--json")
    return json.loads(plan.call(*flags, *GREEDY))


@pytest.mark.parametrize(
    "flags", [F32, ("-O0", *F32), ("--weight-type", "q4", "--kv-type", "q8")], ids=str
)
def test_a_prediction_layer_on_the_gpu_guesses_right(gpu_plan, compile_plan, flags):
    plan = gpu_plan(TRAINED, *flags)
    report = generate(plan, FRESH_PROMPT, FRESH_TOKENS, "--vram-budget", 0.5)
    assert "Prediction layers: 1 of 1 on the GPU" in plan.last.notes
    assert plan.last.counters["peak_device_bytes"] <= GIB / 2
    assert (
        report["tokens"]
        == generate(compile_plan(TRAINED, *F32), FRESH_PROMPT, FRESH_TOKENS)["tokens"]
    )
    assert report["timings"]["accepted_tokens"] > 0
    generate(plan, FRESH_PROMPT, 1, "--no-speculation")
    assert "Prediction" not in plan.last.notes


def test_sparse_prediction_layers_change_no_token(gpu_plan, compile_plan):
    plan, prompt = gpu_plan(RANDOM, *F32), list(range(3, 60))
    report = generate(plan, prompt, 10, "--chunk", 32)
    assert "Prediction layers: 2 of 2 on the GPU" in plan.last.notes
    assert report["tokens"] == generate(compile_plan(RANDOM, *F32), prompt, 10)["tokens"]


def test_a_prediction_layer_takes_no_room_from_the_model(gpu_plan, compile_plan):
    expected = generate(compile_plan(TRAINED, *F32), FRESH_PROMPT, FRESH_TOKENS)["tokens"]
    plan = gpu_plan(TRAINED, *F32)
    for budget, _ in least_budgets(plan):
        flags = ("--vram-budget", budget / GIB, *SIZES)
        report, outcome = generate(plan, FRESH_PROMPT, FRESH_TOKENS, *flags), plan.last
        assert report["tokens"] == expected
        assert report["timings"]["accepted_tokens"] > 0
        assert "Prediction layers: 0 of 1 on the GPU" in outcome.notes
        assert outcome.counters["peak_device_bytes"] <= budget
        generate(plan, FRESH_PROMPT, 1, *flags, "--no-speculation")
        assert plan.last.notes.splitlines()[:2] == outcome.notes.splitlines()[:2]


@pytest.mark.parametrize("name", ["named prompt", "all modes after a prompt"])
def test_embeddings_are_those_of_sentence_transformers(gpu_plan, tmp_path, name):
    case = CASES[name]
    plan = gpu_plan(EMBEDDERS / case["model"], *F32)
    found = embed(plan, tmp_path, {"input": case["texts"]} | case["options"], "--chunk", 50)
    assert_close(found, np.array(case["embeddings"]))


def test_a_prediction_layer_may_itself_be_split(gpu_plan, compile_plan):
    """The least budget that gives it a part of the GPU leaves its experts and table on the CPU."""
    plan, low, high = gpu_plan(TRAINED, *F32), 2**26, 2**28
    while high - low > STEP:
        middle = (low + high) // 2
        generate(plan, [5], 1, "--vram-budget", middle / GIB, *SIZES)
        low, high = (low, middle) if "1 of 1 on the GPU" in plan.last.notes else (middle, high)
    report = generate(plan, FRESH_PROMPT, FRESH_TOKENS, "--vram-budget", high / GIB, *SIZES)
    assert "1 of 1 on the GPU" in plan.last.notes
    assert plan.last.counters["peak_device_bytes"] <= high
    assert report["timings"]["accepted_tokens"] > 0
    expected = generate(compile_plan(TRAINED, *F32), FRESH_PROMPT, FRESH_TOKENS)
    assert report["tokens"] == expected["tokens"]
