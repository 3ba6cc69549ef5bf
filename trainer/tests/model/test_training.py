import hashlib
import json
import random
from dataclasses import replace
from statistics import mean

import pytest
import torch
from gradients import gradient, idle_trainer, plain_logprobs, total
from transformers import PreTrainedModel
from trl import GRPOTrainer

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.forward.passes import ForwardPasses
from outrigger_trainer.methods import trl_trainer
from outrigger_trainer.methods.lora import add_adapter
from outrigger_trainer.model_files import ADAPTER_FILES
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.collector import RolloutCollector
from outrigger_trainer.server.adapters import Adapters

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


@pytest.mark.parametrize("shares_prefixes", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_any_pairs_in_any_passes_equal_one_plain_pass_a_row(
    make_adapter, tiny, shares_prefixes, seed
):
    folder, plain = make_adapter(1)
    model, chance = add_adapter(tiny, RECIPE, folder), random.Random(seed)

    def tokens():
        return chance.choices([1, 2], [4, 1], k=chance.randint(1, 5))

    pairs = [(tokens(), tokens()) for _ in range(8)]
    passes = ForwardPasses(shares_prefixes, chance.choice([4, 16, 100]))
    split = passes.split(pairs)
    order = [index for it in split for index in it]
    assert sorted(order) == list(range(8))
    expected = torch.cat([plain_logprobs(plain, *pairs[it], 0.7) for it in order])
    actual = torch.cat([passes.logprobs(model, [pairs[i] for i in it], 0.7) for it in split])
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        gradient(model, actual.sum()), gradient(plain, expected.sum()), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize(
    "passes", [ForwardPasses(True), ForwardPasses(True, 4), ForwardPasses(False, 60)]
)
def test_the_shortcuts_keep_the_gradient_of_trls_own_trainer(admin, client, tiny, tmp_path, passes):
    # One group has no spread, one has an unscored member, one is ordinary.
    rewards = iter([1, 1, 1, 1, 0, None, 1, 0, 0, 1, 1, 1])
    admin.reward = lambda task, message: next(rewards)
    model = add_adapter(tiny, RECIPE, None).train()
    rollouts = RolloutCollector(tiny, client, TASKS, RECIPE)
    trainer = idle_trainer(tiny, model, rollouts, TASKS, RECIPE, tmp_path)
    trainer.forward_passes = passes
    inputs = trainer._generate_and_score_completions(
        [{"prompt": t} for t in TASKS for _ in range(4)]
    )
    assert (inputs["advantages"] != 0).tolist() == [0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1, 1]

    fast = gradient(model, total(model, trainer.policy_parts(inputs)))
    trainer.__class__ = GRPOTrainer
    plain = gradient(model, trainer._compute_loss(model, inputs))
    assert plain.norm() > 0.01
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-3)


def test_shuffling_permutes_the_rewards_and_nothing_else(client, tiny):
    tasks = [task for task in TASKS for _ in range(4)]
    honest = RolloutCollector(tiny, client, TASKS, RECIPE)(tasks, None)
    control = RolloutCollector(tiny, client, TASKS, replace(RECIPE, shuffle_rewards=True))(
        tasks, None
    )
    assert control["completion_ids"] == honest["completion_ids"]
    assert control["reward"] != honest["reward"]
    assert sorted(control["reward"]) == sorted(honest["reward"])


def test_activation_checkpointing_changes_no_weight(train, monkeypatch):
    kept = train(RECIPE)
    enable, calls = PreTrainedModel.activation_checkpointing_enable, []
    monkeypatch.setattr(
        PreTrainedModel,
        "activation_checkpointing_enable",
        lambda *it, **options: calls.append(enable(*it, **options)),
    )
    monkeypatch.setattr(trl_trainer, "_LONGEST_UNCHECKPOINTED", 0)
    torch.testing.assert_close(train(RECIPE), kept)
    assert calls


def test_no_kernel_is_fetched_from_the_hub(tiny):
    assert not tiny.network.train().use_kernels


def test_a_named_tool_choice_is_played(admin, client, tiny):
    tools = [{"type": "function", "function": {"name": name}} for name in ["dim", "lock"]]
    admin.openings["a"] |= {"tools": tools, "sampling": {"max_tokens": 6, "tool_choice": tools[1]}}
    admin.reward = lambda task, message: 0
    replies = RolloutCollector(tiny, client, TASKS, RECIPE)(["a"] * 4, None)["completion_ids"]
    assert {tiny.tokenizer.decode(it[:5]) for it in replies} == {"lock("}


@pytest.mark.parametrize("fault", ["no such tool", "bad limit", "not found", "refused"])
def test_a_task_that_cannot_be_played_costs_only_itself(admin, train, caplog, fault):
    if fault == "no such tool":
        named = {"type": "function", "function": {"name": "gone"}}
        admin.openings["bb"]["sampling"]["tool_choice"] = named
    elif fault == "bad limit":
        admin.openings["bb"]["sampling"]["max_tokens"] = "many"
    else:
        answer = 404 if fault == "not found" else 400, {"error": "no"}
        admin.before = lambda route, body: route == "env/reset" and body["task"] == "bb" and answer
    train(RECIPE)
    assert [it["replies"] for it in admin.steps.values()] == [12, 12]
    assert "1 tasks could not be played, such as task bb" in caplog.text
    assert not admin.sent("batches/b1/failure")

    admin.batch["tasks"] = ["bb"]
    with pytest.raises(CommandError, match="no task can be played"):
        train(RECIPE)
    [failure] = admin.sent("batches/b1/failure")
    assert failure["worker"] == "w1"
    assert failure["message"].startswith("no task can be played (task bb: ")


def test_a_crash_is_reported_too(admin, train, monkeypatch):
    def crash(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(ForwardPasses, "logprobs", crash)
    with pytest.raises(torch.OutOfMemoryError):
        train(RECIPE)
    assert admin.sent("batches/b1/failure")[0]["message"] == "OutOfMemoryError: CUDA out of memory"


@pytest.mark.parametrize("flag", [None, "flag"])
def test_the_batchs_weights_and_template_and_the_agents_settings_make_the_prompt(
    admin, train, tiny, tiny_folder, monkeypatch, flag
):
    template = "{{ mood }}: {% for m in messages %}{{ m.content }}<end>{% endfor %}"
    admin.batch |= {"model": "served", "weights": str(tiny_folder), "tasks": ["a"]}
    admin.batch["chat_template"] = f"batch {template}"
    sampling = admin.openings["a"]["sampling"]
    sampling["chat_template_kwargs"] = {"mood": "calm"}
    admin.tasks["a"] = {"setup": {"sampling": sampling}}
    admin.tasks["a"]["reference"] = [{"role": "assistant", "content": "yes"}]
    admin.reward = lambda task, message: len(admin.sent("env/score")) % 2
    logits, prompts = ForwardPasses.logits, []

    def spy(passes, network, pairs):
        prompts.append(tiny.tokenizer.decode(pairs[0][0]))
        return logits(passes, network, pairs)

    monkeypatch.setattr(ForwardPasses, "logits", spy)
    train(RECIPE, chat_template=flag and f"flag {template}")
    assert prompts == [f"{flag or 'batch'} calm: a<end>"] * 2
    config = json.loads(admin.files["adapter_config.json"])
    assert config["base_model_name_or_path"] == str(tiny_folder)


def test_a_parent_with_a_regex_is_served_and_trained_on_and_its_child_names_its_modules(
    admin, train, tiny, tiny_folder, tmp_path
):
    parent = train(RECIPE)
    config = json.loads(admin.files["adapter_config.json"])
    regex = {
        "target_modules": r".*\.layers\.(1|2)\..*(o|gate|up|down)_proj",
        "layers_to_transform": None,
    }
    admin.files["adapter_config.json"] = old = json.dumps(config | regex).encode()
    admin.checkpoint["files"]["adapter_config.json"] = hashlib.sha256(old).hexdigest()

    def serve(name):
        (tmp_path / name).mkdir()
        for file in ADAPTER_FILES:
            (tmp_path / name / file).write_bytes(admin.files[file])
        adapters.load(name, tmp_path / name, replace=False)

    adapters = Adapters(tiny)
    serve("parent")
    admin.batch["parent"] = "checkpoint-1"
    child = train(RECIPE)
    torch.testing.assert_close(child, parent, atol=0.01, rtol=0)
    config = json.loads(admin.files["adapter_config.json"])
    assert (len(config["target_modules"]), config["layers_to_transform"]) == (4, [1, 2])
    serve("child")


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
    with pytest.raises(CommandError, match=r"\(task bb: .* exceed the context.*--max-context"):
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
