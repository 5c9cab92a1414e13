"""Seeded property tests: how a sequence is run changes no bit of its logits."""

import itertools
import json
import random
import shutil

import numpy as np
import pytest
from checkpoints import LATENT_NAMES, NAMES, WINDOWS, random_tokens
from driver import GREEDY, call

TYPES = list(itertools.product(["f32", "f16", "bf16", "q8", "q4"], repeat=2))
ATTENTION = ["dense", "window", "moba"]
# test_latent.py has the same for MLA, which takes only some of these settings.
PLAIN_NAMES = [name for name in NAMES if name not in LATENT_NAMES]


def draw_plan(compile_plan, rng, weights, cache, attention):
    """A random model with random settings, and its name."""
    name, level = rng.choice(PLAIN_NAMES), rng.choice(["-O0", "-O1", "-O2", "-O2", "-O2", "-O2"])
    flags = [level, "--weight-type", weights, "--kv-type", cache]
    if attention == "window":
        flags += ["--sliding-window", rng.choice([5, 64, 100, 530])]
    if attention == "moba":
        name = rng.choice([name for name in PLAIN_NAMES if not all(WINDOWS.get(name, [None]))])
        size, share = rng.choice([16, 32, 64, 128]), rng.choice(["group", "head"])
        keys = f"block_size={size},top_k=4,decode_top_k={rng.choice([0, 4, 6])},share={share}"
        flags += ["--moba", keys]
    print(name, *flags)
    return name, compile_plan(name, *flags)


@pytest.mark.parametrize("attention", ATTENTION)
@pytest.mark.parametrize(("weights", "cache"), TYPES)
def test_threads_and_chunks(compile_plan, isa_flags, weights, cache, attention):
    rng = random.Random(f"{weights} {cache} {attention} {isa_flags}")
    name, plan = draw_plan(compile_plan, rng, weights, cache, attention)
    # The reference kernels are slow, and do not split their keys.
    length = 150 if "reference" in isa_flags else rng.choice([505, 700, 1020])
    prompt = random_tokens(name, length, seed=rng.getrandbits(32))
    expected = plan.run(prompt, 10, *isa_flags)
    for chunk in (rng.randint(1, 4), rng.randint(5, 70), rng.randint(71, 1100)):
        flags = ("--chunk", chunk, "--threads", rng.choice([1, 2, 3, 5]), *isa_flags)
        actual = plan.run(prompt, 10, *flags)
        np.testing.assert_array_equal(actual.logits, expected.logits, err_msg=str(flags))


@pytest.mark.parametrize("attention", ATTENTION[:2])
@pytest.mark.parametrize(("weights", "cache"), TYPES)
def test_decoding_equals_prefill(compile_plan, weights, cache, attention):
    rng = random.Random(f"decode {weights} {cache} {attention}")
    name, plan = draw_plan(compile_plan, rng, weights, cache, attention)
    decoded = plan.run(random_tokens(name, 490), 50)
    np.testing.assert_array_equal(plan.run(decoded.tokens, 1).logits, decoded.logits)


def dumped_logits(folder):
    """Every row that the plan's last launch wrote, as bytes."""
    launch_of = {path: int(path.name.split("_")[1]) for path in folder.iterdir()}
    last = max(launch_of.values())
    steps = [np.load(path) for path, launch in launch_of.items() if launch == last]
    return {row.tobytes() for step in steps for row in step}


@pytest.mark.parametrize("attention", ATTENTION)
@pytest.mark.parametrize(("weights", "cache"), TYPES)
def test_batch_neighbours(compile_plan, tmp_path, weights, cache, attention):
    rng = random.Random(f"batch {weights} {cache} {attention}")
    name, plan = draw_plan(compile_plan, rng, weights, cache, attention)
    # The short prompts decode while the long ones are still being read.
    lengths = [1, rng.randint(2, 60), rng.randint(61, 200), rng.randint(150, 200)]
    requests = [
        {"tokens": random_tokens(name, length, seed), "max_tokens": rng.randint(2, 5)}
        for seed, length in enumerate(lengths)
    ]
    batch, dump = tmp_path / "batch.jsonl", tmp_path / "dump"
    batch.write_text("".join(json.dumps(request) + "\n" for request in requests))
    flags = ("--chunk", rng.randint(60, 130), "--threads", rng.randint(1, 3), "--ignore-eos")
    output = call("attn-rt", plan.path, "--batch", batch, "--dump-tensors", dump, *flags, *GREEDY)

    together = dumped_logits(dump)
    shutil.rmtree(dump)
    for request, line in zip(requests, output.splitlines(), strict=True):
        report, alone = plan.generate(request["tokens"], request["max_tokens"], *GREEDY)
        assert json.loads(line)["tokens"] == report["tokens"]
        assert [row.tobytes() in together for row in alone] == [True] * len(alone)
