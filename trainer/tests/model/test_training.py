import json
from dataclasses import replace
from statistics import mean

import pytest
import torch
from trl import GRPOTrainer

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.grpo import add_adapter, make_trainer
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.rollouts import Rollouts
from outrigger_trainer.token_tree import completion_logprobs

RECIPE = Recipe(steps=2, group_size=4, temperature=0.7, lora_layers=2)
TASKS = ["a", "bb", "ccc"]


def starts_with_ascii(task, message):
    return float(message["content"][:1].isascii())


@pytest.fixture
def client(admin, tiny_folder):
    admin.batch = {"id": "b1", "model": str(tiny_folder), "parent": None, "tasks": TASKS}
    admin.reward = starts_with_ascii
    for task in TASKS:
        admin.openings[task] = {
            "messages": [{"role": "user", "content": task}],
            "tools": [],
            "sampling": {"max_tokens": len(task), "temperature": 0},
        }
    return AdminClient(admin.url, "w1")


def gradient(model, value):
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return torch.cat([part.flatten() for part in torch.autograd.grad(value, trained)])


@pytest.mark.parametrize("frozen", [0, 1])
@pytest.mark.parametrize("tokens_per_tree", [100, 6])
def test_the_tree_equals_one_plain_pass_a_row(make_adapter, tiny, tokens_per_tree, frozen):
    folder, _ = make_adapter(1, targets=["1.self_attn.q_proj", "2.mlp.down_proj"])
    model, cache = add_adapter(tiny, RECIPE, folder), tiny.sampler.cache
    cache.keep_inputs_of(frozen)
    cache.next_logits([[1, 2, 3, 4]])
    pairs = [
        ([1, 2, 3], [4, 5]),
        ([1, 2, 3], [4, 5]),
        ([1, 2, 3], [4, 6, 7]),
        ([1, 9], [8]),
        ([3], [1, 2]),
    ]
    rows = []
    for prompt, completion in pairs:
        logits = model(torch.tensor([prompt + completion])).logits[0, len(prompt) - 1 : -1]
        rows.append((logits / 0.7).log_softmax(-1)[range(len(completion)), completion])
    expected = torch.cat(rows)
    actual, _ = completion_logprobs(model, pairs, 0.7, tokens_per_tree, cache)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        gradient(model, actual.sum()), gradient(model, expected.sum()), atol=1e-3, rtol=1e-3
    )


def test_the_shortcuts_keep_the_gradient_of_trls_own_trainer(admin, client, tiny, tmp_path):
    # One group has no spread, one has an unscored member, one is ordinary.
    rewards = iter([1, 1, 1, 1, 0, None, 1, 0, 0, 1, 1, 1])
    admin.reward = lambda task, message: next(rewards)
    model = add_adapter(tiny, RECIPE, None).train()
    rollouts = Rollouts(tiny, client, RECIPE)
    trainer = make_trainer(
        tiny, model, rollouts, dict.fromkeys(TASKS, ""), RECIPE, tmp_path, lambda _: None
    )
    trainer.current_gradient_accumulation_steps = 1
    inputs = trainer._generate_and_score_completions(
        [{"prompt": t} for t in TASKS for _ in range(4)]
    )
    assert (inputs["advantages"] != 0).tolist() == [0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1, 1]

    frozen_runs = []
    tiny.network.get_decoder().layers[0].register_forward_hook(lambda *_: frozen_runs.append(1))
    fast = gradient(model, trainer._compute_loss(model, inputs))
    assert not frozen_runs
    trainer.__class__ = GRPOTrainer
    plain = gradient(model, trainer._compute_loss(model, inputs))
    assert plain.norm() > 0.01
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-3)


def test_shuffling_permutes_the_rewards_and_nothing_else(client, tiny):
    tasks = [task for task in TASKS for _ in range(4)]
    honest = Rollouts(tiny, client, RECIPE)(tasks, None)
    control = Rollouts(tiny, client, replace(RECIPE, shuffle_rewards=True))(tasks, None)
    assert control["completion_ids"] == honest["completion_ids"]
    assert control["reward"] != honest["reward"]
    assert sorted(control["reward"]) == sorted(honest["reward"])


@pytest.mark.parametrize(
    ("probes", "tool_choice", "wanted", "rescued"),
    [(8, "auto", "lock", 1), (0, "auto", "lock", 0), (8, "none", "lock", 0), (8, "auto", "air", 0)],
)
def test_a_group_that_all_fails_gains_a_rollout_of_a_tool_that_passes(
    admin, client, tiny, probes, tool_choice, wanted, rescued
):
    tools = [{"type": "function", "function": {"name": name}} for name in ["dim", "lock", "warm"]]
    admin.openings["a"] |= {
        "tools": tools,
        "sampling": {"max_tokens": 6, "tool_choice": tool_choice},
    }
    admin.reward = lambda task, message: float(f'"{wanted}' in json.dumps(message))
    rollouts = Rollouts(tiny, client, replace(RECIPE, probes=probes))
    group = rollouts(["a"] * 4, None)
    assert group["reward"] == [0, 0, 0, rescued]
    assert tiny.tokenizer.decode(group["completion_ids"][-1]).startswith("lock(") == bool(rescued)
    assert (rollouts.sampled_rewards, rollouts.tally["rescued_groups"]) == ([0] * 4, rescued)


def test_a_judges_ranks_train_where_the_rewards_tie(admin, train, capsys):
    admin.reward = lambda task, message: 1.0
    admin.judge = lambda messages: [rank / 4 for rank in range(len(messages))]
    weights = train(replace(RECIPE, compare=True))
    assert any(tensor.any() for name, tensor in weights.items() if "lora_B" in name)
    assert "a judge ranked 6 tied groups; 0 more" in capsys.readouterr().err


@pytest.mark.parametrize("reward", [1.0, None])
def test_rewards_without_spread_leave_the_parent_unchanged(admin, train, caplog, reward):
    parent = train(RECIPE)
    assert any(tensor.any() for name, tensor in parent.items() if "lora_B" in name)
    admin.batch["parent"], admin.reward = "checkpoint-1", lambda task, message: reward
    torch.testing.assert_close(train(RECIPE), parent, atol=0, rtol=0)
    assert "learned nothing" in caplog.text


def test_a_task_beyond_the_context_is_named_and_left_out(admin, train, caplog):
    admin.openings["bb"]["messages"][0]["content"] = "x" * 600
    train(RECIPE)
    assert "1 tasks are left out, such as task bb" in caplog.text
    assert "bb" not in {it["task"] for it in admin.rollouts.values()}
    admin.batch["tasks"] = ["bb"]
    with pytest.raises(CommandError, match=r"--max-context \(task bb: .* exceed the context"):
        train(RECIPE)


def test_an_agents_token_limit_is_lowered_to_what_fits(admin, train):
    for opening in admin.openings.values():
        opening["sampling"] = {"max_tokens": 100_000}
    train(replace(RECIPE, steps=1, max_context=64))
    assert admin.steps[1]["unscored"] == 0


def test_scorers_that_stay_silent_interrupt_the_batch_and_do_not_use_it_up(admin, train):
    admin.reward = lambda task, message: None
    with pytest.raises(Interrupted, match="no rollout of 3 steps got a score"):
        train(replace(RECIPE, steps=5))
    assert (list(admin.steps), admin.files) == ([1, 2], {})


def test_the_command_raises_the_reward_and_registers_a_checkpoint(admin, client, start):
    flags = ["--steps", 20, "--learning-rate", 0.01, "--group-size", 8, "--temperature", 0.5]
    worker = start("train", "--admin-url", admin.url, "--once", *flags)
    stdout, stderr = worker.communicate(timeout=300)
    assert worker.returncode == 0, stderr
    *steps, last = map(json.loads, stdout.splitlines())
    assert [(step["done"], step["total"]) for step in steps] == [(n, 20) for n in range(1, 21)]
    rewards = [step["reward"] for step in steps]
    assert mean(rewards[-5:]) > mean(rewards[:2]) + 0.2, rewards
    assert last == {"checkpoint": "checkpoint-1"}
    assert [admin.steps[n]["reward"] for n in range(1, 21)] == rewards
