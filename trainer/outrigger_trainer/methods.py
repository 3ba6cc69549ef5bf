"""What each method learns from a step's rollouts. They share the sampling and the optimiser."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import torch
from pydantic import ValidationError

from outrigger_trainer.admin_client import Batch
from outrigger_trainer.chat_model import ChatModel, training_device
from outrigger_trainer.chat_request import ChatRequest, Json, Message, RequestError
from outrigger_trainer.command import CommandError
from outrigger_trainer.lora import trained_parameters
from outrigger_trainer.losses import Part, cross_entropy, per_token
from outrigger_trainer.passes import reverse_kl
from outrigger_trainer.rollout import Rollout, Turn
from outrigger_trainer.targets import reply_pairs, tool_result_pairs
from outrigger_trainer.tasks import Task
from outrigger_trainer.team import Team
from outrigger_trainer.token_tree import Pair

T = TypeVar("T")

DEFAULT_ECHO_WEIGHT = 0.1
# As in outrigger's own pass rates.
PASSING_REWARD = 0.5


class Method:
    """Plain GRPO, whose loss is TRL's. The others add a loss to that, or replace it."""

    uses_advantages = True
    recipe_changes: ClassVar[Json] = {}

    def __init__(
        self, model: ChatModel, tasks: dict[str, Task], team: Team, settings: Json
    ) -> None:
        self._model = model
        self._tasks = tasks
        self._team = team
        self._settings = settings
        self.tally: Counter[str] = Counter()
        """Of the latest step."""

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        """Chooses the step's tokens."""

    def parts(self) -> list[Part]:
        """Its own loss on those tokens."""
        return []

    def warnings(self, tally: Counter[str]) -> list[str]:
        """About a whole batch."""
        if tally["tied_groups"] == tally["groups"]:
            return ["no group's rewards differed, so the checkpoint has learned nothing from them"]
        return []

    def _references(self, rollouts: list[Rollout]) -> list[tuple[ChatRequest, list[Json]]]:
        """The opening and the reference of each of their tasks."""
        one_of_each = {it.opening.task: it for it in rollouts}.values()
        return [(it.opening.request, self._tasks[it.opening.task].reference) for it in one_of_each]

    def _if_usable(self, tokenise: Callable[..., list[T]], *arguments: Any) -> list[T]:
        try:
            return tokenise(*arguments)
        except (RequestError, ValidationError):
            self.tally["unusable"] += 1
            return []

    def _unusable(self, tally: Counter[str]) -> list[str]:
        cause = "were left out, for exceeding the context or holding more than text"
        return [f"{tally['unusable']} conversations {cause}"] if tally["unusable"] else []

    def _cross_entropy(self, pairs: list[Pair]) -> list[Part]:
        self.tally["taught_pairs"] = len(pairs)
        return cross_entropy(self._model.passes, self._team, pairs)


class Echo(Method):
    """GRPO, and cross-entropy on what tools returned."""

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        self.tally = Counter()
        conversations = self._references(rollouts)
        conversations += [(it.opening.request, it.said) for it in rollouts if not it.dropped]
        self._pairs: list[Pair] = []
        for opening in {it.opening.task: it.opening.request for it in rollouts}.values():
            self._pairs += self._if_usable(tool_result_pairs, self._model, opening, [])
        for opening, said in conversations:
            first = len(opening.messages)
            self._pairs += self._if_usable(tool_result_pairs, self._model, opening, said, first)

    def parts(self) -> list[Part]:
        weight = self._settings.get("weight", DEFAULT_ECHO_WEIGHT)
        parts = self._cross_entropy(self._pairs)
        return [replace(it, weight=weight, figure="world_loss") for it in parts]

    def warnings(self, tally: Counter[str]) -> list[str]:
        none = (
            [] if tally["taught_pairs"] else ["no tool returned anything, so echo was plain GRPO"]
        )
        return [*super().warnings(tally), *self._unusable(tally), *none]


class Sft(Method):
    """Cross-entropy on the tasks' references, and on the rollouts that passed."""

    uses_advantages = False
    recipe_changes: ClassVar[Json] = {"compare": False, "warm_passes": 0}

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        self.tally = Counter()
        self._pairs = [
            (turn.prompt, turn.completion.tokens)
            for rollout, reward in zip(rollouts, rewards, strict=True)
            if reward is not None and reward >= PASSING_REWARD and not rollout.dropped
            for turn in rollout.turns
        ]
        for opening, reference in self._references(rollouts):
            self._pairs += self._if_usable(reply_pairs, self._model, opening, reference)

    def parts(self) -> list[Part]:
        return self._cross_entropy(self._pairs)

    def warnings(self, tally: Counter[str]) -> list[str]:
        none = (
            "no task had a reference and no rollout passed, so the checkpoint has learned nothing"
        )
        return [*self._unusable(tally), *([] if tally["taught_pairs"] else [none])]


class Distill(Method):
    """Reverse KL towards a teacher, over the whole vocabulary, at each token that was sampled."""

    uses_advantages = False
    recipe_changes: ClassVar[Json] = {"compare": False, "warm_passes": 0}

    def __init__(
        self, model: ChatModel, tasks: dict[str, Task], team: Team, settings: Json
    ) -> None:
        super().__init__(model, tasks, team, settings)
        self._first_weights = [it.detach().clone() for it in self._trained()]
        name = settings.get("teacher")
        self._is_own_teacher = not name
        self._teacher = model
        if name:
            self._teacher = ChatModel(
                name, training_device(), model.context, model.template, may_use_bf16=True
            )
        elif team.shards_weights:  # Sharded weights cannot be swapped for the first ones.
            self._teacher = copy.copy(model)
            self._teacher.network = copy.deepcopy(model.network).to(training_device()).eval()
        if name and self._teacher.tokenizer.get_vocab() != model.tokenizer.get_vocab():
            raise CommandError(
                f"the teacher {name} has other tokens than {model.name}; "
                "choose a teacher of the same family"
            )

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        self.tally = Counter()
        lessons: list[tuple[Pair, Pair]] = []
        for rollout in rollouts:
            hint = self._tasks[rollout.opening.task].hint if self._is_own_teacher else None
            # With no hint the model could only teach itself what it already does.
            if not rollout.dropped and (hint or not self._is_own_teacher):
                for turn in rollout.turns:
                    lessons += self._if_usable(self._lesson, rollout, turn, hint)
        self._lessons = sorted(lessons)

    def parts(self) -> list[Part]:
        pairs = [pair for pair, _ in self._lessons]
        self.tally["taught_pairs"] = len(pairs)
        return per_token(self._model.passes, self._team, pairs, self._divergence)

    def warnings(self, tally: Counter[str]) -> list[str]:
        none = (
            "no task had a hint that the teacher could read, so the checkpoint has learned nothing"
        )
        return [*self._unusable(tally), *([] if tally["taught_pairs"] else [none])]

    def _trained(self) -> list[Any]:
        return list(trained_parameters(self._model.network).values())

    def _divergence(self, network: Any, indexes: list[int]) -> Any:
        own, shown = ([self._lessons[it][side] for it in indexes] for side in (0, 1))
        with torch.no_grad(), self._frozen() if self._teacher is self._model else nullcontext():
            taught = self._teacher.passes.logits(self._teacher.network, shown)
        logits = self._model.passes.logits(network, own)
        return reverse_kl(logits, taught, len(self._model.tokenizer))

    def _lesson(self, rollout: Rollout, turn: Turn, hint: str | None) -> list[tuple[Pair, Pair]]:
        """The reply after the student's prompt, and after the teacher's."""
        opening, tokens = rollout.opening.request.messages, turn.completion.tokens
        messages = [*(_hinted(opening, hint) if hint else opening), *turn.messages[len(opening) :]]
        changes = {"messages": messages, "n": 1, "max_tokens": len(tokens)}
        prompt = self._teacher.prepare(rollout.opening.request.model_copy(update=changes)).prompt
        return [((turn.prompt, tokens), (prompt, tokens))]

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        """Gives the model the adapter that the batch began with, and no dropout."""
        network, parameters = self._model.network, self._trained()
        current, was_training = [it.data for it in parameters], network.training
        for parameter, first in zip(parameters, self._first_weights, strict=True):
            parameter.data = first
        network.eval()
        try:
            yield
        finally:
            network.train(was_training)
            for parameter, data in zip(parameters, current, strict=True):
                parameter.data = data


def _hinted(opening: list[Message], hint: str) -> list[Message]:
    """Some chat templates refuse two user's messages in a row, so it joins a last one."""
    if opening[-1].role == "user":
        return [*opening[:-1], Message(role="user", content=f"{opening[-1].text}\n\nHint: {hint}")]
    return [*opening, Message(role="user", content=f"Hint: {hint}")]


_METHODS = {"grpo": Method, "echo": Echo, "sft": Sft, "distill": Distill}


def method_of(batch: Batch) -> type[Method]:
    if (name := batch.method["name"]) not in _METHODS:
        raise CommandError(
            f"batch {batch.id} has the unknown method {name!r}; "
            "check that outrigger and the worker are of one version"
        )
    return _METHODS[name]
