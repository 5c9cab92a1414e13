"""Constrained output, judged by jsonschema, by Python's re and by arithmetic."""

import itertools
import json
import re
from fractions import Fraction

import attn_rt
import jsonschema
import pytest
from checkpoints import write_variant
from driver import F32, call
from schemas import SCHEMAS, SMALL, TREE, WORD, check, record
from scripted import Scripted

PROMPT = "The quick brown fox"


@pytest.fixture(scope="module")
def model(plan):
    with attn_rt.Model(plan, threads=1) as opened:
        yield opened


def sample(model, count=12, **options):
    """Nearly uniform, but for a liking for quotes, so that strings end."""
    quotes = [i for i in range(model.info.vocab_size) if model.decode([i]) == '"']
    settings = {"temperature": 50, "seed": 1, "logit_bias": dict.fromkeys(quotes, 150)}
    first = model.generate(PROMPT, n=count, **settings | options)
    return [first, *first.others]


@pytest.mark.parametrize("name", SCHEMAS)
def test_random_answers_satisfy_their_schema(model, name):
    answers = sample(model, json_schema=SCHEMAS[name])
    assert {answer.finish_reason for answer in answers} == {"stop"}
    for answer in answers:
        check(SCHEMAS[name], json.loads(answer.text))
    assert len({answer.text for answer in answers}) > 1


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """Gives a function that tells which of some texts a constraint admits."""
    folders = (tmp_path_factory.mktemp("judge") for _ in itertools.count())

    def open_on(texts):
        scripted = Scripted(next(folders), [[text] for text in texts])
        model = attn_rt.Model(scripted.plan, threads=1)

        def admitted(**constraint):
            items = [{"prompt": "\0", "logit_bias": scripted.choose(i)} for i in range(len(texts))]
            answers = model.generate_batch(items, max_tokens=2, **constraint)
            pairs = zip(texts, answers, strict=True)
            return [t for t, answer in pairs if (answer.text, answer.finish_reason) == (t, "stop")]

        return admitted

    return open_on


def test_a_range_admits_exactly_its_numbers(judge):
    wholes = [0, 1, 2, 9, 10, 11, 99, 100, 101, 119, 120, 305, 306, 999, 1000, 2**63]
    sizes = [
        f"{whole}{part}" for whole in wholes for part in ("", ".0", ".05", ".1", ".25", ".251")
    ]
    texts = sizes + [f"-{size}" for size in sizes if float(size) > 0]
    admitted = judge(texts)
    for least, most in [(0, 1), (-10, 305), (0.1, 0.25), (-119.25, -2), (101, 2**63 - 1), (9, 9)]:
        low, high = Fraction(str(least)), Fraction(str(most))
        numbers = [text for text in texts if low <= Fraction(text) <= high]
        assert admitted(json_schema={"minimum": least, "maximum": most}) == numbers
        if inside := [text for text in texts if low < Fraction(text) < high and "." not in text]:
            bounds = {"exclusiveMinimum": least, "exclusiveMaximum": most}
            assert admitted(json_schema={"type": "integer"} | bounds) == inside


def test_a_range_admits_its_numbers_with_exponents(judge):
    powers = ("e-12", "e-05", "e-4", "E-1", "e0", "e+2", "e23")
    texts = [m + e for m in ("1", "3", "6.02", "9.9", "-3", "-9.9") for e in powers]
    admitted = judge(texts)
    for least, most in [
        (0, 1),
        (0, 1e300),
        (3e-5, 6.02e-4),
        (-300, 602),
        (-9.9e-4, -3e-12),
        (3, 9.9),
    ]:
        numbers = [text for text in texts if least <= float(text) <= most]
        assert admitted(json_schema={"minimum": least, "maximum": most}) == numbers
        inside = [text for text in texts if least < float(text) < most]
        assert admitted(json_schema={"exclusiveMinimum": least, "exclusiveMaximum": most}) == inside


def test_valid_data_is_not_bent_to_one_spelling(judge):
    def tagged(tag):
        return {"type": "object", "properties": {"t": {"const": tag, "default": tag}}}

    cases = [
        ({"age": 7, "name": "ab"}, {"properties": {"name": WORD, "age": SMALL}}),
        ("550E8400-E29B-41D4-A716-446655440000", {"format": "uuid"}),
        ("o'neil@Example.org", {"format": "email"}),
        ("0800-12-25", {"format": "date"}),
        ("https://example.org/a", {"format": "uri", "minLength": 1, "maxLength": 2083}),
        ({"t": "b"}, {"oneOf": [tagged("a"), tagged("b")], "discriminator": {"propertyName": "t"}}),
    ]
    admitted = judge([json.dumps(value) for value, _ in cases])
    for value, schema in cases:
        kind = {"type": "string" if isinstance(value, str) else "object"}
        assert json.dumps(value) in admitted(json_schema=kind | schema)
    with pytest.raises(ValueError, match="format"):
        admitted(json_schema={"type": "string", "format": "email", "maxLength": 20})


def test_a_pattern_admits_what_re_matches(judge):
    words = ["".join(w) for n in (1, 2, 3) for w in itertools.product("ab1 ", repeat=n)]
    texts = [*words, "a\n", "é例", "a{", "a-]", "a.b", "\\", '"']
    admitted, admitted_in_json = (
        judge(texts),
        judge([json.dumps(t, ensure_ascii=False) for t in texts]),
    )
    for pattern in [
        r"(a|b1?)+",
        r"^\w{2,}?$",
        r"[^a\s]*|a\n",
        r"(?:a|)(?P<x>b{,2})\d?",
        r"^a|1$",
        r"a[-.\]{]+b?",
        r"a{|\x61\u0062|[é-例]{2}",
        r'(^\\$)|(^"$)',
        r"\S.\D",
    ]:
        flags = re.ASCII
        assert admitted(regex=pattern) == [t for t in texts if re.fullmatch(pattern, t, flags)]
        found = map(json.loads, admitted_in_json(json_schema={"pattern": pattern}))
        ends = pattern.replace("$", r"\Z")  # Python's $ also matches before a last line end
        assert list(found) == [t for t in texts if re.search(ends, t, flags)]


def test_a_schema_admits_what_jsonschema_does(judge):
    values = [None, True, 0, 7, 400, 2.5, "", "ab", 'a"\n', "far too long", [], [7], [7, 7], ["ab"]]
    values += [
        {},
        {"n": 7},
        {"n": "ab"},
        {"n": 7, "kids": [{"n": 0, "kids": []}]},
        {"n": 7, "nn": 0},
    ]
    texts = list(map(json.dumps, values))
    admitted = judge(texts)
    for schema in [
        {},
        {"type": "object"},
        {"anyOf": [WORD, SMALL, {"not": {}}]},
        {"type": "array", "items": SMALL, "minItems": 1, "uniqueItems": False},
        TREE | {"additionalProperties": False},
        record(n=SMALL) | {"additionalProperties": True},
        {"type": "object", "additionalProperties": {"type": "integer"}},
    ]:
        valid = jsonschema.Draft202012Validator(schema).is_valid
        assert admitted(json_schema=schema) == [json.dumps(v) for v in values if valid(v)]
    objects = [text for text in texts if text.startswith("{")]
    assert admitted(response_format={"type": "json_object"}) == objects


SUMS = 'root ::= term ("+" term)?\nterm ::= [0-9] | "(" root ")"  # nested'


def test_a_grammar_and_a_choice_hold(model):
    for answer in sample(model, grammar=SUMS):
        assert re.fullmatch(r"[0-9()+]+", answer.text) and eval(answer.text) >= 0
    choices = ["yes", "yes, but", "nö"]
    answers = sample(model, 40, structured_outputs={"choice": choices})
    assert {answer.text for answer in answers} == set(choices)


@pytest.mark.parametrize("name", ["llama2", "llama3.1"])
def test_forced_text_is_spelt_as_the_tokenizer_does_and_costs_no_passes(tmp_path, name):
    call("attnc", write_variant(tmp_path, name), *F32, "-o", tmp_path / "plan.bin")
    text = " the Work and Derivative Works thereof," * 4
    with attn_rt.Model(tmp_path / "plan.bin", threads=1) as model:
        answer = model.generate(PROMPT, regex=text + r"\d", temperature=50)
        assert answer.text[:-1] == text
        spelt = model.encode(PROMPT + text)[len(answer.prompt_tokens) :]
        assert answer.tokens[: len(spelt) - 1] == spelt[:-1]
        assert answer.accepted_tokens > 0 and model.stats().steps < len(answer.tokens)


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"temperature": 2, "top_p": 0.9}])
def test_speculation_changes_no_token(plan, model, sampling):
    schema = record(the_Derivative_Works=SMALL, the_Work_and_the_License=TREE, the_Work=WORD)
    with attn_rt.Model(plan, threads=1, speculation=False) as plain:
        expected = sample(plain, 2, json_schema=schema, **sampling)
    drafted = 0
    for _ in range(3):
        answers = sample(model, 2, json_schema=schema, **sampling)
        assert answers == expected
        drafted += answers[0].drafted_tokens
    assert drafted > 0


@pytest.mark.parametrize("allowed", ["[a-z ]", "[0-9]"])  # many tokens, and few
@pytest.mark.parametrize(
    "sampling", [{"temperature": 0}, {}, {"top_k": 5}, {"min_p": 0.5}, {"top_k": 9, "top_p": 0.7}]
)
def test_a_constraint_draws_as_a_ban_would(model, allowed, sampling):
    texts = [model.decode([i]) for i in range(model.info.vocab_size)]
    bans = {i: -1e30 for i, text in enumerate(texts) if not re.fullmatch(allowed + "+", text)}
    options = {"max_tokens": 40, "temperature": 1.5, "seed": 3, "ignore_eos": True} | sampling
    held = model.generate(PROMPT, regex=allowed + "+", **options)
    assert held.tokens == model.generate(PROMPT, logit_bias=bans, **options).tokens


def test_an_answer_ends_with_its_grammar_or_says_that_it_was_cut(model):
    assert (
        model.generate(PROMPT, regex="a[bc]", ignore_eos=True, min_tokens=9).finish_reason == "stop"
    )
    assert model.generate(PROMPT, regex=r"\d{50}", max_tokens=5).finish_reason == "length"


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (record(a={"uniqueItems": True}), "'uniqueItems' at \"#/properties/a\""),
        ({"not": {"type": "null"}}, "'not'"),
        ({"if": {}, "then": {}}, "'if'"),
        ({"contains": {}}, "'contains'"),
        ({"dependentRequired": {"a": ["b"]}}, "'dependentRequired'"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "'oneOf'"),
        ({"oneOf": [record(a=SMALL), record(b=SMALL)]}, "'oneOf'"),
        ({"multipleOf": 0.1}, "'multipleOf'"),
        ({"minProperties": 2}, "'minProperties'"),
        ({"enum": ["a"], "pattern": "b"}, "'pattern'"),
        ({"pattern": "(?=a)b"}, r"'pattern'.*lookaround"),
        ({"pattern": r"(a)\1"}, r"'pattern'.*\\1"),
        ({"pattern": "a^b"}, "'pattern'.*only at its ends"),
        ({"pattern": "^(ab)+$", "maxLength": 5}, "'pattern'.*maxLength"),
        ({"allOf": [{"pattern": "a"}, {"pattern": "b"}]}, "'pattern'"),
        ({"$ref": "other.json"}, r"'\$ref'"),
        ({"$ref": "#/$defs/missing"}, r"'\$ref'"),
        ({"type": "text"}, "'type'"),
        ({"maxLength": "5"}, "'maxLength'"),
        (record(a=5), "expected a schema"),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "no value satisfies"),
        (record(next={"$ref": "#"}), "no value satisfies"),
        ("{", "schema:1"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(model, schema, message):
    with pytest.raises(ValueError, match=f"'json_schema': .*{message}"):
        model.generate(PROMPT, json_schema=schema)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regex": "a", "grammar": SUMS}, "give only one"),
        ({"regex": "(a"}, r"'regex': a '\(' has no"),
        ({"regex": "(" * 99 + ")" * 99}, "nested over 32"),
        ({"grammar": "root ::= missing"}, "'grammar': .*missing"),
        ({"grammar": 'root ::= Regex("a")'}, "'grammar': .*Regex"),
        ({"response_format": {"type": "xml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        ({"structured_outputs": {"whitespace_pattern": " "}}, "whitespace_pattern"),
        ({"structured_outputs": {"choice": []}}, "no value satisfies"),
    ],
)
def test_a_bad_constraint_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.generate(PROMPT, **options)


def test_large_and_deep_schemas_compile(model):
    chain = {f"d{i}": {"items": {"$ref": f"#/$defs/d{i + 1}"}, "maxItems": 1} for i in range(500)}
    for schema in [
        {"properties": {f"key {i}": SMALL for i in range(500)}, "maxProperties": 500},
        {"enum": [f"value {chr(0xE0 + i % 3)}{i}" for i in range(30000)]},
        {"$ref": "#/$defs/d0", "$defs": chain | {"d500": WORD}},
        {"type": "array", "items": WORD, "maxItems": 10**30},
    ]:
        check(schema, json.loads(sample(model, 1, json_schema=schema, max_tokens=900)[0].text))


def test_schemas_past_the_limits_are_refused(model):
    nested = {}
    for _ in range(70):
        nested = {"items": nested}
    product = {"allOf": [{"anyOf": [{"minimum": i}, {"maximum": 99 + i}]} for i in range(40)]}
    for schema, message in [
        (nested, "nest|deep"),
        ({"description": "x" * (1 << 20)}, "the limit is 1048576"),
        (product, "simplify it"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.generate(PROMPT, json_schema=schema)


def test_a_grammar_that_runs_away_fails_alone(model):
    alone = model.generate(PROMPT, max_tokens=20, seed=1)
    endless = model.stream(PROMPT, grammar='root ::= "a" root')
    assert model.generate(PROMPT, max_tokens=20, seed=1) == alone
    with pytest.raises(RuntimeError, match="following the grammar took over"):
        endless.result()
