"""The worker's side of outrigger's admin API: leases, the environment and checkpoints."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from outrigger_trainer.command import CommandError
from outrigger_trainer.tool_format import Json

ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
_TEMPORARY_STATUSES = (502, 503, 504)
_NOT_FOUND = 404
_CONFLICT = 409
# A rollout was forgotten, or its world or judge keeps failing.
_LOST_STATUSES = (_NOT_FOUND, 503)
# These requests may wait for a world, a sandbox or a judge.
_SLOW_SECONDS = 600


class RolloutLost(Exception):
    """The environment cannot finish one rollout, though it may finish others."""


@dataclass(frozen=True)
class Batch:
    id: str
    model: str
    parent: str | None
    tasks: list[str]


@dataclass(frozen=True)
class ScoredRollout:
    id: str
    reward: float | None
    scores: tuple[float | None, ...]
    """One for each of the task's criteria."""


class AdminClient:
    def __init__(
        self,
        url: str,
        worker: str,
        token: str | None = None,
        retry_waits: tuple[float, ...] = (0.2, 1, 2, 4, 8),
    ) -> None:
        self._url = url.rstrip("/")
        self._worker = worker
        self._retry_waits = retry_waits
        self._is_losing_rollouts = False
        headers = {"authorization": f"Bearer {token}"} if token else {}
        # HTTP_PROXY is for the internet; the admin API is next door.
        self._http = httpx2.Client(headers=headers, timeout=60, trust_env=False)

    def lease(self) -> Batch | None:
        response = self._send("POST", "leases", json={"worker": self._worker})
        if response.status_code == 204:
            return None
        batch = _field(response, "batch")
        return Batch(batch["id"], batch["model"], batch["parent"], batch["tasks"])

    def renew(self, batch: Batch) -> None:
        leased = self.lease()
        if leased is None or leased.id != batch.id:
            raise CommandError(
                f"the lease on batch {batch.id} was lost; check for another worker, "
                "or for steps that take longer than the lease"
            )

    def reset(self, rollout: str, task: str, seed: int) -> Json:
        body = {"rollout": rollout, "task": task, "seed": seed}
        return dict(self._send("POST", "env/reset", json=body).json())

    def step(self, rollout: str, turn: int, message: Json) -> list[Json] | None:
        """The world's messages before the next reply, or None if the rollout is done."""
        body = {"rollout": rollout, "turn": turn, "message": message}
        response = self._play("env/step", body)
        return None if _field(response, "done") else list(_field(response, "messages"))

    def score(self, rollout: str) -> ScoredRollout:
        response = self._play("env/score", {"rollout": rollout})
        self._is_losing_rollouts = False
        scores = tuple(_number(score["value"]) for score in _field(response, "scores"))
        return ScoredRollout(rollout, _number(_field(response, "reward")), scores)

    def compare(self, rollouts: list[str]) -> list[float | None] | None:
        """None if no judge may compare them, or one of them is gone."""
        body = {"rollouts": rollouts}
        refusals = (_CONFLICT, _NOT_FOUND)
        response = self._send("POST", "env/compare", refusals, json=body, timeout=_SLOW_SECONDS)
        if response.status_code in refusals:
            return None
        return [_number(reward) for reward in _field(response, "rewards")]

    def download_checkpoint(self, checkpoint: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ADAPTER_FILES:
            response = self._send("GET", f"checkpoints/{quote(checkpoint, safe='')}/files/{name}")
            (folder / name).write_bytes(response.content)

    def register_checkpoint(self, batch: Batch, folder: Path) -> str:
        response = self._send(
            "POST",
            f"batches/{quote(batch.id, safe='')}/checkpoint",
            data={"worker": self._worker},
            files={name: (name, (folder / name).read_bytes()) for name in ADAPTER_FILES},
        )
        return str(_field(response, "id"))

    def _play(self, route: str, body: Json) -> httpx2.Response:
        """After a loss, a 503 is final until a rollout is scored, lest an outage take hours."""
        final = _LOST_STATUSES if self._is_losing_rollouts else ()
        try:
            response = self._send("POST", route, final, json=body, timeout=_SLOW_SECONDS)
        except _Refusal as refusal:
            if refusal.response.status_code not in _LOST_STATUSES:
                raise
            response = refusal.response
        if response.is_success:
            return response
        self._is_losing_rollouts = True
        raise RolloutLost(f"{route} got {response.status_code}: {_error_text(response)}")

    def _send(
        self, method: str, route: str, accepted: tuple[int, ...] = (), **content: Any
    ) -> httpx2.Response:
        """Every request of the protocol is safe to repeat, so passing faults are retried."""
        url = f"{self._url}/api/v1/{route}"
        for wait in (0, *self._retry_waits):
            time.sleep(wait)
            try:
                response = self._http.request(method, url, **content)
            except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
                raise CommandError(f"{self._url} is not an HTTP URL; fix --admin-url") from error
            except httpx2.TransportError as error:
                failure = CommandError(
                    f"{method} {url} failed ({error}); "
                    "check --admin-url and that outrigger is running"
                )
                continue
            if response.is_success or response.status_code in accepted:
                return response
            failure = _Refusal(response)
            if response.status_code not in _TEMPORARY_STATUSES:
                break
        raise failure


class _Refusal(CommandError):
    def __init__(self, response: httpx2.Response) -> None:
        status, request = response.status_code, response.request
        fix = "; set OUTRIGGER_TOKEN to the admin token" if status == 401 else ""
        super().__init__(
            f"{request.method} {request.url} got {status}: {_error_text(response)}{fix}"
        )
        self.response = response


def _field(response: httpx2.Response, name: str) -> Any:
    try:
        return response.json()[name]
    except (ValueError, KeyError, TypeError) as error:
        raise CommandError(
            f"the reply from {response.url} has no {name!r}; "
            "check that --admin-url is outrigger's admin address"
        ) from error


def _number(value: Any) -> float | None:
    return None if value is None else float(value)


def _error_text(response: httpx2.Response) -> str:
    try:
        return str(response.json()["error"])
    except (ValueError, KeyError, TypeError):
        return response.text[:200]
