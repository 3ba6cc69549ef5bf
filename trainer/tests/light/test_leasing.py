"""The worker's life around a batch, with a scripted method in place of training."""

import os
import sys
import threading
import time
import types

import pytest

from outrigger_trainer.admin_client import AdminClient, LeaseLost
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.worker.heartbeat import heartbeat
from outrigger_trainer.worker.leasing import work_forever, work_once
from outrigger_trainer.worker.state_folder import KEPT_SECONDS, StateFolder
from outrigger_trainer.worker.worker import Worker

BATCH = {"id": "b1", "model": "m", "parent": None, "tasks": ["t"], "method": {"name": "prompt"}}


class Finished(Exception):
    """Ends a worker that would go on for ever."""


@pytest.fixture
def client(admin):
    admin.batch = dict(BATCH)
    return AdminClient(admin.url, "w1", retry_waits=(0,), slow_seconds=1.5)


@pytest.fixture
def worker(client, state):
    return Worker(client, lambda **_: None, state)


@pytest.fixture
def method(monkeypatch):
    module = types.SimpleNamespace()
    monkeypatch.setitem(sys.modules, "outrigger_trainer.methods.prompt", module)
    return module


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_pilot_has_its_own_count_of_steps(admin, worker, method):
    admin.batch["pilot"], recipes = {"environment": "e", "steps": 3}, []
    method.optimise_batch = lambda admin, batch, recipe, emit: recipes.append(recipe)
    assert work_once(worker, Recipe(steps=48, prompt_rollouts=7))
    assert recipes == [Recipe(steps=3, warm_passes=0, prompt_rollouts=7)]


def test_a_prompt_batch_loads_no_torch(admin, start, tmp_path):
    admin.batch = BATCH
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, types\n"
        "sys.modules['outrigger_trainer.methods.prompt'] = types.SimpleNamespace(\n"
        "    optimise_batch=lambda admin, batch, recipe, emit: emit(n=recipe.prompt_rollouts))\n"
    )
    path = os.pathsep.join([str(tmp_path), *sys.path])
    worker = start("train", "--admin-url", admin.url, "--once", PYTHONPATH=path)
    lines = '{"n": 1200}\n{"checkpoint": "checkpoint-of-a-prompt"}\n'
    assert worker.communicate(timeout=60) == (lines, "")


def test_a_worker_outlasts_outages_lost_leases_and_withdrawals(admin, worker, method, caplog):
    def outage(client, batch):
        admin.faults = [None] * 40 + [503] * 4
        client.report_step(batch, 1, 1)

    def taken(client, batch):
        admin.faults = [409]
        client.report_step(batch, 1, 1)

    def withdrawn(client, batch):
        admin.batch = {**BATCH, "id": "b2"}
        client.reset("r", "a forgotten task", 0)

    def finish(client, batch):
        raise Finished(batch.id)

    script = iter([outage, taken, withdrawn, finish])
    method.optimise_batch = lambda client, batch, *_: next(script)(client, batch)
    with pytest.raises(Finished, match="b2"):
        work_forever(worker, Recipe(), 0)
    assert len(caplog.records) < 10


def test_a_fault_that_needs_a_person_ends_even_a_long_lived_worker(worker, method):
    method.optimise_batch = lambda client, *_: client.reset("r", "a missing task", 0)
    with pytest.raises(CommandError, match="no such task"):
        work_forever(worker, Recipe(), 0)


def test_a_silent_stall_has_a_deadline_and_the_heartbeat_says_what_is_awaited(admin, client):
    released = threading.Event()
    admin.before = lambda route, body: route == "env/score" and released.wait(30) and (None, b"")
    admin.lease_seconds = 0.3
    with heartbeat(client, client.lease()), pytest.raises(Interrupted, match="timed out"):
        client.score("r")
    released.set()
    waits = [it for it in admin.sent("leases") if "awaiting" in it]
    assert {it["awaiting"] for it in waits} == {"a rollout's score"}
    assert waits[0]["waited_seconds"] < waits[-1]["waited_seconds"]


def test_a_worker_that_hangs_lets_its_lease_lapse_until_it_moves_again(admin, client):
    admin.lease_seconds = 0.3
    with heartbeat(client, client.lease(), stall_seconds=0.5):
        time.sleep(1)
        beats = len(admin.sent("leases"))
        time.sleep(0.4)
        assert len(admin.sent("leases")) == beats
        client.task("t")
        until(lambda: len(admin.sent("leases")) > beats)


def test_the_heartbeat_outlasts_an_outage_and_ends_with_the_lease(admin, client):
    admin.lease_seconds = 0.3
    batch = client.lease()
    admin.faults, admin.batch = [None] * 4, None
    with heartbeat(client, batch):
        until(lambda: len(admin.requests) == 6)
        time.sleep(0.3)
    assert len(admin.requests) == 6
    with pytest.raises(LeaseLost):
        client.renew(batch)


def test_a_restart_keeps_its_name_and_a_second_worker_gets_another(admin, start):
    def names():
        return list(dict.fromkeys(it["worker"] for it in admin.sent("leases")))

    first = start("train", "--admin-url", admin.url)
    until(names)
    start("train", "--admin-url", admin.url, "--once").wait(60)
    first.kill()
    first.wait()
    start("train", "--admin-url", admin.url, "--once").wait(60)
    assert len(names()) == 2
    assert admin.sent("leases")[-1]["worker"] == names()[0]


def test_a_state_folder_has_one_worker_and_must_be_writable(state):
    with pytest.raises(CommandError, match="another worker is using"):
        StateFolder.claim(state.path)
    with pytest.raises(CommandError, match="pass another --state-dir"):
        StateFolder.claim(state.path / "name" / "inside a file")


def test_progress_that_is_never_resumed_is_removed(state):
    state.save("old", b"1")
    [file] = state.path.glob("*.progress")
    os.utime(file, (0, time.time() - KEPT_SECONDS - 1))
    state.save("../new", b"2")
    state.discard_old()
    assert (state.load("old"), state.load("../new")) == (None, b"2")
