"""The method `distill`."""

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

import torch

from outrigger_trainer.chat_request import Json, Message
from outrigger_trainer.command import CommandError
from outrigger_trainer.forward.passes import reverse_kl
from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.lora import trained_parameters
from outrigger_trainer.methods.losses import Part, per_token
from outrigger_trainer.methods.method import Method
from outrigger_trainer.process_group import Team
from outrigger_trainer.sampling.chat_model import ChatModel, training_device
from outrigger_trainer.sampling.rollout import Rollout, Turn
from outrigger_trainer.sampling.tasks import Task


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
