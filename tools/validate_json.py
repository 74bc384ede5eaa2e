#!/usr/bin/env python3
"""Check JSON texts against schemas with Python's `jsonschema`, formats included.

    validate_json.py < PAIRS

Reads a JSON list of [schema, text], prints the pairs that are not valid, and fails if there is one. Needs
`jsonschema[format-nongpl]`.
"""

import json
import sys
from typing import Any

from jsonschema import Draft202012Validator, validators

CHECKER = Draft202012Validator.FORMAT_CHECKER
# A missing package silently turns a format's check off.
assert {"date-time", "duration", "hostname", "time", "uri"} <= CHECKER.checkers.keys()


def is_valid(schema: Any, text: str) -> bool:
    validator = validators.validator_for(schema, default=Draft202012Validator)
    try:
        return bool(validator(schema, format_checker=CHECKER).is_valid(json.loads(text)))
    except json.JSONDecodeError:
        return False


def main() -> None:
    invalid = [pair for pair in json.load(sys.stdin.buffer) if not is_valid(*pair)]
    for schema, text in invalid:
        print(json.dumps(schema), "rejects", text)
    sys.exit(bool(invalid))


if __name__ == "__main__":
    main()
