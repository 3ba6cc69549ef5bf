"""Lease batches from outrigger, and train a LoRA adapter on each with GRPO."""

import argparse
import gc
import os
import socket
import time
from dataclasses import fields

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.chat_request import MAX_CHOICES
from outrigger_trainer.command import CommandError, command, positive, positive_real
from outrigger_trainer.comparison import MAX_COMPARED
from outrigger_trainer.recipe import Recipe

POLL_SECONDS = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="outrigger_trainer.train",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--admin-url", required=True, help="outrigger's admin address")
    add("--once", action="store_true", help="train on one batch and exit")
    add("--worker", default=f"{socket.gethostname()}-{os.getpid()}", help="the lease holder's name")
    add("--seed", type=int, default=Recipe.seed, help="for the adapter, task order and sampling")
    add("--steps", type=positive, default=Recipe.steps, help="optimiser steps a batch")
    add("--tasks-per-step", type=positive, default=Recipe.tasks_per_step, help="groups a step")
    add("--group-size", type=int, default=Recipe.group_size, help="rollouts a task")
    add("--probes", type=int, default=Recipe.probes, help="other tools tried if a group all fails")
    add("--temperature", type=positive_real, default=Recipe.temperature, help="of the rollouts")
    add("--learning-rate", type=positive_real, default=Recipe.learning_rate, help="at the start")
    add("--lora-rank", type=positive, default=Recipe.lora_rank, help="of a new adapter")
    add("--lora-layers", type=positive, default=Recipe.lora_layers, help="top layers to adapt")
    add("--compare", action="store_true", help="have a qualified judge rank groups that tie")
    add("--shuffle-rewards", action="store_true", help="a control: permute each step's rewards")
    args = parser.parse_args()
    if not 2 <= args.group_size <= MAX_CHOICES:
        parser.error(f"--group-size must be from 2 to {MAX_CHOICES}")
    if not 0 <= args.probes <= MAX_CHOICES:
        parser.error(f"--probes must be from 0 to {MAX_CHOICES}")
    if args.compare and args.group_size > MAX_COMPARED:
        parser.error(f"--compare needs a --group-size of at most {MAX_COMPARED}")
    args.seed %= 2**32  # NumPy takes no other seeds.
    return args


def main() -> None:
    args = parse_arguments()
    recipe = Recipe(**{field.name: getattr(args, field.name) for field in fields(Recipe)})
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
    with command() as emit:
        admin = AdminClient(args.admin_url, args.worker, os.environ.get("OUTRIGGER_TOKEN"))
        while True:
            if batch := admin.lease():
                # Imported late: torch takes seconds to load, and there may be nothing to do.
                from outrigger_trainer.worker import train_batch

                train_batch(admin, batch, recipe, emit)
                if args.once:
                    return
                gc.collect()  # The trainer's reference cycles hold a whole model.
            elif args.once:
                raise CommandError(f"{args.admin_url} has no batch waiting; make one first")
            else:
                time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    main()
