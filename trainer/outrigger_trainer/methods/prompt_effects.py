"""What single rules do within a playbook, measured by playing it without each."""

import statistics
from dataclasses import dataclass

from outrigger_trainer.chat_request import Json
from outrigger_trainer.methods.prompt_player import Playbook, Player

MOST_LESSONS_PLAYED = 6
_MOST_BROKEN_PLAYED = 10
ROLLOUTS_A_RULE = MOST_LESSONS_PLAYED + _MOST_BROKEN_PLAYED
# The gate of harm withholds a checkpoint that loses a few tasks, whatever it gains.
_LOSS_WEIGHT = 2


@dataclass(frozen=True)
class Change:
    """In tasks' worth of reward."""

    mended: float
    broken: float

    @property
    def merit(self) -> float:
        return self.mended - _LOSS_WEIGHT * self.broken


def texts(rules: list[Json]) -> Playbook:
    return tuple(rule["text"] for rule in rules)


def change(player: Player, before: Playbook, after: Playbook, tasks: list[str]) -> Change:
    gains = _gains(player, before, after, tasks)
    return Change(sum(it for it in gains if it > 0), -sum(it for it in gains if it < 0))


def helpful(
    player: Player, present: list[Json], drafts: list[Json], tasks: list[str]
) -> list[Json]:
    """The drafts that mend more of their lessons than they break of `tasks`, with their effects."""
    whole = texts(present + drafts)
    gains = _gains(player, texts(present), whole, tasks)
    broken = [task for task, gain in zip(tasks, gains, strict=True) if gain < 0]
    played = broken[:_MOST_BROKEN_PLAYED]
    changes = []
    for draft in drafts:
        without = tuple(text for text in whole if text != draft["text"])
        lessons = draft["lessons"][:MOST_LESSONS_PLAYED]
        mended = player.reward(whole, lessons) - player.reward(without, lessons)
        restored = player.reward(without, played) - player.reward(whole, played)
        changes.append(Change(mended * len(draft["lessons"]), restored * len(broken)))

    kept = []
    for index, draft in enumerate(drafts):
        # Any change to a prompt restores some of the tasks that a model barely fails.
        others = [it.broken for it in changes[:index] + changes[index + 1 :]]
        blame = max(changes[index].broken - statistics.median_low(others or [0]), 0)
        own = Change(changes[index].mended, blame)
        if own.merit > 0:
            count = len(draft["lessons"][:MOST_LESSONS_PLAYED]) + len(played)
            effect = {"gain": (own.mended - own.broken) / len(tasks), "tasks": count}
            kept.append({**draft, "effect": effect})
    return kept


def _gains(player: Player, before: Playbook, after: Playbook, tasks: list[str]) -> list[float]:
    pairs = zip(player.rewards(before, tasks), player.rewards(after, tasks), strict=True)
    return [new - old for old, new in pairs]
