"""What the runtime asks of CUDA, and what it says when CUDA refuses. These need the emulator."""

import json
import re

import pytest
from checkpoints import random_tokens
from driver import F32, GREEDY, TOOLS
from gpu import GIB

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
        ((), {"memory": 2**24}, "stop other programs that use the GPU"),
        (("--vram-budget", 0.01), {}, "has 0.010 GiB for this plan"),
    ],
)
def test_each_obstacle_is_explained(gpu_plan, flags, settings, message):
    outcome = gpu_plan(NAME).attempt(*SHORT, *flags, **settings)
    assert (outcome.status, outcome.output) == (1, "")
    assert message in outcome.notes


def test_the_budget_that_a_refusal_names_is_enough(gpu_plan):
    plan = gpu_plan(NAME)
    notes = plan.attempt(*SHORT, "--vram-budget", 0.01).notes
    least, whole = re.search(r"need ([\d.]+) GiB \(([\d.]+) GiB would hold all", notes).groups()
    plan.call(*SHORT, "-n", 2, "--vram-budget", least)
    assert plan.last.counters["peak_device_bytes"] <= float(least) * GIB
    assert "cpu" not in json.loads(plan.call(*SHORT, "-n", 2, "--vram-budget", whole))["device"]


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
    # The cache's memory is asked for again, and the last two calls come after the answer.
    assert harmless <= 3


def test_the_real_plugin_loads(gpu_plan, monkeypatch):
    """Whatever the machine has, the plug-in gets far enough to see no GPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    outcome = gpu_plan(NAME).attempt(*SHORT, runtime=TOOLS / "attn-rt")
    assert outcome.status == 1
    assert "NVIDIA driver" in outcome.notes
