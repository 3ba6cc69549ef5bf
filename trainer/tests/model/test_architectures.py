"""Models of many kinds, on tiny random weights."""

import json
import random
from dataclasses import replace

import pytest
import torch
from families import FAMILIES, tokenizer_of
from gradients import gradient, plain_logprobs
from networks import ARCHITECTURES, WINDOW, save_network
from peft import PeftModel
from transformers import AutoModelForCausalLM

from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.forward import passes, prefix_cache, token_tree
from outrigger_trainer.methods.lora import add_adapter, trained_parameters
from outrigger_trainer.model_files import ADAPTER_FILES
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.sampler import Generation
from outrigger_trainer.server.adapters import Adapters
from outrigger_trainer.server.packed_weights import pack_weights

UNSHARED = {"gpt_oss", "granite_hybrid", "gemma2"}
TOOL = {
    "type": "function",
    "function": {
        "name": "look-up",
        "description": "Looks.",
        "parameters": {"type": "object", "properties": {"at": {"type": "string"}}},
    },
}
CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "c", "function": {"name": "look-up", "arguments": '{"at": "x"}'}}],
}


@pytest.fixture
def client(admin):
    return AdminClient(admin.url, "w1")


@pytest.fixture
def folder(architecture, tmp_path):
    family = architecture if architecture in FAMILIES else "qwen3"
    return save_network(architecture, tokenizer_of(family), tmp_path / "model")


def tokens(count, seed):
    return random.Random(seed).choices(range(200), k=count)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_warm_step_and_a_grpo_step_each_change_an_adapter_that_servers_take(
    admin, train, folder, architecture, tmp_path
):
    admin.batch = {"id": "b1", "model": folder, "parent": None, "tasks": ["t"]}
    messages = [{"role": "user", "content": "Look at x"}]
    admin.openings["t"] = {"messages": messages, "tools": [TOOL], "sampling": {"max_tokens": 4}}
    admin.tasks["t"] = {"reference": [CALL]}
    admin.reward = lambda task, message: len(admin.sent("env/score")) % 2
    recipe = Recipe(steps=2, group_size=2)
    both = train(recipe)
    assert ["reward" in admin.steps[it] for it in (1, 2)] == [False, True]
    admin.reward = lambda task, message: 0
    warm_only = train(recipe)
    for name in (it for it in both if "lora_B" in it):
        assert warm_only[name].any(), name
        assert not torch.equal(both[name], warm_only[name]), name

    config = json.loads(admin.files["adapter_config.json"])
    assert (config["r"], config["base_model_name_or_path"]) == (16, folder)
    assert set(config["target_modules"]) == {name.split(".")[-3] for name in both}
    assert not config["target_parameters"]
    assert 3 <= len(config["target_modules"]) <= 4
    for part in ("embed", "lm_head", "experts", "router", ".gate.", "vision", "mamba"):
        assert not [name for name in both if part in name]
    for name in ADAPTER_FILES:
        (tmp_path / name).write_bytes(admin.files[name])
    Adapters(ChatModel(folder)).load("new", tmp_path, replace=False)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_loss_and_its_gradient_are_those_of_an_unpatched_model(
    folder, architecture, tmp_path, monkeypatch
):
    monkeypatch.setattr(token_tree, "_QUERIES_PER_BLOCK", 16)
    monkeypatch.setattr(token_tree, "_FEWEST_BRANCH_QUERIES", 16)
    monkeypatch.setattr(passes, "_ROWS_PER_SOFTMAX", 7)
    model = ChatModel(folder)
    assert bool(model.why_unshared) == (architecture in UNSHARED), model.why_unshared
    adapted = add_adapter(model, Recipe(), None)
    with torch.no_grad():
        for parameter in trained_parameters(adapted).values():
            parameter += 0.02 * torch.randn_like(parameter)
    adapted.save_pretrained(tmp_path / "adapter")
    plain = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager"),
        tmp_path / "adapter",
        is_trainable=True,
    )
    shared, own, long = tokens(3 * WINDOW, 0), tokens(5, 1), tokens(2 * WINDOW, 2)
    pairs = [(shared, own), (shared, own), (shared, own[:2] + long), (shared + long, own)]
    expected = torch.cat([plain_logprobs(plain.eval(), *pair, 0.7) for pair in pairs])
    actual = model.forward_passes.logprobs(adapted.eval(), pairs, 0.7)
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=0)
    wanted = gradient(plain, expected.sum())
    assert (gradient(adapted, actual.sum()) - wanted).norm() < 1e-4 * wanted.norm()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_samples_have_an_unpatched_models_probabilities_beyond_its_window(
    folder, architecture, monkeypatch
):
    monkeypatch.setattr(prefix_cache, "_TOKENS_PER_PASS", 16)
    monkeypatch.setattr(prefix_cache, "_FEWEST_QUERIES", 1)
    model = ChatModel(folder)
    assert model.context == 4096
    plain = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    shared = tokens(3 * WINDOW, 0)
    generations = [Generation(shared + tokens(it, it), 5, n=2, seed=it) for it in (1, 7)]
    generations += [Generation(tokens(3 * WINDOW, it), 2, seed=it) for it in (2, 3)]
    model.sampler.finish(generations)
    for generation in generations:
        for reply in generation.completions:
            expected = plain_logprobs(plain, generation.prompt, reply.tokens).tolist()
            assert reply.logprobs == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("architecture", ["llama3", "gemma3", "granite"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_shared_path_that_differs_is_not_used(folder, architecture, dtype, monkeypatch):
    AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).save_pretrained(folder)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    model = ChatModel(folder, may_use_bf16=True)
    assert (model.network.dtype, model.why_unshared) == (dtype, None)
    monkeypatch.setattr(token_tree, "additive_mask", lambda it, like: like.new_zeros(it.shape))
    model = ChatModel(folder, may_use_bf16=True)
    assert "would be off" in model.why_unshared
    assert model.network.config._attn_implementation == "sdpa"


@pytest.mark.skipif(
    not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="this CPU has no bf16 kernels"
)
@pytest.mark.parametrize("architecture", ["llama3", "granite", "qwen2_moe"])
def test_packed_weights_give_the_same_logits(folder, architecture):
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    tokens = torch.arange(40)[None]
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):
                parameter.normal_()
        expected = network(tokens).logits.float()
        pack_weights(network)
        # So that a layer which still read its plain weights would show.
        network.model.layers[0].self_attn.o_proj.weight.zero_()
        actual = network(tokens).logits.float()
    assert (actual - expected).std() < 0.05 * expected.std()


@pytest.mark.parametrize("architecture", ["llama3"])
def test_a_long_shared_prefix_is_run_once_and_has_no_logits(folder, architecture):
    model = ChatModel(folder)
    rows = {}
    for name in "embed_tokens", "lm_head":
        module = next(it for key, it in model.network.named_modules() if key.endswith(name))
        module.register_forward_hook(lambda _, __, out, name=name: rows.update({name: out.size(1)}))
    pairs = [(tokens(3000, 0), [first, 1, 2]) for first in range(8)]
    assert model.forward_passes.split(pairs) == [list(range(8))]
    assert len(replace(model.forward_passes, shares_prefixes=False).split(pairs)) == 8
    model.forward_passes.logprobs(model.network, pairs)
    assert rows == {"embed_tokens": 3000 + 8 * 2, "lm_head": 1 + 8 * 2}
