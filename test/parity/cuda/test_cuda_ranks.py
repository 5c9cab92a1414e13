"""Ranks that each have a GPU, against transformers."""

import pytest
from driver import F32
from test_families import assert_matches
from test_ranks import case_of


@pytest.mark.parametrize(
    ("name", "ranks"), [("llama3.1", 3), ("deepseek-v3", 2), ("qwen3.5-moe", 2), ("bamboo", 4)]
)
def test_gpus_exchange_sums_through_nccl(gpu_plan, name, ranks):
    case = case_of(name)
    plan = gpu_plan(case.folder, *F32, "--ranks", ranks)
    assert "cpu" not in assert_matches(plan, case).report["device"]
    assert "Ranks: their GPUs exchange sums through NCCL" in plan.last.notes


def test_without_nccl_sums_pass_through_the_cpu(gpu_plan):
    case = case_of("mixtral")
    plan = gpu_plan(case.folder, *F32, "--ranks", 2)
    plan.settings["no_nccl"] = 1
    assert_matches(plan, case)
    assert "Ranks: sums pass through the CPU and MPI" in plan.last.notes


def test_more_ranks_than_gpus_are_refused(gpu_plan):
    outcome = gpu_plan("llama3.1", *F32, "--ranks", 2).attempt("--tokens", 3, devices=1)
    assert outcome.status == 1
    assert "rank 1: there is no GPU cuda:1" in outcome.notes
