"""Guessing ahead on compiled plans of every kind, against transformers and plain decoding."""

import numpy as np
import pytest
from checkpoints import NAMES, random_tokens, read_reference
from comparison import assert_close
from driver import F32, GREEDY

MOBA = ("--moba", "block_size=16,top_k=3")


@pytest.mark.parametrize("name", NAMES)
def test_a_rounded_copy_as_the_draft_gives_the_answer_of_transformers(compile_plan, name):
    prompt, continuation, logits = read_reference(name)
    draft = ("--draft", compile_plan(name, "--weight-type", "q8").path)
    run = compile_plan(name, *F32).run(prompt, len(continuation), *draft, sampling=GREEDY)
    assert run.report["tokens"] == continuation
    assert_close(run.logits, logits)
    timings = run.report["timings"]
    assert timings["drafted_tokens"] >= timings["accepted_tokens"] > 0
    assert timings["decode_tokens"] == len(continuation) - 1


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("mixtral-swa", ("--weight-type", "q4", "--kv-type", "q4")),
        ("llama-odd", ("--moba", "block_size=16,top_k=3,decode_dense_below=90")),
        ("deepseek-v2-lite", ("--weight-type", "bf16", *MOBA)),
        ("llama-odd", ("--sketch", "keys=66,dense_below=0,keep_first=1,keep_recent=1")),
        ("deepseek-v3.2", ("--weight-type", "bf16", "--kv-type", "q8")),
    ],
)
def test_sampled_logits_are_the_same_bits(compile_plan, isa_flags, name, flags):
    plan, prompt = compile_plan(name, *flags), random_tokens(name, 55)
    sampling = ("--temperature", 2, "--seed", 5, "--repetition-penalty", 1.2, *isa_flags)
    plain, expected = plan.generate(prompt, 80, *sampling, "--no-speculation")
    draft = compile_plan(name, "--weight-type", "q8").path
    report, found = plan.generate(prompt, 80, *sampling, "--draft", draft)
    np.testing.assert_array_equal(found, expected)
    assert report["timings"]["accepted_tokens"] > plain["timings"]["drafted_tokens"] == 0
