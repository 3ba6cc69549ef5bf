"""Turns one leased batch into one registered checkpoint."""

import logging
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from outrigger_trainer.admin_client import AdminClient, Batch
from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.command import CommandError
from outrigger_trainer.grpo import add_adapter, make_trainer
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.rollouts import Rollouts


def train_batch(
    admin: AdminClient, batch: Batch, recipe: Recipe, emit: Callable[..., None]
) -> None:
    if not batch.tasks:
        raise CommandError(f"batch {batch.id} has no tasks; calibrate more before training")
    model = ChatModel(batch.model)
    rollouts = Rollouts(model, admin, recipe)

    def on_step(step: int) -> None:
        admin.renew(batch)
        emit(done=step, total=recipe.steps, reward=rollouts.last_reward)

    with tempfile.TemporaryDirectory(prefix="outrigger-trainer-") as scratch:
        folder, parent = Path(scratch), None
        if batch.parent:
            parent = folder / "parent"
            admin.download_checkpoint(batch.parent, parent)
        adapted = add_adapter(model, recipe, parent)
        make_trainer(model, adapted, rollouts, batch.tasks, recipe, folder, on_step).train()
        _report(rollouts)
        # Left to itself, PEFT would ask the hub whether the vocabulary has changed.
        adapted.save_pretrained(folder, save_embedding_layers=False)
        emit(checkpoint=admin.register_checkpoint(batch, folder))


def _report(rollouts: Rollouts) -> None:
    print(
        f"{rollouts.count} rollouts of {rollouts.replies} replies: "
        f"{rollouts.truncated} cut at the token limit, "
        f"{rollouts.unscored} unscored; {rollouts.flat_groups} of {rollouts.groups} groups "
        f"skipped for having equal rewards; {rollouts.rescued_groups} rescued by a probe",
        file=sys.stderr,
    )
    if comparison := rollouts.comparison:
        print(
            f"a judge ranked {comparison.ranked} tied groups; {comparison.fallbacks} more kept "
            "their plain rewards, as no judge had qualified or it abstained",
            file=sys.stderr,
        )
    if rollouts.dropped:
        logging.warning(
            "%d of the unscored rollouts were dropped before their end; %s",
            rollouts.dropped,
            rollouts.why_dropped,
        )
    if rollouts.flat_groups == rollouts.groups:
        logging.warning("no group's rewards differed, so the checkpoint has learned nothing")
