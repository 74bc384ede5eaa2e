#!/usr/bin/env python3
"""Sort texts into valid and invalid under some schemas, as Python's `jsonschema` judges them.

    make_schema_cases.py > tests/fixtures/schemas/cases.json

The valid texts are all in the style that constrained replies keep to. Needs `pydantic` and what validate_json.py does.
"""

import datetime
import decimal
import enum
import json
import uuid
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, create_model

from validate_json import is_valid

Case = tuple[Any, list[Any]]

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
SCALARS: list[Any] = [None, True, False, 0, 1, 1.5, "", "a"]
NUMBERS = [-100, -11, -10, -1, -0.51, -0.5, -0.25, 0, 0.001, 0.2, 0.25, 0.5, 0.55, 1, 9, 10, 19.5, 99, 100, 255, 256]
UUID = "123e4567-e89b-42d3-a456-426614174000"


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


def model(name: str, /, **fields: Any) -> Any:
    return create_model(name, **fields)


def from_pydantic() -> Iterator[Case]:
    cat = model("Cat", kind=(Literal["cat"], "cat"), lives=(int, Field(ge=0, le=9)))
    dog = model("Dog", kind=(Literal["dog"], "dog"), lives=(int, 1))
    owner = model(
        "Owner",
        id=(uuid.UUID, ...),
        name=(str, Field(min_length=1, description="In full")),
        born=(datetime.date | None, None),
        pet=(cat | dog, Field(discriminator="kind")),
        colours=(set[Colour], set()),
        place=(tuple[float, str], (0, "")),
        scores=(dict[Colour, Annotated[float, Field(gt=0, le=0.5)]], {}),
        price=(decimal.Decimal, 0),
    )
    changes: dict[str, list[Any]] = {
        "name": ["", "é\n"],
        "born": ["2024-02-29", "2023-02-29"],
        "pet": [{"kind": "dog", "lives": 10}, {"kind": "cat", "lives": 10}, {"kind": "cat"}, {"lives": 1}],
        "colours": [["green", "red"], ["red", "green"], ["red", "red"], ["blue"]],
        "place": [[1.5, "a"], [1.5], ["a", 1.5], [1, "a", 1]],
        "scores": [{"red": 0.5}, {"red": 0}, {"blue": 0.5}],
        "price": [1.5, "-1.50", "."],
    }
    base = {"id": UUID, "name": "A", "born": None, "pet": {"kind": "dog"}}
    yield TypeAdapter(owner).json_schema(), [base | {key: new} for key, news in changes.items() for new in news]


def closed(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def references() -> Iterator[Case]:
    trees = [{"n": 1, "kids": kids} for kids in ([], [{"n": 2, "kids": []}], [{"n": 2}], [1])]
    yield closed(n=INTEGER, kids={"type": "array", "items": {"$ref": "#", "description": "A child"}}), [*trees]
    yield {"$anchor": "tree"} | closed(n=INTEGER, kids={"type": "array", "items": {"$ref": "#tree"}}), [*trees]
    yield {"$ref": "#/definitions/a~1b%20c", "definitions": {"a/b c": INTEGER}, "minimum": 1}, SCALARS
    yield closed(a=INTEGER, b={"$ref": "#/properties/a"}), [{"a": 1, "b": 2}, {"a": 1, "b": "2"}]
    yield {"properties": {"a": {"$ref": "#/properties/a/$defs/x", "$defs": {"x": False}}}}, [{}, {"a": 1}]


def combinations() -> Iterator[Case]:
    objects = [{}, {"a": 1}, {"b": "x"}, {"a": 1, "b": "x"}, {"a": "x", "b": "x"}, {"a": 1, "b": 1}]
    both = {"a": INTEGER, "b": STRING}
    schema: Any
    for schema in (
        {"allOf": [{"properties": {"a": INTEGER}, "required": ["a"]}, {"properties": {"b": STRING}}]},
        {"allOf": [closed(a=INTEGER), {"properties": {"b": STRING}}]},
        {"properties": both, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"properties": both, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"oneOf": [closed(a=INTEGER), closed(a=INTEGER, b=STRING)]},
        {"properties": both, "minProperties": 1, "maxProperties": 1},
        {"properties": both, "minProperties": 2},
        {"properties": {"a": INTEGER}, "unevaluatedProperties": STRING},
        {"properties": {"a": INTEGER}, "additionalProperties": STRING},
        {"patternProperties": {"^a": INTEGER, "^b": STRING}, "required": ["a"]},
        {"type": "object", "propertyNames": {"pattern": "a"}, "additionalProperties": INTEGER},
        {"enum": [{"a": 1, "b": "x"}, {}]},
    ):
        yield schema, [*objects]
    for schema in (
        {"type": ["string", "null"], "minLength": 1, "format": "made-up", "x-note": {"type": 5}, "default": 5},
        {"anyOf": [{"not": {}}, INTEGER]},
        {"oneOf": [INTEGER, {"type": "number"}, {"const": "a", "title": "A"}]},
        {"type": ["integer", "boolean"], "enum": [True, 1.0, 1.5, "a"]},
        {"not": {"enum": [None, 1, "a"]}},
        {"const": None},
        {"type": "object"},
    ):
        yield schema, [*SCALARS, {"a": [{}]}]


def arrays() -> Iterator[Case]:
    lists: list[Any] = [[], [1], [1, "a"], [1, "a", "b"], [1, "a", 2], ["a"], [1, 2, 3]]
    yield {"items": INTEGER, "minItems": 1, "maxItems": 2}, lists
    yield {"prefixItems": [INTEGER, STRING], "items": STRING, "minItems": 0}, lists
    yield {"$schema": DRAFT_7, "items": [INTEGER, STRING], "additionalItems": False, "minItems": 1}, lists
    yield {"oneOf": [{"items": INTEGER}, {"items": STRING}]}, lists
    yield {"prefixItems": [INTEGER], "unevaluatedItems": STRING, "minItems": 1}, lists
    yield {"const": [1, "a"]}, lists


def numbers() -> Iterator[Case]:
    bounds: dict[str, Any]
    for bounds in (
        {"minimum": 0, "maximum": 255},
        {"exclusiveMinimum": 0, "maximum": 0.5},
        {"minimum": -0.5, "exclusiveMaximum": 0},
        {"exclusiveMinimum": -11, "exclusiveMaximum": 0.55},
        {"minimum": 0.2, "maximum": 99},
        {"maximum": -10},
        {"multipleOf": 5, "minimum": -10},
        {"minimum": -(2**63), "maximum": 2**64 - 1},
        {"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True},
    ):
        yield {"type": "number"} | bounds, [*NUMBERS]
    yield {"type": "integer", "minimum": -10.5, "exclusiveMaximum": 100}, [*NUMBERS]
    yield {"type": "integer", "exclusiveMinimum": 2**63}, [2**63, 2**63 + 1]


def strings() -> Iterator[Case]:
    texts = ["", "ab", "xaby", "a", "b1", "A1b", 'a"\\\n', "éab"]
    for pattern in ("ab", "^a", "b$", "^a$|1", r"^(?=.*\d)(?!b)\w+$", r'"\\\n', "(^|x)a"):
        yield {"type": "string", "pattern": pattern, "maxLength": 4}, [*texts]
    # A pattern of the kind that zod writes beside a format.
    pattern = r"^(?!\.)(?!.*\.\.)[\w'+\-\.]*[\w+-]@([a-z0-9][a-z0-9\-]*\.)+[a-z]{2,}$"
    yield {"format": "email", "pattern": pattern}, ["a.b@example.org", "a..b@example.org", "a@b"]
    for name, samples in {
        "date": ["2000-02-29", "1900-02-29", "2024-04-31", "2024-12-31"],
        "time": ["23:59:59.5+01:00", "24:00:00Z"],
        "date-time": ["2024-01-31T08:00:00Z", "2024-01-31"],
        "duration": ["P1Y2MT3H", "PT5M", "P2W", "P"],
        "email": ["a.b+c@mail.example.org", "a"],
        "hostname": ["a-b.example", "-a"],
        "ipv4": ["192.0.2.255", "192.0.2.256"],
        "ipv6": ["::", "2001:db8::1", "1:2:3:4:5:6:7:8", "1::2::3"],
        "uri": ["https://example.org:80/a%20b?c=d/e#f", "urn:a:b", "a b"],
        "uuid": [UUID, UUID[1:]],
    }.items():
        yield {"type": "string", "format": name}, [*samples]


def main() -> None:
    lines = []
    for group in (from_pydantic, references, combinations, arrays, numbers, strings):
        for schema, values in group():
            case = {"schema": schema, "valid": [], "invalid": []}
            for value in values:
                text = json.dumps(value, ensure_ascii=False)
                case["valid" if is_valid(schema, text) else "invalid"].append(text)
            lines.append(json.dumps(case, ensure_ascii=False))
    print("[\n" + ",\n".join(lines) + "\n]")


if __name__ == "__main__":
    main()
