"""Prefix reuse in compiled plans, with each kind of thing that a layer keeps in the cache."""

import random

import attn_rt
import numpy as np
import pytest
from checkpoints import MODELS, random_tokens
from comparison import assert_close
from driver import F32, call

MOBA = ("--moba", "block_size=16,top_k=4")
SKETCH = ("--sketch", "keys=100,dense_below=0")
CASES = {
    "window": ("mistral-swa",),
    "some windows": ("qwen3-swa",),
    "summaries": ("llama3", *MOBA),
    "sketches": ("llama3", *SKETCH),
    "latents and sketches": ("deepseek-v2-lite", *SKETCH),
    "latents": ("deepseek-v3",),
    "latents and summaries": ("deepseek-v2-lite", *MOBA),
    "latents in a window": ("deepseek-v2", "--sliding-window", 30),
    "latents and indexer keys": ("deepseek-v3.2",),
    "pools": ("../families/deepseek-v4",),
}
# Several pages, and many times what a window, MoBA or an indexer lets a query see.
LONGEST = 400
ENGINE = {"threads": 1, "context": LONGEST}
# How much of the text so far each prompt keeps: all, part of a page, whole pages or nothing.
KEPT = [0, None, None, 130, 128, None, 37, 0, None, 191, None]


def conversation(name, model):
    """The prompts, and at the end the second one again."""
    draw = random.Random(1)
    text, prompts = [], []
    for turn, kept in enumerate(KEPT):
        added = 200 if kept == 0 else draw.randrange(20, 60)
        prompts.append(text[:kept] + random_tokens(name, added, turn))
        yield prompts[-1]
        answer = model.generate(
            prompts[-1], max_tokens=9, ignore_eos=True, temperature=50, seed=turn
        )
        text = prompts[-1] + answer.tokens
    yield prompts[1]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("case", CASES)
def test_logits_are_those_of_a_fresh_run(tmp_path, case, level):
    name, *flags = CASES[case]
    plan = tmp_path / "plan.bin"
    call("attnc", MODELS / name, level, *F32, *flags, "-o", plan)
    fresh = attn_rt.Model(plan, prefix_reuse=False, **ENGINE)
    one_sequence = fresh.generate(random_tokens(name, LONGEST - 1), max_tokens=1).peak_kv_bytes
    reusing = attn_rt.Model(plan, cache_bytes=one_sequence * 5 // 4, **ENGINE)

    found, expected, reused = [], [], []
    for prompt in conversation(name, reusing):
        before = reusing.stats().cached_tokens
        found.append(reusing(prompt))
        expected.append(fresh(prompt))
        reused.append(reusing.stats().cached_tokens - before)
    if "latents" in case:  # their form, and so their rounding, depends on where a chunk begins
        assert_close(np.stack(found), np.stack(expected))
    else:
        np.testing.assert_array_equal(found, expected)

    assert reused[1] == 200 + 8  # the last token drawn was never run
    assert reused[3:5] == [128, 128]  # whole pages
    assert reused[-1] < 200  # evicted
    assert (fresh.stats().cached_tokens, reusing.stats().active_kv_bytes) == (0, 0)


def test_sequences_with_unfinished_pools_resume_after_preemption(tmp_path):
    name, plan = "../families/deepseek-v4", tmp_path / "plan.bin"
    call("attnc", MODELS / name, "-o", plan)
    prompts = [random_tokens(name, 20 + 7 * seed, seed) for seed in range(2)]
    options = {"max_tokens": 700, "ignore_eos": True, "temperature": 1, "seed": 3}
    engine = {"threads": 1, "chunk": 32, "speculation": False}
    roomy = attn_rt.Model(plan, **engine)
    expected = [roomy.generate(prompt, **options) for prompt in prompts]
    # Both start, but a reservation is a little more than the peak, so they cannot both finish.
    tight = attn_rt.Model(plan, cache_bytes=2 * expected[-1].peak_kv_bytes, **engine)
    found = tight.generate_batch(prompts, **options)
    assert [each.tokens for each in found] == [each.tokens for each in expected]
    assert tight.stats().preemptions > 0
