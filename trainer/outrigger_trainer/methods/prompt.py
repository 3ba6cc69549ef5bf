"""The method `prompt`: adds and retires single rules of a playbook, each by its measured effect."""

import logging
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from outrigger_trainer.admin_client import AdminClient, Batch
from outrigger_trainer.chat_request import Json
from outrigger_trainer.methods.prompt_lessons import LEAST_USERS, Lesson, agreeing
from outrigger_trainer.methods.prompt_player import Playbook, Player, RefusedRule
from outrigger_trainer.methods.prompt_reflection import question, rule_in
from outrigger_trainer.recipe import Recipe

_MOST_SURVEYED = 128
_MOST_OTHERS = 32
_MOST_LESSONS_PLAYED = 8
_TRIES_A_MISTAKE = 3
# The share of the budget that testing earlier rules may take.
_RETIRING_SHARE = 1 / 3
# One stray failure can outweigh all that a rule mends in a large batch, so a little is let pass.
_NOISE = 0.05

_Item = TypeVar("_Item")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Effect:
    gain: float
    tasks: int


class _Search:
    def __init__(
        self, admin: AdminClient, batch: Batch, recipe: Recipe, emit: Callable[..., None]
    ) -> None:
        self._admin = admin
        self._batch = batch
        self._emit = emit
        self._player = Player(admin, batch)
        self._budget = recipe.prompt_rollouts
        self._random = random.Random(f"{recipe.seed} {batch.id}")
        self._surveyed = self._sample(batch.tasks, min(_MOST_SURVEYED, self._budget // 4))
        # Each rule is also played on these, to see what it breaks.
        count = min(_MOST_OTHERS, self._budget // 8)
        self._others = self._sample(batch.rehearsal, count // 2)
        self._others += self._surveyed[: count - len(self._others)]
        self.rules: list[Json] = list(batch.method["seed"].get("rules", []))

    def retire_rules(self) -> None:
        known = {*self._batch.tasks, *self._batch.rehearsal}
        for rule in self._sample(self.rules, len(self.rules)):
            if not self._has_room(self._budget * _RETIRING_SHARE):
                return
            lessons = [task for task in rule["lessons"] if task in known]
            without = tuple(text for text in self._playbook() if text != rule["text"])
            effect = self._effect(without, self._playbook(), lessons, len(lessons) / len(known))
            played = lessons[:_MOST_LESSONS_PLAYED]
            mends = self._player.reward(self._playbook(), played) > self._player.reward(
                without, played
            )
            if effect.gain <= (0 if lessons and not mends else -_NOISE):
                self.rules.remove(rule)
            elif lessons:
                rule["effect"] = vars(effect)
            self._report()

    def add_rules(self) -> None:
        attempts = self._player.attempts(self._playbook(), self._surveyed)
        failed = (it for it in attempts if it["reward"] is not None and it["reward"] < 1)
        waiting = agreeing([Lesson(self._admin.task(it["task"]), it) for it in failed])
        for _ in range(_TRIES_A_MISTAKE):
            waiting = [it for it in waiting if self._has_room(self._budget) and not self._mend(it)]

    def _mend(self, group: list[Lesson]) -> bool:
        """Whether these lessons need no further try."""
        tasks = [lesson.task["id"] for lesson in group]
        present = self._playbook()
        # A rule that was added for another mistake may have mended this one.
        attempts = self._player.attempts(present, tasks[:_MOST_LESSONS_PLAYED])
        pairs = zip(group, attempts, strict=False)
        failing = [Lesson(it.task, attempt) for it, attempt in pairs if attempt["reward"] != 1]
        if len(failing) < LEAST_USERS:
            return True
        shown = self._sample(failing, len(failing))
        text = rule_in(self._player.reflect(question(self._prompt(), shown)))
        effect = self._try(text, tasks) if text and text not in present else None
        if effect:
            self.rules.append({"text": text, "lessons": tasks, "effect": vars(effect)})
        self._report()
        return effect is not None

    def _try(self, text: str, lessons: list[str]) -> _Effect | None:
        """None unless the rule helps."""
        present = self._playbook()
        longer = (*present, text)
        played = lessons[:_MOST_LESSONS_PLAYED]
        try:
            if self._player.reward(longer, played) <= self._player.reward(present, played):
                return None
        except RefusedRule as error:
            log.warning("a rule was refused: %s", error)
            return None
        effect = self._effect(present, longer, lessons, len(lessons) / len(self._surveyed))
        return effect if effect.gain > 0 else None

    def _effect(
        self, without: Playbook, with_it: Playbook, lessons: list[str], share: float
    ) -> _Effect:
        """Over the whole batch, of which a `share` is like the lessons."""
        played = lessons[:_MOST_LESSONS_PLAYED]
        others = [task for task in self._others if task not in lessons]
        own, elsewhere = (
            self._player.reward(with_it, tasks) - self._player.reward(without, tasks)
            for tasks in (played, others)
        )
        # What breaks other tasks is a loss even if all of the batch is like the lessons.
        return _Effect(share * own + max(1 - share, 0.5) * elsewhere, len(played) + len(others))

    def _has_room(self, budget: float) -> bool:
        return self._player.spent + 2 * (_MOST_LESSONS_PLAYED + len(self._others)) <= budget

    def _playbook(self) -> Playbook:
        return tuple(rule["text"] for rule in self.rules)

    def _prompt(self) -> str:
        passages = [passage["new"] for passage in self._batch.method["seed"]["passages"]]
        return "\n".join([*passages, *self._playbook()])

    def _sample(self, items: list[_Item], most: int) -> list[_Item]:
        return self._random.sample(items, min(most, len(items)))

    def _report(self) -> None:
        reward = self._player.reward(self._playbook(), self._others)
        done = self._player.spent
        self._admin.report_step(self._batch, done, self._budget, reward=reward)
        self._emit(done=done, total=self._budget, reward=reward)


def optimise_batch(
    admin: AdminClient, batch: Batch, recipe: Recipe, emit: Callable[..., None]
) -> list[Json]:
    """Gives the playbook's rules."""
    search = _Search(admin, batch, recipe, emit)
    search.retire_rules()
    search.add_rules()
    return search.rules
