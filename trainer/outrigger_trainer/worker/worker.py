"""What a worker has for as long as it runs, whichever batch it is on."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TypeVar

from outrigger_trainer.admin_client import AdminClient, Batch
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.worker.heartbeat import heartbeat
from outrigger_trainer.worker.state_folder import StateFolder

T = TypeVar("T")


@dataclass(frozen=True)
class Worker:
    admin: AdminClient
    emit: Callable[..., None]
    state: StateFolder | None
    """Only the main process has one."""
    processes: ProcessGroup = field(default_factory=ProcessGroup)
    vllm_url: str | None = None
    chat_template: str | None = None
    """Takes the place of the batch's and the model's own."""

    def with_state(self, work: Callable[[StateFolder], T]) -> T:
        """Has the main process do the work, and gives every process its result."""

        def on_main() -> T:
            assert self.state
            return work(self.state)

        return self.processes.run_on_main(on_main)

    def keeping_lease(self, batch: Batch) -> AbstractContextManager[None]:
        return heartbeat(self.admin, batch) if self.processes.is_main else nullcontext()
