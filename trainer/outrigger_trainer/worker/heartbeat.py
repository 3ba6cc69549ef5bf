"""Keeps a lease alive through long steps, and lets it lapse if the worker hangs."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from outrigger_trainer.admin_client import AdminClient, Batch, LeaseLost
from outrigger_trainer.command import CommandError

LONGEST_PAUSE_SECONDS = 10
STALL_SECONDS = 3600


@contextmanager
def heartbeat(
    admin: AdminClient, batch: Batch, stall_seconds: float = STALL_SECONDS
) -> Iterator[None]:
    """End it before registering a checkpoint: after that, a renewal leases the next batch."""
    stopped = threading.Event()
    started_at = time.monotonic()

    def beat() -> None:
        while not stopped.wait(max(0.1, min(LONGEST_PAUSE_SECONDS, admin.lease_seconds / 3))):
            if min(admin.waits.still_seconds, time.monotonic() - started_at) > stall_seconds:
                continue
            try:
                admin.renew(batch)
            except LeaseLost:
                return  # The work finds out at the end of its step.
            except CommandError as error:
                logging.info("a heartbeat failed: %s", error)

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
