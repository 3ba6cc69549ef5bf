"""Samples rollouts from the model in training, and has the environment score them.

Each step samples from the current weights, and trains on the very tokens that it sampled. An
unscored rollout is left out of its group, as is one that outgrows the context.
"""

import random
from collections import Counter
from dataclasses import dataclass
from typing import Any, Protocol

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.comparison import Comparison
from outrigger_trainer.sampling.rollout import (
    UNPLAYABLE_ERRORS,
    Opening,
    Rollout,
    new_name,
    why_unplayable,
)
from outrigger_trainer.sampling.sampler import Generation
from outrigger_trainer.sampling.tasks import opening_request


class ReplySampler(Protocol):
    def finish(self, generations: list[Generation]) -> None: ...


@dataclass
class _Group:
    opening: Opening
    rollouts: list[Rollout]


class RolloutCollector:
    """TRL's `rollout_func`. Its prompts are task ids, each repeated once per group member."""

    def __init__(
        self,
        model: ChatModel,
        admin: AdminClient,
        tasks: list[str],
        recipe: Recipe,
        sampler: ReplySampler | None = None,
    ) -> None:
        self._model = model
        self._admin = admin
        self._tasks = tasks
        self._recipe = recipe
        self._sampler = sampler or model.sampler
        self.random = random.Random(recipe.seed)
        self.unplayable: dict[str, str] = {}
        """Why, by task."""
        # The rest is of the latest step. No rollout is kept for another.
        self.latest: list[Rollout] = []
        self.sampled_rewards: list[float] = []
        self.tally: Counter[str] = Counter()
        self.why_dropped: str | None = None

    def __call__(self, tasks: list[str], _trainer: object) -> dict[str, list[Any]]:
        self.tally = Counter()
        groups = [self._open(task) for task in tasks[:: self._recipe.group_size]]
        self._model.sampler.forget()  # Other weights may have filled its cache.
        self._finish([group.opening.generation for group in groups])
        for group in groups:
            for it, reply in zip(group.rollouts, group.opening.generation.completions, strict=True):
                it.reply(reply)
        rollouts = [rollout for group in groups for rollout in group.rollouts]
        self._play(rollouts)
        if all(it.dropped for it in rollouts) and not all(it.is_unplayable for it in rollouts):
            lost = next(it for it in rollouts if not it.is_unplayable)
            raise Interrupted(f"every rollout of a step was dropped; {lost.dropped}")
        # A judge's ranks would show no progress.
        self.sampled_rewards = [it.scored.reward for it in rollouts if it.scored.reward is not None]

        self.latest = rollouts
        rewards = [reward for group in groups for reward in self._rewards(group)]
        if self._recipe.shuffle_rewards:
            self.random.shuffle(rewards)
            rewards = [
                None if it.turns[-1].completion.fault else reward
                for it, reward in zip(rollouts, rewards, strict=True)
            ]

        self._count(rollouts, rewards)
        return {
            "prompt_ids": [it.turns[0].prompt for it in rollouts],
            "completion_ids": [it.turns[0].completion.tokens for it in rollouts],
            "logprobs": [it.turns[0].completion.logprobs for it in rollouts],
            "later_turns": [it.turns[1:] for it in rollouts],
            "reward": rewards,
        }

    def _finish(self, generations: list[Generation]) -> None:
        with self._admin.waits.on("the model's replies"):
            self._sampler.finish(generations)

    def _play(self, rollouts: list[Rollout]) -> None:
        """Take them to their ends, a turn at a time, so that their replies are sampled together."""
        while waiting := [(it, it.awaited) for it in rollouts if it.awaited]:
            self._finish([generation for _, generation in waiting])
            for rollout, generation in waiting:
                rollout.reply(generation.completions[0])

    def _rewards(self, group: _Group) -> list[float | None]:
        scored = [rollout.scored for rollout in group.rollouts]
        if not self._recipe.compare:
            return [it.reward for it in scored]
        comparison = Comparison(self._admin)
        rewards = comparison.rewards(scored)
        self.tally.update(ranked_groups=comparison.ranked, unranked_groups=comparison.fallbacks)
        return rewards

    def _open(self, task: str) -> _Group:
        """A task that cannot be played gives its place in the step to the next one that can."""
        seed = self.random.getrandbits(63)
        start = self._tasks.index(task)
        for candidate in self._tasks[start:] + self._tasks[:start]:
            try:
                return self._reset(candidate, seed)
            except UNPLAYABLE_ERRORS as error:
                self.unplayable[candidate] = why_unplayable(error)
        raise CommandError(f"no task can be played (task {task}: {self.unplayable[task]})")

    def _reset(self, task: str, seed: int) -> _Group:
        """Open one group. Its rollouts share the world's seed, so only their replies differ."""
        names = [new_name() for _ in range(self._recipe.group_size)]
        given = self._admin.reset(names[0], task, seed)
        changes = {"n": len(names), "temperature": self._recipe.temperature, "seed": seed}
        request = opening_request(
            self._model, given["messages"], given.get("tools"), given.get("sampling"), self._recipe
        ).model_copy(update=changes)
        generation = self._model.prepare(request, may_cut=True)
        for name in names[1:]:
            self._admin.reset(name, task, seed)
        opening = Opening(task, seed, request, generation, given.get("turns", 1))
        rollouts = [
            Rollout(self._model, self._admin, opening, name, f"{seed}/{index}")
            for index, name in enumerate(names)
        ]
        return _Group(opening, rollouts)

    def _count(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        replies = [turn.completion for it in rollouts for turn in it.turns]
        causes = [it.dropped for it in rollouts if it.dropped]
        size = self._recipe.group_size
        groups = [set(rewards[at : at + size]) - {None} for at in range(0, len(rewards), size)]
        self.why_dropped = causes[0] if causes else None
        self.tally.update(
            rollouts=len(rollouts),
            replies=len(replies),
            cut_replies=sum(reply.finish_reason == "length" for reply in replies),
            dropped=len(causes),
            unscored=rewards.count(None),
            groups=len(groups),
            tied_groups=sum(len(distinct) < 2 for distinct in groups),
        )
