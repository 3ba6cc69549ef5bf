from dataclasses import replace

import pytest

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.recipe import Recipe

RECIPE = Recipe(group_size=4)
ANSWERS = {"a": "one", "b": "two"}


@pytest.fixture
def client(admin, tiny_folder):
    admin.batch = {"id": "b1", "model": str(tiny_folder), "parent": None, "tasks": [*ANSWERS]}
    admin.reward = lambda task, message: float(message["content"] == ANSWERS[task])
    for task, answer in ANSWERS.items():
        messages = [{"role": "user", "content": task}]
        admin.openings[task] = {"messages": messages, "sampling": {"max_tokens": 4}}
        admin.tasks[task] = {"reference": [{"role": "assistant", "content": answer}]}
    return AdminClient(admin.url, "w1")


def rewards(events):
    return [it["reward"] for it in events[:-1]]


def test_it_teaches_a_reply_that_is_never_sampled_and_grpo_keeps_it(admin, train, events):
    train(replace(RECIPE, steps=48, warm_passes=40, learning_rate=0.01))
    warm, sampled = rewards(events)[:24], rewards(events)[24:]
    assert warm == [None] * 24
    assert "groups" not in admin.steps[24]
    assert sum(sampled[-8:]) >= sum(sampled[:8]) > 0


@pytest.mark.parametrize("how", ["flag", "control", "pilot"])
def test_without_it_no_reference_is_learnt_from(admin, train, events, how):
    changes = {"flag": {"warm_passes": 0}, "control": {"shuffle_rewards": True}}.get(how, {})
    if how == "pilot":
        admin.batch["pilot"] = {"steps": 2}
    weights = train(replace(RECIPE, steps=2, **changes))
    assert rewards(events) == [0, 0]
    assert not any(it.any() for name, it in weights.items() if "lora_B" in name)


def test_a_reference_beyond_the_context_is_named_and_left_out(admin, train, events, caplog):
    admin.tasks["b"]["reference"][0]["content"] = "x" * 600
    train(replace(RECIPE, steps=2))
    assert rewards(events) == [None, 0]
    assert "leaves out 1 references, such as that of task b" in caplog.text
