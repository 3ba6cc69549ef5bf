"""The worker's loop: lease a batch, train on it, and try again after an interruption."""

import gc
import logging
import time
from dataclasses import replace

from outrigger_trainer.admin_client import AdminClient, Batch, LeaseLost
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.worker.state_folder import StateFolder
from outrigger_trainer.worker.worker import Worker


def work_once(worker: Worker, recipe: Recipe) -> bool:
    """False if no batch was waiting."""
    worker.with_state(StateFolder.discard_old)
    batch = worker.processes.run_on_main(worker.admin.lease)
    if batch is None:
        return False
    if batch.pilot:  # It is there to show what the rewards teach, which a warm start would hide.
        recipe = replace(recipe, steps=batch.pilot["steps"], warm_passes=0)
    try:
        _work_on(worker, batch, recipe)
    except CommandError as error:
        if isinstance(error, LeaseLost) or not isinstance(error, Interrupted):
            worker.with_state(lambda state: _check_withdrawal(worker.admin, state, batch))
        if worker.processes.is_main and not isinstance(error, LeaseLost):
            worker.admin.report_failure(batch, str(error))
        raise
    except Exception as error:  # Such as a GPU out of memory, which only one process may meet.
        worker.admin.report_failure(batch, f"{type(error).__name__}: {error}")
        raise
    return True


def work_forever(worker: Worker, recipe: Recipe, poll_seconds: float) -> None:
    """An interrupted batch is leased again like any other, and goes on from its saved progress."""
    last_warning = None
    while True:
        try:
            has_worked = work_once(worker, recipe)
            last_warning = None
        except Interrupted as error:
            if worker.processes.is_main and str(error) != last_warning:
                logging.warning("%s; asking for a batch every %g s", error, poll_seconds)
            has_worked = False
            last_warning = str(error)
        gc.collect()  # A trainer's reference cycles hold a whole model.
        if not has_worked:
            time.sleep(poll_seconds)


def _check_withdrawal(admin: AdminClient, state: StateFolder, batch: Batch) -> None:
    """One may first show as a missing task or parent, which is no reason for a worker to end."""
    if admin.is_withdrawn(batch):
        state.discard(batch.id)  # Its tasks may be of someone who asked to be forgotten.
        raise LeaseLost(f"batch {batch.id} was withdrawn")


def _work_on(worker: Worker, batch: Batch, recipe: Recipe) -> None:
    if not batch.tasks:
        raise CommandError(f"batch {batch.id} has no tasks; calibrate more before training")
    # Imported late: torch takes seconds to load, and a prompt needs none of it.
    if batch.method["name"] == "prompt":
        from outrigger_trainer.methods.prompt import optimise_batch

        admin = worker.admin
        processes = worker.processes
        with worker.keeping_lease(batch):
            rules = processes.run_on_main(lambda: optimise_batch(admin, batch, recipe, worker.emit))
        processes.run_on_main(lambda: worker.emit(checkpoint=admin.register_prompt(batch, rules)))
        return
    with worker.keeping_lease(batch):
        from outrigger_trainer.worker.training import train_batch
    train_batch(worker, batch, recipe)
