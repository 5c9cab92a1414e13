"""What attn_rt computes, and what it refuses."""

import ast
import asyncio
import pickle
import subprocess
import sys
from pathlib import Path

import attn_rt
import numpy as np
import pytest
from checkpoints import MODELS, read_reference
from comparison import assert_close
from driver import F32, call

PROMPT, CONTINUATION, LOGITS = read_reference("llama3.1")
VARIED = {"temperature": 50, "seed": 1, "max_tokens": 24, "ignore_eos": True}


@pytest.fixture
def model(plan):
    with attn_rt.Model(plan, threads=1) as model:
        yield model


def test_it_describes_the_plan(plan):
    model = attn_rt.Model(str(plan), threads=2, context=100, isa="reference")
    assert (model.device, model.threads, model.context) == ("cpu/reference", 2, 100)
    assert model.info == attn_rt.ModelInfo(
        model_type="llama",
        vocab_size=331,
        context=4096,
        layers=3,
        parameters=model.info.parameters,
        file_bytes=plan.stat().st_size,
        has_tokenizer=True,
        has_chat_template=True,
        has_random_weights=False,
        stop_ids=[2],
    )
    assert model.info.parameters >= 331 * 64 + 3 * 64 * (128 + 64 + 3 * 96)
    assert attn_rt.__version__ in call("attn-rt", "--version")


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda ids: np.array(ids, np.uint16)])
def test_a_call_gives_the_last_logits_of_transformers(model, form):
    logits = model(form(PROMPT))
    assert (logits.dtype, logits.shape) == (np.float32, (331,))
    assert_close(logits[None], LOGITS[None, len(PROMPT) - 1])
    logits -= logits.max()  # it is the caller's own


def test_a_call_takes_a_batch(model):
    assert_close(model([PROMPT[:1], PROMPT[:70], PROMPT[:9]]), LOGITS[[0, 69, 8]])
    assert_close(model(np.array([PROMPT[:5]] * 2)), LOGITS[[4, 4]])


def test_logits_of_every_token_outlive_the_model(plan):
    logits = attn_rt.Model(plan, threads=1).logits(PROMPT)
    assert_close(logits, LOGITS[: len(PROMPT)])


def test_greedy_tokens_and_logprobs_are_those_of_transformers(model):
    count = len(CONTINUATION)
    done = model.generate(PROMPT, max_tokens=count, ignore_eos=True, logprobs=3)
    assert (done.prompt_tokens, done.tokens, done.finish_reason) == (PROMPT, CONTINUATION, "length")
    assert [place.token for place in done.logprobs] == CONTINUATION
    for place, row in zip(done.logprobs, LOGITS[len(PROMPT) - 1 :].astype(float), strict=False):
        expected = row - np.log(np.exp(row).sum())
        assert list(place.top) == np.argsort(-row)[:3].tolist()
        assert list(place.top.values()) == pytest.approx(expected[list(place.top)], abs=1e-3)
        assert place.logprob == pytest.approx(expected[place.token], abs=1e-3)
    assert pickle.loads(pickle.dumps(done)) == done


def test_text_survives_encoding(model):
    text = "naïve \0 例\r\n"
    tokens = model.encode(text)
    assert model.decode(np.array(tokens)) == text
    assert model.decode(tokens, skip_special_tokens=False) == "<s>" + text
    assert model.encode(text, add_special_tokens=False) == tokens[1:]


def test_pieces_make_up_the_completion(model):
    stream = model.stream("the Work", **VARIED)
    pieces = list(stream)
    assert len(pieces) > 5 and stream.done and list(stream) == []
    done = model.generate("the Work", **VARIED)
    assert stream.result() == done
    assert "".join(pieces) == str(done)
    assert [token for piece in pieces for token in piece.tokens] == done.tokens


def test_a_plan_without_a_tokenizer_streams_tokens(tmp_path):
    call("attnc", MODELS / "llama3", *F32, "-o", tmp_path / "plan.bin")
    prompt, continuation, _ = read_reference("llama3")
    model = attn_rt.Model(tmp_path / "plan.bin", threads=1)
    stream = model.stream(prompt, max_tokens=len(continuation), ignore_eos=True)
    assert [piece.tokens for piece in stream] == [[token] for token in continuation]
    for use in (lambda: model.generate("text"), lambda: model.decode([1])):
        with pytest.raises(ValueError, match="no tokenizer"):
            use()


def test_a_batch_is_its_requests_alone_in_fewer_steps(model):
    prompts = ["a", "the Work", PROMPT, np.array([5, 6])]
    options = VARIED | {"max_tokens": 1000}
    together = model.generate_batch(iter(prompts), **options)
    assert model.stats().steps < 3000
    assert together == [model.generate(prompt, **options) for prompt in prompts]
    assert model.generate_batch([]) == []


def test_each_prompt_of_a_batch_may_have_its_own_options(model):
    own = {"seed": 2, "max_tokens": np.int64(5)}
    expected = [model.generate("a", **VARIED), model.generate("a", **VARIED | own)]
    assert model.generate_batch(["a", {"prompt": "a", **own}], **VARIED) == expected
    assert model.chat_batch([{"messages": "a", **own}], **VARIED) == [
        model.chat("a", **VARIED | own)
    ]


def test_a_bad_prompt_fails_its_batch_before_any_work(model):
    with pytest.raises(ValueError, match=r"^item 1 of the batch: .*5000 tokens"):
        model.generate_batch([[1], [1] * 5000])
    assert model.stats().steps == 0


def test_prompt_logprobs_are_those_of_transformers(model):
    done = model.generate(PROMPT, max_tokens=0, prompt_logprobs=1)
    assert [place.token for place in done.prompt_logprobs] == PROMPT[1:]
    for place, row in zip(done.prompt_logprobs, LOGITS.astype(float), strict=False):
        expected = row - np.log(np.exp(row).sum())
        assert place.logprob == pytest.approx(expected[place.token], abs=1e-3)
        assert list(place.top) == [row.argmax()]


def test_streams_are_read_with_async_for(model):
    async def read(seed):
        stream = model.stream("the Work", **VARIED | {"seed": seed})
        return "".join([piece async for piece in stream]), await stream

    async def read_all():
        return await asyncio.gather(*map(read, range(8)), model.chat_stream("q", n=2, **VARIED))

    *streamed, awaited = asyncio.run(read_all())
    expected = [model.generate("the Work", **VARIED | {"seed": seed}) for seed in range(8)]
    assert streamed == [(done.text, done) for done in expected]
    assert awaited.others == [model.chat("q", **VARIED | {"seed": 2})]


@pytest.mark.parametrize(
    "option",
    [
        {"seed": 2},
        {"temperature": 0},
        {"top_k": 2},
        {"top_p": 0.1},
        {"min_p": 1},
        {"repetition_penalty": 100, "temperature": 0},
        {"presence_penalty": 2, "temperature": 0},
        {"frequency_penalty": 2, "temperature": 0},
        {"logit_bias": {7: 100}, "temperature": 0},
    ],
    ids=lambda option: next(iter(option)),
)
def test_each_sampling_option_matters(model, option):
    plain = VARIED | dict(list(option.items())[1:])
    prompt = "The quick brown fox"
    assert (
        model.generate(prompt, **VARIED | option).tokens != model.generate(prompt, **plain).tokens
    )


def test_generation_stops(plan, model):
    (x,) = model.encode("x", add_special_tokens=False)
    for stop in ("xxx", ("y", "xxx")):
        done = model.generate("a", logit_bias={x: 100}, stop=stop)
        assert (done.text, done.tokens, done.finish_reason) == ("", [x] * 3, "stop")
    assert model.generate("a", logit_bias={2: 100}).tokens == [2]
    assert len(model.generate("a", logit_bias={2: 100}, ignore_eos=True).tokens) == 256
    short = attn_rt.Model(plan, threads=1, context=300)
    assert len(short.generate([1], max_tokens=None, ignore_eos=True).tokens) == 299


def test_the_template_gets_the_conversation(plan, model):
    render = model.apply_chat_template
    assert render("{{ 例 }}") == "<s>[user]{{ 例 }};[assistant]"
    assert render([{"role": "user", "content": [{"type": "text", "text": "q"}]}]) == render("q")
    turns = [{"role": "assistant", "content": "so"}]
    assert render(turns, system="s", add_generation_prompt=False) == "<s>[system]s;[assistant]so;"
    assert render(turns, continue_final_message=True) == "<s>[assistant]so"
    assert (
        render("q", tools=[{"b": 1, "a": None}], variables={"mood": "calm"})
        == '<s>calm[{"b": 1, "a": null}][user]q;[assistant]'
    )
    other = attn_rt.Model(plan, threads=1, chat_template="{{ messages[0].content }}!")
    assert other.apply_chat_template("q") == "q!"


def test_chat_continues_the_rendered_prompt(model):
    expected = [model.generate(f"[system]s;[user]{text};[assistant]", **VARIED) for text in "ab"]
    assert model.chat("a", system="s", **VARIED) == expected[0]  # so with one BOS
    assert "".join(model.chat_stream("a", system="s", **VARIED)) == expected[0].text
    batch = ["a", [{"role": "user", "content": "b"}]]
    assert model.chat_batch(batch, system="s", **VARIED) == expected


def test_a_later_turn_reuses_the_cache(model):
    turns = [{"role": "user", "content": "the Work " * 30}]
    first = model.chat(turns, max_tokens=4)
    second = model.chat([*turns, first.message, {"role": "user", "content": "more"}], max_tokens=4)
    assert first.cached_tokens == 0
    assert second.cached_tokens >= len(first.prompt_tokens) - 64


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda model: model([]), ValueError, "empty"),
        (lambda model: model.logits([]), ValueError, "empty"),
        (lambda model: model([331]), ValueError, "0 to 330"),
        (lambda model: model([2**32 + 1]), ValueError, "4294967297 is not a token id"),
        (lambda model: model([1.5]), TypeError, "token ids"),
        (lambda model: model("text"), TypeError, "Model.encode"),
        (lambda model: model([1] * 4097), ValueError, "maximum context length is 4096"),
        (lambda model: model.decode([331]), ValueError, "0 to 330"),
        (lambda model: model.encode("\ud800"), ValueError, "surrogate"),
        (lambda model: model.generate("a", max_new_tokens=1), TypeError, "one of max_tokens"),
        (lambda model: model.generate("a", tools=[]), TypeError, "'tools'"),
        (
            lambda model: model.generate("a", top_k=1.5),
            TypeError,
            "'top_k' is 1.5; expected a whole",
        ),
        (lambda model: model.generate("a", stop=[1]), TypeError, "'stop'"),
        (lambda model: model.generate("a", min_tokens=3, max_tokens=2), ValueError, "min_tokens"),
        (lambda model: model.generate("a", top_p=2), ValueError, "top_p"),
        (lambda model: model.generate("a", logprobs=332), ValueError, "0 to 331"),
        (lambda model: model.generate_batch("abc"), TypeError, "list of prompts"),
        (lambda model: model.generate_batch(["a", [400]]), ValueError, "item 1 of the batch"),
        (lambda model: model.generate_batch(["a", "b", "c " * 5000]), ValueError, "^item 2 of"),
        (lambda model: model.chat_batch([{"role": "user"}]), TypeError, "the key 'messages'"),
        (lambda model: model.chat({"role": "user"}), TypeError, "list of messages"),
        (lambda model: model.chat([{"role": "robot"}]), ValueError, "no robots"),
        (lambda model: model.chat([{"role": b"user"}]), TypeError, "JSON values, not bytes"),
    ],
)
def test_bad_input_is_named(model, use, error, words):
    with pytest.raises(error, match=words):
        use(model)


def test_bad_plans_and_options_are_named(plan, tmp_path):
    with pytest.raises(FileNotFoundError):
        attn_rt.Model(tmp_path / "absent.bin")
    odd = tmp_path / "caf\udce9.bin"  # not UTF-8
    odd.write_text("text")
    with pytest.raises(ValueError, match="caf"):
        attn_rt.Model(odd)
    with pytest.raises(TypeError, match="'thread'"):
        attn_rt.Model(plan, thread=1)
    with pytest.raises(RuntimeError, match="abacus"):
        attn_rt.Model(plan, device="abacus")
    with pytest.raises(RuntimeError, match="VRAM budget is -7"):
        attn_rt.Model(plan, vram_bytes=-7)
    with pytest.raises(ValueError, match="never uses `messages`"):
        attn_rt.Model(plan, chat_template="my.jinja")
    with pytest.raises(ValueError, match="is JSON, not a Jinja template"):
        attn_rt.Model(plan, chat_template='{"chat_template": "{{ messages[0].content }}"}')
    with pytest.raises(ValueError, match="cache"):
        attn_rt.Model(plan, cache_bytes=1000).generate("a")


def test_damaged_weights_fail_the_check_and_the_run(plan, model, tmp_path):
    model.check()
    data = bytearray(plan.read_bytes())
    data[-100_000:-50_000] = b"\xff" * 50_000  # NaN
    (tmp_path / "plan.bin").write_bytes(data)
    damaged = attn_rt.Model(tmp_path / "plan.bin", threads=1)
    with pytest.raises(ValueError, match="checksum"):
        damaged.check()
    for use in (damaged, damaged.generate, lambda ids: list(damaged.stream(ids))):
        with pytest.raises(RuntimeError, match="checksum"):
            use(PROMPT)


def test_the_stub_is_that_of_the_extension(tmp_path):
    def declarations(path):
        nodes = ast.parse(path.read_text()).body
        return [ast.unparse(n) for n in nodes if isinstance(n, ast.ClassDef | ast.FunctionDef)]

    made = tmp_path / "made.pyi"
    stubgen = [sys.executable, "-m", "nanobind.stubgen", "-q", "-m", "attn_rt._native", "-o", made]
    subprocess.run(stubgen, check=True)
    assert declarations(Path(attn_rt.__file__).with_name("_native.pyi")) == declarations(made)


def test_every_typed_engine_option_is_the_runtimes():
    fields = {name for name in vars(attn_rt._native.EngineOptions) if not name.startswith("_")}
    assert set(attn_rt.EngineOptions.__annotations__) == fields
