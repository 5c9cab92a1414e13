"""C and Python take a draft, turn guesses off, and count them."""

from ctypes import c_int64

import attn_rt
import pytest
from c_library import c, make, text_of, tokenize

PROMPT = "Licensed under"
DRAFTED, ACCEPTED = 8, 9  # ATTNRT_COMPLETION_


def test_python(plan):
    def run(**options):
        with attn_rt.Model(plan, threads=1, **options) as model:
            done = model.generate(PROMPT, max_tokens=30, temperature=3, seed=1, logprobs=2)
            assert model.stats().accepted_tokens == done.accepted_tokens
        return done

    plain, drafted = run(speculation=False), run(draft=plan)
    assert drafted == plain
    assert drafted.drafted_tokens >= drafted.accepted_tokens > plain.drafted_tokens == 0
    with pytest.raises(RuntimeError, match=r"missing\.bin"):
        run(draft=plan.with_name("missing.bin"))


def test_c(plan):
    def run(setter, value):
        model, options = make("model_open", bytes(plan)), make("options_create")
        c(setter, options, value)
        engine, settings = make("engine_create", model, options), make("settings_create", model)
        c("settings_set_seed", settings, c_int64(1))
        c("settings_set_max_tokens", settings, c_int64(30))
        done = make("stream_wait", make("generate", engine, *tokenize(model, PROMPT), settings))
        c("engine_free", engine)
        counts = [c("completion_get", done, key, returns=c_int64) for key in (DRAFTED, ACCEPTED)]
        return text_of(done), *counts

    text, drafted, accepted = run("options_set_draft", bytes(plan))
    assert drafted >= accepted > 0
    assert run("options_set_speculation", False) == (text, 0, 0)
