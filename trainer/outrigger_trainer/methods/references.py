"""Tasks' references as tokens to train on, a step's worth at a time."""

import logging

from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.supervised_pairs import reply_pairs
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.rollout import UNPLAYABLE_ERRORS, why_unplayable
from outrigger_trainer.sampling.tasks import Task


class References:
    def __init__(self, model: ChatModel, tasks: dict[str, Task], purpose: str) -> None:
        """`purpose` names their user in a warning."""
        self._model = model
        self._tasks = tasks
        reply_tokens = self._usable(purpose)
        self.slices = {name: tasks[name].slice for name in reply_tokens}
        """By task."""
        self.mean_reply_tokens = sum(reply_tokens.values()) / max(1, len(reply_tokens))

    def __len__(self) -> int:
        return len(self.slices)

    def pairs(self, names: list[str], processes: ProcessGroup) -> list[Pair]:
        """This process's share."""
        own = names[processes.rank :: processes.size]
        return [pair for name in own for pair in self._pairs(name)]

    def _usable(self, purpose: str) -> dict[str, int]:
        """The tokens of each usable task's replies."""
        reply_tokens = {}
        faults = []
        for name in self._tasks:
            try:
                if pairs := self._pairs(name):
                    reply_tokens[name] = sum(len(reply) for _, reply in pairs)
            except UNPLAYABLE_ERRORS as error:
                faults.append(f"task {name}: {why_unplayable(error)}")
        if faults:
            logging.warning(
                "%s leaves out %d references, such as that of %s", purpose, len(faults), faults[0]
            )
        return reply_tokens

    def _pairs(self, name: str) -> list[Pair]:
        """Made again when needed, since a batch's tokens may be many millions."""
        task = self._tasks[name]
        return reply_pairs(self._model, task.opening, task.reference)
