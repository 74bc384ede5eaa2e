#!/usr/bin/env python3
"""Render chat templates with Python's Jinja, under the options and helpers that transformers gives it.

    render_templates.py < CASES > CASES_WITH_RESULTS

Reads a JSON list of {"source", "variables", "now"}, and prints it with "expected" set in each case: the text, or null
where Jinja raises. tests/fixtures/templates/cases.json is kept up to date this way. Needs `jinja2`.
"""

import functools
import json
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class Generation(Extension):
    """`{% generation %}` marks the assistant's words for training, and renders as its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_body"), [], [], body)

    def _body(self, caller: Callable[[], str]) -> str:
        return caller()


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


@functools.cache
def compile_template(source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    return environment.from_string(source, globals={"raise_exception": raise_exception})


def render(case: dict[str, Any]) -> str | None:
    now = datetime.fromtimestamp(case.get("now", 0), UTC).replace(tzinfo=None)
    defaults: dict[str, Any] = {"messages": [], "tools": None, "documents": None, "add_generation_prompt": False}
    try:
        return compile_template(case["source"]).render(defaults | case.get("variables", {}), strftime_now=now.strftime)
    except (jinja2.TemplateError, TypeError, ValueError, LookupError):
        return None


def main() -> None:
    cases = json.load(sys.stdin.buffer)
    print("[\n" + ",\n".join(json.dumps(case | {"expected": render(case)}) for case in cases) + "\n]")


if __name__ == "__main__":
    main()
