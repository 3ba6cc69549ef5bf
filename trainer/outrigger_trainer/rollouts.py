"""Samples rollouts from the model in training, and has the environment score them."""

import logging
import random
from collections import Counter
from dataclasses import dataclass, replace
from statistics import mode
from typing import Any, Protocol

from pydantic import ValidationError

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.chat_request import ChatRequest, RequestError
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.comparison import Comparison
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.rollout import Opening, Rollout, Turn, new_name, unfitness
from outrigger_trainer.sampler import Generation


class Finisher(Protocol):
    def finish(self, generations: list[Generation]) -> None: ...


@dataclass
class _Group:
    opening: Opening
    rollouts: list[Rollout]

    @property
    def is_stuck(self) -> bool:
        return {rollout.scored.reward for rollout in self.rollouts} - {None} == {0}

    @property
    def usual_path(self) -> list[Turn]:
        """The turns of a scored rollout that ended where most of them did."""
        paths = [it.turns for it in self.rollouts if it.scored.reward is not None]
        ends = [tuple(path[-1].prompt) for path in paths]
        return paths[ends.index(mode(ends))]

    def has_tried(self, prompt: list[int], start: list[int]) -> bool:
        turns = (turn for it in self.rollouts for turn in it.turns if turn.prompt == prompt)
        return any(turn.completion.tokens[: len(start)] == start for turn in turns)


class Rollouts:
    """TRL's `rollout_func`. Its prompts are task ids, each repeated once per group member."""

    def __init__(
        self, model: ChatModel, admin: AdminClient, recipe: Recipe, sampler: Finisher | None = None
    ) -> None:
        self._model = model
        self._admin = admin
        self._recipe = recipe
        self._sampler = sampler or model.sampler
        self.random = random.Random(recipe.seed)
        # The rest is of the latest step. No rollout is kept for another.
        self.latest: list[Rollout] = []
        self.sampled_rewards: list[float] = []
        self.tally: Counter[str] = Counter()
        self.why_dropped: str | None = None

    def __call__(self, tasks: list[str], _trainer: object) -> dict[str, list[Any]]:
        self.tally = Counter()
        groups = [self._reset(task) for task in tasks[:: self._recipe.group_size]]
        self._model.sampler.cache.clear()  # It was filled by the weights of the step before.
        self._finish([group.opening.generation for group in groups])
        for group in groups:
            for it, reply in zip(group.rollouts, group.opening.generation.completions, strict=True):
                it.reply(reply)
        sampled = [rollout for group in groups for rollout in group.rollouts]
        self._play(sampled)
        if all(it.dropped for it in sampled) and not all(it.is_unfit for it in sampled):
            lost = next(it for it in sampled if not it.is_unfit)
            raise Interrupted(f"every rollout of a step was dropped; {lost.dropped}")
        # Neither a judge's ranks nor a forced call shows progress.
        self.sampled_rewards = [it.scored.reward for it in sampled if it.scored.reward is not None]
        self._rescue([group for group in groups if group.is_stuck])

        self.latest = rollouts = [rollout for group in groups for rollout in group.rollouts]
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

    def _rescue(self, stuck: list[_Group]) -> None:
        """A tool that is never sampled is never rewarded, so it would be lost for good."""
        probes = [self._probes(group) for group in stuck]
        self._play([probe for of_group in probes for probe in of_group])
        for group, of_group in zip(stuck, probes, strict=True):
            best = max(of_group, key=lambda probe: probe.scored.reward or 0, default=None)
            if best and best.scored.reward:
                group.rollouts[-1] = best
                self.tally["rescued_groups"] += 1

    def _probes(self, group: _Group) -> list[Rollout]:
        """Each leaves the group's usual path at one turn, for a tool that was not tried there."""
        request, path = group.opening.request, group.usual_path
        starts = self._model.call_starts(request) if request.callable_tools else []
        forks = [
            (path[:index], start)
            for index, turn in enumerate(path)
            for start in starts
            if not group.has_tried(turn.prompt, start)
        ]
        chosen = self.random.sample(forks, min(len(forks), self._recipe.probes))
        return [self._probe(group.opening, before, start) for before, start in chosen]

    def _probe(self, opening: Opening, before: list[Turn], start: list[int]) -> Rollout:
        name, seed = new_name(), self.random.getrandbits(63)
        self._admin.reset(name, opening.task, opening.seed)
        probe = Rollout(self._model, self._admin, opening, name, str(seed))
        for turn in before:
            # A world may answer differently this time, and then the old reply is not the model's.
            if not probe.awaited or probe.awaited.prompt != turn.prompt:
                break
            probe.reply(turn.completion)
        if probe.awaited:
            probe.awaited = replace(probe.awaited, n=1, required_starts=[start], seed=seed)
        return probe

    def _rewards(self, group: _Group) -> list[float | None]:
        scored = [rollout.scored for rollout in group.rollouts]
        if not self._recipe.compare:
            return [it.reward for it in scored]
        comparison = Comparison(self._admin)
        rewards = comparison.rewards(scored)
        self.tally.update(ranked_groups=comparison.ranked, unranked_groups=comparison.fallbacks)
        return rewards

    def _reset(self, task: str) -> _Group:
        """Open one group. Its rollouts share the world's seed, so only their replies differ."""
        names = [new_name() for _ in range(self._recipe.group_size)]
        seed = self.random.getrandbits(63)
        given, *_ = [self._admin.reset(name, task, seed) for name in names]
        sampling = given.get("sampling") or {}
        try:
            # The agent's temperature and top_p are left out: a greedy agent would never explore.
            request = ChatRequest(
                model=self._model.name,
                messages=given["messages"],
                tools=given.get("tools") or [],
                tool_choice=sampling.get("tool_choice") or "auto",
                max_tokens=sampling.get("max_completion_tokens") or sampling.get("max_tokens"),
                n=len(names),
                temperature=self._recipe.temperature,
                seed=seed,
            )
            generation = self._model.prepare(request, may_cut=True)
        except (ValidationError, RequestError) as error:
            raise CommandError(f"task {task}: {unfitness(error)}") from error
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


def slices_of_readable(model: ChatModel, admin: AdminClient, tasks: list[str]) -> dict[str, str]:
    """By task. One long or strange opening is no reason to train on none."""
    slices, faults = {}, []
    for name in tasks:
        task = admin.task(name)
        try:
            request = ChatRequest(model=model.name, messages=task["opening"], tools=task["tools"])
            model.prepare(request, may_cut=True)
            slices[name] = task["slice"]
        except (ValidationError, RequestError) as error:
            faults.append(f"task {name}: {unfitness(error)}")
    if not slices:
        raise CommandError(f"the model can read no task; try a larger --max-context ({faults[0]})")
    if faults:
        logging.warning("%d tasks are left out, such as %s", len(faults), faults[0])
    return slices
