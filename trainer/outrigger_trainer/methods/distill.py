"""The method `distill`."""

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, NamedTuple

import torch

from outrigger_trainer.chat_request import Json
from outrigger_trainer.command import CommandError
from outrigger_trainer.forward.passes import reverse_kl
from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.lora import trained_parameters
from outrigger_trainer.methods.losses import LossPart, per_token
from outrigger_trainer.methods.method import Method
from outrigger_trainer.methods.self_teacher import informed_opening
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.sampling.chat_model import ChatModel, training_device
from outrigger_trainer.sampling.rollout import Rollout, Turn
from outrigger_trainer.sampling.tasks import Task


class _Example(NamedTuple):
    """One reply after the student's prompt, and after the teacher's."""

    student: Pair
    teacher: Pair


class Distill(Method):
    """Reverse KL towards a teacher, over the whole vocabulary, at each token that was sampled."""

    uses_advantages = False
    recipe_changes: ClassVar[Json] = {"compare": False, "warm_passes": 0}

    def __init__(
        self, model: ChatModel, tasks: dict[str, Task], processes: ProcessGroup, settings: Json
    ) -> None:
        super().__init__(model, tasks, processes, settings)
        self._first_weights = [it.detach().clone() for it in self._trained()]
        name = settings.get("teacher")
        self._is_own_teacher = not name
        self._teacher = model
        if name:
            self._teacher = ChatModel(
                name, training_device(), model.context, model.template, may_use_bf16=True
            )
        elif processes.shards_weights:  # Sharded weights cannot be swapped for the first ones.
            self._teacher = copy.copy(model)
            self._teacher.network = copy.deepcopy(model.network).to(training_device()).eval()
        if name and self._teacher.tokenizer.get_vocab() != model.tokenizer.get_vocab():
            raise CommandError(
                f"the teacher {name} has other tokens than {model.name}; "
                "choose a teacher of the same family"
            )

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        self.tally = Counter()
        examples: list[_Example] = []
        for rollout in rollouts:
            if not rollout.dropped:
                for turn in rollout.turns:
                    examples += self._if_usable(self._example, rollout, turn)
        self._examples = sorted(examples)

    def parts(self) -> list[LossPart]:
        pairs = [example.student for example in self._examples]
        self.tally["taught_pairs"] = len(pairs)
        return per_token(self._model.forward_passes, self._processes, pairs, self._divergence)

    def warnings(self, tally: Counter[str]) -> list[str]:
        warnings = self._unusable(tally)
        if not tally["taught_pairs"]:
            warnings.append(
                "no task had a reference or a hint that the teacher could read, "
                "so the checkpoint has learned nothing"
            )
        return warnings

    def _trained(self) -> list[Any]:
        return list(trained_parameters(self._model.network).values())

    def _divergence(self, network: Any, indexes: list[int]) -> Any:
        for_student = [self._examples[it].student for it in indexes]
        for_teacher = [self._examples[it].teacher for it in indexes]
        with torch.no_grad(), self._frozen() if self._teacher is self._model else nullcontext():
            teacher_logits = self._teacher.forward_passes.logits(self._teacher.network, for_teacher)
        student_logits = self._model.forward_passes.logits(network, for_student)
        return reverse_kl(student_logits, teacher_logits, len(self._model.tokenizer))

    def _example(self, rollout: Rollout, turn: Turn) -> list[_Example]:
        opening = rollout.opening.request.messages
        since = turn.messages[len(opening) :]
        task = self._tasks[rollout.opening.task]
        shown = informed_opening(task, opening, not since) if self._is_own_teacher else opening
        if shown is None:
            return []
        tokens = turn.completion.tokens
        messages = [*shown, *since]
        changes = {"messages": messages, "n": 1, "max_tokens": len(tokens)}
        prompt = self._teacher.prepare(rollout.opening.request.model_copy(update=changes)).prompt
        return [_Example(student=(turn.prompt, tokens), teacher=(prompt, tokens))]

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        """Gives the model the adapter that the batch began with, and no dropout."""
        network = self._model.network
        parameters = self._trained()
        current = [it.data for it in parameters]
        was_training = network.training
        for parameter, first in zip(parameters, self._first_weights, strict=True):
            parameter.data = first
        network.eval()
        try:
            yield
        finally:
            network.train(was_training)
            for parameter, data in zip(parameters, current, strict=True):
                parameter.data = data
