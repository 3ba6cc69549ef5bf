"""Calls that are written in JSON. Each syntax takes its markers from a sample of the template's."""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

from outrigger_trainer.chat_format.calls import after, find_start, make_call
from outrigger_trainer.chat_request import FunctionCall, Tool

PYTHON_TAG = "<|python_tag|>"


@dataclass(frozen=True)
class TaggedJson:
    """`<tool_call>{"name": …, "arguments": {…}}</tool_call>`, or a list between such markers."""

    opener: str
    closer: str

    @classmethod
    def like(cls, sample: str) -> Self:
        found = re.search(r'(\[\s*)?\{\s*"', sample)
        if not found or not (opener := sample[: found.start()].strip()):
            raise ValueError("no JSON after a marker")
        return cls(opener, _take_json(sample[found.start() :])[1].strip())

    def start(self, text: str) -> int:
        return find_start(text, self.opener)

    def read(self, text: str, tools: list[Tool]) -> list[FunctionCall]:
        calls = []
        while (at := text.find(self.opener)) >= 0:
            value, rest = _take_json(after(text[at:], self.opener))
            text = after(rest, self.closer)
            for call in value if isinstance(value, list) else [value]:
                calls.append(make_call(call["name"], call["arguments"]))
        return calls


@dataclass(frozen=True)
class NamedJson:
    """`[TOOL_CALLS]name[ARGS]{…}`: the name stands between markers, outside the JSON."""

    opener: str
    divider: str
    closer: str

    @classmethod
    def like(cls, sample: str, name: str) -> Self:
        opener, _, rest = sample.partition(name)
        divider = rest[: rest.index("{")]
        if not opener.strip():
            raise ValueError("no marker before the name")
        return cls(opener.strip(), divider.strip(), _take_json(rest[len(divider) :])[1].strip())

    def start(self, text: str) -> int:
        return find_start(text, self.opener)

    def read(self, text: str, tools: list[Tool]) -> list[FunctionCall]:
        calls = []
        while (at := text.find(self.opener)) >= 0:
            text = after(text[at:], self.opener)
            name = text[: text.index(self.divider or "{")]
            arguments, rest = _take_json(after(text[len(name) :], self.divider))
            text = after(rest, self.closer)
            calls.append(make_call(name.strip(), arguments))
        return calls


class BareJson:
    """Llama 3's: the whole reply is `{"name": …, "parameters": {…}}`, or several with `;`."""

    def start(self, text: str) -> int:
        return 0 if text.startswith("{") else find_start(text, PYTHON_TAG)

    def read(self, text: str, tools: list[Tool]) -> list[FunctionCall]:
        calls = []
        text = text.removeprefix(PYTHON_TAG).strip()
        while text:
            call, rest = _take_json(text)
            arguments = call["arguments"] if "arguments" in call else call["parameters"]
            calls.append(make_call(call["name"], arguments))
            text = rest and after(rest, ";")
        return calls


def _take_json(text: str) -> tuple[Any, str]:
    """The value that starts a text, and the rest. A marker inside a string is only text."""
    value, end = json.JSONDecoder().raw_decode(text)
    return value, text[end:]
