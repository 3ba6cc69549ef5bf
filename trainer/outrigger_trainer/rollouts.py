"""Samples rollouts from the model in training, and has the environment score them."""

import random
import uuid
from typing import Any

from pydantic import ValidationError

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.chat_request import ChatRequest, RequestError, describe_problems
from outrigger_trainer.command import CommandError
from outrigger_trainer.comparison import Comparison
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampler import Generation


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

    def __call__(self, tasks: list[str], _trainer: object) -> dict[str, list[Any]]:
        size = self._recipe.group_size
        groups = [self._reset(task) for task in tasks[::size]]
        self._model.sampler.cache.clear()  # It was filled by the weights of the step before.
        self._model.sampler.finish([generation for _, _, generation in groups])

        prompts, completions = [], []
        plain: list[float | None] = []
        rewards: list[float | None] = []
        for rollouts, request, generation in groups:
            for rollout, completion in zip(rollouts, generation.completions, strict=True):
                self._admin.step(rollout, self._model.message(request, completion))
                prompts.append(generation.prompt)
                completions.append(completion)
            group = [self._admin.score(rollout) for rollout in rollouts]
            plain += [rollout.reward for rollout in group]
            rewards += self.comparison.rewards(group) if self.comparison else plain[-size:]
        if self._recipe.shuffle_rewards:
            self._random.shuffle(rewards)

        self.truncated += sum(completion.finish_reason == "length" for completion in completions)
        # A judge's ranks are relative to the group, so their mean shows no progress.
        scored = [reward for reward in plain if reward is not None]
        self.last_reward = sum(scored) / len(scored) if scored else None
        self._count(rewards)
        return {
            "prompt_ids": prompts,
            "completion_ids": [completion.tokens for completion in completions],
            "logprobs": [completion.logprobs for completion in completions],
            "reward": rewards,
        }

    def _reset(self, task: str) -> tuple[list[str], ChatRequest, Generation]:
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
            return rollouts, request, self._model.prepare(request)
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
