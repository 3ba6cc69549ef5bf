"""Sorts failed attempts by what a right one did otherwise, to find the lessons that agree."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from outrigger_trainer.chat_request import Json

# What fewer users met may be their own, and would make a poor rule for all.
LEAST_USERS = 3

# A tool, then perhaps an argument, then perhaps its value. Empty for a reply in words.
Mistake = tuple[str, ...]


@dataclass(frozen=True)
class Lesson:
    task: Json
    attempt: Json


def agreeing(lessons: list[Lesson]) -> list[list[Lesson]]:
    """Largest first. A lesson joins the most specific mistake that enough users share."""
    mistakes = [(lesson, mistake_of(lesson)) for lesson in lessons]
    groups: list[list[Lesson]] = []
    for length in (3, 2, 1, 0):
        found: dict[Mistake, list[Lesson]] = defaultdict(list)
        for lesson, mistake in mistakes:
            if len(mistake) >= length and (length or not mistake):
                found[mistake[:length]].append(lesson)
        shared = {key: it for key, it in found.items() if _users(it) >= LEAST_USERS}
        groups += shared.values()
        mistakes = [it for it in mistakes if it[1][:length] not in shared]
    return sorted(groups, key=len, reverse=True)


def _users(lessons: list[Lesson]) -> int:
    return len({lesson.task["split_key"] for lesson in lessons})


def mistake_of(lesson: Lesson) -> Mistake:
    """The first call of the reference that the attempt lacks, or made with another argument."""
    made = dict(calls_in(lesson.attempt["transcript"]))
    # Another argument may differ too, as free text does, and be as right.
    blamed = blamed_arguments(lesson)
    for tool, arguments in calls_in(lesson.task["reference"]):
        if tool not in made:
            return (tool,)
        for name, value in sorted(arguments.items(), key=lambda it: it[0] not in blamed):
            if made[tool].get(name) != value:
                is_choice = isinstance(value, bool) or value in _choices(lesson.task, tool, name)
                return (tool, name, json.dumps(value)) if is_choice else (tool, name)
    return ()


def blamed_arguments(lesson: Lesson) -> list[object]:
    failed = (it["criterion"] for it in lesson.attempt["scores"] if it["value"] != 1)
    return [it.get("name") for it in failed if isinstance(it, dict)]


def calls_in(messages: list[Json]) -> Iterator[tuple[str, Json]]:
    for message in messages:
        for call in message.get("tool_calls") or []:
            try:
                arguments = json.loads(call["function"]["arguments"])
            except (ValueError, RecursionError):
                arguments = {}
            yield call["function"]["name"], arguments if isinstance(arguments, dict) else {}


def _choices(task: Json, tool: str, argument: str) -> list[object]:
    """The values of an enum. An agent's schema may have any shape."""
    functions = (it.get("function") or {} for it in task["tools"])
    found = next((it for it in functions if it.get("name") == tool), None)
    for key in ("parameters", "properties", argument, "enum"):
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, list) else []
