"""Calls and reasoning in each format, from checkpoints that are scripted to write them."""

import json
import re
from dataclasses import dataclass

import attn_rt
import pytest
from schemas import SMALL, WORD, check, record
from scripted import TEMPLATES, Scripted


def tool(name, parameters, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters} | more}


PLACE = {
    "type": "object",
    "properties": {"days": {"type": "array"}, "town": {"type": "string"}},
    "required": ["town"],
}
TOOLS = [tool("weather", PLACE), tool("weather_now", {})]
FIRST = '{"town": "Zürich }\\"\\n</", "days": [1, {"a": "]"}]}'
CALLS = [("weather", json.loads(FIRST)), ("weather_now", {})]
TOWN, DAYS = 'Zürich }"\n</', '[1, {"a": "]"}]'
THINK = "<think>\nIs 1 <2? </thin\n</think>\n\n"
REASONING = "Is 1 <2? </thin"
NEXT = "<|end|><|start|>assistant"
QUOTE = '<|"|>'
TEXT = 'I <tool [TOOL {"name": "Al"} look.'


@dataclass(frozen=True)
class Format:
    """The model writes `before`, `first`, `second` and `after`. Without `second` it is one call."""

    before: str
    first: str
    second: str
    after: str = ""
    markers: tuple = ()
    stop: str = "<|end|>"

    @property
    def reasoning(self):
        return REASONING if REASONING in self.before else ""

    @property
    def calls(self):
        return CALLS if self.second else CALLS[:1]

    @property
    def whole(self):
        return self.before + self.first + self.second + self.after


FORMATS = {
    "bare-json": Format(f"{TEXT}\n", f'{{"name": "weather", "parameters": {FIRST}}}', ""),
    "tagged-json": Format(
        f"{THINK}{TEXT}\n",
        f'<tool_call>\n{{"name": "weather", "arguments": {FIRST}}}\n</tool_call>',
        '\n<tool_call>\n{"name": "weather_now", "arguments": {}}\n</tool_call>',
        markers=("<think>", "</think>", "<tool_call>", "</tool_call>"),
    ),
    "parameter-tags": Format(
        f"{REASONING}\n</think>\n\n{TEXT}\n\n",
        f"<tool_call>\n<function=weather>\n<parameter=town>\n{TOWN}\n</parameter>\n"
        f"<parameter=days>\n{DAYS}\n</parameter>\n</function>\n</tool_call>",
        "\n<tool_call>\n<function=weather_now>\n</function>\n</tool_call>",
        markers=("</think>", "<tool_call>", "</tool_call>"),
    ),
    "marked-array": Format(
        TEXT,
        f'[TOOL_CALLS] [{{"name": "weather", "arguments": {FIRST}}}',
        ', {"name": "weather_now", "arguments": {}}',
        "]",
        markers=("[TOOL_CALLS]",),
    ),
    "marked-name": Format(
        f"[THINK]{REASONING}[/THINK]{TEXT}",
        f"[TOOL_CALLS]weather[ARGS]{FIRST}",
        "[TOOL_CALLS]weather_now[ARGS]{}",
        markers=("[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"),
    ),
    "fenced-json": Format(
        f"{THINK}{TEXT}",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n"
        f"```json\n{FIRST}\n```<｜tool▁call▁end｜>",
        "\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>weather_now\n```json\n{}\n```<｜tool▁call▁end｜>",
        "<｜tool▁calls▁end｜>",
        markers=tuple(
            f"<｜tool▁{name}｜>"
            for name in ("calls▁begin", "call▁begin", "sep", "call▁end", "calls▁end")
        ),
    ),
    "naming-ids": Format(
        f"{THINK}{TEXT}",
        f"<|calls|><|call|>functions.weather:9<|arguments|>{FIRST}<|called|>",
        "<|call|>functions.weather_now:10<|arguments|>{}<|called|>",
        "<|done|>",
        markers=("<|calls|>", "<|call|>", "<|arguments|>", "<|called|>", "<|done|>"),
    ),
    "invoke-tags": Format(
        f"{TEXT}\n\n",
        '<｜DSML｜function_calls>\n<｜DSML｜invoke name="weather">\n'
        f'<｜DSML｜parameter name="town" string="true">{TOWN}</｜DSML｜parameter>\n'
        f'<｜DSML｜parameter name="days" string="false">{DAYS}</｜DSML｜parameter>\n'
        "</｜DSML｜invoke>\n",
        '<｜DSML｜invoke name="weather_now">\n</｜DSML｜invoke>\n',
        "</｜DSML｜function_calls>",
    ),
    "key-value-tags": Format(
        f"{REASONING}</think>{TEXT}",
        f"<tool_call>weather<arg_key>town</arg_key><arg_value>{TOWN}</arg_value>"
        f"<arg_key>days</arg_key><arg_value>{DAYS}</arg_value></tool_call>",
        "<tool_call>weather_now</tool_call>",
        markers=("</think>", "<tool_call>", "</tool_call>"),
    ),
    "bare-keys": Format(
        f"<|channel>thought\n{REASONING}\n<channel|>{TEXT}",
        f"<|tool_call>call:weather{{days:[1,{{a:{QUOTE}]{QUOTE}}}],town:{QUOTE}{TOWN}{QUOTE}}}"
        "<tool_call|>",
        "<|tool_call>call:weather_now{}<tool_call|>",
        markers=("<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>"),
        stop="<|results>",
    ),
    "enclosed-text": Format(
        f"{TEXT} ",
        f'{{"name": "weather", "parameters": {FIRST}}}',
        '{"name": "weather_now", "parameters": {}}',
    ),
    "channels": Format(
        f"<|channel|>analysis<|message|>{REASONING}{NEXT}<|channel|>commentary<|message|>{TEXT}{NEXT}",
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{FIRST}",
        "",
        stop="<|call|>",
    ),
    "no-tools": Format(
        f"{TEXT} ",
        f'<tool_call>[{{"name": "weather", "arguments": {FIRST}}}',
        ', {"name": "weather_now", "arguments": {}}',
        "]</tool_call>",
    ),
}


def calls_of(answer):
    return [(call.name, json.loads(call.arguments)) for call in answer.tool_calls]


def check_pieces(stream):
    """Returns the answer, which its pieces add up to."""
    pieces, answer = list(stream), stream.result()
    deltas = [delta for piece in pieces for delta in piece.tool_calls]
    assert "".join(pieces) == answer.text
    assert "".join(piece.reasoning for piece in pieces) == answer.reasoning
    assert [token for piece in pieces for token in piece.tokens] == answer.tokens
    for index, call in enumerate(answer.tool_calls):
        own = [delta for delta in deltas if delta.index == index]
        assert [(d.id, d.name) for d in own] == [(call.id, call.name)] + [("", "")] * (len(own) - 1)
        assert "".join(delta.arguments for delta in own) == call.arguments
    return answer


@pytest.fixture(scope="module", params=FORMATS)
def cut(request, tmp_path_factory):
    """A format, and a model that has a script of two tokens for each place to cut it."""
    form = FORMATS[request.param]
    data = form.whole.encode()
    scripts = [[data[:at], data[at:]] for at in range(2, len(data) - 1)]
    scripted = Scripted(
        tmp_path_factory.mktemp("cut"), scripts, request.param, form.markers, form.stop
    )
    with attn_rt.Model(scripted.plan, threads=1) as model:
        yield form, scripted, model


def test_the_parts_are_the_same_wherever_the_text_is_cut(cut):
    form, scripted, model = cut
    for index, script in enumerate(scripted.scripts):
        stream = model.chat_stream("Hi", tools=TOOLS, logit_bias=scripted.choose(index))
        answer = check_pieces(stream)
        assert answer.tokens[:2] == [scripted.ids[token] for token in script]
        assert (answer.reasoning, answer.text, calls_of(answer)) == (
            form.reasoning,
            TEXT,
            form.calls,
        )
        assert answer.finish_reason == "tool_calls"
        assert len({call.id for call in answer.tool_calls if call.complete}) == len(form.calls)


def test_a_call_that_is_cut_off_says_so(cut):
    form, scripted, model = cut
    whole = model.chat("Hi", tools=TOOLS).tool_calls
    items = [
        {"messages": "Hi", "logit_bias": scripted.choose(i)} for i in range(len(scripted.scripts))
    ]
    answers = model.chat_batch(items, tools=TOOLS, max_tokens=1)
    assert {answer.finish_reason for answer in answers} == {"length"}
    calls = [pair for answer in answers for pair in zip(answer.tool_calls, whole, strict=False)]
    for call, full in calls:
        assert full.arguments.startswith(call.arguments)
        assert call.complete == (call.arguments == full.arguments)
    assert any(not call.complete for call, _ in calls)


def test_a_required_call_that_is_cut_off_leaves_no_text(tmp_path):
    for name in ("bare-json", "tagged-json", "fenced-json", "channels"):
        start = FORMATS[name].first.encode()
        scripts = [[start[:at]] for at in range(2, 24)]
        scripted = Scripted(tmp_path / name, scripts, name, stop=FORMATS[name].stop)
        items = [{"messages": "Hi", "logit_bias": scripted.choose(i)} for i in range(len(scripts))]
        with attn_rt.Model(scripted.plan, threads=1) as model:
            answers = model.chat_batch(items, tools=TOOLS, tool_choice="required", max_tokens=1)
        assert [a.tokens for a in answers] == [[scripted.ids[script[0]]] for script in scripts]
        assert {(a.text, a.finish_reason) for a in answers} == {("", "length")}


def test_raw_text_keeps_it_all(cut):
    form, _, model = cut
    answer = model.chat("Hi", tools=TOOLS, raw_text=True)
    assert (answer.text, answer.tool_calls, answer.finish_reason) == (form.whole, [], "stop")


def test_none_makes_no_call(cut):
    _, _, model = cut
    answer = model.chat("Hi", tools=TOOLS, tool_choice="none", max_tokens=8)
    assert answer.tool_calls == [] and "weather" not in answer.text


def test_a_call_goes_back_into_the_conversation(cut):
    _, _, model = cut
    answer = model.chat("Hi", tools=TOOLS)
    results = [
        {"role": "tool", "tool_call_id": c.id, "content": "Sunny"} for c in answer.tool_calls
    ]
    messages = [{"role": "user", "content": "Hi"}, answer.message, *results]
    prompt = model.apply_chat_template(messages, tools=TOOLS)
    assert "Zürich" in prompt and prompt.count("Sunny") == len(results) and '"required"' in prompt


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("marked-name", "So.", "[THINK]Hm[/THINK]So.[TOOL_CALLS]"),
        ("thinking-parts", "So.", "[THINK]Hm[/THINK]So.[TOOL_CALLS]"),
        ("bare-keys", "", "thought\nHm\n<channel|><|tool_call>"),
        ("channels", "", f"analysis<|message|>Hm{NEXT} to="),
        ("channels", "So.", f"analysis<|message|>Hm\n\nSo.{NEXT} to="),
    ],
)
def test_the_reasoning_before_a_call_goes_where_the_template_looks(plan, name, text, shown):
    call = {"id": "1", "function": {"name": "weather_now", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": text, "reasoning_content": "Hm", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Sunny"},
    ]
    template = (TEMPLATES / f"{name}.jinja").read_text()
    with attn_rt.Model(plan, threads=1, chat_template=template) as model:
        assert shown in model.apply_chat_template(messages, tools=TOOLS)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (["a", "b"], ["functions.weather:0", "functions.db:get:1"]),
        (["functions.weather:7", "functions.db:8"], ["functions.weather:0", "functions.db:get:1"]),
        (["functions.weather:7", "functions.db:get:8"],) * 2,
    ],
)
def test_ids_name_their_tools_where_a_template_shows_no_names(plan, given, shown):
    names = ["weather", "db:get"]
    calls = [{"id": given[i], "function": {"name": names[i], "arguments": "{}"}} for i in range(2)]
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": calls}]
    messages += [{"role": "tool", "tool_call_id": given[i], "content": names[i]} for i in (1, 0)]
    template = (TEMPLATES / "naming-ids.jinja").read_text()
    with attn_rt.Model(plan, threads=1, chat_template=template) as model:
        prompt = model.apply_chat_template(messages, tools=TOOLS)
    assert re.findall(r"<\|call\|>(.*?)<", prompt) == shown
    assert re.findall(r"From (.*?) (.*?)<", prompt) == [(shown[i], names[i]) for i in (1, 0)]


def test_a_numbered_call_may_have_a_colon_in_its_name(tmp_path):
    script = ["<|calls|><|call|>functions.db:7", ":12<|arguments|>{}<|called|><|done|>"]
    with attn_rt.Model(Scripted(tmp_path, [script], "naming-ids").plan, threads=1) as model:
        answer = model.chat("Hi", tools=[tool("db", {}), tool("db:7", {})])
    assert calls_of(answer) == [("db:7", {})]


@pytest.mark.parametrize("name", [name for name, form in FORMATS.items() if form.markers])
def test_markers_may_be_special_tokens(tmp_path, name):
    form = FORMATS[name]
    markers = "|".join(map(re.escape, form.markers))
    parts = re.split(f"({markers})", form.before + form.first + form.after)
    scripted = Scripted(tmp_path, [list(filter(None, parts))], name, form.markers, form.stop)
    with attn_rt.Model(scripted.plan, threads=1) as model:
        answer = check_pieces(model.chat_stream("Hi", tools=TOOLS))
    assert (answer.reasoning, answer.text, calls_of(answer)) == (form.reasoning, TEXT, CALLS[:1])
    assert {scripted.ids[marker.encode()] for marker in form.markers} <= set(answer.tokens)


LOOSE = {
    "type": "object",
    "properties": {
        "tags": {"type": "array", "items": SMALL, "uniqueItems": True, "maxItems": 2},
        "id": {"type": "string", "pattern": "^(?!x)", "maxLength": 4},
        "mode": {"oneOf": [{"const": "a"}, {"const": "b"}, {"type": "null"}]},
        "old": {"type": "boolean", "required": True, "$ref": "elsewhere.json"},
    },
    "required": ["tags", "mode"],
}
LOOSENED = record(tags={"items": SMALL, "maxItems": 2}, mode={"enum": ["a", "b", None]})
STRICT = record(word=WORD, size={"anyOf": [SMALL, {"enum": ["auto"]}]}, inner=record(on=SMALL))
RANDOM_TOOLS = [tool("loose", LOOSE), tool("strict", STRICT, strict=True)]
NAMED = {"type": "function", "function": {"name": "strict"}}


@pytest.fixture(scope="module", params=FORMATS)
def chaotic(request, plan):
    """Gives the answers of a model that has no idea of calls, with reasoning off."""
    source = (TEMPLATES / f"{request.param}.jinja").read_text()
    template = re.sub(r"</?think>|\[/?THINK\]|<\|channel>|<channel\|>", "@", source)
    with attn_rt.Model(plan, threads=1, chat_template=template) as model:

        def ask(**options):
            settings = {"n": 12, "temperature": 50, "seed": 1, "max_tokens": 700}
            first = model.chat("Hi", tools=RANDOM_TOOLS, **settings | options)
            return [answer for answer in (first, *first.others) if answer.finish_reason != "length"]

        yield request.param, ask


def test_arguments_hold_to_their_schemas(chaotic):
    name, ask = chaotic
    answers = ask(tool_choice="required")
    assert {(answer.finish_reason, answer.text) for answer in answers} == {("tool_calls", "")}
    calls = [call for answer in answers for call in calls_of(answer)]
    for called, arguments in calls:
        check(LOOSENED if called == "loose" else STRICT, arguments)
    assert {called for called, _ in calls} == {"loose", "strict"}
    assert (len(calls) > len(answers)) == bool(FORMATS[name].second)


def test_a_choice_narrows_the_calls(chaotic):
    _, ask = chaotic
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [NAMED]}}
    assert {tuple(c.name for c in a.tool_calls) for a in ask(tool_choice=NAMED)} == {("strict",)}
    assert {c.name for answer in ask(tool_choice=allowed) for c in answer.tool_calls} == {"strict"}
    answers = ask(tool_choice="required", parallel_tool_calls=False)
    assert {len(answer.tool_calls) for answer in answers} == {1}


def test_with_a_schema_an_answer_is_calls_or_json(chaotic):
    name, ask = chaotic
    count = 128 if name == "channels" else 24  # where few first tokens lead to a text
    answers = ask(json_schema={"enum": [[1], [2]]}, parallel_tool_calls=False, n=count)
    assert {(a.text, len(a.tool_calls)) for a in answers} == {("", 1), ("[1]", 0), ("[2]", 0)}


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    scripts = [
        ["<think>", "\nStop here.\n", "</think>", "\n\n", "[1", "]!Stop more"],
        ["Hello", " you"],
    ]
    scripted = Scripted(tmp_path_factory.mktemp("thinker"), scripts, "tagged-json")
    with attn_rt.Model(scripted.plan, threads=1) as model:
        yield scripted, model


def test_reasoning_is_free_of_stop_strings_and_of_the_schema(thinker):
    _, model = thinker
    answer = check_pieces(model.chat_stream("Hi", stop="Stop"))
    assert (answer.reasoning, answer.text) == ("Stop here.", "[1]!")
    answer = model.chat("Hi", json_schema={"enum": [[1], [2]]})
    assert (answer.reasoning, answer.text) == ("Stop here.", "[1]")


def test_a_prompt_that_closes_the_reasoning_has_none(thinker):
    _, model = thinker
    answer = model.chat("Hi", variables={"enable_thinking": False}, regex="[ab]")
    assert answer.reasoning == "" and answer.text in ("a", "b")


SPOKEN_CALL = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "So.", "tool_calls": [{"name": "weather_now"}]},
    {"role": "tool", "content": "Sunny"},
]


def test_text_beside_a_call_does_not_pass_for_the_answer_to_its_result(plan):
    template = (
        "{{ tools }}{% for m in messages if m.role != 'tool' %}"
        "{{ m.reasoning_content }}{% if m.tool_calls %}{{ m.tool_calls | tojson }}"
        "{{ messages[-1].content if messages[-1].role == 'tool' else messages[2].content }}"
        "{% endif %}{{ m.content ~ ';' if m.content }}{% endfor %}"
    )
    with attn_rt.Model(plan, threads=1, chat_template=template) as model:
        assert re.search(
            r"Hi;So\.\[.*\]Sunny$", model.apply_chat_template(SPOKEN_CALL, tools=TOOLS)
        )
        later = [*SPOKEN_CALL, {"role": "user", "content": "And?"}]
        assert model.apply_chat_template(later, tools=TOOLS).endswith("SunnySo.;And?;")


def test_text_before_a_call_and_after_it_keeps_the_roles_alternating(plan):
    template = (
        "{% for m in messages if m.role != 'tool' and not m.tool_calls %}"
        "{{ raise_exception('alternate') if (m.role == 'user') != (loop.index is odd) }}"
        "{% endfor %}{% for m in messages %}{{ m.role[0] }}"
        "{{ ':' ~ m.tool_calls[0].function | tojson if m.tool_calls else m.content }};{% endfor %}"
    )
    later = [{"role": "assistant", "content": "Warm."}, {"role": "user", "content": "And?"}]
    with attn_rt.Model(plan, threads=1, chat_template=template) as model:
        assert model.apply_chat_template(SPOKEN_CALL).startswith("uHi;aSo.;a:")
        assert model.apply_chat_template(SPOKEN_CALL + later).startswith("uHi;aSo.;u;a:")


def test_line_ends_after_reasoning_that_the_prompt_closed_are_dropped(tmp_path):
    scripted = Scripted(tmp_path, [["\nHello", "\nyou"]], "key-value-tags")
    with attn_rt.Model(scripted.plan, threads=1) as model:
        assert model.chat("Hi", variables={"enable_thinking": False}).text == "Hello\nyou"


def test_bare_keys_hold_any_key_and_value(tmp_path):
    """Keys that could not be told from their ends have quotes."""
    fixed = {"a b": ["x", None, {"c": 1.5}]}
    schema = {"properties": {"dc:title": {"const": fixed}}, "additionalProperties": True}
    rest = f'dc:title{QUOTE}:{{a b:[{QUOTE}x{QUOTE},null,{{c:1.5}}]}},été:{{k"\\:[]}}}}<tool_call|>'
    script = ["<|tool_call>call:keep{", QUOTE, rest]
    scripted = Scripted(tmp_path, [script], "bare-keys", [QUOTE], "<|results>")
    with attn_rt.Model(scripted.plan, threads=1) as model:
        answer = check_pieces(model.chat_stream("Hi", tools=[tool("keep", schema)]))
    assert calls_of(answer) == [("keep", {"dc:title": fixed, "été": {'k"\\': []}})]
    assert answer.tokens[:3] == [scripted.ids[token.encode()] for token in script]


@pytest.fixture(scope="module")
def channelled(tmp_path_factory):
    markers = ["<|channel|>", "<|message|>", "<|start|>", "<|constrain|>"]
    thought = ["<|channel|>", "analysis", "<|message|>", "Stop here.", "<|end|>", "<|start|>"]
    scripts = [
        [*thought, "assistant<|channel|>final<|message|>[1", "]!Stop more"],
        [" to=functions.get json<|channel|>commentary ", "<|constrain|>", "json<|message|>{}"],
        ["<|channel|>commentary to=functions.get<|message|>{}"],
        [f"<|channel|>commentary<|message|>One.{NEXT}", "<|channel|>final<|message|>Two."],
        ["No header"],
    ]
    folder = tmp_path_factory.mktemp("channels")
    scripted = Scripted(folder, scripts, "channels", markers, "<|return|>")
    with attn_rt.Model(scripted.plan, threads=1) as model:
        yield scripted, model


def test_channels_part_reasoning_from_text(channelled):
    scripted, model = channelled
    for options, text in [
        ({"stop": "Stop"}, "[1]!"),
        ({"tools": TOOLS}, "[1]!Stop more"),
        ({"tools": TOOLS, "tool_choice": "none"}, "[1]!Stop more"),
        ({"json_schema": {"enum": [[1], [2]]}}, "[1]"),
    ]:
        answer = check_pieces(model.chat_stream("Hi", **options))
        assert (answer.reasoning, answer.text, answer.tool_calls) == ("Stop here.", text, [])
    assert model.chat("Hi", logit_bias=scripted.choose(3)).text == "One.\n\nTwo."
    assert model.chat("Hi", logit_bias=scripted.choose(4)).text == "No header"


def test_a_header_names_its_tool_before_the_channel_or_after(channelled):
    scripted, model = channelled
    tools = [tool("get", {}), tool("get json", {})]
    for index, name in [(1, "get json"), (2, "get")]:
        answer = model.chat("Hi", tools=tools, logit_bias=scripted.choose(index))
        assert (calls_of(answer), answer.finish_reason) == ([(name, {})], "tool_calls")


def test_a_message_that_is_continued_stays_on_its_channel(channelled):
    scripted, model = channelled
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "So: "}]
    options = {"tools": TOOLS, "continue_final_message": True, "logit_bias": scripted.choose(4)}
    assert model.chat(messages, **options).text == "No header"
    with pytest.raises(ValueError, match="cannot call within a message"):
        model.chat(messages, tool_choice="required", **options)


def test_a_tool_that_names_no_keys_takes_any(tmp_path):
    script = ["<tool_call>", '\n{"name": "keep", "arguments": {"a": 1}}\n', "</tool_call>"]
    with attn_rt.Model(Scripted(tmp_path, [script], "tagged-json").plan, threads=1) as model:
        answer = model.chat("Hi", tools=[tool("keep", {"type": "object"})])
    assert calls_of(answer) == [("keep", {"a": 1})]


def test_a_model_that_is_only_told_the_format_may_leave_out_its_tag(tmp_path):
    call = f'{{"name": "weather", "arguments": {FIRST}}}'
    for name, text, calls in [("no-tools", "", CALLS[:1]), ("tagged-json", call, [])]:
        scripted = Scripted(tmp_path / name, [[call]], name)
        with attn_rt.Model(scripted.plan, threads=1) as model:
            answer = check_pieces(model.chat_stream("Hi", tools=TOOLS, parallel_tool_calls=False))
        assert (answer.text, calls_of(answer)) == (text, calls)


def test_a_greeting_with_tools_is_text(thinker):
    scripted, model = thinker
    answer = model.chat("Hello", tools=RANDOM_TOOLS, logit_bias=scripted.choose(1))
    assert (answer.text, answer.tool_calls, answer.finish_reason) == ("Hello you", [], "stop")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"tools": [tool("f", LOOSE, strict=True)]},
            r"tools\[0\].function.parameters'.*'uniqueItems'",
        ),
        ({"tools": [tool("f", {}), tool("f", {})]}, "an earlier tool has that name"),
        ({"tools": [tool('a"b', {})]}, "without quotes"),
        ({"tools": [tool(f"f{i}", {}) for i in range(513)]}, "the limit is 512"),
        ({"tools": TOOLS, "tool_choice": NAMED}, 'no tool named "strict"'),
        ({"tools": TOOLS, "tool_choice": "always"}, "'tool_choice' is \"always\""),
        ({"tool_choice": "required"}, "needs tools"),
    ],
)
def test_bad_tools_are_refused(thinker, options, message):
    with pytest.raises(ValueError, match=message):
        thinker[1].chat("Hi", **options)


def test_calls_in_an_unknown_notation_are_refused(plan):
    template = (
        "{{ tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
        "{{ c.function.arguments | tojson }} -> {{ c.function.name }}{% endfor %};{% endfor %}"
    )
    with attn_rt.Model(plan, threads=1, chat_template=template) as model:
        with pytest.raises(ValueError, match="not understood; set raw_text"):
            model.chat("Hi", tools=TOOLS)
        assert model.chat("Hi", tools=TOOLS, raw_text=True, max_tokens=2).tokens
