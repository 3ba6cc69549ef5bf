"""Supervised steps on the tasks' references. RL cannot find a reply that is never sampled."""

from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.references import References
from outrigger_trainer.methods.step_schedule import StepSchedule
from outrigger_trainer.methods.task_order import by_step, task_order
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.tasks import Task


class WarmStart:
    def __init__(self, model: ChatModel, tasks: dict[str, Task], recipe: Recipe) -> None:
        self._references = References(model, tasks, "the warm start")
        self.schedule = StepSchedule.of(recipe, len(self._references))
        self.mean_reply_tokens = self._references.mean_reply_tokens
        sizes = [self.schedule.references_per_step] * self.schedule.warm_steps
        self._steps = by_step(task_order(self._references.slices, sum(sizes), recipe.seed), sizes)

    def pairs(self, done: int, processes: ProcessGroup) -> list[Pair]:
        """This process's share of the step after `done`."""
        return self._references.pairs(self._steps[done], processes)
