"""Greedy text is the same from the command line, C, Python and the server, reuse or no reuse."""

import json
from ctypes import c_float, c_int64

import attn_rt
import pytest
from c_library import c, make, text_of, tokenize
from driver import GREEDY, TOOLS, call
from loopback import serve

SHARED = "The quick brown fox, the Work, and naïve 例. " * 8
# Two that part after several pages, one repeated, and one unrelated.
PROMPTS = [SHARED + "Then", SHARED + "But why", SHARED + "Then", "Licensed under"]
COUNT = 40
# Each way gives every prompt's text, and how many of all their tokens were found in the cache.


def from_command_line(plan, reuse, folder):
    (folder / "batch.jsonl").write_text("".join(json.dumps({"prompt": p}) + "\n" for p in PROMPTS))
    flags = (
        "-n",
        COUNT,
        "-t",
        1,
        "--chunk",
        32,
        *GREEDY,
        *([] if reuse else ["--no-prefix-reuse"]),
    )
    lines = call("attn-rt", plan, "--batch", folder / "batch.jsonl", *flags).split("\n")[:-1]
    reports = list(map(json.loads, lines))
    cached = sum(len(r["prompt_tokens"]) - r["timings"]["prefill_tokens"] for r in reports)
    return [report["text"] for report in reports], cached


def from_c(plan, reuse, _):
    model, options = make("model_open", bytes(plan)), make("options_create")
    c("options_set_prefix_reuse", options, reuse)
    engine, settings = make("engine_create", model, options), make("settings_create", model)
    c("settings_set_temperature", settings, c_float(0))
    c("settings_set_max_tokens", settings, c_int64(COUNT))
    texts, cached = [], 0
    for prompt in PROMPTS:
        completion = make(
            "stream_wait", make("generate", engine, *tokenize(model, prompt), settings)
        )
        texts.append(text_of(completion))
        cached += c("completion_get", completion, 2, returns=c_int64)  # CACHED_TOKENS
    c("engine_free", engine)
    return texts, cached


def from_python(plan, reuse, _):
    with attn_rt.Model(plan, threads=1, prefix_reuse=reuse) as model:
        done = [model.generate(prompt, max_tokens=COUNT, temperature=0) for prompt in PROMPTS]
    return [each.text for each in done], sum(each.cached_tokens for each in done)


def from_server(plan, reuse, _):
    if not (TOOLS / "attn-serve").exists():
        pytest.skip("this build has no attn-serve, which needs Boost, zlib and Brotli")
    with serve(TOOLS / "attn-serve", plan, *([] if reuse else ["--no-prefix-reuse"])) as complete:
        answers = [complete(prompt=p, max_tokens=COUNT, temperature=0) for p in PROMPTS]
    cached = sum(answer["usage"]["prompt_tokens_details"]["cached_tokens"] for answer in answers)
    return [answer["choices"][0]["text"] for answer in answers], cached


@pytest.fixture(scope="module")
def alone(plan):
    """From a process for each prompt, which the parity tests compare with transformers."""
    reports = [call("attn-rt", plan, "-p", p, "-n", COUNT, "--json", *GREEDY) for p in PROMPTS]
    texts = [json.loads(report)["text"] for report in reports]
    assert len(set(texts)) == len(set(PROMPTS))
    return texts


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize("way", [from_command_line, from_c, from_python, from_server])
def test_greedy_text_is_the_same(plan, alone, tmp_path, way, reuse):
    texts, cached = way(plan, reuse, tmp_path)
    assert texts == alone
    assert cached >= 128 if reuse else cached == 0
