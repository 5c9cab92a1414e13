"""OpenAI's Responses API, through its own client."""

import json

import openai
import pytest
from agent_answers import ARGUMENTS, CALLS, REASONING, TEXT, WEATHER, Place, same_prompt
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

RESPONSES = "/v1/responses"
HELLO = [{"role": "user", "content": "Hello"}]
TOOL = {"type": "function", **WEATHER}
VARIED = {"temperature": 50, "seed": 1, "ignore_eos": True}
EVENT = TypeAdapter(ResponseStreamEvent)


def ask(server, stream, **parameters):
    """The response, which must fit the client's types, and of which the events must tell all."""
    body = {"input": "Hello"} | parameters
    if not stream:
        return Response.model_validate(server.post(RESPONSES, body))
    events = [EVENT.validate_python(event) for event in server.events(RESPONSES, body)]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    response = events[-1].response
    assert (events[0].type, events[-1].type) == ("response.created", f"response.{response.status}")
    for index, item in enumerate(response.output):
        first, *own, last = (e for e in events if getattr(e, "output_index", None) == index)
        assert (first.type, first.item.id) == ("response.output_item.added", item.id)
        assert (last.type, last.item) == ("response.output_item.done", item)
        assert {event.item_id for event in own} == {item.id}
        key = {"function_call": "arguments", "custom_tool_call": "input"}.get(item.type)
        whole = getattr(item, key) if key else item.content[0].text
        assert "".join(getattr(event, "delta", "") for event in own) == whole
        assert [getattr(e, key or "text") for e in own if hasattr(e, key or "text")] == [whole]
    return response


def message(role, *texts):
    kind = "output_text" if role == "assistant" else "input_text"
    content = [{"type": kind, "text": text} for text in texts]
    return {"type": "message", "id": "msg_1", "role": role, "content": content}


@pytest.mark.parametrize("stream", [False, True])
def test_the_text_is_a_chats(server, stream):
    chat = server.client.chat.completions.create(
        model="", messages=HELLO, max_tokens=40, extra_body=VARIED
    )
    response = ask(server, stream, max_output_tokens=40, metadata={"a": "b"}, **VARIED)
    assert response.output_text == chat.choices[0].message.content
    assert (response.status, response.output[0].status) == ("incomplete", "incomplete")
    assert response.incomplete_details.reason == "max_output_tokens"
    assert (response.model, response.metadata, response.temperature) == ("tiny", {"a": "b"}, 50)
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens) == (chat.usage.prompt_tokens, 40)
    assert usage.input_tokens_details.cached_tokens == usage.input_tokens - 1
    assert ask(server, stream, logit_bias={"2": 100}).status == "completed"


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_text_and_calls_are_items(agent, stream):
    response = ask(agent, stream, tools=[TOOL])
    reasoning, _, *calls = response.output
    assert (reasoning.content[0].text, response.output_text) == (REASONING, TEXT)
    assert [(c.name, json.loads(c.arguments)) for c in calls] == [("weather", a) for a in ARGUMENTS]
    assert calls[0].call_id != calls[1].call_id and response.status == "completed"
    assert 0 < response.usage.output_tokens_details.reasoning_tokens < response.usage.output_tokens

    cut = ask(agent, stream, tools=[TOOL], max_output_tokens=response.usage.output_tokens - 2)
    assert [item.status for item in cut.output] == ["completed"] * 3 + ["incomplete"]
    assert cut.status == "incomplete"


def test_the_clients_stream_and_its_output_sent_back(agent):
    with agent.client.responses.stream(model="", input="Hello", tools=[TOOL]) as events:
        output = events.get_final_response().output
    ids = [call.call_id for call in output[2:]]
    results = [{"type": "function_call_output", "call_id": id, "output": "Warm"} for id in ids]
    body = {"input": [*HELLO, *(item.to_dict() for item in output), *results], "tools": [TOOL]}
    calls = [
        {"id": id, "type": "function", "function": {"name": "weather", "arguments": json.dumps(a)}}
        for id, a in zip(ids, ARGUMENTS, strict=True)
    ]
    turn = {"role": "assistant", "content": TEXT, "reasoning_content": REASONING}
    results = [{"role": "tool", "tool_call_id": id, "content": "Warm"} for id in ids]
    chat = {"messages": [*HELLO, turn | {"tool_calls": calls}, *results]}
    same_prompt(
        agent, RESPONSES, body, chat | {"tools": [{"type": "function", "function": WEATHER}]}
    )


@pytest.mark.parametrize(
    ("more", "count"),
    [
        ({"tool_choice": "none"}, 0),
        ({"tool_choice": "required"}, 2),
        ({"parallel_tool_calls": False}, 1),
        ({"tool_choice": {"type": "function", "name": "weather"}}, 1),
        ({"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [TOOL]}}, 2),
    ],
)
def test_tool_choice(speaking, more, count):
    output = ask(speaking(*CALLS), False, tools=[TOOL], max_output_tokens=300, **more).output
    assert sum(item.type == "function_call" for item in output) == count


@pytest.mark.parametrize("stream", [False, True])
def test_a_custom_tool_in_a_namespace(speaking, stream):
    call = {"name": "files__patch", "arguments": {"input": 'a "b"\nc'}}
    tools = [{"type": "custom", "name": "patch"}]
    group = {"type": "namespace", "name": "files", "description": "", "tools": tools}
    server = speaking(f"<tool_call>\n{json.dumps(call)}\n</tool_call>")
    (item,) = ask(server, stream, tools=[group]).output
    assert (item.type, item.namespace, item.name) == ("custom_tool_call", "files", "patch")
    assert item.input == 'a "b"\nc'


def test_a_typed_answer(server):
    parameters = {"model": "", "input": "Hello", "text_format": Place}
    assert isinstance(server.client.responses.parse(**parameters).output_parsed, Place)
    with server.client.responses.stream(**parameters) as events:
        assert isinstance(events.get_final_response().output_parsed, Place)


def test_a_conversation_as_codex_sends_it(agent):
    grammar = {"syntax": "lark", "definition": 'start: "x"'}
    patch = {"type": "custom", "name": "patch", "description": "P"}
    body = {
        "instructions": "A",
        "input": [
            message("developer", "B", "C"),
            message("user", "Hello"),
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "?"},
            {"type": "custom_tool_call", "call_id": "1", "name": "patch", "input": "x"},
            message("assistant", "Done"),
            {"type": "custom_tool_call_output", "call_id": "1", "output": "ok"},
        ],
        "tools": [
            patch | {"format": {"type": "grammar", **grammar}},
            {"type": "namespace", "name": "n", "description": "N", "tools": [TOOL]},
            {"type": "web_search", "external_web_access": False},
        ],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": {"summary": "auto", "effort": "none"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "client_metadata": {"turn_id": "1"},
    }
    call = {"id": "1", "type": "custom", "custom": {"name": "patch", "input": "x"}}
    custom = {
        "name": "patch",
        "description": "P",
        "format": {"type": "grammar", "grammar": grammar},
    }
    function = WEATHER | {"name": "n__weather", "description": "N\n" + WEATHER["description"]}
    chat = {
        "messages": [
            {"role": "system", "content": "A"},
            {"role": "developer", "content": "B\nC"},
            *HELLO,
            {"role": "assistant", "content": "Done", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "ok"},
        ],
        "tools": [{"type": "custom", "custom": custom}, {"type": "function", "function": function}],
        "reasoning_effort": "none",
        "chat_template_kwargs": {"enable_thinking": False},
    }
    count = same_prompt(agent, RESPONSES, body, chat)
    counted = agent.client.responses.input_tokens.count(extra_body=body)
    assert (counted.object, counted.input_tokens) == ("response.input_tokens", count)


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"input": None}, "input"),
        ({"input": [{"id": "msg_1"}]}, "input[0]"),
        ({"input": [{"type": "mcp_call"}]}, "input[0].type"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input[0].content[0].type",
        ),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [TOOL, TOOL]}, "tools[1].name"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]"),
        ({"max_output_tokens": -2}, "max_output_tokens"),
        ({"max_output_tokens": 1, "max_tokens": 2}, "max_tokens"),
        ({"reasoning": {"effort": 1}}, "reasoning.effort"),
        ({"text": {"format": {"type": "xml"}}}, "text.format.type"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_errors_name_what_was_sent(server, change, param):
    error = server.post(RESPONSES, {"input": "Hello"} | change, 400)["error"]
    assert error["param"] == param and f"'{param}'" in error["message"]


def test_nothing_is_stored(server):
    response = server.client.responses.create(model="", input="Hello", max_output_tokens=1)
    assert response.store is False
    with pytest.raises(openai.NotFoundError, match="stores no responses"):
        server.client.responses.retrieve(response.id)
