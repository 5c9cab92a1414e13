"""Schemas that between them use every keyword that is enforced."""

from jsonschema import Draft202012Validator, validators


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def check(schema, value):
    kind = validators.validator_for(schema, Draft202012Validator)
    kind(schema, format_checker=kind.FORMAT_CHECKER).validate(value)


WORD = {"type": "string", "maxLength": 6}
SMALL = {"type": "integer", "minimum": -12, "maximum": 305}
TREE = {
    "type": "object",
    "properties": {"n": SMALL, "kids": {"type": "array", "items": {"$ref": "#"}, "maxItems": 1}},
    "required": ["n"],
}
PETS = [
    record(kind={"const": "cat"}, lives=SMALL),
    record(kind={"enum": ["dog", "pup"]}, says=WORD),
]
SCHEMAS = {
    "scalars": record(a={"type": "null"}, b={"type": "boolean"}, c={"type": "integer"}),
    "number": {"type": "number"},
    "string": record(name={"type": "string"}),
    "lengths": {"type": "string", "minLength": 2, "maxLength": 4},
    "long limit": {"type": "string", "minLength": 3, "maxLength": 200},
    "fractions": record(
        a={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        b={"type": "number", "minimum": -2.75, "maximum": -0.031},
    ),
    "one bound": record(a={"type": "integer", "exclusiveMinimum": 99}, b={"maximum": -7.5}),
    "multiples": {"type": "integer", "multipleOf": 7, "minimum": -30, "maximum": 100},
    "enum": {"enum": ["red", 'a "b"\n', "例", 2.5, None, [1, {"a": True}]]},
    "narrowed enum": {"type": "string", "minLength": 2, "enum": ["a", "bc", 1, "def"]},
    "types": {"type": ["string", "null", "integer"], "maxLength": 3, "minimum": 5},
    "pattern": {"type": "string", "pattern": r"^[A-Z]{2}-\d+(\.[a-f])?$", "maxLength": 9},
    "unanchored": {"type": "string", "pattern": r"\d", "maxLength": 5},
    "escapes": {"type": "string", "pattern": r'^"[\\\n\t]{2}[^a-z]$'},
    "dates": record(on={"format": "date"}, at={"type": "string", "format": "date-time"}),
    "addresses": record(ip={"format": "ipv4"}, id={"format": "uuid"}),
    "array": {"type": "array", "items": SMALL, "minItems": 2, "maxItems": 4},
    "tuple": {"type": "array", "prefixItems": [{"type": "boolean"}, WORD], "minItems": 2},
    "tuple and rest": {"prefixItems": [{"const": 0}], "items": {"enum": ["x", "y"]}, "maxItems": 3},
    "optional": {"properties": {"a": SMALL, "b": WORD, "c": False, "d": SMALL}, "required": ["b"]},
    "odd keys": record(**{"": SMALL, 'q"\\': SMALL, "naïve 例": SMALL}),
    "unlisted key": {"required": ["k"], "additionalProperties": SMALL, "maxProperties": 1},
    "map": {
        "additionalProperties": {"type": "boolean"},
        "propertyNames": {"pattern": "^[a-c]{1,2}$"},
        "minProperties": 1,
        "maxProperties": 3,
    },
    "patterned": {"patternProperties": {r"^x\d$": SMALL}, "maxProperties": 2},
    "others": record(a=SMALL) | {"additionalProperties": {"type": "null"}, "maxProperties": 2},
    "anyOf": {"anyOf": [WORD, SMALL, {"type": "null"}]},
    "siblings": {"type": "integer", "minimum": 10, "anyOf": [{"maximum": 12}, {"type": "string"}]},
    "oneOf": {"oneOf": PETS},
    "allOf": {"allOf": [record(a=SMALL), record(a={"minimum": 300}, b=WORD)]},
    "closed allOf": {
        "allOf": [record(a=SMALL) | {"additionalProperties": False}, {"properties": {"b": WORD}}]
    },
    "$defs": record(a={"$ref": "#/$defs/a~1b", "maximum": 0}) | {"$defs": {"a/b": SMALL}},
    "recursive": TREE,
    "draft 4": {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "items": [{"type": "integer", "minimum": 8, "exclusiveMinimum": True, "maximum": 9}],
        "additionalItems": False,
    },
}
