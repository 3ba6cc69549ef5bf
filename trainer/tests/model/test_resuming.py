"""A batch that is cut short ends with the very weights of one that is not."""

import json
import signal
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load

from outrigger_trainer.admin_client import AdminClient, LeaseLost
from outrigger_trainer.command import Interrupted
from outrigger_trainer.recipe import Recipe

# Two steps are one pass over the tasks, so a resumed batch must find its place in a later pass.
RECIPE = Recipe(steps=5, tasks_per_step=2, group_size=4)
FLAGS = ["--steps", 5, "--tasks-per-step", 2, "--group-size", 4]
TASKS = ["a", "bb", "ccc", "dddd"]
ROLLOUTS_PER_STEP = 8


@pytest.fixture
def client(admin, tiny_folder):
    admin.batch = {"id": "b1", "model": str(tiny_folder), "parent": None, "tasks": TASKS}
    admin.reward = lambda task, message: float(message["content"][:1].isascii())
    for task in TASKS:
        messages = [{"role": "user", "content": task}]
        admin.openings[task] = {"messages": messages, "sampling": {"max_tokens": 3}}
        admin.tasks[task] = {"hint": "say " + task}
    return AdminClient(admin.url, "w1", retry_waits=(0,))


def undisturbed(admin, train, events):
    weights, lines = train(RECIPE), events[:]
    admin.files = {}
    for record in admin.requests, admin.steps, events:
        record.clear()
    return weights, lines


def is_mid_step(admin, route, step):
    return route == "env/score" and len(admin.sent(route)) == ROLLOUTS_PER_STEP * (step - 1) + 3


def go_down(admin):
    admin.before = lambda route, body: (None, b"")
    return None, b""


def test_a_killed_worker_loses_and_repeats_no_step(admin, train, events, start, cache):
    weights, lines = undisturbed(admin, train, events)
    first = start("train", "--admin-url", admin.url, "--once", *FLAGS)
    admin.before = lambda route, body: is_mid_step(admin, route, 4) and first.kill()
    before, _ = first.communicate(timeout=300)
    assert first.returncode == -signal.SIGKILL

    second = start("train", "--admin-url", admin.url, "--once", *FLAGS)
    after, stderr = second.communicate(timeout=300)
    assert [json.loads(line) for line in (before + after).splitlines()] == lines, stderr
    assert len(admin.sent("env/reset")) == ROLLOUTS_PER_STEP * (RECIPE.steps + 1)
    assert len({it["worker"] for it in admin.sent("leases")}) == 1
    assert "40 rollouts" in stderr
    resumed = load(admin.files["adapter_model.safetensors"])
    torch.testing.assert_close(resumed, weights, atol=0, rtol=0)
    assert not list(cache.rglob("*.progress"))


@pytest.mark.parametrize(
    ("method", "moment"),
    [("grpo", "rollouts"), ("grpo", "report"), ("grpo", "upload"), ("distill", "rollouts")],
)
def test_a_killed_sidecar_loses_and_repeats_no_step(admin, train, events, method, moment):
    admin.batch["method"] = {"name": method}
    weights, lines = undisturbed(admin, train, events)
    has_come = {
        "rollouts": lambda route, body: is_mid_step(admin, route, 3),
        "report": lambda route, body: route.endswith("/steps") and body["step"] == 3,
        "upload": lambda route, body: route.endswith("/checkpoint"),
    }[moment]
    admin.before = lambda route, body: has_come(route, body) and go_down(admin)
    with pytest.raises(Interrupted):
        train(RECIPE)

    admin.before = lambda route, body: None
    admin.rollouts.clear()
    admin.steps.popitem()
    # Other flags do not change a batch that is under way.
    resumed = train(replace(RECIPE, steps=9, learning_rate=1))
    torch.testing.assert_close(resumed, weights, atol=0, rtol=0)
    assert events == lines
    assert sorted(admin.steps) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("step", [1, 2])
def test_a_warm_start_resumes_within_it_and_at_its_end(admin, train, events, step):
    for task in TASKS:
        admin.tasks[task]["reference"] = [{"role": "assistant", "content": task.upper()}]
    weights, lines = undisturbed(admin, train, events)
    assert [it["reward"] is None for it in lines[:-1]] == [True, True, False, False, False]
    admin.before = lambda route, body: (
        route.endswith("/steps") and body["step"] == step and go_down(admin)
    )
    with pytest.raises(Interrupted):
        train(RECIPE)
    admin.before = lambda route, body: None
    torch.testing.assert_close(train(RECIPE), weights, atol=0, rtol=0)
    assert events == lines


def test_a_late_result_counts_once(admin, train, events):
    """The first answer to each score and report is lost after it was given."""
    weights, lines = undisturbed(admin, train, events)
    answer, seen = admin.answer, []

    def twice(route, body):
        reply = answer(route, body)
        if route in ("env/score", "batches/b1/steps") and body not in seen:
            seen.append(body)
            return None, b""
        return reply

    admin.answer = twice
    torch.testing.assert_close(train(RECIPE), weights, atol=0, rtol=0)
    assert events == lines
    assert [it["replies"] for it in admin.steps.values()] == [ROLLOUTS_PER_STEP] * 5


def test_a_batch_that_is_withdrawn_gets_no_more_steps_and_leaves_nothing(admin, train, state):
    admin.before = lambda route, body: (
        is_mid_step(admin, route, 2) and setattr(admin, "batch", None)
    )
    with pytest.raises(LeaseLost):
        train(RECIPE)
    assert (list(admin.steps), admin.files, state.load("b1")) == ([1], {}, None)


def test_unreadable_progress_starts_the_batch_again(train, state, events, caplog):
    state.save("b1", b"not a saved batch")
    train(replace(RECIPE, steps=1))
    assert "starts again" in caplog.text
    assert events[0]["done"] == 1
