"""Lease batches from outrigger, and train on each by its method."""

import argparse
import os
from dataclasses import fields
from pathlib import Path

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.chat_request import MAX_CHOICES
from outrigger_trainer.command import (
    CommandError,
    add_template_flag,
    command,
    positive,
    positive_real,
    read_template,
)
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.comparison import MAX_COMPARED
from outrigger_trainer.worker.leasing import work_forever, work_once
from outrigger_trainer.worker.state_folder import StateFolder
from outrigger_trainer.worker.worker import Worker

MOST_REHEARSAL = 8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="outrigger_trainer.train",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    known_url = os.environ.get("OUTRIGGER_ADMIN_URL")
    add("--admin-url", default=known_url, required=not known_url, help="outrigger's admin address")
    add("--once", action="store_true", help="train on one batch and exit")
    add("--poll-seconds", type=positive_real, default=10, help="between requests for a batch")
    add("--state-dir", type=Path, help="for the worker's name and progress, if not the cache")
    add("--worker", help="the lease holder's name, if not the one in --state-dir")
    add("--vllm-url", help="a vLLM server to sample the rollouts on")
    add("--seed", type=int, default=Recipe.seed, help="for the adapter, task order and sampling")
    add_template_flag(parser)
    add("--steps", type=positive, help="optimiser steps a batch, if not by the batch's size")
    add("--warm-passes", type=int, default=Recipe.warm_passes, help="over references, before RL")
    add("--rehearsal", type=float, default=Recipe.rehearsal, help="anchors a task; 0 for none")
    add("--tasks-per-step", type=positive, default=Recipe.tasks_per_step, help="groups a step")
    add("--group-size", type=int, default=Recipe.group_size, help="rollouts a task")
    add("--temperature", type=positive_real, default=Recipe.temperature, help="of the rollouts")
    add("--learning-rate", type=positive_real, default=Recipe.learning_rate, help="at the start")
    add("--lora-rank", type=positive, default=Recipe.lora_rank, help="of a new adapter")
    add("--lora-layers", type=positive, help="top layers to adapt, if not all")
    add("--max-context", type=positive, default=Recipe.max_context, help="tokens of a rollout")
    add(
        "--reply-tokens",
        type=positive,
        default=Recipe.reply_tokens,
        help="the limit of a reply, if the agent sets none",
    )
    add("--compare", action="store_true", help="have a qualified judge rank groups that tie")
    add("--shuffle-rewards", action="store_true", help="a control: permute each step's rewards")
    add(
        "--prompt-rollouts",
        type=positive,
        default=Recipe.prompt_rollouts,
        help="the most that the method `prompt` spends on a batch",
    )
    args = parser.parse_args()
    if not 2 <= args.group_size <= MAX_CHOICES:
        parser.error(f"--group-size must be from 2 to {MAX_CHOICES}")
    if args.warm_passes < 0:
        parser.error("--warm-passes must be 0 or more")
    if not 0 <= args.rehearsal <= MOST_REHEARSAL:
        parser.error(f"--rehearsal must be from 0 to {MOST_REHEARSAL}")
    if args.compare and args.group_size > MAX_COMPARED:
        parser.error(f"--compare needs a --group-size of at most {MAX_COMPARED}")
    args.seed %= 2**32  # NumPy takes no other seeds.
    return args


def main() -> None:
    args = parse_arguments()
    recipe = Recipe(**{field.name: getattr(args, field.name) for field in fields(Recipe)})
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
    with command() as emit:
        template = read_template(args.chat_template)
        processes = ProcessGroup.join()
        state = processes.run_on_each(
            lambda: StateFolder.claim(args.state_dir) if processes.is_main else None
        )
        own_name = args.worker or (state.worker_name if state else "")
        name = processes.all_gather(own_name)[0]
        admin = AdminClient(args.admin_url, name, os.environ.get("OUTRIGGER_TOKEN"))
        worker = Worker(admin, emit, state, processes, args.vllm_url, template)
        if not args.once:
            work_forever(worker, recipe, args.poll_seconds)
        elif not work_once(worker, recipe):
            raise CommandError(f"{args.admin_url} has no batch waiting; make one first")
        processes.leave()


if __name__ == "__main__":
    main()
