"""HTTP requests that are sent again after a passing fault."""

import time
from typing import Any

import httpx2

RETRY_WAITS = (0.2, 1, 2, 4, 8)
TEMPORARY_STATUSES = (502, 503, 504)


def send_with_retries(
    http: httpx2.Client,
    waits: tuple[float, ...],
    method: str,
    url: str,
    final: tuple[int, ...] = (),
    **content: Any,
) -> httpx2.Response:
    """For a request that is safe to repeat. The last try's response or error stands."""
    for wait in waits:
        try:
            response = http.request(method, url, **content)
            if response.status_code in final or response.status_code not in TEMPORARY_STATUSES:
                return response
        except httpx2.UnsupportedProtocol:
            raise
        except httpx2.TransportError:
            pass
        time.sleep(wait)
    return http.request(method, url, **content)


def error_text(response: httpx2.Response) -> str:
    try:
        return str(response.json()["error"])
    except (ValueError, KeyError, TypeError):
        return response.text[:200]
