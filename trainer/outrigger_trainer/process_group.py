"""The processes that `accelerate launch` starts as one worker. Alone, it needs no torch."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from outrigger_trainer.command import CommandError

T = TypeVar("T")

# The others wait while the main one optimises a prompt. A process that dies is noticed at once.
_LONGEST_WAIT = timedelta(days=7)


class ProcessGroup:
    """Every process must make the same calls in the same order."""

    def __init__(self, rank: int = 0, size: int = 1, group: Any = None) -> None:
        self.rank = rank
        self.size = size
        self._group = group

    @classmethod
    def join(cls) -> "ProcessGroup":
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls()
        import torch
        from accelerate import PartialState

        state = PartialState(cpu=not torch.cuda.is_available())
        group = torch.distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        return cls(state.process_index, state.num_processes, group)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def shards_weights(self) -> bool:
        """Under FSDP or DeepSpeed a process cannot run the model without the others."""
        switches = ("ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED")
        return any(os.environ.get(it, "").lower() == "true" for it in switches)

    def _run_and_gather(self, work: Callable[[], T]) -> list[T]:
        """Each process's result. If one fails, all raise its error, so none is left waiting."""
        if self.size == 1:
            return [work()]
        import torch

        outcome: T | CommandError
        try:
            outcome = work()
        except CommandError as error:
            outcome = error
        outcomes: list[Any] = [None] * self.size
        torch.distributed.all_gather_object(outcomes, outcome, self._group)
        for it in outcomes:
            if isinstance(it, CommandError):
                raise it
        return outcomes

    def run_on_each(self, work: Callable[[], T]) -> T:
        """A result stays in its own process. If one fails, all raise its error."""
        results: list[T] = []
        self._run_and_gather(lambda: results.append(work()))
        return results[0]

    def run_on_main(self, work: Callable[[], T]) -> T:
        """Only the main process does the work, and all get its result."""
        return self._run_and_gather(lambda: [work()] if self.is_main else [])[0][0]

    def all_gather(self, own: T) -> list[T]:
        return self._run_and_gather(lambda: own)

    def leave(self) -> None:
        if self.size > 1:
            import torch

            torch.distributed.destroy_process_group()
