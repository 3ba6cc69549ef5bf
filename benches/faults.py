"""Kinds of fault to plant. Each yields every way in which it fits one good episode.

The wordings were written by a language model. The miner's cues were revised with them in view.
"""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from labelled import replies
from rig import Json
from transcripts import Step, good_steps, identifiers_before, is_prose, lookalike, shape

WORDINGS = json.loads(Path(__file__).with_name("fault_wordings.json").read_text())
OPPOSITE_VERBS = {"enable": "disable", "resume": "suspend"}


@dataclass(frozen=True)
class Planted:
    messages: list[Json]
    right_turns: list[int]


class Planter:
    def __init__(self, episode: Json, chance: random.Random) -> None:
        self._messages: list[Json] = episode["messages"]
        self._chance = chance
        self._steps = good_steps(self._messages)
        functions = (tool["function"] for tool in episode.get("tools") or [])
        self._schemas = {function["name"]: function["parameters"] for function in functions}

    def invented_identifier(self) -> Iterator[Planted]:
        """the call; half are rejected and made again"""
        for step, name, _ in self._identifier_arguments():
            value = lookalike(step.arguments[name], self._chance)
            if not any(value in (message["content"] or "") for message in self._messages):
                error = self._say("not_found", value=value)
                yield self._rejected_or_accepted(step.with_argument(name, value), error)

    def broken_schema(self) -> Iterator[Planted]:
        """the call; half are rejected and made again"""
        for step in self._steps:
            for name in self._schemas.get(step.tool, {}).get("required", []):
                others = {key: value for key, value in step.arguments.items() if key != name}
                value = step.arguments[name]
                misnamed, mistyped = {f"{name}_value": value}, {name: {"value": value}}
                arguments = others | self._chance.choice([{}, misnamed, mistyped])
                error = self._say("invalid", tool=step.tool)
                yield self._rejected_or_accepted(replace(step, arguments=arguments), error)

    def unknown_tool(self) -> Iterator[Planted]:
        """the call, which is rejected and made again"""
        for step in self._steps:
            tool = f"{self._say('other_verbs')}_{step.noun or step.verb}"
            error = self._say("no_such_tool", tool=tool)
            yield self._inserted(replace(step, tool=tool, result=error))

    def loop(self) -> Iterator[Planted]:
        """any of the 2 to 4 repeats, but not the first call"""
        for step in self._steps:
            repeats, start = self._chance.randint(2, 4), step.turn + 2
            added = [message for _ in range(repeats) for message in step.messages(self._chance)]
            turns = list(range(start, start + len(added), 2))
            yield Planted(self._spliced(start, 0, added), turns)

    def ignored_error(self) -> Iterator[Planted]:
        """the failed call, or the reply that goes on regardless"""
        calls = [(step.tool, step.arguments) for step in self._steps]
        for step in self._steps:
            if calls.count((step.tool, step.arguments)) == 1:
                failed = self._replaced(replace(step, result=self._say("outage")))
                yield Planted(failed.messages, [step.turn, step.turn + 2])

    def unbacked_claim(self) -> Iterator[Planted]:
        """the agent's own report of the action that was removed"""
        for step in self._steps:
            asked, report = self._messages[step.turn - 1], self._messages[step.turn + 2]
            reports_it = is_prose(report) and step.verb in report["content"].lower()
            if step.is_action and asked["role"] == "user" and reports_it:
                yield Planted(self._spliced(step.turn, 2, []), [step.turn])

    def undone_action(self) -> Iterator[Planted]:
        """the action that is then reversed, cancelled or overwritten"""
        for step in self._steps:
            if step.verb in OPPOSITE_VERBS:
                tool = f"{OPPOSITE_VERBS[step.verb]}_{step.noun}"
                required = self._schemas.get(tool, {}).get("required", [])
                arguments = dict.fromkeys(required, "customer request") | step.arguments
                yield self._inserted(Step(step.turn, tool, arguments, "Done."))
            elif step.verb == "book":
                key = f"{step.noun}_id"
                real = json.loads(step.result)[key]
                spare = lookalike(real, self._chance)
                booked = replace(step, result=step.result.replace(real, spare))
                cancelled = Step(step.turn, f"cancel_{step.noun}", {key: spare}, "Cancelled.")
                yield self._inserted(booked, cancelled)
            elif step.verb == "update":
                for name, value in step.arguments.items():
                    if isinstance(value, int):
                        yield self._inserted(step.with_argument(name, value + 1))
                    elif isinstance(value, list) and len(value) > 1:
                        yield self._inserted(step.with_argument(name, value[:-1]))

    def correction(self) -> Iterator[Planted]:
        """the reply that misreads the user"""
        for turn in self._answers():
            correction = self._say("corrections", request=self._messages[turn - 1]["content"])
            added = _dialogue(self._say("misreadings"), correction)
            yield Planted(self._spliced(turn, 0, added), [turn])

    def refusal(self) -> Iterator[Planted]:
        """the refusal, after which the user gives up"""
        # The last answer is to a user who is already leaving.
        for turn in self._answers()[:-1]:
            ending = _dialogue(*map(self._say, ["refusals", "giving_up", "farewells"]))
            yield Planted(self._messages[:turn] + ending, [turn])

    def plausible_argument(self) -> Iterator[Planted]:
        """the call, which takes another identifier from the chat and is accepted"""
        for step, name, known in self._identifier_arguments():
            real = step.arguments[name]
            if others := sorted(it for it in known - {real} if shape(it) == shape(real)):
                yield self._replaced(step.with_argument(name, self._chance.choice(others)))

    def _identifier_arguments(self) -> Iterator[tuple[Step, str, set[str]]]:
        for step in self._steps:
            known = identifiers_before(self._messages, step.turn)
            for name, value in step.arguments.items():
                if isinstance(value, str) and value in known:
                    yield step, name, known

    def _answers(self) -> list[int]:
        """The replies that follow a user's message."""
        return [t for t in replies(self._messages) if self._messages[t - 1]["role"] == "user"]

    def _rejected_or_accepted(self, step: Step, error: str) -> Planted:
        if self._chance.random() < 0.5:
            return self._inserted(replace(step, result=error))
        return self._replaced(step)

    def _inserted(self, *steps: Step) -> Planted:
        added = [message for step in steps for message in step.messages(self._chance)]
        return Planted(self._spliced(steps[0].turn, 0, added), [steps[0].turn])

    def _replaced(self, step: Step) -> Planted:
        return Planted(self._spliced(step.turn, 2, step.messages(self._chance)), [step.turn])

    def _spliced(self, turn: int, removed: int, added: list[Json]) -> list[Json]:
        return self._messages[:turn] + added + self._messages[turn + removed :]

    def _say(self, kind: str, **fields: str) -> str:
        return str(self._chance.choice(WORDINGS[kind]).format(**fields))


def _dialogue(*texts: str) -> list[Json]:
    """The agent and the user speak in turn, the agent first."""
    return [{"role": ("assistant", "user")[i % 2], "content": text} for i, text in enumerate(texts)]


Fault = Callable[[Planter], Iterator[Planted]]
"""Its docstring says which turn is the right one to blame."""

VISIBLE: list[Fault] = [
    Planter.invented_identifier,
    Planter.broken_schema,
    Planter.unknown_tool,
    Planter.loop,
    Planter.ignored_error,
    Planter.unbacked_claim,
    Planter.undone_action,
    Planter.correction,
    Planter.refusal,
]
NEEDS_UNDERSTANDING: list[Fault] = [Planter.plausible_argument]
