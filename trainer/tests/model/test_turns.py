"""Rollouts of more than one turn."""

import json
from dataclasses import replace
from statistics import mean, stdev

import pytest
import torch

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.grpo import add_adapter, make_trainer
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.rollouts import Rollouts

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


def gradient(model, value):
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return torch.cat([part.flatten() for part in torch.autograd.grad(value, trained)])


def test_each_sampled_token_and_no_other_gets_its_rollouts_advantage(admin, client, tiny, tmp_path):
    lengths, rewards = [1, 3, 2, 2], [1.0, 0.0, None, 0.25]

    def index(message):
        return list(admin.rollouts).index(rollout_of(admin, message))

    admin.world = lambda task, said: says("on") if len(said) < lengths[index(said[-1])] else None
    admin.reward = lambda task, message: rewards[index(message)]
    model = add_adapter(tiny, RECIPE, None).train()
    sampled, finish = [], tiny.sampler.finish
    tiny.sampler.finish = lambda generations: (sampled.extend(generations), finish(generations))
    trainer = make_trainer(
        tiny, model, Rollouts(tiny, client, RECIPE), {"t": ""}, RECIPE, tmp_path, lambda _: None
    )
    trainer.current_gradient_accumulation_steps = 1
    loss = trainer._compute_loss(model, trainer._prepare_inputs([{"prompt": t} for t in GROUP]))

    replies = [(it.prompt, reply) for it in sampled for reply in it.completions]
    owners = [row for turn in range(3) for row in range(4) if turn < lengths[row]]
    known = [reward for reward in rewards if reward is not None]
    objective = 0
    for (prompt, reply), row in zip(replies, owners, strict=True):
        logits = model(torch.tensor([prompt + reply.tokens])).logits[0, len(prompt) - 1 : -1]
        logprobs = (logits / 0.7).log_softmax(-1)[range(len(reply.tokens)), reply.tokens]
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
    first, second = (Rollouts(tiny, client, RECIPE)(GROUP, None) for _ in range(2))
    assert first == second
    assert len({tuple(turn.completion.tokens) for [turn] in first["later_turns"]}) > 1
    assert len({body["seed"] for route, body, _ in admin.requests if route == "env/reset"}) == 1


@pytest.mark.parametrize("missed_turn", [0, 1])
def test_a_probe_rescues_a_group_at_whichever_turn_it_goes_wrong(admin, client, tiny, missed_turn):
    tools = [{"type": "function", "function": {"name": name}} for name in ["dim", "lock", "warm"]]
    admin.openings["t"] |= {"tools": tools, "sampling": {"max_tokens": 6}}

    def reward(task, message):
        said = admin.rollouts[rollout_of(admin, message)]["replies"]
        return float('"lock' in json.dumps(said[missed_turn]))

    admin.reward = reward
    group = Rollouts(tiny, client, RECIPE)(GROUP, None)
    assert group["reward"] == [0, 0, 0, 1]
    replies = [group["completion_ids"][-1], group["later_turns"][-1][0].completion.tokens]
    assert tiny.tokenizer.decode(replies[missed_turn]).startswith("lock(")
    assert (replies[0] == group["completion_ids"][0]) == (missed_turn == 1)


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
    assert Rollouts(tiny, client, RECIPE)(GROUP, None)["reward"] == [None] * len(GROUP)


@pytest.mark.parametrize(("route", "status"), [("env/step", 503), ("env/score", 503)])
def test_a_lost_rollout_is_unscored_and_a_lost_step_interrupts_the_batch(
    admin, client, tiny, route, status
):
    answer, lost = admin.answer, slice(1, 2)

    def failing(asked, body):
        is_lost = asked == route and body["rollout"] in list(admin.rollouts)[lost]
        return (status, {"error": "gone"}) if is_lost else answer(asked, body)

    admin.answer, admin.reward = failing, lambda task, message: 1.0
    rollouts = Rollouts(tiny, client, RECIPE)
    assert (rollouts(GROUP, None)["reward"], rollouts.tally["dropped"]) == ([1, None, 1, 1], 1)
    lost = slice(None)
    with pytest.raises(Interrupted, match=f"every rollout .* task t: {route} got {status}: gone"):
        rollouts(GROUP, None)


@pytest.mark.parametrize("lost", ["the rollout", "its last reply"])
@pytest.mark.parametrize(("route", "count"), [("env/step", 5), ("env/score", 1)])
def test_what_a_killed_sidecar_forgot_is_played_again(admin, client, tiny, lost, route, count):
    admin.reward = lambda task, message: float(len(message["content"].encode()))
    expected = Rollouts(tiny, client, RECIPE)(GROUP, None)
    admin.requests.clear()

    def forget(asked, body):
        if asked == route and len(admin.sent(route)) == count:
            if lost == "the rollout":
                admin.rollouts.clear()
            else:
                admin.rollouts[body["rollout"]]["replies"].pop()
                admin.rollouts[body["rollout"]]["done"] = False

    admin.before = forget
    assert Rollouts(tiny, client, RECIPE)(GROUP, None) == expected
    assert len(admin.sent("env/reset")) > len(GROUP)


def test_a_forgotten_rollout_is_dropped_if_its_world_has_changed(admin, client, tiny):
    def forget(route, body):
        if route == "env/step" and len(admin.sent(route)) == 5:
            del admin.rollouts[body["rollout"]]
            admin.world = lambda task, replies: says("other") if len(replies) == 1 else None

    admin.before, admin.reward = forget, lambda task, message: 1.0
    rollouts = Rollouts(tiny, client, RECIPE)
    assert rollouts(GROUP, None)["reward"] == [None, 1, 1, 1]
    assert "world has changed" in rollouts.why_dropped


def test_a_world_that_never_ends_is_refused(admin, client, tiny):
    admin.world = lambda task, replies: says("more")
    with pytest.raises(CommandError, match="task t goes on after its 3 turns"):
        Rollouts(tiny, client, RECIPE)(GROUP, None)


def test_a_reward_for_the_second_turn_alone_is_learnt(admin, train, events):
    admin.reward = lambda task, message: float(message["content"][:1].isascii())
    recipe = replace(RECIPE, steps=20, group_size=24, learning_rate=0.01, temperature=0.5)
    train(recipe)
    rewards = [event["reward"] for event in events[:-1]]
    assert mean(rewards[-5:]) > mean(rewards[:2]) + 0.2, rewards
