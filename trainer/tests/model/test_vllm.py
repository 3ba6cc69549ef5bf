"""Sampling through a scripted server that has vLLM's routes and the tiny model behind them."""

import threading
from dataclasses import replace
from pathlib import Path
from statistics import mean

import pytest

from fake_admin import FakeAdmin
from outrigger_trainer.admin_client import AdminClient
from outrigger_trainer.command import CommandError, Interrupted
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.sampler import Generation
from outrigger_trainer.server.adapters import Adapters

RECIPE = Recipe(steps=1, group_size=4)


class FakeVllm(FakeAdmin):
    def __init__(self, model):
        super().__init__()
        self.model, self.adapters, self.lock = model, Adapters(model), threading.Lock()
        self.spoilers = []
        """Each changes one of the next completions."""

    def answer(self, route, body):
        with self.lock:
            if scripted := self.before(route, body):
                return scripted
            if route == "/v1/completions":
                return 200, self._complete(body)
            if route == "/v1/load_lora_adapter":
                assert "load_inplace" not in body
                if body["lora_name"] in self.adapters.loaded:
                    return 400, {"error": "The lora adapter has already been loaded."}
                self.adapters.load(body["lora_name"], Path(body["lora_path"]), False)
            elif body["lora_name"] in self.adapters.loaded:
                self.adapters.unload(body["lora_name"])
            else:
                return 404, {"error": "no such adapter"}
            return 200, b"Success"

    def _complete(self, body):
        assert body["return_token_ids"]
        weights = self.adapters.weights_of(body["model"])
        self.adapters.activate(weights)
        options = {name: body[name] for name in ("max_tokens", "temperature", "seed")}
        generation = Generation(body["prompt"], weights=weights, **options)
        self.model.sampler.finish([generation])
        [it] = generation.completions
        choice = {
            "prompt_token_ids": body["prompt"],
            "token_ids": it.tokens,
            "logprobs": {"token_logprobs": it.logprobs},
            "finish_reason": it.finish_reason,
        }
        reply = {"model": body["model"], "choices": [choice]}
        if self.spoilers:
            self.spoilers.pop()(reply, choice)
        return reply


@pytest.fixture
def vllm(tiny):
    server = FakeVllm(tiny)
    yield server
    server.close()


@pytest.fixture
def client(admin, tiny_folder):
    admin.batch = {"id": "b1", "model": str(tiny_folder), "parent": None, "tasks": ["t"]}
    messages = [{"role": "user", "content": "Go"}]
    admin.openings["t"] = {"messages": messages, "sampling": {"max_tokens": 2}}
    admin.reward = lambda task, message: float((message["content"] or "")[:1].isascii())
    return AdminClient(admin.url, "w1")


def test_each_step_samples_from_its_own_weights_under_a_new_name(train, vllm, events, state):
    (state.path / "vllm" / "outrigger-step-left-behind").mkdir(parents=True)
    train(
        replace(RECIPE, steps=12, group_size=24, learning_rate=0.01, temperature=0.5),
        vllm_url=vllm.url,
    )
    rewards = [it["reward"] for it in events[:-1]]
    assert mean(rewards[-4:]) > mean(rewards[:2]) + 0.2, rewards
    names = [it["lora_name"] for it in vllm.sent("/v1/load_lora_adapter")]
    assert len(set(names)) == 12
    assert [it["model"] for it in vllm.sent("/v1/completions")[::24]] == names
    unloaded = [it["lora_name"] for it in vllm.sent("/v1/unload_lora_adapter")]
    assert unloaded == ["outrigger-step-left-behind", *names]
    assert not list(state.path.glob("vllm/*"))


def test_a_required_call_starts_with_a_tools_name(admin, train, vllm, tiny):
    admin.openings["t"] |= {
        "tools": [{"type": "function", "function": {"name": name}} for name in ("go", "up")],
        "sampling": {"max_tokens": 5, "tool_choice": "required"},
    }
    train(RECIPE, vllm_url=vllm.url + "/v1")
    requests = vllm.sent("/v1/completions")
    assert {tiny.tokenizer.decode(it["prompt"][-3:]) for it in requests} <= {"go(", "up("}
    assert [it["max_tokens"] for it in requests] == [2] * 4


@pytest.mark.parametrize(
    ("spoiler", "cause"),
    [
        (lambda reply, choice: choice.pop("token_ids"), "0 token ids for 2 logprobs"),
        (lambda reply, choice: choice["token_ids"].pop(), "1 token ids for 2 logprobs"),
        (lambda reply, choice: choice.update(prompt_token_ids=[1]), "after other tokens"),
        (lambda reply, choice: choice.update(finish_reason="abort"), "with 'abort'"),
        (lambda reply, choice: reply.update(model="older"), "from older, not this step's weights"),
    ],
)
def test_a_sample_with_missing_ids_or_stale_weights_is_left_out(
    admin, train, vllm, caplog, spoiler, cause
):
    vllm.spoilers = [spoiler]
    train(RECIPE, vllm_url=vllm.url)
    assert (admin.steps[1]["unscored"], len(admin.sent("env/step"))) == (1, 3)
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("route", "error", "message"),
    [
        ("/v1/completions", Interrupted, "no longer has the step's adapter"),
        ("/v1/load_lora_adapter", CommandError, "--enable-lora"),
    ],
)
def test_a_server_without_the_adapter_is_named(train, vllm, route, error, message):
    vllm.before = lambda asked, body: asked == route and (404, {"error": "not found"})
    with pytest.raises(error, match=message):
        train(RECIPE, vllm_url=vllm.url)


def test_a_load_whose_answer_was_lost_is_safe_to_repeat(admin, train, vllm):
    answer = vllm.answer

    def lose_the_first(route, body):
        reply = answer(route, body)
        return (None, b"") if len(vllm.requests) == 1 else reply

    vllm.answer = lose_the_first
    train(RECIPE, vllm_url=vllm.url)
    assert (len(vllm.sent("/v1/load_lora_adapter")), admin.steps[1]["unscored"]) == (2, 0)
