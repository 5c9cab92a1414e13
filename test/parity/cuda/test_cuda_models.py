"""Whole models on the GPU, against the logits of transformers and against the formula."""

import json

import numpy as np
import pytest
from checkpoints import NAMES, WINDOWS, random_tokens, read_reference
from comparison import TOLERANCE, assert_close, assert_far, assert_follows
from driver import F32, GREEDY, LEVELS
from formula import Formula, Moba
from sketch_formula import Sketch
from test_determinism import dumped_logits

# One of each kind of layer: dense, sliding, and routed with MLA and with DSA.
KINDS = ["llama-odd", "qwen3-swa", "deepseek-v2", "deepseek-v3.2"]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", NAMES)
def test_prefill_and_decode_match(gpu_plan, name, level):
    prompt, continuation, logits = read_reference(name)
    run = gpu_plan(name, level, *F32).run(prompt, len(continuation), sampling=GREEDY)
    assert run.report["tokens"] == continuation
    assert_close(run.logits, logits)
    assert run.report["device"].startswith("cuda/")
    assert "cpu" not in run.report["device"]


@pytest.mark.parametrize("name", KINDS)
def test_the_gpu_picks_the_tokens_after_a_prompt_in_chunks(gpu_plan, name):
    """Without --logits, they never leave the GPU."""
    prompt, continuation, _ = read_reference(name)
    flags = ("--tokens", ",".join(map(str, prompt)), "-n", len(continuation), "--chunk", 50)
    output = gpu_plan(name, *F32).call(*flags, "--ignore-eos", "--json", *GREEDY)
    assert json.loads(output)["tokens"] == continuation


@pytest.mark.parametrize("name", ["deepseek-v2-lite", "deepseek-v3"])
def test_expanded_latents_match(gpu_plan, name):
    """A GPU expands only chunks of 128 tokens or more."""
    prompt, continuation, logits = read_reference(name)
    assert_close(gpu_plan(name, *F32).run(prompt + continuation[:-1], 1).logits, logits)


@pytest.mark.parametrize("level", ["-O1", "-O2"])
@pytest.mark.parametrize("share", ["group", "head"])
def test_moba_follows_the_formula(gpu_plan, share, level):
    name = "llama-odd"
    plan = gpu_plan(name, level, *F32, "--moba", f"block_size=16,top_k=5,share={share}")
    run = plan.run(random_tokens(name, 120), 20)
    assert_follows(Formula(name, moba=Moba(16, 5, share=share)), run)
    assert_far(Formula(name).logits(run.tokens), run.logits)


@pytest.mark.parametrize("level", ["-O1", "-O2"])
@pytest.mark.parametrize("name", ["llama-odd", "deepseek-v2-lite"])
def test_a_sketch_follows_the_formula(gpu_plan, name, level):
    plan = gpu_plan(name, level, *F32, "--sketch", "keys=75,one_in=2,dense_below=0,keep_recent=4")
    run = plan.run(random_tokens(name, 185), 15)
    assert_follows(Formula(name, sketch=Sketch(75, one_in=2, dense_below=0, keep_recent=4)), run)
    assert_far(Formula(name).logits(run.tokens), run.logits)


def test_decoding_goes_on_past_the_length_that_a_graph_was_captured_for(gpu_plan):
    """The graph for up to 1,024 tokens has no launches that select blocks."""
    name, keys = "llama-odd", {"block_size": 16, "top_k": 3, "decode_dense_below": 1024}
    plan = gpu_plan(name, *F32, "--moba", ",".join(f"{key}={keys[key]}" for key in keys))
    report, logits = plan.generate(random_tokens(name, 1020), 10, "--context", 2048)
    tokens = report["prompt_tokens"] + report["tokens"][:-1]
    expected = Formula(name, moba=Moba(**keys)).logits(tokens, 1020)
    assert_close(logits, expected[-10:])


@pytest.mark.parametrize(("name", "level"), [*((n, "-O2") for n in KINDS), ("llama-odd", "-O1")])
def test_ragged_batches(gpu_plan, tmp_path, name, level):
    """Short prompts decode while long ones are read, and the last starts from another's pages."""
    prompts = [random_tokens(name, length, seed=length) for length in (1, 9, 70)]
    prompts.append(prompts[-1][:67] + prompts[1])
    batch, dump = tmp_path / "batch.jsonl", tmp_path / "dump"
    batch.write_text("".join(json.dumps({"tokens": prompt}) + "\n" for prompt in prompts))
    plan, formula = gpu_plan(name, level, *F32), Formula(name, WINDOWS.get(name))

    def continuations(*flags):
        flags += ("--batch", batch, "-n", 8, "--chunk", 40, "--ignore-eos")
        return [json.loads(line)["tokens"] for line in plan.call(*flags).splitlines()]

    sampled = ("--temperature", 1, "--seed", 1)
    observed = continuations(*sampled, "--dump-tensors", dump)
    rows = np.stack([np.frombuffer(row, np.float32) for row in dumped_logits(dump)])
    for prompt, tokens in zip(prompts, observed, strict=True):
        for row in formula.logits(prompt + tokens[:-1], len(prompt))[-len(tokens) :]:
            assert np.linalg.norm(rows - row, axis=1).min() < TOLERANCE * np.linalg.norm(row)
    # Only steps that nothing observes are replayed as graphs.
    assert continuations(*sampled) == observed
