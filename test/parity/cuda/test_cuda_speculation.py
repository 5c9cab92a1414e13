"""Guesses on the GPU: a draft beside the model, picks for several rows, and cutting back."""

import json

import pytest
from checkpoints import random_tokens, read_reference
from comparison import assert_follows
from driver import F32, GREEDY
from formula import Formula, Moba
from gpu import GIB
from test_cuda_models import KINDS


@pytest.mark.parametrize(("name", "level"), [*((n, "-O2") for n in KINDS), ("llama-odd", "-O1")])
def test_the_gpu_picks_a_token_for_each_guess(gpu_plan, name, level):
    prompt, continuation, _ = read_reference(name)
    plan, draft = gpu_plan(name, level, *F32), gpu_plan(name, "--weight-type", "q8")
    flags = ("--tokens", ",".join(map(str, prompt)), "-n", len(continuation), "--ignore-eos")
    report = json.loads(
        plan.call(*flags, "--json", *GREEDY, "--draft", draft.path, "--vram-budget", 0.5)
    )
    assert report["tokens"] == continuation
    assert report["timings"]["accepted_tokens"] > 0
    assert plan.last.counters["peak_device_bytes"] <= GIB / 2


def test_moba_follows_the_formula_after_wrong_guesses(gpu_plan):
    """The draft attends densely, and so often disagrees."""
    name = "llama-odd"
    plan = gpu_plan(name, *F32, "--moba", "block_size=16,top_k=3")
    draft = ("--draft", gpu_plan(name, *F32).path)
    run = plan.run(random_tokens(name, 70), 70, *draft, sampling=("--temperature", 1, "--seed", 1))
    assert_follows(Formula(name, moba=Moba(16, 3)), run)
    timings = run.report["timings"]
    assert timings["drafted_tokens"] > timings["accepted_tokens"] > 0
