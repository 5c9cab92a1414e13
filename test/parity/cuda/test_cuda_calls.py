"""What the runtime asks of CUDA, and what it says when CUDA refuses. These need the emulator."""

import json
import re

import pytest
from checkpoints import random_tokens
from driver import F32, GREEDY, TOOLS

NAME = "mixtral-swa"
SHORT = ("--tokens", "3,4,5,6,7", "--ignore-eos", "--json", "--no-speculation", *GREEDY)
MOBA = ("--moba", "block_size=16,top_k=3")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("llama-odd", ()),
        ("llama-odd", MOBA),
        (NAME, ("--weight-type", "q4", "--kv-type", "q8")),
        ("deepseek-v3.2", ()),
    ],
)
def test_a_decode_step_is_one_graph_and_one_wait(gpu_plan, name, flags):
    """The longer run goes on into a new page of the cache."""
    plan, prompt = gpu_plan(name, *flags), ",".join(map(str, random_tokens(name, 58)))
    for count in (4, 10):
        plan.call("--tokens", prompt, "-n", count, "--ignore-eos", "--no-speculation", *GREEDY)
    few, many = (outcome.counters for outcome in plan.outcomes)
    more = {key: many[key] - few[key] for key in few}
    assert more["graph_launches"] == more["synchronisations"] == 6
    assert more["kernel_launches"] == 6  # which pick the tokens
    assert more["allocations"] == more["graph_instantiations"] == more["gemms"] == 0
    assert many["device_bytes"] == 0


def test_prefill_and_unfused_attention_use_cublas(gpu_plan):
    def gemms(level, tokens):
        plan = gpu_plan("llama2", level, *F32)
        plan.generate(random_tokens("llama2", tokens), 1)
        return plan.last.counters["gemms"]

    layers = 2
    assert gemms("-O2", 1) == 0
    assert gemms("-O1", 1) == 2 * layers  # each for all heads
    assert gemms("-O2", 20) >= 4 * (layers - 1)


@pytest.mark.parametrize(
    ("flags", "settings", "message"),
    [
        ((), {"driver": 0}, "there is no NVIDIA driver; install release 580"),
        ((), {"devices": 0}, "finds no GPU; check nvidia-smi"),
        (("--device", "cuda:2"), {"devices": 2}, "no GPU cuda:2; expected cuda:0 to cuda:1"),
        ((), {"architecture": 75}, "compute capability 7.5; expected 8.0 or later"),
    ],
)
def test_each_obstacle_is_explained(gpu_plan, flags, settings, message):
    outcome = gpu_plan(NAME).attempt(*SHORT, *flags, **settings)
    assert (outcome.status, outcome.output) == (1, "")
    assert message in outcome.notes


def test_a_full_gpu_leaves_the_model_to_the_cpu(gpu_plan):
    plan = gpu_plan(NAME)
    outcome = plan.attempt(*SHORT, "-n", 2, memory=2**24)
    assert json.loads(outcome.output)["device"].startswith("cpu")
    assert "stop other programs" in outcome.notes


@pytest.mark.parametrize(
    "sampling",
    [
        ("--temperature", 3),
        ("--temperature", 5, "--top-k", 7),
        ("--temperature", 2, "--top-p", 0.6),
        ("--temperature", 4, "--top-k", 30, "--top-p", 0.9, "--min-p", 0.3),
    ],
)
def test_the_gpu_draws_the_tokens_that_the_cpu_would(compile_plan, gpu_plan, tmp_path, sampling):
    batch = tmp_path / "batch.jsonl"
    lines = [{"tokens": random_tokens(NAME, 4, seed), "seed": seed} for seed in range(5)]
    lines += [lines[0] | {"temperature": 0}, lines[1] | {"repetition_penalty": 1.5, "seed": 9}]
    batch.write_text("".join(json.dumps(line) + "\n" for line in lines))
    flags = ("--batch", batch, "-n", 12, "--ignore-eos", *sampling)
    on_cpu, on_gpu = (
        [json.loads(line)["tokens"] for line in make(NAME, *F32).call(*flags).splitlines()]
        for make in (compile_plan, gpu_plan)
    )
    assert on_gpu == on_cpu
    assert len({tuple(tokens) for tokens in on_gpu}) == len(lines)


def test_a_sampled_token_fetches_no_logits(gpu_plan):
    plan = gpu_plan(NAME)
    for count in (4, 10):
        plan.call(*SHORT[:-2], "--temperature", 1, "--top-p", 0.9, "-n", count)
    few, many = (outcome.counters["fetched_bytes"] for outcome in plan.outcomes)
    assert 0 < many - few <= 6 * 8


def test_a_second_gpu_can_be_chosen(gpu_plan):
    plan = gpu_plan(NAME)
    first, second = (
        json.loads(plan.attempt(*SHORT, "-n", 4, "--device", device, devices=2).output)["tokens"]
        for device in ("cuda", "cuda:1")
    )
    assert first == second


def test_a_failure_of_any_call_is_reported(gpu_plan):
    plan, flags = gpu_plan(NAME), (*SHORT, "-n", 3, "--chunk", 8, "--context", 16)
    expected = json.loads(plan.call(*flags))["tokens"]
    harmless = 0
    for call in range(1, plan.last.counters["calls"] + 1):
        outcome = plan.attempt(*flags, failing_call=call)
        assert "CUDA emulator" not in outcome.notes, call
        assert outcome.counters["device_bytes"] == 0, call
        if outcome.status == 0:
            assert json.loads(outcome.output)["tokens"] == expected, call
            harmless += 1
        else:
            assert outcome.status == 1, outcome.notes
            assert re.search("failed|refused", outcome.notes), outcome.notes
    # The cache's memory is asked for again, and two calls close a device: after the trial of the
    # placement, and after the answer.
    assert harmless <= 5


def test_the_real_plugin_loads(gpu_plan, monkeypatch):
    """Whatever the machine has, the plug-in gets far enough to see no GPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    outcome = gpu_plan(NAME).attempt(*SHORT, runtime=TOOLS / "attn-rt")
    assert outcome.status == 1
    assert "NVIDIA driver" in outcome.notes
