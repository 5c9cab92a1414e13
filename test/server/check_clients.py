"""Agent libraries, unchanged, on a real model: `scripts/test-full clients`.

Each runs a loop in which the model must call a tool to learn a number, and asks for a typed answer.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import anthropic
import openai
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai import Agent
from serving import Server

MODEL = os.environ.get("ATTNC_AGENT_MODEL") or "HuggingFaceTB/SmolLM2-1.7B-Instruct"
QUESTION = "What is the temperature in Bern?"
FACTS = "Extract the person: Ada is 36 years old."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "get_temperature", "description": "The temperature in a city."}


class Person(BaseModel):
    name: str
    age: int


ADA = Person(name="Ada", age=36)
asked = []


def get_temperature(city: str) -> str:
    """The temperature in a city."""
    asked.append(city)
    return "17 degrees"


def check_loop(answer):
    assert asked == ["Bern"] and "17" in answer, answer


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def real_server():
    quantised = () if Path(MODEL).is_file() else ("--weight-type", "q8")
    with Server(
        MODEL, *quantised, "--temperature", 0, "-n", 80, threads=len(os.sched_getaffinity(0))
    ) as server:
        yield server


@pytest.fixture(autouse=True)
def environment(real_server, monkeypatch):
    """The address is all that a client is told."""
    asked.clear()
    for name in list(os.environ):
        if name.startswith(("OPENAI", "ANTHROPIC", "LANGSMITH", "LANGCHAIN", "LOGFIRE", "OTEL")):
            monkeypatch.delenv(name)
    address = f"http://127.0.0.1:{real_server.port}"
    settings = {"OPENAI_BASE_URL": f"{address}/v1", "ANTHROPIC_BASE_URL": address}
    settings |= {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
    for name, value in (settings | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)


def test_openai_chat():
    completions, messages = openai.OpenAI().chat.completions, user(QUESTION)
    tools = [{"type": "function", "function": TOOL | {"parameters": CITY}}]
    for _ in range(3):
        message = completions.create(model="any", messages=messages, tools=tools).choices[0].message
        if not message.tool_calls:
            break
        messages.append(message)
        for call in message.tool_calls:
            result = get_temperature(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    check_loop(message.content)
    typed = completions.parse(model="any", messages=user(FACTS), response_format=Person)
    assert typed.choices[0].message.parsed == ADA


def test_openai_responses():
    responses, items = openai.OpenAI().responses, user(QUESTION)
    tools = [{"type": "function", "parameters": CITY, **TOOL}]
    for _ in range(3):
        with responses.stream(model="any", input=items, tools=tools) as events:
            response = events.get_final_response()
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            break
        items += response.output
        for call in calls:
            result = get_temperature(**json.loads(call.arguments))
            items.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )
    check_loop(response.output_text)
    assert responses.parse(model="any", input=FACTS, text_format=Person).output_parsed == ADA


def test_anthropic():
    client, common = anthropic.Anthropic(), {"model": "any", "max_tokens": 80}
    runner = client.beta.messages.tool_runner(
        messages=user(QUESTION), tools=[anthropic.beta_tool(get_temperature)], stream=True, **common
    )
    check_loop(runner.until_done().content[0].text)
    typed = client.messages.parse(messages=user(FACTS), output_format=Person, **common)
    assert typed.parsed_output == ADA


@pytest.mark.parametrize(
    "connect",
    [
        lambda: ChatOpenAI(model="any"),
        lambda: ChatOpenAI(model="any", use_responses_api=True),
        lambda: ChatAnthropic(model="any", max_tokens=80),
    ],
    ids=["chat", "responses", "messages"],
)
def test_langchain(connect):
    agent = create_agent(connect(), [get_temperature])
    state = agent.invoke({"messages": user(QUESTION)}, {"recursion_limit": 6})
    check_loop(state["messages"][-1].text)
    assert connect().with_structured_output(Person).invoke(FACTS) == ADA


@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses", "anthropic"])
def test_pydantic_ai(provider):
    check_loop(Agent(f"{provider}:any", tools=[get_temperature]).run_sync(QUESTION).output)
    assert Agent(f"{provider}:any", output_type=Person).run_sync(FACTS).output == ADA


def test_llm(tmp_path):
    model = {"model_id": "attn", "model_name": "any", "api_base": os.environ["OPENAI_BASE_URL"]}
    model |= {"supports_tools": True, "supports_schema": True}
    (tmp_path / "extra-openai-models.yaml").write_text(json.dumps([model]))

    def llm(*arguments):
        command = [sys.executable, "-m", "llm", "--model", "attn", *arguments]
        environment = os.environ | {"LLM_USER_PATH": str(tmp_path)}
        return subprocess.check_output(
            command, stdin=subprocess.DEVNULL, env=environment, text=True
        )

    function = (
        "def get_temperature(city: str) -> str:\n"
        '    """The temperature in a city."""\n'
        '    return "17 degrees" if city == "Bern" else "unknown"'
    )
    assert "17" in llm("--functions", function, QUESTION)
    assert Person.model_validate_json(llm("--schema", "name, age int", FACTS)) == ADA
