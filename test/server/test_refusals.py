"""What cannot be served gets an error in OpenAI's form, and the server goes on."""

import gzip
import json

import openai
import pytest
from serving import CHAT, COMPLETIONS, Server, read_response, run

HELLO = [{"role": "user", "content": "Hello"}]
TOOL = {"type": "function", "function": {"name": "f"}}
MAX_BODY = 8 << 20


def error_of(status, body, expected):
    assert status == expected, body
    error = json.loads(body)["error"]
    assert list(error) == ["message", "type", "param", "code"]
    return error


def refusal(server, path, body, status=400, method="POST", headers=None):
    response = server.request(method, path, body, headers)
    assert response.headers["Content-Type"] == "application/json"
    return error_of(response.status, response.data, status)


def saying(content, role="user", **more):
    return {"messages": [{"role": role, "content": content, **more}]}


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"functions": [TOOL]}, "functions"),
        ({"modalities": ["audio"]}, "modalities"),
        ({"typical_p": 0.5}, "typical_p"),
        ({"echo": True}, "echo"),
        ({"stream_options": {"more": 1}}, "stream_options.more"),
        (saying([{"type": "image_url"}]), "messages[0].content[0].type"),
        (saying("", "assistant", audio={"id": "1"}), "messages[0].audio"),
    ],
)
def test_an_unsupported_parameter_is_named(server, change, param):
    with pytest.raises(openai.BadRequestError) as refused:
        server.client.chat.completions.create(model="tiny", messages=HELLO, extra_body=change)
    assert (refused.value.param, refused.value.code) == (param, "unsupported_parameter")
    assert param in refused.value.body["message"]


def test_parameters_that_change_nothing_are_accepted(server):
    neutral = {"tools": [], "tool_choice": "auto", "response_format": {"type": "text"}, "n": 1.0}
    neutral |= {"user": "u", "store": False, "audio": None, "top_k": -1, "stop": [], "model": "any"}
    assert (
        server.request("POST", CHAT, {"messages": HELLO, "max_tokens": 1} | neutral).status == 200
    )


@pytest.mark.parametrize(
    ("path", "change", "param"),
    [
        (COMPLETIONS, {"suffix": "end"}, "suffix"),
        (COMPLETIONS, {"best_of": 2}, "best_of"),
        (COMPLETIONS, {"prompt": None}, "prompt"),
        (COMPLETIONS, {"prompt": []}, "prompt"),
        (COMPLETIONS, {"prompt": {"a": 1}}, "prompt"),
        (COMPLETIONS, {"prompt": [1, 331]}, "prompt"),
        (COMPLETIONS, {"prompt": [[1], None]}, "prompt[1]"),
        (COMPLETIONS, {"prompt": ["a"] * 65, "n": 2}, "prompt"),
        (COMPLETIONS, {"max_tokens": -2}, "max_tokens"),
        (COMPLETIONS, {"max_tokens": 2**63}, "max_tokens"),
        (COMPLETIONS, {"max_tokens": 1e30}, "max_tokens"),
        (COMPLETIONS, {"logprobs": 21}, "logprobs"),
        (COMPLETIONS, {"n": 0}, "n"),
        (COMPLETIONS, {"seed": 1.5}, "seed"),
        (COMPLETIONS, {"stream": "yes"}, "stream"),
        (COMPLETIONS, {"temperature": "hot"}, "temperature"),
        (COMPLETIONS, {"top_p": 1.1}, "top_p"),
        (COMPLETIONS, {"stop": [1]}, "stop"),
        (COMPLETIONS, {"stop": ["a"] * 65}, "stop"),
        (COMPLETIONS, {"logit_bias": {"x": 1}}, "logit_bias"),
        (COMPLETIONS, {"logit_bias": {"331": 1}}, "logit_bias"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": "Hello"}, "messages"),
        (CHAT, {"messages": [1]}, "messages[0]"),
        (CHAT, saying(5), "messages[0].content"),
        (CHAT, saying("Hi", role=5), "messages[0].role"),
        (CHAT, saying("forbidden"), "messages"),
        (
            CHAT,
            saying("", tool_calls=[{"function": {"arguments": "{}"}}]),
            "messages[0].tool_calls[0].function.name",
        ),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"chat_template_kwargs": {"tools": []}}, "chat_template_kwargs.tools"),
    ],
)
def test_a_bad_value_is_named(server, path, change, param):
    body = {"messages": HELLO} if path == CHAT else {"prompt": "Hi"}
    error = refusal(server, path, body | change)
    assert (error["type"], error["param"]) == ("invalid_request_error", param)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "Hi"', "not valid JSON"),
        (b'{"prompt": "\xff"}', "not valid JSON"),
        (b'{"prompt": "\\ud800"}', "not valid JSON"),
        (b"[]", "expected an object"),
        (b"[" * 1_000_000, "nested deeper"),
        (b'{"prompt": [' + b"1," * 2_000_000 + b"1]}", "more values"),
    ],
    ids=range(7),
)
def test_malformed_json(server, body, words):
    assert words in refusal(server, COMPLETIONS, body)["message"]


def test_a_prompt_longer_than_the_context(server):
    for path, body in [(COMPLETIONS, {"prompt": [1] * 1025}), (CHAT, saying("word " * 100_000))]:
        error = refusal(server, path, body | {"stream": True})
        assert error["code"] == "context_length_exceeded"
        assert "this model's maximum context length is 1024" in error["message"]  # as LiteLLM seeks


def test_an_oversized_body_however_it_is_sent(server):
    spaces = b" " * (MAX_BODY + 1)
    refusal(server, CHAT, spaces, 413)
    refusal(server, CHAT, iter([spaces[: 1 << 20]] * 9), 413)  # in chunks
    refusal(server, CHAT, gzip.compress(spaces), 413, headers={"Content-Encoding": "gzip"})
    with server.connect() as connection:  # the answer does not wait for the body
        connection.sendall(f"POST {CHAT} HTTP/1.1\r\nContent-Length: {1 << 40}\r\n\r\n".encode())
        error_of(*read_response(connection), 413)
    largest = b'{"prompt": "Hi"}'.ljust(MAX_BODY)
    assert server.request("POST", COMPLETIONS, largest).status == 200


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("nonsense\r\n\r\n", 400),
        (f"POST {CHAT} HTTP/1.1\r\n\r\n", 400),
        (f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n", 400),
        (f"GET /{'a' * 9000} HTTP/1.1\r\n\r\n", 414),
        (f"GET /{'a' * 90_000} HTTP/1.1\r\n\r\n", 414),
        (f"GET /health HTTP/1.1\r\nA: {'a' * 90_000}\r\n\r\n", 431),
        (f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400),
        (f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;{'a' * 90_000}", 400),
        (f"POST {CHAT} HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        ("GET /health HTTP/1.1\r\n" + "A: b\r\n" * 9000 + "\r\n", 431),
        (f"POST /{'a' * 8000} HTTP/1.1\r\n\r\n", 404),
        ("POST /%0a%ff HTTP/1.1\r\n\r\n", 404),
        ("GET /v1/models/other HTTP/1.1\r\n\r\n", 404),
        (f"GET {CHAT} HTTP/1.1\r\n\r\n", 405),
        ("DELETE /health HTTP/1.1\r\n\r\n", 405),
    ],
    ids=range(15),
)
def test_malformed_http(server, text, status):
    with server.connect() as connection:
        connection.sendall(text.encode())
        error_of(*read_response(connection), status)


def test_a_connection_lasts_unless_a_body_was_left_unread(server):
    health = "GET /health HTTP/1.1\r\n\r\n"
    with server.connect() as connection:
        for _ in range(20):
            connection.sendall(health.encode())
            assert read_response(connection)[0] == 200
        post = f"POST /nothing HTTP/1.1\r\nContent-Length: {len(health)}\r\n\r\n{health}"
        connection.sendall(post.encode())
        assert connection.makefile().read().count("HTTP/1.1 ") == 1


def test_a_plan_without_a_template_serves_only_completions(plan):
    with Server(plan) as server:
        assert "/v1/chat/completions will not work" in server.log
        assert refusal(server, CHAT, {"messages": HELLO})["code"] == "no_chat_template"


def test_starting_wrongly(server, plan, tmp_path):
    (tmp_path / "bad.jinja").write_text("{% include messages %}")
    for flags, status, words in [
        ((plan, "--port", server.port), 1, "Address already in use"),
        ((plan, "--port", 0, "--chat-template", tmp_path / "bad.jinja"), 1, "include"),
        ((tmp_path / "none.bin",), 1, "none.bin"),
        ((plan, "--api-key", ""), 2, "--api-key: expected"),
        ((plan, "--port", 65536), 2, "--port: expected"),
        ((), 2, "PLAN is required"),
    ]:
        done = run("attn-serve", *flags)
        assert (done.returncode, done.stdout) == (status, "")
        assert "attn-serve: error: " in done.stderr and words in done.stderr
    assert "--cache-memory" in run("attn-serve", "--help").stdout
    assert run("attn-serve", "--version").stdout.startswith("attn-serve ")


def mutations(value):
    """The value, with each place in it in turn of every other type."""
    yield from (None, 1, "x", [], [None], {})
    if isinstance(value, dict):
        for key, member in value.items():
            yield from (value | {key: changed} for changed in mutations(member))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], changed, *value[i + 1 :]] for changed in mutations(item))


def of_type(kind, **members):
    return {"type": kind, **members}


PART, SCHEMA = of_type("text", text="a"), of_type("object")
USE = of_type("tool_use", id="1", name="f", input={})
RESULT = of_type("tool_result", tool_use_id="1", content=[of_type("tool_reference", tool_name="f")])
FOUND = of_type("search_result", source="s", title="t", content=[PART], citations={})
NAMED = of_type("function", name="f")
RICH_BODIES = {
    "/v1/messages/count_tokens": {
        "system": [PART],
        "messages": [
            {"role": "assistant", "content": [of_type("thinking", thinking="", signature=""), USE]},
            {"role": "user", "content": [RESULT, FOUND]},
        ],
        "tools": [{"name": "f", "input_schema": SCHEMA, "input_examples": [{}]}],
        "tool_choice": of_type("auto", disable_parallel_tool_use=True),
        "thinking": of_type("adaptive"),
        "output_config": {"effort": "low", "format": None},
        "context_management": {"edits": [{"keep": "all"}]},
        "chat_template_kwargs": {},
    },
    "/v1/responses/input_tokens": {
        "instructions": "a",
        "input": [
            of_type("reasoning", summary=[PART], content=[PART]),
            {"role": "assistant", "content": [of_type("refusal", refusal="no")]},
            of_type("function_call", call_id="1", name="f", namespace="n", arguments="{}"),
            of_type("function_call_output", call_id="1", output=[PART]),
            of_type("additional_tools", tools=[NAMED | {"parameters": SCHEMA, "strict": True}]),
        ],
        "tools": [of_type("namespace", name="n", tools=[of_type("custom", name="c", format=PART)])],
        "tool_choice": of_type("allowed_tools", mode="auto", tools=[NAMED]),
        "text": {"format": of_type("text"), "verbosity": "low"},
        "reasoning": {"effort": "low"},
        "include": ["a"],
    },
    "/tokenize": {"messages": HELLO, "return_token_strs": True},
    "/detokenize": {"tokens": [1]},
}


@pytest.mark.parametrize("path", RICH_BODIES)
def test_no_value_of_a_wrong_type_is_the_servers_fault(server, path):
    server.post(path, RICH_BODIES[path])
    for body in mutations(RICH_BODIES[path]):
        response = server.request("POST", path, json.dumps(body))
        assert response.status in (200, 400), (body, response.data)
