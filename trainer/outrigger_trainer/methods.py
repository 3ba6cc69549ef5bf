"""What each method learns from a step's rollouts. They share the sampling and the optimiser."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, TypeVar

import torch
from pydantic import ValidationError

from outrigger_trainer.admin_client import AdminClient, Batch
from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.chat_request import ChatRequest, Message, RequestError
from outrigger_trainer.command import CommandError
from outrigger_trainer.rollout import Rollout, Turn
from outrigger_trainer.targets import distinct, reply_pairs, tool_result_pairs
from outrigger_trainer.team import Team
from outrigger_trainer.token_tree import Pair, completion_logprobs, completion_states, reverse_kl
from outrigger_trainer.tool_format import Json

T = TypeVar("T")

DEFAULT_ECHO_WEIGHT = 0.1
# As in outrigger's own pass rates.
PASSING_REWARD = 0.5


class Method:
    """Plain GRPO, whose loss is TRL's. The others add a loss to that, or replace it."""

    uses_advantages = True
    recipe_changes: ClassVar[Json] = {}

    def __init__(self, model: ChatModel, admin: AdminClient, team: Team, settings: Json) -> None:
        self._model = model
        self._admin = admin
        self._team = team
        self._settings = settings
        self._tasks: dict[str, Json] = {}
        self.tally: Counter[str] = Counter()
        self.losses: dict[str, float] = {}
        """To report beside the whole loss. Like `tally`, it is of the latest step."""

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        """Chooses the step's tokens. All that needs the admin API happens here, not in `loss`."""

    def loss(self) -> Any:
        return 0.0

    def warnings(self, tally: Counter[str]) -> list[str]:
        """About a whole batch."""
        if tally["tied_groups"] == tally["groups"]:
            return ["no group's rewards differed, so the checkpoint has learned nothing from them"]
        return []

    def _task(self, rollout: Rollout) -> Json:
        task = rollout.opening.task
        if task not in self._tasks:
            self._tasks[task] = self._admin.task(task)
        return self._tasks[task]

    def _references(self, rollouts: list[Rollout]) -> list[tuple[ChatRequest, list[Json]]]:
        """The opening and the reference of each of their tasks."""
        one_of_each = {it.opening.task: it for it in rollouts}.values()
        return [(it.opening.request, self._task(it).get("reference") or []) for it in one_of_each]

    def _if_usable(self, tokenise: Callable[..., list[T]], *arguments: Any) -> list[T]:
        try:
            return tokenise(*arguments)
        except (RequestError, ValidationError):
            self.tally["unusable"] += 1
            return []

    def _unusable(self, tally: Counter[str]) -> list[str]:
        cause = "were left out, for exceeding the context or holding more than text"
        return [f"{tally['unusable']} conversations {cause}"] if tally["unusable"] else []

    def _cross_entropy(self, pairs: list[Pair]) -> Any:
        """A pair counts once, however many rollouts have it."""
        pairs = distinct(pairs)
        network, cache = self._model.network, self._model.sampler.cache
        total = -completion_logprobs(network, pairs, 1.0, cache=cache)[0].sum() if pairs else None
        return self._per_token(total, pairs)

    def _per_token(self, total: Any, pairs: list[Pair]) -> Any:
        """Scaled so that its mean over the processes is the mean over all their tokens."""
        self.tally["taught_tokens"] = sum(len(target) for _, target in pairs)
        if total is None:  # The optimiser and the other processes still need a gradient.
            total = 0 * sum(it.sum() for it in self._trained())
        tokens = sum(self._team.values(self.tally["taught_tokens"]))
        return total * self._team.size / max(1, tokens)

    def _trained(self) -> list[Any]:
        return [it for it in self._model.network.parameters() if it.requires_grad]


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

    def loss(self) -> Any:
        world_loss = self._cross_entropy(self._pairs)
        has_tokens = any(self._team.values(bool(self._pairs)))
        self.losses = {"world_loss": world_loss.item()} if has_tokens else {}
        return self._settings.get("weight", DEFAULT_ECHO_WEIGHT) * world_loss

    def warnings(self, tally: Counter[str]) -> list[str]:
        none = (
            [] if tally["taught_tokens"] else ["no tool returned anything, so echo was plain GRPO"]
        )
        return [*super().warnings(tally), *self._unusable(tally), *none]


class Sft(Method):
    """Cross-entropy on the tasks' references, and on the rollouts that passed."""

    uses_advantages = False
    recipe_changes: ClassVar[Json] = {"compare": False}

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

    def loss(self) -> Any:
        return self._cross_entropy(self._pairs)

    def warnings(self, tally: Counter[str]) -> list[str]:
        none = (
            "no task had a reference and no rollout passed, so the checkpoint has learned nothing"
        )
        return [*self._unusable(tally), *([] if tally["taught_tokens"] else [none])]


class Distill(Method):
    """Reverse KL towards a teacher, over the whole vocabulary, at each token that was sampled."""

    uses_advantages = False
    recipe_changes: ClassVar[Json] = {"compare": False, "probes": 0}

    def __init__(self, model: ChatModel, admin: AdminClient, team: Team, settings: Json) -> None:
        super().__init__(model, admin, team, settings)
        self._first_weights = [it.detach().clone() for it in self._trained()]
        name = settings.get("teacher")
        self._teacher = ChatModel(name, model.network.device, model.context) if name else model
        if name and self._teacher.tokenizer.get_vocab() != model.tokenizer.get_vocab():
            raise CommandError(
                f"the teacher {name} has other tokens than {model.name}; "
                "choose a teacher of the same family"
            )

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        self.tally = Counter()
        lessons: list[tuple[Pair, Pair]] = []
        for rollout in rollouts:
            hint = self._task(rollout).get("hint") if self._is_own_teacher else None
            # With no hint the model could only teach itself what it already does.
            if not rollout.dropped and (hint or not self._is_own_teacher):
                for turn in rollout.turns:
                    lessons += self._if_usable(self._lesson, rollout, turn, hint)
        self._lessons = sorted(lessons)

    def loss(self) -> Any:
        if not self._lessons:
            return self._per_token(None, [])
        student, teacher = self._model.network, self._teacher.network
        pairs = [pair for pair, _ in self._lessons]
        with torch.no_grad(), self._frozen() if self._is_own_teacher else nullcontext():
            taught = completion_states(teacher, [pair for _, pair in self._lessons])
        states = completion_states(student, pairs, self._model.sampler.cache)
        vocabulary = len(self._model.tokenizer)
        return self._per_token(reverse_kl(student, states, teacher, taught, vocabulary), pairs)

    def warnings(self, tally: Counter[str]) -> list[str]:
        none = (
            "no task had a hint that the teacher could read, so the checkpoint has learned nothing"
        )
        return [*self._unusable(tally), *([] if tally["taught_tokens"] else [none])]

    @property
    def _is_own_teacher(self) -> bool:
        return self._teacher is self._model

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
    """After a user's message it becomes that message's last paragraph, as like roles are merged."""
    return [*opening, Message(role="user", content=f"Hint: {hint}")]


_METHODS = {"grpo": Method, "echo": Echo, "sft": Sft, "distill": Distill}


def method_of(batch: Batch) -> type[Method]:
    if (name := batch.method["name"]) not in _METHODS:
        raise CommandError(
            f"batch {batch.id} has the unknown method {name!r}; "
            "check that outrigger and the worker are of one version"
        )
    return _METHODS[name]
