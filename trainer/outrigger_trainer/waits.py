"""What the worker is waiting for, so that a stall has a name and an age."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Waits:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: list[tuple[float, str]] = []
        self._last_change = time.monotonic()

    @contextmanager
    def on(self, phrase: str) -> Iterator[None]:
        with self._lock:
            self._last_change = time.monotonic()
            wait = self._last_change, phrase
            self._open.append(wait)
        try:
            yield
        finally:
            with self._lock:
                self._last_change = time.monotonic()
                self._open.remove(wait)

    def longest(self) -> tuple[str, int] | None:
        """The oldest wait's phrase, and its age in seconds."""
        with self._lock:
            oldest = min(self._open, default=None)
        return oldest and (oldest[1], int(time.monotonic() - oldest[0]))

    @property
    def still_seconds(self) -> float:
        """How long it is since any wait began or ended."""
        return time.monotonic() - self._last_change
