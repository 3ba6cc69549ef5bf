"""Supervised steps on the tasks' references. RL cannot find a reply that is never sampled."""

import logging

from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.losses import LossPart, cross_entropy
from outrigger_trainer.methods.step_schedule import StepSchedule
from outrigger_trainer.methods.supervised_pairs import reply_pairs
from outrigger_trainer.methods.task_order import task_order
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.rollout import UNPLAYABLE_ERRORS, why_unplayable
from outrigger_trainer.sampling.tasks import Task


class WarmStart:
    def __init__(self, model: ChatModel, tasks: dict[str, Task], recipe: Recipe) -> None:
        self._model = model
        self._tasks = tasks
        slices = {name: tasks[name].slice for name in self._with_usable_reference()}
        self.schedule = StepSchedule.of(recipe, len(slices))
        count = self.schedule.warm_steps * self.schedule.references_per_step
        self._order = task_order(slices, count, recipe.seed)

    def parts(self, done: int, processes: ProcessGroup) -> list[LossPart]:
        """This process's share of the step after `done`."""
        size = self.schedule.references_per_step
        own = self._order[done * size : (done + 1) * size][processes.rank :: processes.size]
        pairs = [pair for name in own for pair in self._pairs(name)]
        return cross_entropy(self._model.forward_passes, processes, pairs)

    def _with_usable_reference(self) -> list[str]:
        names = []
        faults = []
        for name in self._tasks:
            try:
                if self._pairs(name):
                    names.append(name)
            except UNPLAYABLE_ERRORS as error:
                faults.append(f"task {name}: {why_unplayable(error)}")
        if faults:
            logging.warning(
                "the warm start leaves out %d references, such as that of %s",
                len(faults),
                faults[0],
            )
        return names

    def _pairs(self, name: str) -> list[Pair]:
        """Made again when needed, since a batch's tokens may be many millions."""
        task = self._tasks[name]
        return reply_pairs(self._model, task.opening, task.reference)
