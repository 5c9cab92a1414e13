"""Recurrent state on the GPU: cutting back, snapshots, and layers that stay on the CPU."""

import json

from comparison import assert_close
from driver import F32, GREEDY
from families import read_case
from gpu import GIB
from test_cuda_budgets import SIZES, least_budgets

CASE = read_case("qwen3.5")


def test_wrong_guesses_leave_the_state_as_it_was(gpu_plan, compile_plan):
    plan, draft = gpu_plan(CASE.folder, *F32), gpu_plan(CASE.folder, "--weight-type", "q4")
    sampling = ("--temperature", 1, "--seed", 1)
    run = plan.run(CASE.prompt[:27], 70, "--draft", draft.path, sampling=sampling)
    timings = run.report["timings"]
    assert timings["drafted_tokens"] > timings["accepted_tokens"] > 0
    assert_close(run.logits, compile_plan(CASE.folder, *F32).run(run.tokens, 1).logits)


def test_a_prompt_goes_on_from_a_snapshot(gpu_plan, tmp_path):
    """The second waits for the first, and parts from it after a snapshot within its one chunk."""
    prompts = [CASE.prompt[:70] + CASE.random_tokens(30), CASE.prompt]
    batch = tmp_path / "batch.jsonl"
    batch.write_text("".join(json.dumps({"tokens": prompt}) + "\n" for prompt in prompts))
    flags = ("-n", len(CASE.continuation), "--chunk", 100, "--ignore-eos", *GREEDY)
    output = gpu_plan(CASE.folder, *F32).call("--batch", batch, *flags)
    report = json.loads(output.splitlines()[1])
    assert report["timings"]["cached_tokens"] == 64
    assert report["tokens"] == CASE.continuation


def test_every_placement_matches_transformers(gpu_plan):
    plan = gpu_plan(CASE.folder, *F32)
    budgets = least_budgets(plan)
    assert {placement.layers for _, placement in budgets} == {0, 1, 2, 3}
    for budget, _ in budgets:
        run = plan.run(CASE.prompt[:40], 2, "--vram-budget", budget / GIB, *SIZES)
        assert_close(run.logits[:40], CASE.logits[:40])
        if counters := plan.last.counters:
            assert counters["peak_device_bytes"] <= budget
