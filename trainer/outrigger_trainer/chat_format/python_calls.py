"""Calls that are written as in Python: `[name(argument=value), …]`, or one on each line."""

import ast
import re
import warnings
from dataclasses import dataclass
from typing import Self

from outrigger_trainer.chat_format.calls import after, find_start, make_call
from outrigger_trainer.chat_request import FunctionCall, Tool

_NAME = r"[^\W\d][\w.-]*"
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_STRING_OR_NAME = re.compile(rf"{_STRING}|(?<![\w.-])({_NAME})(?=\(|\s*=)", re.DOTALL)
_START_OF_LINE = re.compile(r"\s*[\w.-]*(\(|\Z)")
_START_OF_LIST = re.compile(r"\s*(\Z|\[\s*[\w.-]*(\(|\Z))")


@dataclass(frozen=True)
class PythonCalls:
    """With no `opener`, the whole reply must be calls."""

    is_list: bool
    opener: str = ""
    closer: str = ""

    @classmethod
    def like(cls, sample: str, name: str) -> Self:
        before = sample[: sample.index(f"{name}(")].strip()
        behind = sample[sample.rindex(")") + 1 :].strip()
        return cls(before.endswith("["), before.removesuffix("["), behind.removeprefix("]"))

    def start(self, text: str) -> int:
        if self.opener:
            return find_start(text, self.opener)
        return 0 if (_START_OF_LIST if self.is_list else _START_OF_LINE).match(text) else len(text)

    def read(self, text: str, tools: list[Tool]) -> list[FunctionCall]:
        text = after(text, self.opener)
        source = _Source(text[: text.rindex(self.closer)])
        if self.is_list:
            # Servers take only keyword arguments from such a list.
            return [source.call(node, []) for node in source.list_items()]
        return [source.call(node, tools) for node in source.lines()]


class _Source:
    """Names such as `from` and `dry-run` are not Python's, so each is parsed under an alias."""

    def __init__(self, text: str) -> None:
        self._names: dict[str | None, str] = {}
        self._text = _STRING_OR_NAME.sub(self._alias, text)

    def list_items(self) -> list[ast.expr]:
        node = _expression(self._text)
        if not isinstance(node, ast.List):
            raise ValueError("not a list")
        return node.elts

    def lines(self) -> list[ast.expr]:
        return [_expression(line) for line in self._text.split("\n") if line.strip()]

    def call(self, node: ast.expr, tools: list[Tool]) -> FunctionCall:
        """`tools` gives the names of positional arguments."""
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            raise ValueError("not a call")
        name = self._names[node.func.id]
        positions = next((t.function.parameter_names for t in tools if t.function.name == name), [])
        named = [
            *zip(positions, node.args, strict=False),
            *((self._names[keyword.arg], keyword.value) for keyword in node.keywords),
        ]
        values = {key: ast.literal_eval(_JsonConstants().visit(value)) for key, value in named}
        if len(values) != len(node.args) + len(node.keywords):
            raise ValueError("an argument is repeated, or has no name")
        return make_call(name, values)

    def _alias(self, found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        alias = f"_{len(self._names)}"
        self._names[alias] = found[1]
        return alias


class _JsonConstants(ast.NodeTransformer):
    """Reads `true`, `false` and `null`, since templates write values as JSON."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant({"true": True, "false": False, "null": None}[node.id])


def _expression(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text.strip(), mode="eval").body
