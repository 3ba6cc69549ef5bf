"""The sidecar's admin API. Its address and token are read from the environment, not a config."""

import asyncio
import functools
import os
from typing import Any

import httpx

DEFAULT_URL = "http://127.0.0.1:7411"
# A step may wait for a sandbox, and a score for a judge.
PATIENCE_SECONDS = 600
RETRY_SECONDS = (0.25, 1, 2, 4, 8, 16, 30)

# Loading the certificates takes longer than a step does.
tls_context = functools.cache(httpx.create_ssl_context)


class SidecarError(Exception):
    """The sidecar refused a request, or could not be reached."""


def rollout_of(trace: Any) -> str:
    return f"verifiers-{trace.id}"


def get(path: str) -> Any:
    with httpx.Client(**_settings()) as client:
        try:
            return _body(client.get(path))
        except httpx.TransportError as error:
            raise _unreachable(error) from error


async def post(path: str, **body: Any) -> Any:
    """Each of the environment's requests is safe to repeat, so this waits out a restart."""
    delays = list(RETRY_SECONDS)
    async with httpx.AsyncClient(**_settings()) as client:
        while True:
            try:
                response = await client.post(path, json=body)
                if response.status_code != 503 or not delays:
                    return _body(response)
            except httpx.TransportError as error:
                if not delays:
                    raise _unreachable(error) from error
            await asyncio.sleep(delays.pop(0))


def _url() -> str:
    return os.environ.get("OUTRIGGER_ADMIN_URL", DEFAULT_URL).rstrip("/")


def _settings() -> dict[str, Any]:
    token = os.environ.get("OUTRIGGER_TOKEN")
    return {
        "base_url": f"{_url()}/api/v1/",
        "headers": {"Authorization": f"Bearer {token}"} if token else {},
        "timeout": PATIENCE_SECONDS,
        "verify": tls_context(),
        "trust_env": False,
    }


def _body(response: Any) -> Any:
    if response.is_success:
        return response.json()
    fix = "; set OUTRIGGER_TOKEN to a trainer's secret" if response.status_code == 401 else ""
    raise SidecarError(f"{response.url.path} gave {response.status_code}: {response.text}{fix}")


def _unreachable(error: Exception) -> SidecarError:
    return SidecarError(
        f"no sidecar answers at {_url()} ({error!r}); "
        "start `outrigger serve`, or set OUTRIGGER_ADMIN_URL"
    )
