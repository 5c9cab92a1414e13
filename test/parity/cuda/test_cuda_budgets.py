"""Budgets that split a model between the GPU and the CPU."""

import re
from itertools import pairwise
from typing import NamedTuple

import pytest
from checkpoints import WINDOWS, read_config, read_reference
from comparison import assert_close, assert_follows
from driver import F32, GREEDY
from families import read_case
from formula import Formula
from gpu import GIB
from test_families import assert_matches

SIZES = ("--chunk", 64, "--context", 192)
STEP = 2**10  # less than any part of these models takes
AMPLE = 2**26


class Placement(NamedTuple):
    """What is on the GPU, in the order in which it gets there."""

    layers: int
    neurons: int
    embedding: bool
    expert_layers: int


def placement_of(plan, budget, sizes=SIZES):
    """None if the budget is too small."""
    outcome = plan.attempt("--tokens", 3, "-n", 1, "--vram-budget", budget / GIB, *sizes)
    assert outcome.status == 0, outcome.notes
    if "GPU: nothing" in outcome.notes:
        return None
    line = re.search(r"GPU: (\d+) of \d+ layers(, routed experts of (\d+))?.*", outcome.notes)
    neurons = re.search(r"(\d+) of \d+ neurons|$", line[0])[1]
    return Placement(int(line[1]), int(neurons or 0), "the embedding" in line[0], int(line[3] or 0))


def least_budgets(plan):
    """Each placement with the least budget that gives it, from the smallest up."""

    def between(low, below, high, above):
        if below == above:
            return []
        if high - low <= STEP:
            return [(high, above)]
        middle = (low + high) // 2
        there = placement_of(plan, middle)
        return between(low, below, middle, there) + between(middle, there, high, above)

    return between(0, None, AMPLE, placement_of(plan, AMPLE))


@pytest.mark.parametrize(
    ("name", "level"),
    [("llama-odd", "-O0"), ("mixtral-swa", "-O1"), ("deepseek-v3.2", "-O2")],
)
def test_every_placement_matches_transformers(gpu_plan, name, level):
    prompt, continuation, logits = read_reference(name)
    plan, config = gpu_plan(name, level, *F32), read_config(name)
    budgets = least_budgets(plan)
    placements, layers = [placement for _, placement in budgets], config["num_hidden_layers"]

    assert placements == sorted(placements)
    assert {placement.layers for placement in placements} == set(range(layers + 1))
    assert placements[-1][:3] == (layers, 0, True)
    # Routed experts are the first to leave, a layer's at a time.
    routed = [placement for placement in placements if placement.expert_layers > 0]
    assert all(placement[:3] == (layers, 0, True) for placement in routed)
    assert all(b.expert_layers - a.expert_layers <= 1 for a, b in pairwise(placements))
    assert bool(routed) == ("num_experts_per_tok" in config)

    for budget, placement in budgets:
        flags = ("--vram-budget", budget / GIB, *SIZES)
        run = plan.run(prompt[:12], 4, *flags)
        assert_close(run.logits[:12], logits[:12])
        assert_follows(Formula(name, WINDOWS.get(name)), run)
        assert ("+ cpu/" in run.report["device"]) == (placement != placements[-1])
        if counters := plan.last.counters:
            assert counters["peak_device_bytes"] <= budget

    flags = ("--vram-budget", budgets[1][0] / GIB, *SIZES)  # one layer's cache is on the GPU
    assert_close(plan.run(prompt, len(continuation), *flags, sampling=GREEDY).logits, logits)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("llama-relu", ()),
        ("prosparse", ()),
        ("bamboo", ("--sparse-ffn", "rank=0")),
        ("falcon-relu", ()),
    ],
)
def test_every_cut_of_the_neurons_matches_transformers(gpu_plan, name, flags):
    """The prompt's first step borrows the cold neurons' weights, and the others share the work."""
    case = read_case(name)
    plan = gpu_plan(case.folder, *F32, *flags)
    budgets = least_budgets(plan)
    neurons = [placement.neurons for _, placement in budgets]
    assert neurons == sorted(neurons)
    assert sum(0 < count < neurons[-1] for count in set(neurons)) >= 2
    for budget, _ in budgets:
        assert_matches(plan, case, "--vram-budget", budget / GIB, *SIZES)
        if counters := plan.last.counters:
            assert counters["peak_device_bytes"] <= budget


def test_a_predictor_serves_both_sides(compile_plan, gpu_plan):
    case = read_case("llama-relu")
    flags = (case.folder, *F32, "--sparse-ffn", "rank=8,recall=0.8")
    expected, plan = compile_plan(*flags).run(case.prompt, 4), gpu_plan(*flags)
    split = [budget for budget, placement in least_budgets(plan) if 60 < placement.neurons < 300]
    for budget in split[0], split[-1]:
        run = plan.run(case.prompt, 4, "--vram-budget", budget / GIB, *SIZES)
        assert_close(run.logits, expected.logits)


def test_a_budget_that_holds_nothing_runs_on_the_cpu(gpu_plan):
    case = read_case("bamboo")
    plan = gpu_plan(case.folder, *F32)
    assert assert_matches(plan, case, "--vram-budget", 0.001).report["device"].startswith("cpu")
    least = re.search(r"GPU: nothing.* need ([\d.]+)\nCPU: the whole model", plan.last.notes)[1]
    assert assert_matches(plan, case, "--vram-budget", least).report["device"].startswith("cuda")
    if counters := plan.last.counters:
        assert counters["peak_device_bytes"] <= float(least) * GIB


def test_a_smaller_context_leaves_more_room_for_weights(gpu_plan):
    plan, budget = gpu_plan("llama3.1", *F32), AMPLE
    short, long = (
        placement_of(plan, budget, ("--chunk", 64, "--context", context))
        for context in (4096, 65536)
    )
    assert short == Placement(layers=3, neurons=0, embedding=True, expert_layers=0)
    assert long.layers < 3
    assert "a smaller --context leaves more VRAM" in plan.last.notes
