"""Turns one leased batch into one registered checkpoint, a saved step at a time."""

import logging
import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from outrigger_trainer.admin_client import Batch
from outrigger_trainer.command import Interrupted
from outrigger_trainer.methods.by_name import method_of
from outrigger_trainer.methods.lora import add_adapter, save_adapter, trained_parameters
from outrigger_trainer.methods.rehearsal import Rehearsal
from outrigger_trainer.methods.trl_trainer import make_trainer
from outrigger_trainer.methods.warm_start import WarmStart
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel, training_device
from outrigger_trainer.sampling.collector import RolloutCollector
from outrigger_trainer.sampling.tasks import read_rehearsal, read_tasks
from outrigger_trainer.sampling.vllm_sampler import VllmSampler
from outrigger_trainer.worker.progress import Progress
from outrigger_trainer.worker.sharding import check_launch, ready_to_sample, whole_weights
from outrigger_trainer.worker.worker import Worker

_REPORTED_COUNTS = ("groups", "tied_groups", "replies", "cut_replies", "unscored")
_MOST_UNSCORED_STEPS = 2


def train_batch(worker: Worker, batch: Batch, recipe: Recipe) -> None:
    with tempfile.TemporaryDirectory(prefix="outrigger-trainer-") as scratch:
        folder = Path(scratch)
        with worker.keeping_lease(batch):
            saved = worker.with_state(lambda state: state.load(batch.id))
            progress = Progress.resumed(saved, recipe)
            training = worker.processes.run_on_each(
                lambda: _Training(worker, batch, progress, folder)
            )
            training.run(folder)
        worker.processes.run_on_main(lambda: training.register(folder))
    worker.with_state(lambda state: state.discard(batch.id))


class _Training:
    def __init__(self, worker: Worker, batch: Batch, progress: Progress, folder: Path) -> None:
        self._worker = worker
        self._batch = batch
        self._progress = progress
        admin = worker.admin
        processes = worker.processes
        method_class = method_of(batch)
        self._recipe = replace(progress.recipe, **method_class.recipe_changes)
        parent = None
        if batch.parent:
            parent = folder / "parent"
            admin.download_checkpoint(batch.parent, parent)
        with admin.waits.on("the model to load"):
            self._model = self._load_model()
            self._adapted = add_adapter(self._model, self._recipe, parent)
        self._tasks = read_tasks(self._model, admin, batch.tasks, self._recipe)
        with admin.waits.on("the method to get ready"):
            # Made before the saved weights return, since a teacher has the first ones.
            self._method = method_class(self._model, self._tasks, processes, batch.method)
            warm_tasks = self._tasks if self._recipe.warm_passes else {}
            self._warm_start = WarmStart(self._model, warm_tasks, self._recipe)
        self._schedule = self._warm_start.schedule
        rehearsed = read_rehearsal(self._model, admin, batch.rehearsal, self._recipe)
        self._rehearsal = Rehearsal(
            self._model, rehearsed, self._recipe, self._schedule, self._warm_start.mean_reply_tokens
        )
        self._restore_weights()
        self._vllm = None
        if worker.vllm_url:
            self._vllm = VllmSampler(worker.vllm_url, self._model.sampler)
        self._collector = RolloutCollector(
            self._model, admin, list(self._tasks), self._recipe, self._vllm
        )
        if not processes.is_main:
            self._collector.random.seed(f"{self._recipe.seed}/{processes.rank}/{progress.steps}")
        self._resumed_steps = progress.steps
        self._step_started_at = time.monotonic()

    def run(self, folder: Path) -> None:
        self._trainer = make_trainer(
            self._model,
            self._adapted,
            self._sample,
            {name: task.slice for name, task in self._tasks.items()},
            self._recipe,
            self._schedule,
            folder,
            self._end_step,
            self._worker.processes,
        )
        check_launch(self._trainer)
        self._trainer.method = self._method
        self._trainer.warm_start = self._warm_start
        self._trainer.rehearsal = self._rehearsal
        self._trainer.waits = self._worker.admin.waits
        self._trainer.skipped_steps = self._resumed_steps
        self._trainer.train()

    def register(self, folder: Path) -> None:
        _summarise(self._progress, self._method.warnings(Counter(self._progress.tally)))
        save_adapter(self._adapted, self._progress.weights, folder)
        # A sidecar that was killed may have lost a report that it had answered.
        self._report(range(1, self._progress.steps + 1))
        self._worker.emit(checkpoint=self._worker.admin.register_checkpoint(self._batch, folder))

    def _load_model(self) -> ChatModel:
        worker = self._worker
        batch = self._batch
        model = ChatModel(
            batch.weights or batch.model,
            training_device(),
            self._recipe.max_context,
            worker.chat_template or batch.chat_template,
            may_use_bf16=True,
            will_be_sharded=worker.processes.shards_weights,
        )
        if model.why_unshared and worker.processes.is_main:
            print(f"{model.name} shares no prefixes: {model.why_unshared}", file=sys.stderr)
        return model

    def _sample(self, tasks: list[str], trainer: object) -> dict[str, list[Any]]:
        def sample() -> dict[str, list[Any]]:
            with ready_to_sample(self._model, trainer, self._worker.processes):
                rows = self._collector(tasks, trainer)
            self._method.prepare(self._collector.latest, rows["reward"])
            return rows

        if not self._vllm:
            return self._worker.processes.run_on_each(sample)
        with self._loaded_on(self._vllm, trainer):
            return self._worker.processes.run_on_each(sample)

    @contextmanager
    def _loaded_on(self, vllm: VllmSampler, trainer: object) -> Iterator[None]:
        """Has vLLM serve this step's weights."""
        worker = self._worker
        save = partial(save_adapter, self._adapted, whole_weights(trainer))
        with worker.admin.waits.on("vLLM to load an adapter"):
            vllm.adapter = worker.with_state(lambda state: vllm.load(state.path, save))
        try:
            yield
        finally:
            if worker.state:
                vllm.unload_all(worker.state.path)

    def _end_step(self, step: int) -> None:
        if step == self._resumed_steps:
            self._restore()
            self._worker.processes.run_on_main(lambda: self._report(range(1, step + 1)))
        elif step > self._resumed_steps:
            self._record()
            self._check_scoring()
            # Saved first, so that no step is reported and then trained again.
            self._worker.with_state(lambda it: it.save(self._batch.id, self._progress.to_bytes()))
            self._worker.processes.run_on_main(lambda: self._announce(step))
        self._step_started_at = time.monotonic()

    def _record(self) -> None:
        progress = self._progress
        collector = self._collector
        processes = self._worker.processes
        tally = sum(processes.all_gather(collector.tally + self._method.tally), Counter[str]())
        rewards = [it for own in processes.all_gather(collector.sampled_rewards) for it in own]
        losses = processes.all_gather(self._trainer.latest_losses)
        progress.figures.append(
            {
                "reward": _mean(rewards),
                **{name: _mean([own[name] for own in losses]) for name in losses[0]},
                **{name: tally[name] for name in _REPORTED_COUNTS if tally},
                "seconds": round(time.monotonic() - self._step_started_at, 3),
            }
        )
        progress.tally = dict(tally + Counter(progress.tally))
        causes = [progress.why_dropped, *processes.all_gather(collector.why_dropped)]
        progress.why_dropped = next(filter(None, causes), None)
        for unplayable in processes.all_gather(collector.unplayable):
            progress.unplayable |= unplayable
        progress.weights = whole_weights(self._trainer)
        # No process has all of a sharded optimiser, so a resumed one starts anew.
        if not processes.shards_weights:
            progress.optimiser = self._trainer.optimizer.state_dict()
        progress.generators = processes.all_gather(
            (collector.random.getstate(), torch.get_rng_state())
        )

    def _check_scoring(self) -> None:
        """A judge's outage would otherwise use up the batch, and teach nothing."""
        sampled = self._progress.figures[self._schedule.warm_steps :]
        latest = [it["reward"] for it in sampled[-_MOST_UNSCORED_STEPS - 1 :]]
        if self._method.uses_advantages and latest.count(None) > _MOST_UNSCORED_STEPS:
            raise Interrupted(
                f"no rollout of {len(latest)} steps got a score; "
                "`outrigger status` and `outrigger rollouts` say why"
            )

    def _restore_weights(self) -> None:
        """Before they are sharded."""
        if self._progress.steps:
            with torch.no_grad():
                for name, parameter in trained_parameters(self._adapted).items():
                    parameter.copy_(self._progress.weights[name])

    def _restore(self) -> None:
        progress = self._progress
        processes = self._worker.processes
        if progress.optimiser and not processes.shards_weights:
            self._trainer.optimizer.load_state_dict(progress.optimiser)
        if processes.rank < len(progress.generators):
            of_rollouts, of_torch = progress.generators[processes.rank]
            self._collector.random.setstate(of_rollouts)
            torch.set_rng_state(of_torch)
        if processes.is_main:
            print(f"resuming batch {self._batch.id} after step {progress.steps}", file=sys.stderr)

    def _announce(self, step: int) -> None:
        reward = self._progress.figures[-1]["reward"]
        self._worker.emit(done=step, total=self._schedule.steps, reward=reward)
        self._report(range(step, step + 1))

    def _report(self, steps: range) -> None:
        admin = self._worker.admin
        figures = self._progress.figures
        admin.renew(self._batch)
        for step in steps:
            admin.report_step(self._batch, step, self._schedule.steps, **figures[step - 1])


def _mean(values: list[float]) -> float | None:
    """None too for what JSON cannot hold."""
    return sum(values) / len(values) if values and math.isfinite(sum(values)) else None


def _summarise(progress: Progress, warnings: list[str]) -> None:
    tally = Counter(progress.tally)
    print(
        f"{tally['rollouts']} rollouts of {tally['replies']} replies: "
        f"{tally['cut_replies']} cut at the token limit "
        f"({tally['cut_replies'] / tally['replies']:.0%}), {tally['unscored']} unscored; "
        f"{tally['tied_groups']} of {tally['groups']} groups had equal rewards",
        file=sys.stderr,
    )
    if tally["ranked_groups"] or tally["unranked_groups"]:
        print(
            f"a judge ranked {tally['ranked_groups']} tied groups; {tally['unranked_groups']} more "
            "kept their plain rewards, as no judge had qualified or it abstained",
            file=sys.stderr,
        )
    if tally["dropped"]:
        logging.warning(
            "%d of the unscored rollouts were dropped before their end; %s",
            tally["dropped"],
            progress.why_dropped,
        )
    if progress.unplayable:
        task, cause = min(progress.unplayable.items())
        logging.warning(
            "%d tasks could not be played, such as task %s: %s",
            len(progress.unplayable),
            task,
            cause,
        )
    for warning in warnings:
        logging.warning(warning)
