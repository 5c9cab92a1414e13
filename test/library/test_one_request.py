"""One request with every option gives the same answer from all five front ends."""

import itertools
import json
import re
from ctypes import byref, c_bool, c_float, c_int32, c_size_t, c_void_p
from pathlib import Path

import attn_rt
import pytest
from c_library import c, check, make, text_of, tokenize
from driver import TOOLS, call
from loopback import serve

QUESTION = "The quick brown fox, the Work, and naïve 例."
SHARED = {
    "max_tokens": 34,
    "min_tokens": 30,
    "n": 6,
    "temperature": 3,
    "top_k": 200,
    "top_p": 0.95,
    "min_p": 0.01,
    "repetition_penalty": 1.5,
    "presence_penalty": 0.9,
    "frequency_penalty": -0.6,
    "logit_bias": {"1": 9, "2": 100},
    "seed": 11,
    "stop": ["e", "t", " ", "never"],
    "stop_token_ids": list(range(100, 120)),
    "ignore_eos": True,
    "skip_special_tokens": False,
    "logprobs": 2,
    "prompt_logprobs": 1,
    "cache_salt": "ours",
}
CHAT = SHARED | {
    "system": "Hush</s>",
    "tools": [{"type": "function", "function": {"name": "look"}}],
    "reasoning_effort": "low",
    "verbosity": "high",
    "chat_template_kwargs": {"mood": "calm"},
    "trust_special_tokens": True,
}
# In each, another filter is the narrowest.
REQUESTS = {
    "completion": SHARED | {"echo": True, "top_k": 9},
    "chat": CHAT | {"add_generation_prompt": False, "top_p": 0.4},
    "continued": CHAT | {"continue_final_message": True, "min_p": 0.2},
}
# Models that are scripted to reason and to call show these; see test_calls_everywhere.py.
SHAPING = {"response_format", "structured_outputs", "json_schema", "regex", "grammar"}
SHAPING |= {"tool_choice", "parallel_tool_calls", "raw_text"}
FLAGS = {
    "parallel_tool_calls": "--no-parallel-tool-calls",
    "n": "--choices",
    "chat_template_kwargs": "--chat-variables",
    "skip_special_tokens": "--no-skip-special-tokens",
    "add_generation_prompt": "--no-generation-prompt",
}
MESSAGES = [{"role": "user", "content": QUESTION}]

# Each front end gives the prompt's log-probabilities, and for each choice its text and a list with
# each token's log-probability and those of its alternatives. They identify the tokens, whose ids
# OpenAI's API does not give.


def flag_of(name):
    return FLAGS.get(name, "--" + name.replace("_", "-"))


def from_report(report):
    def rows(places):
        return [[p["logprob"], *(top["logprob"] for top in p["top"])] for p in places]

    choices = [(choice["text"], rows(choice["logprobs"])) for choice in report["choices"]]
    return [row[0] for row in rows(report["prompt_logprobs"])], choices


def from_flags(plan, options, is_chat):
    flags = ["--chat"] if is_chat else []
    for name, value in options.items():
        for each in value if name == "stop" else [value]:
            text = each if isinstance(each, str) else json.dumps(each)
            flags += [flag_of(name)] if isinstance(each, bool) else [f"{flag_of(name)}={text}"]
    return from_report(json.loads(call("attn-rt", plan, "-p", QUESTION, "--json", *flags)))


def from_batch(plan, options, is_chat):
    line = options | ({"messages": MESSAGES} if is_chat else {"prompt": QUESTION})
    plan.with_name("batch.jsonl").write_text(json.dumps(line))
    return from_report(json.loads(call("attn-rt", plan, "--batch", plan.with_name("batch.jsonl"))))


def from_c(plan, options, is_chat):
    def rows(function, completion, first):
        def row(index):
            token, value = c_int32(), c_float()
            for rank in itertools.count():
                place = (c_size_t(index), c_size_t(rank), byref(token), byref(value))
                if not c(function, completion, *place, returns=c_bool):
                    return
                yield value.value

        return list(itertools.takewhile(bool, (list(row(i)) for i in itertools.count(first))))

    model = make("model_open", bytes(plan))
    engine, settings = make("engine_create", model, None), make("settings_create", model)
    check("settings_set_json", settings, json.dumps(options).encode())
    if is_chat:
        conversation = make("conversation_create")
        check("conversation_add", conversation, b"user", QUESTION.encode())
        stream = make("chat_generate", engine, None, conversation, settings)
    else:
        stream = make("generate", engine, *tokenize(model, QUESTION), settings)
    streams = (c("stream_choice", stream, c_size_t(i)) for i in itertools.count())
    ends = [make("stream_wait", c_void_p(each)) for each in itertools.takewhile(bool, streams)]
    choices = [(text_of(end), rows("completion_logprob", end, 0)) for end in ends]
    prompt = [row[0] for row in rows("completion_prompt_logprob", ends[0], 1)]
    c("stream_free", stream)
    c("engine_free", engine)
    return prompt, choices


def from_python(plan, options, is_chat):
    if biases := options.get("logit_bias"):
        options = options | {"logit_bias": {int(token): bias for token, bias in biases.items()}}
    with attn_rt.Model(plan, threads=1) as model:
        first = (model.chat if is_chat else model.generate)(QUESTION, **options)
    return [place.logprob for place in first.prompt_logprobs], [
        (done.text, [[place.logprob, *place.top.values()] for place in done.logprobs])
        for done in (first, *first.others)
    ]


def from_server(plan, options, is_chat):
    with serve(TOOLS / "attn-serve", plan, "--trust-special-tokens") as post:
        if is_chat:
            more = {"messages": MESSAGES}
            choices = post("/v1/chat/completions", **options, **more)["choices"]
            texts = [choice["message"]["content"] for choice in choices]
            rows = [[p["logprob"] for p in choice["logprobs"]["content"]] for choice in choices]
            return texts, rows
        choices = post(prompt=QUESTION, **options)["choices"]
        return [c["text"] for c in choices], [c["logprobs"]["token_logprobs"] for c in choices]


@pytest.fixture(params=REQUESTS)
def asked(request, plan):
    return plan, REQUESTS[request.param], request.param != "completion"


@pytest.mark.parametrize("front_end", [from_flags, from_batch, from_c])
def test_a_front_end_answers_as_python_does(asked, front_end):
    assert front_end(*asked) == from_python(*asked)


def test_the_server_answers_as_python_does(asked):
    prompt, choices = from_python(*asked)
    texts, rows = from_server(*asked)
    assert texts == [text for text, _ in choices]
    is_chat = asked[2]
    for found, (_, places) in zip(rows, choices, strict=True):
        expected = [place[0] for place in places]
        # A chat has no entry for a stop id.
        assert found in ([expected, expected[:-1]] if is_chat else [[None, *prompt, *expected]])


def test_each_option_changes_an_answer(plan):
    """Otherwise a front end could drop it unseen."""
    idle = set().union(*REQUESTS.values())
    for kind, options in REQUESTS.items():
        whole = from_python(plan, options, kind != "completion")
        for name in idle & set(options):
            rest = {key: value for key, value in options.items() if key != name}
            if from_python(plan, rest, kind != "completion") != whole:
                idle.remove(name)
    assert idle == {"cache_salt"}  # which shows only in what is reused


def test_these_are_all_the_options():
    names = SHAPING.union(*REQUESTS.values())
    text = call("attn-rt", "--help")
    flags = re.findall(
        r"^  (?:-\w,)?(--[a-z-]+)", text.split("Generation")[1].split("For a PLAN")[0], re.M
    )
    assert set(flags) - {"--chat", "--chat-template"} == set(map(flag_of, names))
    assert set(attn_rt.ChatOptions.__annotations__) - {"variables"} == names
    page = (Path(__file__).parents[2] / "docs/requests.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \|", page.split("## Limits")[0], re.M)) >= names


def test_a_salt_keeps_prefixes_apart(plan):
    with attn_rt.Model(plan, threads=1) as model:
        salts = ("a", "b", None, "a")
        done = [model.generate([5] * 130, max_tokens=1, cache_salt=salt) for salt in salts]
    assert [each.cached_tokens >= 128 for each in done] == [False, False, False, True]
