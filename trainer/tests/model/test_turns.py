"""Rollouts of more than one turn."""

from dataclasses import replace
from statistics import mean, stdev

import pytest
import torch
from gradients import gradient, idle_trainer, plain_logprobs, total

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.command import Interrupted
from outrigger_trainer.methods.lora import add_adapter
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.collector import RolloutCollector

RECIPE = Recipe(steps=1, group_size=4, temperature=0.7, lora_layers=2)
GROUP = ["t"] * 4


def says(text):
    return [{"role": "tool", "tool_call_id": "c", "content": text}]


def rollout_of(admin, message):
    replies = ((name, it) for name, rollout in admin.rollouts.items() for it in rollout["replies"])
    return next(name for name, it in replies if it is message)


@pytest.fixture
def client(admin, tiny_folder):
    admin.batch = {"id": "b1", "model": str(tiny_folder), "parent": None, "tasks": ["t"]}
    messages = [{"role": "user", "content": "Go"}]
    admin.openings["t"] = {"messages": messages, "sampling": {"max_tokens": 3}, "turns": 3}
    admin.world = lambda task, replies: says("seen") if len(replies) == 1 else None
    return AdminClient(admin.url, "w1", retry_waits=(0,))


def test_each_sampled_token_and_no_other_gets_its_rollouts_advantage(admin, client, tiny, tmp_path):
    lengths, rewards = [1, 3, 2, 2], [1.0, 0.0, None, 0.25]

    def index(message):
        return list(admin.rollouts).index(rollout_of(admin, message))

    admin.world = lambda task, said: says("on") if len(said) < lengths[index(said[-1])] else None
    admin.reward = lambda task, message: rewards[index(message)]
    model = add_adapter(tiny, RECIPE, None).train()
    sampled, finish = [], tiny.sampler.finish
    tiny.sampler.finish = lambda generations: (sampled.extend(generations), finish(generations))
    rollouts = RolloutCollector(tiny, client, ["t"], RECIPE)
    trainer = idle_trainer(tiny, model, rollouts, ["t"], RECIPE, tmp_path)
    rows = trainer._generate_and_score_completions([{"prompt": t} for t in GROUP])
    loss = total(model, trainer.policy_parts(rows))

    replies = [(it.prompt, reply) for it in sampled for reply in it.completions]
    owners = [row for turn in range(3) for row in range(4) if turn < lengths[row]]
    known = [reward for reward in rewards if reward is not None]
    objective = 0
    for (prompt, reply), row in zip(replies, owners, strict=True):
        logprobs = plain_logprobs(model, prompt, reply.tokens, temperature=0.7)
        if rewards[row] is not None:
            objective += (rewards[row] - mean(known)) / stdev(known) * logprobs.sum()
    expected = gradient(model, -objective / sum(len(reply.tokens) for _, reply in replies))
    assert expected.norm() > 0.01
    torch.testing.assert_close(gradient(model, loss), expected, atol=1e-4, rtol=2e-3)
    # The test has teeth only if some reply is written back in other tokens than were sampled.
    first, second = replies[1], replies[4]
    assert second[0][len(first[0]) :][:3] != first[1].tokens
    assert tiny.tokenizer.decode(replies[-1][0]).count("user: [on]") == 2


def test_a_seed_fixes_every_turn_and_a_group_shares_its_world(admin, client, tiny):
    first, second = (RolloutCollector(tiny, client, ["t"], RECIPE)(GROUP, None) for _ in range(2))
    assert first == second
    assert len({tuple(turn.completion.tokens) for [turn] in first["later_turns"]}) > 1
    assert len({body["seed"] for route, body, _ in admin.requests if route == "env/reset"}) == 1


def test_a_rollout_that_outgrows_the_context_is_unscored(admin, train, capsys, caplog):
    answers = iter([says("x" * 600), None, None, None])
    admin.world = lambda task, replies: next(answers)
    train(RECIPE)
    assert "1 unscored" in capsys.readouterr().err
    assert "exceed the context" in caplog.text
    assert "later_turns" not in caplog.text
    assert admin.files


def test_a_step_that_outgrows_the_context_whole_is_passed_over(admin, client, tiny):
    admin.world = lambda task, replies: says("x" * 600)
    assert RolloutCollector(tiny, client, ["t"], RECIPE)(GROUP, None)["reward"] == [None] * len(
        GROUP
    )


@pytest.mark.parametrize(("route", "status"), [("env/step", 503), ("env/score", 503)])
def test_a_lost_rollout_is_unscored_and_a_lost_step_interrupts_the_batch(
    admin, client, tiny, route, status
):
    answer, lost = admin.answer, slice(1, 2)

    def failing(asked, body):
        is_lost = asked == route and body["rollout"] in list(admin.rollouts)[lost]
        return (status, {"error": "gone"}) if is_lost else answer(asked, body)

    admin.answer, admin.reward = failing, lambda task, message: 1.0
    rollouts = RolloutCollector(tiny, client, ["t"], RECIPE)
    assert (rollouts(GROUP, None)["reward"], rollouts.tally["dropped"]) == ([1, None, 1, 1], 1)
    lost = slice(None)
    with pytest.raises(Interrupted, match=f"every rollout .* task t: {route} got {status}: gone"):
        rollouts(GROUP, None)


@pytest.mark.parametrize("lost", ["the rollout", "its last reply"])
@pytest.mark.parametrize(("route", "count"), [("env/step", 5), ("env/score", 1)])
def test_what_a_killed_sidecar_forgot_is_played_again(admin, client, tiny, lost, route, count):
    admin.reward = lambda task, message: float(len(message["content"].encode()))
    expected = RolloutCollector(tiny, client, ["t"], RECIPE)(GROUP, None)
    admin.requests.clear()

    def forget(asked, body):
        if asked == route and len(admin.sent(route)) == count:
            if lost == "the rollout":
                admin.rollouts.clear()
            else:
                admin.rollouts[body["rollout"]]["replies"].pop()
                admin.rollouts[body["rollout"]]["done"] = False

    admin.before = forget
    assert RolloutCollector(tiny, client, ["t"], RECIPE)(GROUP, None) == expected
    assert len(admin.sent("env/reset")) > len(GROUP)


def test_a_forgotten_rollout_is_dropped_if_its_world_has_changed(admin, client, tiny):
    def forget(route, body):
        if route == "env/step" and len(admin.sent(route)) == 5:
            del admin.rollouts[body["rollout"]]
            admin.world = lambda task, replies: says("other") if len(replies) == 1 else None

    admin.before, admin.reward = forget, lambda task, message: 1.0
    rollouts = RolloutCollector(tiny, client, ["t"], RECIPE)
    assert rollouts(GROUP, None)["reward"] == [None, 1, 1, 1]
    assert "world has changed" in rollouts.why_dropped


def test_a_world_that_never_ends_costs_its_rollouts(admin, client, tiny):
    admin.world = lambda task, replies: says("more")
    rollouts = RolloutCollector(tiny, client, ["t"], RECIPE)
    assert rollouts(GROUP, None)["reward"] == [None] * len(GROUP)
    assert rollouts.why_dropped == "task t: it goes on after its 3 turns"


def test_a_reward_for_the_second_turn_alone_is_learnt(admin, train, events):
    admin.reward = lambda task, message: float(message["content"][:1].isascii())
    recipe = replace(RECIPE, steps=20, group_size=24, learning_rate=0.01, temperature=0.5)
    train(recipe)
    rewards = [event["reward"] for event in events[:-1]]
    assert mean(rewards[-5:]) > mean(rewards[:2]) + 0.2, rewards
