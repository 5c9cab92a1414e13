"""Anthropic's Messages API, through its own client."""

import anthropic
import pytest
from agent_answers import ARGUMENTS, CALLS, CITY, REASONING, TEXT, WEATHER, Place, same_prompt
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter
from serving import PATIENCE, Server

MESSAGES = "/v1/messages"
HELLO = [{"role": "user", "content": "Hello"}]
TOOL = {"name": "weather", "description": WEATHER["description"], "input_schema": CITY}
THINKING = {"type": "enabled", "budget_tokens": 1024}
VARIED = {"temperature": 50, "seed": 1, "ignore_eos": True}


def client_of(server, **key):
    return anthropic.Anthropic(
        base_url=f"http://127.0.0.1:{server.port}",
        max_retries=0,
        timeout=PATIENCE,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        **(key or {"api_key": "none"}),
    )


def ask(server, stream, **parameters):
    """The message. What the server sends for it must also fit the client's own types."""
    parameters = {"model": "tiny", "max_tokens": 300, "messages": HELLO} | parameters
    body = {**parameters.get("extra_body", {}), **parameters, "extra_body": None}
    if not stream:
        Message.model_validate(server.post(MESSAGES, body))
        return client_of(server).messages.create(**parameters)
    events = server.events(MESSAGES, body)
    steps = [TypeAdapter(RawMessageStreamEvent).validate_python(event).type for event in events]
    blocks = ["content_block_start", "content_block_stop"] * steps.count("content_block_start")
    frame = [step for step in steps if step != "content_block_delta"]
    assert frame == ["message_start", *blocks, "message_delta", "message_stop"]
    with client_of(server).messages.stream(**parameters) as messages:
        return messages.get_final_message()


def text(words, **more):
    return {"type": "text", "text": words, **more}


@pytest.mark.parametrize("stream", [False, True])
def test_the_text_is_a_chats(server, stream):
    chat = server.client.chat.completions.create(
        model="", messages=HELLO, max_tokens=40, extra_body=VARIED
    )
    expected = chat.choices[0].message.content
    message = ask(server, stream, max_tokens=40, extra_body=VARIED)
    assert ([block.text for block in message.content], message.model) == ([expected], "tiny")
    assert (message.stop_reason, message.usage.output_tokens) == ("max_tokens", 40)
    usage = message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (1, chat.usage.prompt_tokens - 1)

    stop = expected[20:25]
    message = ask(server, stream, stop_sequences=["never", stop], extra_body=VARIED)
    assert message.content[0].text == expected[: expected.index(stop)]
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", stop)

    message = ask(server, stream, extra_body={"logit_bias": {"2": 100}})
    assert (message.content[0].text, message.stop_reason) == ("", "end_turn")
    message = ask(server, stream, max_tokens=32000, extra_body=VARIED)
    assert message.stop_reason == "model_context_window_exceeded"


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_text_and_calls_are_blocks(agent, stream):
    message = ask(agent, stream, tools=[TOOL], thinking=THINKING)
    thinking, said, *calls = message.content
    assert (thinking.thinking, said.text, message.stop_reason) == (REASONING, TEXT, "tool_use")
    assert [(call.name, call.input) for call in calls] == [("weather", a) for a in ARGUMENTS]
    assert calls[0].id != calls[1].id
    assert 0 < message.usage.output_tokens_details.thinking_tokens < message.usage.output_tokens

    limit = message.usage.output_tokens - 2
    message = ask(agent, stream, tools=[TOOL], thinking=THINKING, max_tokens=limit)
    assert (message.stop_reason, message.content[-1].type) == ("max_tokens", "tool_use")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_an_answer_that_is_sent_back_keeps_its_thinking(agent, stream, display):
    thinking = {"type": "adaptive", "display": display}
    content = ask(agent, stream, tools=[TOOL], thinking=thinking).content
    assert content[0].thinking == ("" if display == "omitted" else REASONING)
    turn = {"role": "assistant", "content": [block.model_dump() for block in content[:2]]}
    body = {"messages": [*HELLO, turn, *HELLO], "thinking": thinking}
    turn = {"role": "assistant", "content": TEXT, "reasoning_content": REASONING}
    same_prompt(agent, MESSAGES, body, {"messages": [*HELLO, turn, *HELLO]})


def test_a_model_thinks_only_if_asked(agent):
    off = {"messages": HELLO, "chat_template_kwargs": {"enable_thinking": False}}
    same_prompt(agent, MESSAGES, {"messages": HELLO}, off)
    same_prompt(agent, MESSAGES, {"messages": HELLO, "thinking": {"type": "disabled"}}, off)
    regardless = {"chat_template_kwargs": {"enable_thinking": True}}
    assert ask(agent, False, tools=[TOOL], extra_body=regardless).content[0].text == TEXT


@pytest.mark.parametrize(
    ("choice", "count"),
    [
        ({"type": "none"}, 0),
        ({"type": "any"}, 2),
        ({"type": "auto", "disable_parallel_tool_use": True}, 1),
        ({"type": "tool", "name": "weather"}, 1),
    ],
)
def test_tool_choice(speaking, choice, count):
    message = ask(speaking(*CALLS), False, tools=[TOOL], tool_choice=choice, thinking=THINKING)
    assert sum(block.type == "tool_use" for block in message.content) == count


def test_the_clients_tool_runner_does_without_a_thread(speaking):
    asked = []

    @anthropic.beta_tool
    def weather(city: str) -> str:
        asked.append({"city": city})
        return "Warm"

    runner = client_of(speaking(*CALLS)).beta.messages.tool_runner(
        model="", max_tokens=50, messages=HELLO, tools=[weather], max_iterations=2
    )
    first, second = runner
    assert sorted(asked[:2], key=str) == ARGUMENTS
    assert second.usage.cache_read_input_tokens > 0 and first.stop_reason == "tool_use"


def test_a_typed_answer(server):
    parameters = {"model": "", "max_tokens": 200, "messages": HELLO, "output_format": Place}
    assert isinstance(client_of(server).messages.parse(**parameters).parsed_output, Place)
    with client_of(server).messages.stream(**parameters) as events:
        assert isinstance(events.get_final_message().parsed_output, Place)


def test_a_conversation_as_claude_code_sends_it(agent):
    cached = {"cache_control": {"type": "ephemeral"}}
    uses = [
        {"type": "tool_use", "id": f"toolu_{i}", "name": "weather", "input": {"city": 10**30}}
        for i in "ab"
    ]
    found = {"type": "tool_reference", "tool_name": "later"}
    results = [
        {"type": "tool_result", "tool_use_id": "toolu_a", "content": [text("Warm"), found]},
        {"type": "tool_result", "tool_use_id": "toolu_b", "content": "No", "is_error": True},
    ]
    note = {"type": "document", "title": "Note", "source": {"type": "text", "data": "Go."}}
    body = {
        "system": [text("x-anthropic-billing-header: cc_version=1;"), text("A", **cached)],
        "messages": [
            {"role": "user", "content": [note, text("Hello", **cached)]},
            {"role": "system", "content": [text("B")]},
            {"role": "assistant", "content": [{"type": "redacted_thinking", "data": ""}, *uses]},
            {"role": "user", "content": [*results, text("And?")]},
        ],
        "tools": [TOOL, *(TOOL | {"name": n, "defer_loading": True} for n in ("later", "never"))],
        "metadata": {"user_id": "u"},
        "thinking": {"type": "adaptive"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "high"},
    }
    function = {"name": "weather", "arguments": f'{{"city":{10**30}}}'}
    calls = [{"id": f"toolu_{i}", "type": "function", "function": function} for i in "ab"]
    available = "Warm\nThis tool is now available: later"
    chat = {
        "messages": [
            {"role": "system", "content": "A"},
            {"role": "user", "content": "Note\nGo.\nHello"},
            {"role": "system", "content": "B"},
            {"role": "assistant", "content": "", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "toolu_a", "content": available},
            {"role": "tool", "tool_call_id": "toolu_b", "content": "Error: No"},
            {"role": "user", "content": "And?"},
        ],
        "tools": [
            {"type": "function", "function": WEATHER | {"name": n}} for n in ("weather", "later")
        ],
        "reasoning_effort": "high",
    }
    count = same_prompt(agent, MESSAGES + "?beta=true", body, chat)
    assert agent.post(MESSAGES + "/count_tokens", body) == {"input_tokens": count}


def test_a_last_message_of_the_assistants_is_continued(server):
    messages = [*HELLO, {"role": "assistant", "content": "Well"}]
    chat = {"messages": messages, "continue_final_message": True}
    same_prompt(server, MESSAGES, {"messages": messages}, chat)


def test_what_is_too_long_is_counted_but_not_answered(server):
    messages = [{"role": "user", "content": "word " * 2000}]
    assert client_of(server).messages.count_tokens(model="", messages=messages).input_tokens > 2000
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        client_of(server).messages.create(model="", messages=messages, max_tokens=1)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].role"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            "messages[0].content[0].type",
        ),
        ({"tools": [{"type": "web_search_20250305", "name": "s"}]}, "tools[0].type"),
        ({"tools": [{"name": "f"}]}, "tools[0].input_schema"),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "g"}}, "tool_choice"),
        ({"stop_sequences": ["a"] * 65}, "stop_sequences"),
        ({"mcp_servers": [{}]}, "mcp_servers"),
        ({"context_management": {"edits": [{"type": "compact"}]}}, "context_management.edits[0]"),
        ({"output_config": {"task_budget": 1}}, "output_config.task_budget"),
        ({"n": 2}, "n"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_errors_have_anthropics_form_and_name_what_was_sent(server, change, name):
    found = server.post(MESSAGES, {"messages": HELLO, "max_tokens": 1} | change, 400)
    assert (found["type"], found["error"]["type"]) == ("error", "invalid_request_error")
    assert f"'{name}" in found["error"]["message"]


def test_either_header_carries_the_key(plan, template):
    with Server(plan, "--chat-template", template, "--api-key", "secret") as server:
        for name in ("api_key", "auth_token"):
            client = client_of(server, **{name: "secret"})
            assert client.messages.create(model="", messages=HELLO, max_tokens=1).content
            (model,) = client.models.list()
            assert type(model).model_validate(model.to_dict()).display_name == "tiny"
            with pytest.raises(anthropic.AuthenticationError) as refused:
                client_of(server, **{name: "secre"}).models.list()
            assert refused.value.body["error"]["type"] == "authentication_error"
