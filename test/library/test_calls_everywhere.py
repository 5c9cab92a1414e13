"""Constraints, reasoning and calls are the same from every front end."""

import itertools
import json
import subprocess
from ctypes import byref, c_bool, c_char_p, c_size_t, c_void_p

import attn_rt
import pytest
from c_library import c, check, make, text_of
from driver import TOOLS, call
from loopback import serve
from scripted import Scripted

CALL = '<tool_call>\n{{"name": "{}", "arguments": {{}}}}\n</tool_call>'
SCRIPT = ["<think>Hm.</think>", "Well.\n", CALL.format("up"), "\n" + CALL.format("down")]
OFFER = {"tools": [{"type": "function", "function": {"name": name}} for name in ("up", "down")]}
MESSAGES = [{"role": "user", "content": "Hi"}]
UP, DOWN = ("up", "{}"), ("down", "{}")
CASES = [
    (OFFER, "Well.", [UP, DOWN]),
    (OFFER | {"parallel_tool_calls": False}, "Well.", [UP]),
    (OFFER | {"tool_choice": {"type": "function", "function": {"name": "down"}}}, "", [DOWN]),
    (OFFER | {"raw_text": True}, "".join(SCRIPT), []),
    ({"json_schema": {"const": [1]}}, "[1]", []),
    ({"regex": "a{3}"}, "aaa", []),
    ({"grammar": 'root ::= "b" "c"'}, "bc", []),
    (
        {"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 2}}}},
        "2",
        [],
    ),
    ({"structured_outputs": {"choice": ["yes"]}}, "yes", []),
]


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return Scripted(tmp_path_factory.mktemp("everywhere"), [SCRIPT], "tagged-json").plan


def from_message(message, text):
    calls = [tuple(call["function"].values()) for call in message.get("tool_calls", [])]
    return message.get("reasoning_content", ""), message[text] or "", calls


def flags_of(plan, options):
    for name, value in options.items():
        flag, text = name.replace("_", "-"), value if isinstance(value, str) else json.dumps(value)
        if name in ("json_schema", "grammar"):
            plan.with_name(name).write_text(text)
            text = plan.with_name(name)
        yield {"true": f"--{flag}", "false": f"--no-{flag}"}.get(text, f"--{flag}={text}")


def from_flags(plan):
    for options, *_ in CASES:
        report = call("attn-rt", plan, "--chat", "-p", "Hi", "--json", *flags_of(plan, options))
        yield from_message(json.loads(report), "text")


def from_batch(plan):
    lines = [json.dumps(options | {"messages": MESSAGES}) for options, *_ in CASES]
    plan.with_name("batch.jsonl").write_text("\n".join(lines))
    for line in call("attn-rt", plan, "--batch", plan.with_name("batch.jsonl")).splitlines():
        yield from_message(json.loads(line), "text")


def from_server(plan):
    with serve(TOOLS / "attn-serve", plan) as post:
        for options, *_ in CASES:
            reply = post("/v1/chat/completions", messages=MESSAGES, **options)
            yield from_message(reply["choices"][0]["message"], "content")


def from_python(plan):
    with attn_rt.Model(plan, threads=1) as model:
        for options, *_ in CASES:
            yield from_message(model.chat("Hi", **options).message, "content")


def from_c(plan):
    model, conversation = make("model_open", bytes(plan)), make("conversation_create")
    engine = make("engine_create", model, None)
    check("conversation_add", conversation, b"user", b"Hi")
    name, arguments, index = c_char_p(), c_char_p(), c_size_t()
    outputs = (None, byref(name), byref(arguments))
    for options, *_ in CASES:
        settings = make("settings_create", model)
        check("settings_set_json", settings, json.dumps(options).encode())
        stream = make("chat_generate", engine, None, conversation, settings)
        reasoning, calls = b"", {}
        while (piece := c_void_p(c("stream_next", stream))).value:
            reasoning += c("piece_reasoning", piece, None, returns=c_char_p)
            if c("piece_call", piece, byref(index), *outputs, returns=c_bool):
                calls.setdefault(index.value, [name.value, b""])[1] += arguments.value
        end = make("stream_wait", stream)
        assert c("completion_reasoning", end, None, returns=c_char_p) == reasoning
        for i in itertools.count():
            if not c("completion_call", end, c_size_t(i), *outputs, None, returns=c_bool):
                break
            assert calls[i] == [name.value, arguments.value]
        assert i == len(calls)
        yield (
            reasoning.decode(),
            text_of(end),
            [(n.decode(), a.decode()) for n, a in calls.values()],
        )
        c("stream_free", stream)
    c("engine_free", engine)


@pytest.mark.parametrize("front_end", [from_flags, from_batch, from_server, from_python, from_c])
def test_a_front_end_gives_the_parts(plan, front_end):
    expected = [("" if "raw_text" in options else "Hm.", *rest) for options, *rest in CASES]
    assert list(front_end(plan)) == expected


def test_plain_output_has_a_line_for_each_call_and_no_reasoning(plan):
    command = [TOOLS / "attn-rt", plan, "--chat", "-p", "Hi", *flags_of(plan, OFFER)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout == "Well.\nup {}\ndown {}" and done.stderr.startswith("Hm.\n")
