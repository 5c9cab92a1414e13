"""Calls, reasoning and typed answers, as the openai client sees them."""

import json
import sys
from pathlib import Path

import openai
import pydantic
import pytest
from serving import Server

sys.path.append(str(Path(__file__).resolve().parents[1] / "parity"))

from scripted import Scripted  # noqa: E402

ASK = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}
CALLING = [
    *("<think>\nWar", "m?\n</think>\n\nI'll", " look.\n<tool"),
    *('_call>\n{"name": "weather", "arguments": {"town": "Be', 'rn"}}\n</tool_call>'),
    *('\n<tool_call>\n{"name": "shell", "arguments": {"input": "ls }', ' \\"a\\""}}\n</tool_call>'),
]
SCRIPTS = [CALLING, ["<think>Easy.</think>", '{"town": "Os', 'lo"}']]


class Place(pydantic.BaseModel):
    town: str


WEATHER = openai.pydantic_function_tool(Place, name="weather")
SHELL = {"type": "function", "function": {"name": "shell", "parameters": {"required": ["input"]}}}


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    return Scripted(tmp_path_factory.mktemp("calls"), SCRIPTS, "tagged-json")


@pytest.fixture(scope="module")
def chat(scripted):
    with Server(scripted.plan) as server:
        yield server.client.chat.completions


def summary(choice):
    calls = [(call.function.name, call.function.arguments) for call in choice.message.tool_calls]
    return choice.message.reasoning_content, choice.message.content, calls, choice.finish_reason


def streamed(chat, **options):
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in chat.create(**ASK, stream=True, **options):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0]


def test_calls_are_the_same_whole_and_streamed(chat):
    calls = [("weather", '{"town": "Bern"}'), ("shell", '{"input": "ls } \\"a\\""}')]
    whole = chat.create(**ASK, tools=[WEATHER, SHELL])
    for choice in (whole.choices[0], streamed(chat, tools=[WEATHER, SHELL])):
        assert summary(choice) == ("Warm?", "I'll look.", calls, "tool_calls")
        assert len({call.id for call in choice.message.tool_calls}) == 2
    assert whole.usage.completion_tokens_details.reasoning_tokens == 2


def test_a_call_that_is_cut_off_ends_with_length(chat):
    options = {"tools": [WEATHER, SHELL], "max_tokens": 4}
    for choice in (chat.create(**ASK, **options).choices[0], streamed(chat, **options)):
        assert summary(choice)[2:] == ([("weather", '{"town": "Be')], "length")


def test_a_custom_tool_gets_text(chat):
    tools = [WEATHER, {"type": "custom", "custom": {"name": "shell"}}]
    expected = {"name": "shell", "input": 'ls } "a"'}
    whole = chat.create(**ASK, tools=tools).choices[0].message.tool_calls[1]
    assert (whole.type, whole.custom.model_dump()) == ("custom", expected)
    with chat.with_streaming_response.create(**ASK, tools=tools, stream=True) as response:
        events = [json.loads(line[6:]) for line in response.iter_lines() if line[6:7] == "{"]
    calls = [c for event in events for c in event["choices"][0]["delta"].get("tool_calls", [])]
    assert [call["custom"] for call in calls if call["index"] == 1] == [expected]


def test_a_typed_answer_follows_the_reasoning(chat, scripted):
    message = (
        chat.parse(**ASK, response_format=Place, logit_bias=scripted.choose(1)).choices[0].message
    )
    assert (message.reasoning_content, message.parsed) == ("Easy.", Place(town="Oslo"))


def test_a_keyword_that_cannot_be_enforced_is_named(chat):
    schema = {"name": "x", "schema": {"uniqueItems": True}}
    with pytest.raises(openai.BadRequestError, match="uniqueItems") as refusal:
        chat.create(**ASK, response_format={"type": "json_schema", "json_schema": schema})
    assert refusal.value.param == "response_format.json_schema.schema"
