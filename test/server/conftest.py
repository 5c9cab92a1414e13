import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

pytest.register_assert_rewrite("agent_answers", "serving")
sys.path.append(str(Path(__file__).resolve().parents[1] / "parity"))

from agent_answers import SCRIPT  # noqa: E402
from scripted import TEMPLATES, Scripted  # noqa: E402
from serving import MODELS, Server, run  # noqa: E402

TEMPLATE = """\
{{ bos_token }}{% for message in messages %}
{% if message.content == 'forbidden' %}{{ raise_exception('not that word') }}{% endif %}
{{ message.role }}: {{ message.content }}
{% for call in message.tool_calls %}{{ call.function | tojson }}{% endfor %}
{% endfor %}
{% if add_generation_prompt %}{{ speaker | default('assistant') }}:{% endif %}"""


@pytest.fixture(scope="session")
def compile_plan(tmp_path_factory):
    """compile_plan(a fixture's name, *attnc's flags) is the path of an f32 plan, made once."""

    @cache
    def compile_once(model, *flags):
        path = tmp_path_factory.mktemp("plan") / "tiny.bin"
        exact = ("--weight-type", "f32", "--kv-type", "f32")
        done = run("attnc", MODELS / model, *exact, *flags, "-o", path)
        assert done.returncode == 0, done.stderr
        return path

    return compile_once


@pytest.fixture(scope="session")
def plan(compile_plan):
    return compile_plan("llama3.1")


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "chat.jinja"
    path.write_text(TEMPLATE, encoding="utf-8-sig")
    return path


@pytest.fixture(scope="session")
def server(plan, template):
    with Server(plan, "--chat-template", template, "--context", 1024) as running:
        yield running


@pytest.fixture(scope="session")
def speaking(tmp_path_factory):
    """speaking(*tokens) is a server whose model says them. Its prompts show all that it is sent."""

    @cache
    def start(*tokens):
        folder = tmp_path_factory.mktemp("scripted")
        source = (TEMPLATES / "tagged-json.jinja").read_text()
        source = source.replace("and loop.last", "and (loop.last or m.reasoning_content)")
        (folder / "all.jinja").write_text("{{ reasoning_effort }}" + source)
        flags = ("--chat-template", folder / "all.jinja", "--model-name", "tiny")
        return servers.enter_context(Server(Scripted(folder, [tokens]).plan, *flags))

    with ExitStack() as servers:
        yield start


@pytest.fixture(scope="session")
def agent(speaking):
    return speaking(*SCRIPT)
