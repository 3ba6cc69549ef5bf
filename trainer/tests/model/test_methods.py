import shutil
from dataclasses import replace

import pytest
import torch
from gradients import total
from transformers import AutoTokenizer, LlamaForCausalLM, Qwen3Config, Qwen3ForCausalLM

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.command import CommandError
from outrigger_trainer.methods.distill import Distill
from outrigger_trainer.methods.echo import Echo
from outrigger_trainer.methods.lora import add_adapter, trained_parameters
from outrigger_trainer.methods.self_teacher import informed_opening
from outrigger_trainer.methods.sft import Sft
from outrigger_trainer.model_files import ADAPTER_FILES
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.collector import RolloutCollector
from outrigger_trainer.sampling.tasks import read_tasks
from outrigger_trainer.world_loss import measure

RECIPE = Recipe(steps=8, group_size=4, learning_rate=0.01)
GO = {"role": "user", "content": "Go"}
CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": '{"at": 1}'}}],
}


def result(text):
    return {"role": "tool", "tool_call_id": "c", "content": text}


@pytest.fixture
def client(admin, tiny_folder):
    admin.batch = {"id": "b1", "model": str(tiny_folder), "parent": None, "tasks": ["t"]}
    admin.openings["t"] = {"messages": [GO], "sampling": {"max_tokens": 3}, "turns": 2}
    admin.reward = lambda task, message: float(message["content"][:1].isascii())
    return AdminClient(admin.url, "w1")


def prepared(method, tiny, client):
    rollouts = RolloutCollector(tiny, client, ["t"], RECIPE)
    rewards = rollouts(["t"] * 4, None)["reward"]
    method.prepare(rollouts.latest, rewards)
    return rollouts.latest


def logprobs(network, prompt, target):
    """Whole distributions, from a plain forward pass."""
    return network(torch.tensor([prompt + target])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)


def cross_entropy(network, pairs):
    each = [logprobs(network, *pair)[range(len(pair[1])), pair[1]] for pair in pairs]
    return -torch.cat(each).mean()


def assert_same_loss(tiny, actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    trained = list(trained_parameters(tiny.network).values())
    gradients = [torch.autograd.grad(loss, trained) for loss in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_echo_adds_a_weighted_loss_on_just_what_tools_returned(admin, client, tiny):
    admin.openings["t"]["messages"] = [GO, CALL, result("early"), GO]
    admin.tasks["t"] = {"reference": [CALL, result("réf")]}
    admin.world = lambda task, said: [result("later"), GO] if len(said) == 1 else None
    add_adapter(tiny, RECIPE, None)
    method = Echo(tiny, read_tasks(tiny, client, ["t"], RECIPE), ProcessGroup(), {"weight": 0.25})
    rollouts = prepared(method, tiny, client)

    early = "user: Go<end>assistant: look(at=1)<end>user: ["
    reference = f"{early}early]<end>user: Go<end>assistant: look(at=1)<end>user: ["
    texts = {(early, "early"), (reference, "réf")}
    for it in rollouts:
        texts.add((tiny.tokenizer.decode(it.turns[1].prompt).partition("later")[0], "later"))
    expected = cross_entropy(tiny.network, [[*map(tiny.format.encode, pair)] for pair in texts])
    assert_same_loss(tiny, total(tiny.network, method.parts()), 0.25 * expected)
    assert {it.figure for it in method.parts()} == {"world_loss"}


def test_echo_asks_a_world_about_the_call_that_ends_a_task_of_one_turn(
    admin, client, tiny, monkeypatch
):
    admin.openings["t"]["turns"] = 1
    monkeypatch.setattr(tiny.format, "message", lambda *_: {**CALL, "content": ""})
    observation = 200, {"messages": [result("no such place")]}
    admin.before = lambda route, body: observation if route == "env/observe" else None
    add_adapter(tiny, RECIPE, None)
    method = Echo(tiny, read_tasks(tiny, client, ["t"], RECIPE), ProcessGroup(), {"weight": 1})
    prepared(method, tiny, client)

    texts = "user: Go<end>assistant: look(at=1)<end>user: [", "no such place"
    expected = cross_entropy(tiny.network, [[*map(tiny.format.encode, texts)]])
    assert_same_loss(tiny, total(tiny.network, method.parts()), expected)


def test_echo_lowers_the_loss_on_held_out_results_against_grpo(admin, train, tiny_folder, tmp_path):
    admin.world = lambda task, said: [result("shipped")] if len(said) == 1 else None
    held_out = [{"opening": [GO, CALL, result("x"), GO], "said": [CALL, result("shipped")]}]
    losses = {}
    for method in "grpo", "echo":
        admin.batch["method"] = {"name": method, "weight": 0.1}
        admin.steps.clear()
        train(RECIPE)
        assert ("world_loss" in admin.steps[1]) == (method == "echo")
        for name in ADAPTER_FILES:
            (tmp_path / name).write_bytes(admin.files[name])
        measured = measure(str(tiny_folder), tmp_path, held_out)
        assert (measured["results"], measured["tokens"]) == (1, len("shipped"))
        losses[method] = measured["loss"]
    assert losses["echo"] < losses["grpo"] - 0.2, losses


def test_echo_with_no_tool_results_is_grpo_and_says_so(admin, train, caplog):
    plain = train(replace(RECIPE, steps=2))
    admin.batch["method"] = {"name": "echo", "weight": 0.1}
    torch.testing.assert_close(train(replace(RECIPE, steps=2)), plain, atol=0, rtol=0)
    assert "echo was plain GRPO" in caplog.text


def test_sft_trains_on_the_references_replies_and_on_rollouts_that_passed(admin, client, tiny):
    admin.tasks["t"] = {"reference": [CALL, result("seen"), {"role": "assistant", "content": "ok"}]}
    rewards = iter([1, 0, None, 0.25])
    admin.reward = lambda task, message: next(rewards)
    add_adapter(tiny, RECIPE, None)
    method = Sft(tiny, read_tasks(tiny, client, ["t"], RECIPE), ProcessGroup(), {})
    [passed] = prepared(method, tiny, client)[0].turns

    first = "user: Go<end>assistant: "
    second = f"{first}look(at=1)<end>user: [seen]<end>assistant: "
    pairs = [
        [*map(tiny.format.encode, it)] for it in [(first, "look(at=1)<end>"), (second, "ok<end>")]
    ]
    pairs.append([passed.prompt, passed.completion.tokens])
    assert_same_loss(tiny, total(tiny.network, method.parts()), cross_entropy(tiny.network, pairs))


@pytest.mark.parametrize("has_teacher", [False, True])
def test_distill_is_the_reverse_kl_to_a_frozen_teacher(
    admin, client, tiny, tiny_folder, has_teacher, monkeypatch
):
    # `tiny` is on the CPU, even where there is a GPU.
    monkeypatch.setattr("outrigger_trainer.methods.distill.training_device", lambda: "cpu")
    admin.tasks["t"] = {"hint": "say yes"}
    admin.world = lambda task, said: [result("seen")] if len(said) == 1 else None
    add_adapter(tiny, RECIPE, None)
    method = Distill(
        tiny,
        read_tasks(tiny, client, ["t"], RECIPE),
        ProcessGroup(),
        {"teacher": str(tiny_folder) if has_teacher else None},
    )
    with torch.no_grad():
        for parameter in trained_parameters(tiny.network).values():
            parameter += 0.05 * torch.randn_like(parameter)
    rollouts = prepared(method, tiny, client)

    teacher, divergences = LlamaForCausalLM.from_pretrained(tiny_folder), []
    for turn in (turn for it in rollouts for turn in it.turns):
        text = tiny.tokenizer.decode(turn.prompt)
        shown = text if has_teacher else text.replace("Go", "Go\n\nHint: say yes", 1)
        own = logprobs(tiny.network, turn.prompt, turn.completion.tokens)
        taught = logprobs(teacher, tiny.format.encode(shown), turn.completion.tokens).detach()
        divergences.append((own.exp() * (own - taught)).sum(-1))
    assert_same_loss(tiny, total(tiny.network, method.parts()), torch.cat(divergences).mean())


def test_its_own_teacher_is_asked_to_repeat_a_reference_of_one_reply(admin, client, tiny):
    admin.tasks["t"] = {"hint": "a clue", "reference": [{"role": "assistant", "content": "yes"}]}
    task = read_tasks(tiny, client, ["t"], RECIPE)["t"]
    first, later = (informed_opening(task, task.opening.messages, it) for it in (True, False))
    assert [it.text for it in first[-3:]] == ["Go", "yes", "Give exactly the same reply again."]
    assert later[-1].text == "Go\n\nHint: a clue"


@pytest.mark.parametrize("method", ["sft", "distill"])
def test_a_method_that_needs_no_reward_lowers_its_loss(admin, train, events, method):
    admin.batch["method"], admin.reward = {"name": method}, lambda task, message: 0.0
    admin.openings["t"]["sampling"]["max_tokens"] = 1
    admin.tasks["t"] = {"hint": "say yes", "reference": [{"role": "assistant", "content": "yes"}]}
    train(RECIPE)
    assert admin.steps[8]["loss"] < 0.7 * admin.steps[1]["loss"]
    assert events[:-1] == [{"done": n, "total": 8, "reward": 0} for n in range(1, 9)]


@pytest.mark.parametrize("method", ["sft", "distill"])
@pytest.mark.parametrize("text", [None, "x" * 600], ids=["missing", "too long"])
def test_with_nothing_to_learn_from_it_warns(admin, train, caplog, method, text):
    admin.batch["method"], admin.reward = {"name": method}, lambda task, message: 0.0
    admin.tasks["t"] = {
        "hint": text,
        "reference": text and [{"role": "assistant", "content": text}],
    }
    weights = train(replace(RECIPE, steps=1))
    assert not any(it.any() for name, it in weights.items() if "lora_B" in name)
    assert "learned nothing" in caplog.text
    assert ("were left out" in caplog.text) == bool(text)


def test_a_teacher_may_have_another_architecture_but_not_other_tokens(
    admin, train, tiny_folder, tmp_path
):
    folder = shutil.copytree(tiny_folder, tmp_path / "teacher")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    Qwen3ForCausalLM(Qwen3Config(vocab_size=300, **sizes, **heads)).save_pretrained(folder)
    admin.batch["method"] = {"name": "distill", "teacher": str(folder)}
    train(replace(RECIPE, steps=1))
    assert admin.steps[1]["loss"] > 0

    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["more"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(CommandError, match="has other tokens"):
        train(RECIPE)


def test_an_unknown_method_is_refused(admin, train):
    admin.batch["method"] = {"name": "magic"}
    with pytest.raises(CommandError, match="unknown method 'magic'"):
        train(RECIPE)
