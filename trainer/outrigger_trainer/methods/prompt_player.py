"""Plays tasks under a playbook, and asks the reflector. The sidecar samples and scores.

It also keeps every rollout and reflection, so a run that is begun again retraces its steps with no
call to a model, and the worker keeps no state.
"""

from collections.abc import Callable
from typing import Any

from outrigger_trainer.admin_client import AdminClient, Batch
from outrigger_trainer.chat_request import Json
from outrigger_trainer.command import CommandError, Interrupted

_TASKS_A_REQUEST = 32
_BAD_REQUEST = 400

Playbook = tuple[str, ...]


class RefusedRule(CommandError):
    """The sidecar would not show it to all users."""


class Player:
    def __init__(self, admin: AdminClient, batch: Batch, on_played: Callable[[], None]) -> None:
        self._admin = admin
        self._batch = batch
        self._on_played = on_played
        self._attempts: dict[tuple[Playbook, str], Json] = {}
        self._reflections = 0

    @property
    def spent(self) -> int:
        return len(self._attempts)

    def attempts(self, playbook: Playbook, tasks: list[str]) -> list[Json]:
        new = [task for task in tasks if (playbook, task) not in self._attempts]
        for start in range(0, len(new), _TASKS_A_REQUEST):
            for attempt in self._play(playbook, new[start : start + _TASKS_A_REQUEST]):
                self._attempts[playbook, attempt["task"]] = attempt
            self._on_played()
        return [self._attempts[playbook, task] for task in tasks]

    def rewards(self, playbook: Playbook, tasks: list[str]) -> list[float]:
        """As in a gate, a missing score counts against the playbook."""
        return [it["reward"] or 0.0 for it in self.attempts(playbook, tasks)]

    def reward(self, playbook: Playbook, tasks: list[str]) -> float:
        """The mean."""
        return sum(self.rewards(playbook, tasks)) / max(len(tasks), 1)

    def check(self, playbook: Playbook) -> None:
        """Raises `RefusedRule` if it may not be served."""
        self._play(playbook, [])

    def reflect(self, question: str) -> str:
        try:
            response = self._post("prompt/reflection", text=question, seed=self._reflections)
        except CommandError as error:
            if isinstance(error, Interrupted):
                raise
            raise Interrupted(str(error)) from error
        self._reflections += 1
        return str(response.json()["text"])

    def _play(self, playbook: Playbook, tasks: list[str]) -> list[Json]:
        rules = [{"text": text} for text in playbook]
        response = self._post("prompt/rollouts", (_BAD_REQUEST,), rules=rules, tasks=tasks)
        body = response.json()
        if response.status_code == _BAD_REQUEST:
            raise RefusedRule(body["error"])
        if body["failure"] and all(it["reward"] is None for it in body["rollouts"]):
            raise Interrupted(f"no rollout got a score: {body['failure']}")
        return list(body["rollouts"])

    def _post(self, route: str, accepted: tuple[int, ...] = (), **body: Any) -> Any:
        content = {"worker": self._admin.worker_name, **body}
        return self._admin.as_holder(self._batch, route, accepted, slow=True, json=content)
