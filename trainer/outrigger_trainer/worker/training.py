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
from outrigger_trainer.methods.trl_trainer import make_trainer
from outrigger_trainer.methods.warm_start import WarmStart
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel, training_device
from outrigger_trainer.sampling.collector import Rollouts
from outrigger_trainer.sampling.tasks import read_tasks
from outrigger_trainer.sampling.vllm_sampler import VllmSampler
from outrigger_trainer.worker.progress import Progress
from outrigger_trainer.worker.sharding import check_launch, sampling, whole_weights
from outrigger_trainer.worker.worker import Station

_REPORTED_COUNTS = ("groups", "tied_groups", "replies", "cut_replies", "unscored")
_MOST_UNSCORED_STEPS = 2


def train_batch(station: Station, batch: Batch, recipe: Recipe) -> None:
    with tempfile.TemporaryDirectory(prefix="outrigger-trainer-") as scratch:
        folder = Path(scratch)
        with station.holding(batch):
            saved = station.with_state(lambda state: state.load(batch.id))
            progress = Progress.resumed(saved, recipe)
            training = station.team.each(lambda: _Training(station, batch, progress, folder))
            training.run(folder)
        station.team.lead(lambda: training.register(folder))
    station.with_state(lambda state: state.discard(batch.id))


class _Training:
    def __init__(self, station: Station, batch: Batch, progress: Progress, folder: Path) -> None:
        self._station, self._batch, self._progress = station, batch, progress
        admin, team, parent = station.admin, station.team, None
        kind = method_of(batch)
        self._recipe = replace(progress.recipe, **kind.recipe_changes)
        if batch.parent:
            parent = folder / "parent"
            admin.download_checkpoint(batch.parent, parent)
        with admin.waits.on("the model to load"):
            self._model = self._load_model()
            self._adapted = add_adapter(self._model, self._recipe, parent)
        self._tasks = read_tasks(self._model, admin, batch.tasks, self._recipe)
        with admin.waits.on("the method to get ready"):
            # Made before the saved weights return, since a teacher has the first ones.
            self._method = kind(self._model, self._tasks, team, batch.method)
            taught = self._tasks if self._recipe.warm_passes else {}
            self._warm_start = WarmStart(self._model, taught, self._recipe)
        self._schedule = self._warm_start.schedule
        self._restore_weights()
        self._vllm = None
        if station.vllm_url:
            self._vllm = VllmSampler(station.vllm_url, self._model.sampler)
        self._rollouts = Rollouts(self._model, admin, list(self._tasks), self._recipe, self._vllm)
        if not team.is_leader:
            self._rollouts.random.seed(f"{self._recipe.seed}/{team.rank}/{progress.steps}")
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
            self._station.team,
        )
        check_launch(self._trainer)
        self._trainer.method = self._method
        self._trainer.warm_start = self._warm_start
        self._trainer.waits = self._station.admin.waits
        self._trainer.skipped_steps = self._resumed_steps
        self._trainer.train()

    def register(self, folder: Path) -> None:
        _summarise(self._progress, self._method.warnings(Counter(self._progress.tally)))
        save_adapter(self._adapted, self._progress.weights, folder)
        # A sidecar that was killed may have lost a report that it had answered.
        self._report(range(1, self._progress.steps + 1))
        self._station.emit(checkpoint=self._station.admin.register_checkpoint(self._batch, folder))

    def _load_model(self) -> ChatModel:
        station, batch = self._station, self._batch
        model = ChatModel(
            batch.weights or batch.model,
            training_device(),
            self._recipe.max_context,
            station.chat_template or batch.chat_template,
            may_use_bf16=True,
            will_be_sharded=station.team.shards_weights,
        )
        if model.why_unshared and station.team.is_leader:
            print(f"{model.name} shares no prefixes: {model.why_unshared}", file=sys.stderr)
        return model

    def _sample(self, tasks: list[str], trainer: object) -> dict[str, list[Any]]:
        def sample() -> dict[str, list[Any]]:
            with sampling(self._model, trainer, self._station.team):
                rows = self._rollouts(tasks, trainer)
            self._method.prepare(self._rollouts.latest, rows["reward"])
            return rows

        if not self._vllm:
            return self._station.team.each(sample)
        with self._loaded_on(self._vllm, trainer):
            return self._station.team.each(sample)

    @contextmanager
    def _loaded_on(self, vllm: VllmSampler, trainer: object) -> Iterator[None]:
        """Has vLLM serve this step's weights."""
        station = self._station
        save = partial(save_adapter, self._adapted, whole_weights(trainer))
        with station.admin.waits.on("vLLM to load an adapter"):
            vllm.adapter = station.with_state(lambda state: vllm.load(state.path, save))
        try:
            yield
        finally:
            if station.state:
                vllm.unload_all(station.state.path)

    def _end_step(self, step: int) -> None:
        if step == self._resumed_steps:
            self._restore()
            self._station.team.lead(lambda: self._report(range(1, step + 1)))
        elif step > self._resumed_steps:
            self._record()
            self._check_scoring()
            # Saved first, so that no step is reported and then trained again.
            self._station.with_state(lambda it: it.save(self._batch.id, self._progress.to_bytes()))
            self._station.team.lead(lambda: self._announce(step))
        self._step_started_at = time.monotonic()

    def _record(self) -> None:
        progress, rollouts, team = self._progress, self._rollouts, self._station.team
        tally = sum(team.values(rollouts.tally + self._method.tally), Counter[str]())
        rewards = [it for own in team.values(rollouts.sampled_rewards) for it in own]
        losses = team.values(self._trainer.latest_losses)
        progress.figures.append(
            {
                "reward": _mean(rewards),
                **{name: _mean([own[name] for own in losses]) for name in losses[0]},
                **{name: tally[name] for name in _REPORTED_COUNTS if tally},
                "seconds": round(time.monotonic() - self._step_started_at, 3),
            }
        )
        progress.tally = dict(tally + Counter(progress.tally))
        causes = [progress.why_dropped, *team.values(rollouts.why_dropped)]
        progress.why_dropped = next(filter(None, causes), None)
        for unplayable in team.values(rollouts.unplayable):
            progress.unplayable |= unplayable
        progress.weights = whole_weights(self._trainer)
        if not team.shards_weights:  # Else no process has all of it, and a resumed one starts anew.
            progress.optimiser = self._trainer.optimizer.state_dict()
        progress.generators = team.values((rollouts.random.getstate(), torch.get_rng_state()))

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
        progress, team = self._progress, self._station.team
        if progress.optimiser and not team.shards_weights:
            self._trainer.optimizer.load_state_dict(progress.optimiser)
        if team.rank < len(progress.generators):
            of_rollouts, of_torch = progress.generators[team.rank]
            self._rollouts.random.setstate(of_rollouts)
            torch.set_rng_state(of_torch)
        if team.is_leader:
            print(f"resuming batch {self._batch.id} after step {progress.steps}", file=sys.stderr)

    def _announce(self, step: int) -> None:
        reward = self._progress.figures[-1]["reward"]
        self._station.emit(done=step, total=self._schedule.steps, reward=reward)
        self._report(range(step, step + 1))

    def _report(self, steps: range) -> None:
        admin, figures = self._station.admin, self._progress.figures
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
