"""Trains on anchors and earlier lessons in every step, so that the model keeps what it can do."""

import math
from dataclasses import replace

from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.losses import LossPart, cross_entropy
from outrigger_trainer.methods.references import References
from outrigger_trainer.methods.step_schedule import StepSchedule
from outrigger_trainer.methods.task_order import by_step, rehearsal_order
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.tasks import Task

_MOST_TIMES_LONGER = 2


def _thinning(own_tokens: float, rehearsed_tokens: float) -> float:
    """The loss is a mean over tokens, so many long replies would drown the batch's short ones."""
    if not own_tokens or not rehearsed_tokens:
        return 1.0
    return min(1.0, _MOST_TIMES_LONGER * own_tokens / rehearsed_tokens)


class Rehearsal:
    def __init__(
        self,
        model: ChatModel,
        tasks: dict[str, Task],
        recipe: Recipe,
        schedule: StepSchedule,
        own_reply_tokens: float,
    ) -> None:
        """`own_reply_tokens` is the mean length of the batch's own references, or 0."""
        self._model = model
        self._weight = recipe.rehearsal
        self._references = References(model, tasks, "rehearsal")
        # A small batch takes small steps, but has no less to keep.
        own = [max(schedule.references_per_step, recipe.tasks_per_step)] * schedule.warm_steps
        own += [recipe.tasks_per_step] * schedule.sampling_steps
        share = recipe.rehearsal * _thinning(own_reply_tokens, self._references.mean_reply_tokens)
        sizes = [min(math.ceil(share * it), len(self._references)) for it in own]
        self._steps = by_step(
            rehearsal_order(self._references.slices, sum(sizes), recipe.seed), sizes
        )

    def pairs(self, done: int, processes: ProcessGroup) -> list[Pair]:
        """This process's share of the step after `done`. In the warm start they join its own."""
        return self._references.pairs(self._steps[done], processes)

    def parts(self, done: int, processes: ProcessGroup) -> list[LossPart]:
        """For a step that samples, whose own loss is of another kind."""
        if not self._steps[done]:
            return []
        parts = cross_entropy(self._model.forward_passes, processes, self.pairs(done, processes))
        return [replace(it, weight=self._weight) for it in parts]
