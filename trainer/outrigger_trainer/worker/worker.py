"""What a worker has for as long as it runs, whichever batch it is on."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TypeVar

from outrigger_trainer.admin_client import AdminClient, Batch
from outrigger_trainer.process_group import Team
from outrigger_trainer.worker.heartbeat import heartbeat
from outrigger_trainer.worker.state_folder import StateFolder

T = TypeVar("T")


@dataclass(frozen=True)
class Station:
    admin: AdminClient
    emit: Callable[..., None]
    state: StateFolder | None
    """Only the team's leader has one."""
    team: Team = field(default_factory=Team)
    vllm_url: str | None = None
    chat_template: str | None = None
    """Takes the place of the batch's and the model's own."""

    def with_state(self, work: Callable[[StateFolder], T]) -> T:
        """Has the leader do the work, and gives every process its result."""

        def as_leader() -> T:
            assert self.state
            return work(self.state)

        return self.team.lead(as_leader)

    def holding(self, batch: Batch) -> AbstractContextManager[None]:
        return heartbeat(self.admin, batch) if self.team.is_leader else nullcontext()
