"""Faults in a step's rollouts. Stalls, late results and missing ids are tested with their parts."""

import pytest
import torch
from gradients import idle_trainer

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.methods.lora import add_adapter
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.collector import RolloutCollector

RECIPE = Recipe(steps=1, group_size=3)
GROUP = ["t"] * 3
FORGETFUL_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: "
    "{{ '' if m.role == 'assistant' else m.content }}<end>{% endfor %}assistant: "
)


@pytest.fixture
def client(admin, tiny_folder):
    admin.batch = {"id": "b1", "model": str(tiny_folder), "parent": None, "tasks": ["t"]}
    messages = [{"role": "user", "content": "Go"}]
    admin.openings["t"] = {"messages": messages, "sampling": {"max_tokens": 4}, "turns": 2}
    return AdminClient(admin.url, "w1")


@pytest.fixture
def rows(admin, client, tiny, tmp_path):
    """A step's rollouts, and the prompt, completion and advantage of each row of its loss."""

    def rows(rewards):
        given, rollouts = iter(rewards), RolloutCollector(tiny, client, ["t"], RECIPE)
        admin.reward = lambda task, message: next(given)
        adapted = add_adapter(tiny, RECIPE, None).train()
        trainer = idle_trainer(tiny, adapted, rollouts, ["t"], RECIPE, tmp_path)
        batch = trainer._generate_and_score_completions([{"prompt": it} for it in GROUP])

        def tokens(part):
            masked = zip(batch[f"{part}_ids"], batch[f"{part}_mask"].bool(), strict=True)
            return [ids[mask].tolist() for ids, mask in masked]

        return rollouts, tokens("prompt"), tokens("completion"), batch["advantages"].tolist()

    return rows


def test_retokenisation_drift_does_not_reach_the_loss(rows, tiny):
    rollouts, _, completions, _ = rows([0, 1, 1])
    sampled = [it.turns[0].completion for it in rollouts.latest]
    assert completions == [it.tokens for it in sampled]
    assert any(tiny.format.encode(tiny.tokenizer.decode(it.tokens)) != it.tokens for it in sampled)


def test_a_template_that_drops_past_replies_splits_the_sample(admin, rows, tiny):
    tiny.tokenizer.chat_template = FORGETFUL_TEMPLATE
    admin.world = lambda task, said: [{"role": "user", "content": "On"}] if len(said) < 2 else None
    _, prompts, completions, advantages = rows([0, 1, 1])
    assert tiny.tokenizer.decode(prompts[3]).count("assistant: <end>") == 1
    assert [len(it) for it in completions] == [4] * 6
    assert advantages[:3] == advantages[3:]
    assert all(advantages)


@pytest.mark.parametrize("rewards", [[1, 1, 1], [1, None, None], [None] * 3])
def test_a_zero_variance_group_is_skipped_counted_and_warned_of(admin, train, caplog, rewards):
    given = iter(rewards)
    admin.reward = lambda task, message: next(given)
    weights = train(RECIPE)
    assert all(it.isfinite().all() for it in weights.values())
    assert not any(it.any() for name, it in weights.items() if "lora_B" in name)
    assert (admin.steps[1]["groups"], admin.steps[1]["tied_groups"]) == (1, 1)
    assert "learned nothing" in caplog.text


@pytest.mark.parametrize(
    ("rewards", "expected"), [([-1, -1, None], [0.0, 0, 0]), ([-1, -3, None], [0.707, -0.707, 0])]
)
def test_an_unscored_member_is_left_out_of_the_mean(rows, rewards, expected):
    rollouts, *_, advantages = rows(rewards)
    torch.testing.assert_close(advantages, [*map(float, expected)], atol=1e-3, rtol=0)
    assert rollouts.tally["unscored"] == 1


def test_a_truncated_reply_is_marked_trained_on_and_reported(admin, train, capsys):
    given = iter([0, 1, 1])
    admin.reward = lambda task, message: next(given)
    assert any(it.any() for name, it in train(RECIPE).items() if "lora_B" in name)
    assert (admin.steps[1]["replies"], admin.steps[1]["cut_replies"]) == (3, 3)
    assert "3 cut at the token limit (100%)" in capsys.readouterr().err
