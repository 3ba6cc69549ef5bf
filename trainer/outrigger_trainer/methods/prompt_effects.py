"""What single rules do within a playbook, measured by playing it without each."""

from collections import Counter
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
    # A request in which nothing gets a score is taken for an outage.
    scored = (it["task"] for it in player.attempts(whole, broken) if it["reward"] is not None)
    played = list(scored)[:_MOST_BROKEN_PLAYED]
    withouts = [tuple(text for text in whole if text != draft["text"]) for draft in drafts]
    restored = [
        dict(zip(played, _gains(player, whole, it, played), strict=True)) for it in withouts
    ]
    restorers = Counter(task for own in restored for task, gain in own.items() if gain > 0)

    kept = []
    for draft, without, own in zip(drafts, withouts, restored, strict=True):
        lessons = draft["lessons"][:MOST_LESSONS_PLAYED]
        mended = player.reward(whole, lessons) - player.reward(without, lessons)
        # Any change to a prompt may restore a task that a model barely fails.
        blame = sum(gain for task, gain in own.items() if gain > 0 and restorers[task] == 1)
        effect = Change(mended * len(draft["lessons"]), blame * len(broken) / max(len(played), 1))
        if effect.merit > 0:
            gain = (effect.mended - effect.broken) / len(tasks)
            kept.append({**draft, "effect": {"gain": gain, "tasks": len(lessons) + len(played)}})
    return kept


def _gains(player: Player, before: Playbook, after: Playbook, tasks: list[str]) -> list[float]:
    pairs = zip(player.rewards(before, tasks), player.rewards(after, tasks), strict=True)
    return [new - old for old, new in pairs]
