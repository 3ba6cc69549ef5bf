"""The method `prompt`: adds and retires single rules of a playbook, each by its measured effect."""

import logging
import random
from collections.abc import Callable
from typing import TypeVar

from outrigger_trainer.admin_client import AdminClient, Batch
from outrigger_trainer.chat_request import Json
from outrigger_trainer.methods.prompt_effects import (
    MOST_LESSONS_PLAYED,
    ROLLOUTS_A_RULE,
    change,
    helpful,
    texts,
)
from outrigger_trainer.methods.prompt_lessons import Lesson, agreeing
from outrigger_trainer.methods.prompt_player import Player, RefusedRule
from outrigger_trainer.methods.prompt_reflection import question, rule_in
from outrigger_trainer.recipe import Recipe

_MOST_TASKS = 128
_MOST_REHEARSED = 96
_MOST_OTHERS = 32
_ROUNDS = 3
_MOST_DRAFTS_A_ROUND = 16
# The share of the budget that testing earlier rules may take.
_RETIRING_SHARE = 1 / 3
# One stray failure can outweigh all that a rule mends in a large batch, so a little is let pass.
_NOISE = 0.05

_Item = TypeVar("_Item")
log = logging.getLogger(__name__)


class _Search:
    def __init__(
        self, admin: AdminClient, batch: Batch, recipe: Recipe, emit: Callable[..., None]
    ) -> None:
        self._admin = admin
        self._batch = batch
        self._emit = emit
        self._player = Player(admin, batch, lambda: self._report(None))
        self._budget = recipe.prompt_rollouts
        self._random = random.Random(f"{recipe.seed} {batch.id}")
        rehearsed = self._sample(batch.rehearsal, min(_MOST_REHEARSED, self._budget // 12))
        tasks = self._sample(batch.tasks, min(_MOST_TASKS, self._budget // 8))
        self._rehearsed = rehearsed
        self._surveyed = self._sample(rehearsed + tasks, len(rehearsed + tasks))
        # An earlier rule is also played on these, to see what it breaks.
        self._others = (rehearsed[: _MOST_OTHERS // 2] + tasks)[:_MOST_OTHERS]
        self.rules: list[Json] = list(batch.method["seed"].get("rules", []))

    def retire_rules(self) -> None:
        known = {*self._batch.tasks, *self._batch.rehearsal}
        cost = 2 * (MOST_LESSONS_PLAYED + len(self._others))
        for rule in self._sample(self.rules, len(self.rules)):
            if self._player.spent + cost > self._budget * _RETIRING_SHARE:
                return
            lessons = [task for task in rule["lessons"] if task in known]
            played = lessons[:MOST_LESSONS_PLAYED]
            others = [task for task in self._others if task not in lessons]
            whole = texts(self.rules)
            without = tuple(text for text in whole if text != rule["text"])
            own, elsewhere = (
                self._player.reward(whole, tasks) - self._player.reward(without, tasks)
                for tasks in (played, others)
            )
            share = len(lessons) / len(known)
            # What breaks other tasks is a loss even if all of the batch is like the lessons.
            gain = share * own + max(1 - share, 0.5) * elsewhere
            if gain <= (0 if lessons and own <= 0 else -_NOISE):
                self.rules.remove(rule)
            elif lessons:
                rule["effect"] = {"gain": gain, "tasks": len(played) + len(others)}

    def add_rules(self) -> None:
        """Rules are tried together, since a small model applies a lone one to everything."""
        earlier = len(self.rules)
        # An anchor that fails already shows no harm, and its reference may be nonsense.
        rewards = self._player.rewards(texts(self.rules), self._rehearsed)
        failing = {task for task, it in zip(self._rehearsed, rewards, strict=True) if it < 1}
        self._surveyed = [task for task in self._surveyed if task not in failing]
        most = _MOST_DRAFTS_A_ROUND
        for _ in range(_ROUNDS):
            groups = self._mistakes({task for it in self.rules[earlier:] for task in it["lessons"]})
            # The survey is played with all the drafts, and again with those that are kept.
            room = self._budget - self._player.spent - 2 * len(self._surveyed)
            drafts = self._draft(groups[: min(most, max(room // ROLLOUTS_A_RULE, 0))])
            if not drafts:
                continue
            try:
                hid_each_other = self._adopt(drafts, earlier)
                if hid_each_other:
                    most = max(len(drafts) // 2, 1)
            except RefusedRule as error:
                log.warning("some rules were refused together: %s", error)
            self._report(self._player.reward(texts(self.rules), self._surveyed))

    def _adopt(self, drafts: list[Json], earlier: int) -> bool:
        """Adds those that help. True if they hid each other, by changing the same tasks."""
        kept = helpful(self._player, self.rules, drafts, self._surveyed)
        # A loss counts only against what is live, or rules that repair the last round's would lose.
        present, longer = (
            change(self._player, texts(self.rules[:earlier]), texts(rules), self._surveyed)
            for rules in (self.rules, self.rules + (kept or drafts))
        )
        is_better = longer.merit > present.merit
        if is_better:
            self.rules += kept
        return bool(kept) != is_better

    def _mistakes(self, with_a_rule: set[str]) -> list[list[Lesson]]:
        attempts = self._player.attempts(texts(self.rules), self._surveyed)
        failed = (it for it in attempts if it["reward"] is not None and it["reward"] < 1)
        waiting = (it for it in failed if it["task"] not in with_a_rule)
        return agreeing([Lesson(self._admin.task(it["task"]), it) for it in waiting])

    def _draft(self, groups: list[list[Lesson]]) -> list[Json]:
        drafts: list[Json] = []
        for group in groups:
            shown = self._sample(group, len(group))
            text = rule_in(self._player.reflect(question(self._prompt(), shown)))
            present = texts(self.rules + drafts)
            if not text or text in present:
                continue
            try:
                self._player.check((*present, text))
            except RefusedRule as error:
                log.warning("a rule was refused: %s", error)
                continue
            drafts.append({"text": text, "lessons": [lesson.task["id"] for lesson in group]})
        return drafts

    def _prompt(self) -> str:
        passages = [passage["new"] for passage in self._batch.method["seed"]["passages"]]
        return "\n".join([*passages, *texts(self.rules)])

    def _sample(self, items: list[_Item], most: int) -> list[_Item]:
        return self._random.sample(items, min(most, len(items)))

    def _report(self, reward: float | None) -> None:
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
