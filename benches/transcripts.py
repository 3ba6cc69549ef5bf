"""Reads and writes the parts of a chat that faults are planted in."""

import itertools
import json
import random
import re
import string
from dataclasses import dataclass, replace
from typing import Any

from rig import Json

IDENTIFIER = re.compile(r"\b(?=\w*\d)(?=\w*[A-Za-z])\w{5,}\b|\b[A-Z]{6}\b")
# The first words of tools that change nothing.
READING_VERBS = {"get", "search", "list", "find", "think", "calculate", "transfer"}


@dataclass(frozen=True)
class Step:
    """A reply with one tool call, and its result."""

    turn: int
    tool: str
    arguments: Json
    result: str

    @property
    def verb(self) -> str:
        return self.tool.partition("_")[0]

    @property
    def noun(self) -> str:
        return self.tool.partition("_")[2]

    @property
    def is_action(self) -> bool:
        return self.verb not in READING_VERBS

    def with_argument(self, name: str, value: Any) -> "Step":
        """The same call with another value, which the tool accepts and echoes."""
        old = self.arguments[name]
        result = self.result.replace(old, value) if isinstance(old, str) else self.result
        return replace(self, arguments=self.arguments | {name: value}, result=result)

    def messages(self, chance: random.Random) -> list[Json]:
        call_id = f"call_{chance.getrandbits(96):x}"
        function = {"name": self.tool, "arguments": json.dumps(self.arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": self.result},
        ]


def good_steps(messages: list[Json]) -> list[Step]:
    """The steps whose tool gave a result, and no error."""
    steps = []
    for turn, (reply, answer) in enumerate(itertools.pairwise(messages)):
        calls, result = reply.get("tool_calls") or [], answer["content"]
        if len(calls) == 1 and result and not result.startswith("Error"):
            function = calls[0]["function"]
            steps.append(Step(turn, function["name"], json.loads(function["arguments"]), result))
    return steps


def is_prose(message: Json) -> bool:
    return bool(message["role"] == "assistant" and not message.get("tool_calls"))


def identifiers_before(messages: list[Json], turn: int) -> set[str]:
    told = (m["content"] or "" for m in messages[:turn] if m["role"] in ("user", "tool"))
    return set(IDENTIFIER.findall("\n".join(told)))


def shape(identifier: str) -> str:
    return re.sub(r"[a-z]+", "a", re.sub(r"[A-Z0-9]", "X", identifier))


def lookalike(identifier: str, chance: random.Random) -> str:
    def redraw(match: re.Match[str]) -> str:
        return chance.choice(string.digits if match[0].isdigit() else string.ascii_uppercase)

    return re.sub(r"[A-Z0-9]", redraw, identifier)
