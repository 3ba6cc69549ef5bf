from dataclasses import replace

import pytest

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.recipe import Recipe

RECIPE = Recipe(group_size=4, steps=2, learning_rate=0.01)


@pytest.fixture
def client(admin, tiny_folder):
    admin.batch = {"id": "b1", "model": str(tiny_folder), "parent": None, "tasks": ["a"]}
    admin.batch["rehearsal"] = ["anchor"]
    for task, answer in {"a": "one", "anchor": "two"}.items():
        messages = [{"role": "user", "content": task}]
        admin.openings[task] = {"messages": messages, "sampling": {"max_tokens": 4}}
        admin.tasks[task] = {"reference": [{"role": "assistant", "content": answer}]}
    return AdminClient(admin.url, "w1")


def has_moved(weights):
    return any(it.any() for name, it in weights.items() if "lora_B" in name)


@pytest.mark.parametrize("method", ["grpo", "echo", "distill"])
def test_an_anchor_is_trained_on_in_steps_that_sample_and_is_never_played(admin, train, method):
    admin.batch["method"] = {"name": method}
    assert has_moved(train(replace(RECIPE, warm_passes=0)))
    assert {it["task"] for it in admin.sent("env/reset")} == {"a"}


@pytest.mark.parametrize("changes", [{"rehearsal": 0}, {"shuffle_rewards": True}])
def test_it_can_be_switched_off_and_the_control_has_none(train, changes):
    assert not has_moved(train(replace(RECIPE, warm_passes=0, **changes)))


def test_the_warm_start_learns_from_anchors_too(admin, train):
    train(RECIPE)
    with_anchor = admin.steps.pop(1)["loss"]
    train(replace(RECIPE, rehearsal=0))
    assert admin.steps[1]["loss"] != with_anchor


def test_an_anchor_beyond_the_context_is_named_and_left_out(admin, train, caplog):
    admin.openings["anchor"]["messages"][0]["content"] = "x" * 600
    assert not has_moved(train(replace(RECIPE, warm_passes=0)))
    assert "1 tasks are not rehearsed, such as task anchor" in caplog.text
