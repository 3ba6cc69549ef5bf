"""What a method learns from a step's rollouts. All share the sampling and the optimiser."""

from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from pydantic import ValidationError

from outrigger_trainer.chat_request import ChatRequest, Json, RequestError
from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.losses import LossPart, cross_entropy
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.rollout import Rollout
from outrigger_trainer.sampling.tasks import Task

T = TypeVar("T")


class Method:
    """Plain GRPO, whose loss is TRL's. The others add a loss to that, or replace it."""

    uses_advantages = True
    recipe_changes: ClassVar[Json] = {}

    def __init__(
        self, model: ChatModel, tasks: dict[str, Task], processes: ProcessGroup, settings: Json
    ) -> None:
        self._model = model
        self._tasks = tasks
        self._processes = processes
        self._settings = settings
        self.tally: Counter[str] = Counter()
        """Of the latest step."""

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        """Chooses the step's tokens."""

    def parts(self) -> list[LossPart]:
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

    def _cross_entropy(self, pairs: list[Pair]) -> list[LossPart]:
        self.tally["taught_pairs"] = len(pairs)
        return cross_entropy(self._model.forward_passes, self._processes, pairs)
