"""What all syntaxes of tool calls have in common."""

import json
from dataclasses import dataclass, field
from typing import Any, Protocol

from outrigger_trainer.chat_request import FunctionCall, Tool


@dataclass
class Reading:
    """The parts of a reply."""

    content: str = ""
    reasoning: str = ""
    calls: list[FunctionCall] = field(default_factory=list)


class Syntax(Protocol):
    """One way of writing calls, which come last in a reply."""

    def start(self, text: str) -> int:
        """Where calls start, or would if the text went on. Its length if nowhere."""

    def read(self, text: str, tools: list[Tool]) -> list[FunctionCall]:
        """The calls in a text that begins at `start`. Raises one of `MALFORMED` if any is bad."""


# Python's parser runs out of memory, and JSON's out of stack, on brackets nested too deep.
MALFORMED = (ValueError, TypeError, LookupError, SyntaxError, RecursionError, MemoryError)


def make_call(name: Any, arguments: Any) -> FunctionCall:
    """An unknown name is still a call: the agent should see the mistake, as on a real server."""
    if not (isinstance(name, str) and name and isinstance(arguments, dict)):
        raise ValueError("a call has a name and an object of arguments")
    text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
    return FunctionCall(name=_whole_characters(name), arguments=_whole_characters(text))


def find_start(text: str, marker: str) -> int:
    """Where `marker` is, or else where the text ends in a part of it, or else the text's length."""
    if (found := text.find(marker)) >= 0:
        return found
    tails = range(max(0, len(text) - len(marker) + 1), len(text))
    return next((at for at in tails if marker.startswith(text[at:])), len(text))


def after(text: str, marker: str) -> str:
    """The rest of a text that must begin with `marker`. Space around the marker is dropped."""
    text = text.lstrip()
    if not text.startswith(marker):
        raise ValueError(f"expected {marker}")
    return text[len(marker) :].lstrip()


def _whole_characters(text: str) -> str:
    """Joins escaped surrogate pairs, and refuses half of one, which no UTF-8 body can hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16")
