"""The worker's side of outrigger's admin API: leases, the environment and checkpoints."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from outrigger_trainer.chat_request import Json
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.model_files import ADAPTER_FILES, WEIGHTS_FILE
from outrigger_trainer.retries import RETRY_WAITS, TEMPORARY_STATUSES, error_text, send_with_retries
from outrigger_trainer.waits import Waits

_NOT_FOUND = 404
_CONFLICT = 409
_UNAVAILABLE = 503
_TASK_REFUSALS = (400, _NOT_FOUND, _CONFLICT, 422)
_LONGEST_FAILURE = 2000
_AWAITED = {
    "env/reset": "a rollout's opening",
    "env/step": "a world's answer",
    "env/score": "a rollout's score",
    "env/compare": "a judge's comparison",
}


class LeaseLost(Interrupted):
    """The batch was withdrawn, or is another worker's."""


class TaskRefused(CommandError):
    """The environment will not give or open one task, though it may others."""


class RolloutLost(Exception):
    """The environment cannot finish one rollout, though it may finish others."""


class RolloutForgotten(RolloutLost):
    """The environment lacks some of the rollout, as it does after it was killed."""


@dataclass(frozen=True)
class Batch:
    id: str
    model: str
    parent: str | None
    tasks: list[str]
    method: Json = field(default_factory=lambda: {"name": "grpo"})
    rehearsal: list[str] = field(default_factory=list)
    """Anchors and earlier lessons, which are trained on and never sampled."""
    pilot: Json | None = None
    agent: str | None = None
    weights: str | None = None
    """What to load, if `model` is only the name that the agent's server knows."""
    chat_template: str | None = None


@dataclass(frozen=True)
class Answer:
    messages: list[Json]
    done: bool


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
        worker_name: str,
        token: str | None = None,
        retry_waits: tuple[float, ...] = RETRY_WAITS,
        seconds: float = 60,
        slow_seconds: float = 600,
    ) -> None:
        self.worker_name = worker_name
        self.waits = Waits()
        self.lease_seconds = 0.0
        """The term of the latest lease."""
        self._url = url.rstrip("/")
        self._retry_waits = retry_waits
        self._slow_seconds = slow_seconds
        self._is_losing_rollouts = False
        headers = {"authorization": f"Bearer {token}"} if token else {}
        # HTTP_PROXY is for the internet; the admin API is next door.
        self._http = httpx2.Client(headers=headers, timeout=seconds, trust_env=False)

    def request(
        self,
        method: str,
        route: str,
        slow: bool = False,
        accepted: tuple[int, ...] = (),
        **content: Any,
    ) -> httpx2.Response:
        """A successful or `accepted` response. A `slow` one may wait for a world or a judge."""
        if slow:
            content.setdefault("timeout", self._slow_seconds)
        with self.waits.on(_AWAITED.get(route, "the admin API")):
            return _checked(self._send(method, route, accepted, **content), accepted)

    def lease(self) -> Batch | None:
        """Takes or renews a lease. It is no sign of progress, so it is not among the `waits`."""
        body: Json = {"worker": self.worker_name}
        if longest := self.waits.longest():
            body["awaiting"], body["waited_seconds"] = longest
        response = _checked(self._send("POST", "leases", json=body))
        if response.status_code == 204:
            return None
        batch = _field(response, "batch")
        self.lease_seconds = _field(response, "seconds")
        optional = ("method", "rehearsal", "pilot", "agent", "weights", "chat_template")
        given = {name: batch[name] for name in optional if batch.get(name)}
        return Batch(batch["id"], batch["model"], batch["parent"], batch["tasks"], **given)

    def renew(self, batch: Batch) -> None:
        leased = self.lease()
        if leased is None or leased.id != batch.id:
            raise LeaseLost(
                f"the lease on batch {batch.id} was lost; it was withdrawn, or another worker "
                "took it while this one was silent"
            )

    def is_withdrawn(self, batch: Batch) -> bool:
        route = f"batches/{quote(batch.id, safe='')}"
        return not self.request("GET", route, accepted=(_NOT_FOUND,)).is_success

    def report_step(self, batch: Batch, step: int, total: int, **figures: float | None) -> None:
        known = {name: value for name, value in figures.items() if value is not None}
        body = {"worker": self.worker_name, "step": step, "total": total, **known}
        self.as_holder(batch, "steps", json=body)

    def report_failure(self, batch: Batch, message: str) -> None:
        """For `outrigger status`. It is tried once, since outrigger itself may be down."""
        url = f"{self._url}/api/v1/batches/{quote(batch.id, safe='')}/failure"
        body = {"worker": self.worker_name, "message": " ".join(message.split())[:_LONGEST_FAILURE]}
        with suppress(httpx2.TransportError):
            self._http.post(url, json=body)

    def task(self, task: str) -> Json:
        return self._of_task("GET", f"tasks/{quote(task, safe='')}")

    def reset(self, rollout: str, task: str, seed: int) -> Json:
        body = {"rollout": rollout, "task": task, "seed": seed}
        return self._of_task("POST", "env/reset", json=body)

    def step(self, rollout: str, turn: int, message: Json) -> Answer:
        response = self._play("env/step", {"rollout": rollout, "turn": turn, "message": message})
        return Answer(list(_field(response, "messages")), bool(_field(response, "done")))

    def score(self, rollout: str) -> ScoredRollout:
        response = self._play("env/score", {"rollout": rollout})
        self._is_losing_rollouts = False
        scores = tuple(_number(score["value"]) for score in _field(response, "scores"))
        return ScoredRollout(rollout, _number(_field(response, "reward")), scores)

    def observe(self, rollout: str) -> list[Json]:
        """What a world would answer to the calls that ended a task of one turn, if it knows."""
        body = {"rollout": rollout}
        gone = (_NOT_FOUND,)
        response = self.request("POST", "env/observe", slow=True, accepted=gone, json=body)
        return list(_field(response, "messages")) if response.is_success else []

    def compare(self, rollouts: list[str]) -> list[float | None] | None:
        """None if no judge may compare them, or one of them is gone."""
        body = {"rollouts": rollouts}
        refusals = (_CONFLICT, _NOT_FOUND)
        response = self.request("POST", "env/compare", slow=True, accepted=refusals, json=body)
        if response.status_code in refusals:
            return None
        return [_number(reward) for reward in _field(response, "rewards")]

    def download_checkpoint(self, checkpoint: str, folder: Path) -> None:
        route = f"checkpoints/{quote(checkpoint, safe='')}"
        record = self.request("GET", route)
        files = {name: self.request("GET", f"{route}/files/{name}") for name in ADAPTER_FILES}
        _verify(record, {name: response.content for name, response in files.items()})
        folder.mkdir(parents=True, exist_ok=True)
        for name, response in files.items():
            (folder / name).write_bytes(response.content)

    def register_checkpoint(self, batch: Batch, folder: Path) -> str:
        files = {name: (folder / name).read_bytes() for name in ADAPTER_FILES}
        record = self.as_holder(
            batch,
            "checkpoint",
            slow=True,
            data={"worker": self.worker_name, "sha256": _sha256(files[WEIGHTS_FILE])},
            files={name: (name, content) for name, content in files.items()},
        )
        _verify(record, files)
        return str(_field(record, "id"))

    def register_prompt(self, batch: Batch, rules: list[Json]) -> str:
        body = {"worker": self.worker_name, "rules": rules}
        return str(_field(self.as_holder(batch, "prompt", json=body), "id"))

    def as_holder(
        self, batch: Batch, action: str, accepted: tuple[int, ...] = (), **content: Any
    ) -> httpx2.Response:
        route = f"batches/{quote(batch.id, safe='')}/{action}"
        losses = (_CONFLICT, _NOT_FOUND)
        response = self.request("POST", route, accepted=accepted + losses, **content)
        if response.status_code in losses:
            raise LeaseLost(f"the lease on batch {batch.id} was lost: {error_text(response)}")
        return response

    def _of_task(self, method: str, route: str, **content: Any) -> Json:
        response = self.request(method, route, accepted=_TASK_REFUSALS, **content)
        if not response.is_success:
            raise TaskRefused(f"{route} got {response.status_code}: {error_text(response)}")
        return dict(response.json())

    def _play(self, route: str, body: Json) -> httpx2.Response:
        """After a loss, a 503 is final until a rollout is scored, lest an outage take hours."""
        final = (_UNAVAILABLE,) if self._is_losing_rollouts else ()
        with self.waits.on(_AWAITED[route]):
            response = self._send("POST", route, final, json=body, timeout=self._slow_seconds)
        if response.status_code not in (_NOT_FOUND, _CONFLICT, _UNAVAILABLE):
            return _checked(response)
        cause = f"{route} got {response.status_code}: {error_text(response)}"
        if response.status_code != _UNAVAILABLE:
            raise RolloutForgotten(cause)
        self._is_losing_rollouts = True
        raise RolloutLost(cause)

    def _send(
        self, method: str, route: str, final: tuple[int, ...] = (), **content: Any
    ) -> httpx2.Response:
        url = f"{self._url}/api/v1/{route}"
        try:
            return send_with_retries(self._http, self._retry_waits, method, url, final, **content)
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
            raise CommandError(f"{self._url} is not an HTTP URL; fix --admin-url") from error
        except httpx2.TransportError as error:
            raise Interrupted(
                f"{method} {url} failed ({error}); check --admin-url and that outrigger is running"
            ) from error


def _checked(response: httpx2.Response, accepted: tuple[int, ...] = ()) -> httpx2.Response:
    status = response.status_code
    request = response.request
    if response.is_success or status in accepted:
        return response
    fix = "; set OUTRIGGER_TOKEN to a trainer's secret" if status == 401 else ""
    kind = Interrupted if status in TEMPORARY_STATUSES else CommandError
    raise kind(f"{request.method} {request.url} got {status}: {error_text(response)}{fix}")


def _verify(record: httpx2.Response, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        recorded = _field(record, "files").get(name)
        found = _sha256(content)
        if recorded != found:
            raise CommandError(
                f"{name} of {_field(record, 'id')} has the SHA-256 {found} here, and {recorded} in "
                "outrigger's record; check its data folder and whatever lies between the two"
            )


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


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
