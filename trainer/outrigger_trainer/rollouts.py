"""Samples rollouts from the model in training, and has the environment score them."""

import random
import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from outrigger_trainer.admin_client import AdminClient, ScoredRollout
from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.chat_request import ChatRequest, RequestError, describe_problems
from outrigger_trainer.command import CommandError
from outrigger_trainer.comparison import Comparison
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampler import Generation


@dataclass
class _Group:
    """Rollouts of one task, in the order of the generation's completions."""

    task: str
    rollouts: list[str]
    request: ChatRequest
    generation: Generation
    scored: list[ScoredRollout] = field(default_factory=list)

    @property
    def is_stuck(self) -> bool:
        return {rollout.reward for rollout in self.scored} - {None} == {0}


class Rollouts:
    """TRL's `rollout_func`. Its prompts are task ids, each repeated once per group member."""

    def __init__(self, model: ChatModel, admin: AdminClient, recipe: Recipe) -> None:
        self._model = model
        self._admin = admin
        self._recipe = recipe
        self._random = random.Random(recipe.seed)
        self.comparison = Comparison(admin) if recipe.compare else None
        self.last_reward: float | None = None
        self.count = self.truncated = self.unscored = self.groups = self.flat_groups = 0
        self.rescued_groups = 0

    def __call__(self, tasks: list[str], _trainer: object) -> dict[str, list[Any]]:
        groups = [self._reset(task) for task in tasks[:: self._recipe.group_size]]
        self._model.sampler.cache.clear()  # It was filled by the weights of the step before.
        self._play(groups)
        # Neither a judge's ranks nor a forced call shows progress.
        scored = [it.reward for group in groups for it in group.scored if it.reward is not None]
        self.last_reward = sum(scored) / len(scored) if scored else None
        self._rescue([group for group in groups if group.is_stuck])

        completions = [it for group in groups for it in group.generation.completions]
        rewards = [reward for group in groups for reward in self._rewards(group)]
        if self._recipe.shuffle_rewards:
            self._random.shuffle(rewards)

        self.truncated += sum(completion.finish_reason == "length" for completion in completions)
        self._count(rewards)
        return {
            "prompt_ids": [group.generation.prompt for group in groups for _ in group.rollouts],
            "completion_ids": [completion.tokens for completion in completions],
            "logprobs": [completion.logprobs for completion in completions],
            "reward": rewards,
        }

    def _play(self, groups: list[_Group]) -> None:
        self._model.sampler.finish([group.generation for group in groups])
        for group in groups:
            for rollout, it in zip(group.rollouts, group.generation.completions, strict=True):
                self._admin.step(rollout, self._model.message(group.request, it))
            group.scored = [self._admin.score(rollout) for rollout in group.rollouts]

    def _rescue(self, stuck: list[_Group]) -> None:
        """A tool that is never sampled is never rewarded, so it would be lost for good."""
        probes = [self._probes(group) for group in stuck]
        self._play([probe for of_group in probes for probe in of_group])
        for group, of_group in zip(stuck, probes, strict=True):
            best = max(of_group, key=lambda probe: probe.scored[0].reward or 0, default=None)
            if best and best.scored[0].reward:
                group.rollouts[-1], group.scored[-1] = best.rollouts[0], best.scored[0]
                group.generation.completions[-1] = best.generation.completions[0]
                self.rescued_groups += 1

    def _probes(self, group: _Group) -> list[_Group]:
        """Single rollouts, each made to start a call of a tool that the group did not try."""
        tried = [completion.tokens for completion in group.generation.completions]
        starts = self._model.call_starts(group.request) if group.request.callable_tools else []
        starts = [start for start in starts if all(it[: len(start)] != start for it in tried)]
        probes = []
        for start in self._random.sample(starts, min(len(starts), self._recipe.probes)):
            rollout, seed = uuid.uuid4().hex, self._random.getrandbits(63)
            self._admin.reset(rollout, group.task)
            generation = replace(group.generation, n=1, required_starts=[start], seed=seed)
            probes.append(_Group(group.task, [rollout], group.request, generation))
        return probes

    def _rewards(self, group: _Group) -> list[float | None]:
        if self.comparison:
            return self.comparison.rewards(group.scored)
        return [rollout.reward for rollout in group.scored]

    def _reset(self, task: str) -> _Group:
        """Open one group. A task's opening is the same for each of its rollouts."""
        rollouts = [uuid.uuid4().hex for _ in range(self._recipe.group_size)]
        opening, *_ = [self._admin.reset(rollout, task) for rollout in rollouts]
        sampling = opening.get("sampling") or {}
        try:
            # The agent's temperature and top_p are left out: a greedy agent would never explore.
            request = ChatRequest(
                model=self._model.name,
                messages=opening["messages"],
                tools=opening.get("tools") or [],
                tool_choice=sampling.get("tool_choice") or "auto",
                max_tokens=sampling.get("max_completion_tokens") or sampling.get("max_tokens"),
                n=len(rollouts),
                temperature=self._recipe.temperature,
                seed=self._random.getrandbits(63),
            )
            return _Group(task, rollouts, request, self._model.prepare(request))
        except ValidationError as error:
            raise CommandError(f"task {task}: {describe_problems(error.errors())}") from error
        except RequestError as error:
            raise CommandError(f"task {task}: {error}") from error

    def _count(self, rewards: list[float | None]) -> None:
        self.count += len(rewards)
        self.unscored += rewards.count(None)
        for start in range(0, len(rewards), self._recipe.group_size):
            self.groups += 1
            self.flat_groups += (
                len(set(rewards[start : start + self._recipe.group_size]) - {None}) < 2
            )
