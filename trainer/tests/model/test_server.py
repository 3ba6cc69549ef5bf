import json
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
import torch
from families import EXAMPLE_TEMPLATE, GRANITE
from safetensors.torch import load_file, save_file

from outrigger_trainer.chat_request import ChatRequest

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("go", "got", "up")]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Server:
    def __init__(self, start, model, *flags):
        self.model = str(model)
        self.process = start("serve", "--model", model, "--port", 0, *flags)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.url = json.loads(line)["url"] + "/v1"
        self.client = openai.OpenAI(base_url=self.url, api_key="none", max_retries=0)

    def chat(self, **options):
        defaults = {"model": self.model, "messages": HELLO, "max_tokens": 12, "temperature": 0}
        return self.client.chat.completions.create(**defaults | options)

    def text(self, **options):
        return self.chat(**options).choices[0].message.content

    def logprobs(self, **options):
        entries = self.chat(logprobs=True, **options).choices[0].logprobs.content
        return [entry.logprob for entry in entries]

    def post(self, route, **body):
        return httpx2.post(f"{self.url}/{route}", json=body, timeout=60)

    def load(self, name, folder, **options):
        return self.post(
            "load_lora_adapter", lora_name=name, lora_path=str(folder), **options
        ).status_code

    def unload(self, name):
        return self.post("unload_lora_adapter", lora_name=name).status_code


@pytest.fixture(scope="module")
def server(start, tiny_folder):
    return Server(start, tiny_folder)


@pytest.fixture
def plain_reply(tiny):
    def reply(network):
        prompt = tiny.tokenizer.apply_chat_template(
            HELLO, add_generation_prompt=True, return_tensors="pt"
        )["input_ids"]
        tokens = network.generate(input_ids=prompt, max_new_tokens=12, do_sample=False)
        return tiny.tokenizer.decode(tokens[0, prompt.size(1) :], skip_special_tokens=True)

    return reply


def test_a_stream_carries_the_same_choices_and_usage(server):
    options = {"n": 3, "temperature": 1, "seed": 4}
    whole = server.chat(**options)
    chunks = list(server.chat(**options, stream=True, stream_options={"include_usage": True}))
    assert len({choice.message.content for choice in whole.choices}) == 3
    for choice in whole.choices:
        parts = [c for chunk in chunks for c in chunk.choices if c.index == choice.index]
        assert len(parts) > 2
        assert "".join(part.delta.content or "" for part in parts) == choice.message.content
        assert parts[-1].finish_reason == choice.finish_reason
    assert chunks[-1].usage == whole.usage
    assert whole.usage.prompt_tokens == len("user: Hello") + 1 + len("assistant: ")


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0, "top_logprobs": 0},
        {"temperature": 1.7, "top_p": 0.6, "seed": 1},
        {"tools": TOOLS, "tool_choice": "required"},
    ],
)
def test_logprobs_are_the_models_own_however_it_is_sampled(server, tiny, options):
    [choice] = server.chat(logprobs=True, **options).choices
    entries = choice.logprobs.content
    ids = {tiny.format.token_bytes(token): token for token in range(len(tiny.tokenizer))}
    tokens = [ids[bytes(entry.bytes)] for entry in entries]
    prompt = tiny.prepare(ChatRequest(model="tiny", messages=HELLO, **options)).prompt
    logits = tiny.network(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
    expected = logits.log_softmax(-1)[range(len(tokens)), tokens].tolist()
    assert [entry.logprob for entry in entries] == pytest.approx(expected, abs=1e-4)
    assert all(entry.top_logprobs == [] for entry in entries)
    assert b"".join(bytes(it.bytes) for it in entries).decode(errors="replace") == (
        choice.message.content
    )
    [unasked] = server.chat(**options).choices
    assert (unasked.logprobs, unasked.message) == (None, choice.message)


@pytest.mark.parametrize("options", [{}, {"tools": TOOLS, "tool_choice": "required"}])
def test_a_stream_carries_each_tokens_logprob_once(server, options):
    options = {"logprobs": True, "n": 3, "temperature": 1, "seed": 4, **options}
    parts = [part for chunk in server.chat(**options, stream=True) for part in chunk.choices]
    for choice in server.chat(**options).choices:
        own = [part.logprobs for part in parts if part.index == choice.index and part.logprobs]
        streamed, whole = [it for part in own for it in part.content], choice.logprobs.content
        assert [it.bytes for it in streamed] == [it.bytes for it in whole]
        expected = pytest.approx([it.logprob for it in whole], abs=1e-4)
        assert [it.logprob for it in streamed] == expected


def test_logprobs_tell_a_trained_adapter_from_a_fresh_one(server, make_adapter):
    folder, adapted = make_adapter(6, fresh=True)
    assert server.load("fresh", folder) == 200
    tokens = torch.arange(1, 20)[None]
    adapted(input_ids=tokens, labels=tokens).loss.backward()
    torch.optim.Adam(adapted.parameters(), lr=1e-3).step()
    adapted.save_pretrained(folder)
    assert server.load("trained", folder) == 200

    base = pytest.approx(server.logprobs(), abs=1e-4)
    assert server.logprobs(model="fresh") == base
    assert server.logprobs(model="trained") != base


def test_a_diverged_adapters_logprobs_are_still_numbers(server, make_adapter):
    folder, _ = make_adapter(7)
    file = folder / "adapter_model.safetensors"
    save_file({name: tensor * torch.nan for name, tensor in load_file(file).items()}, file)
    assert server.load("diverged", folder) == 200
    base = pytest.approx(server.logprobs(), abs=1e-4)
    assert set(server.logprobs(model="diverged")) == {-9999}
    assert server.unload("diverged") == 200
    assert server.logprobs() == base


def test_concurrent_requests_each_get_their_own_weights(server, tiny, make_adapter, plain_reply):
    expected = {server.model: plain_reply(tiny.network)}
    for name, seed, targets in [
        ("v1.0", 1, ["q_proj", "up_proj"]),
        ("v2.0", 2, ["up_proj", "o_proj"]),
    ]:
        folder, adapted = make_adapter(seed, targets)
        assert server.load(name, folder) == 200
        expected[name] = plain_reply(adapted)
    assert len(set(expected.values())) == 3
    names = list(expected) * 8
    with ThreadPoolExecutor(len(names)) as pool:
        replies = list(pool.map(lambda name: server.text(model=name), names))
    assert replies == [expected[name] for name in names]


def test_an_adapters_life_follows_vllms_statuses(server, make_adapter, plain_reply):
    (first, _), (second, second_model) = make_adapter(3), make_adapter(4)
    base = server.text()
    assert server.load("live", first / "missing") == 404
    assert server.load(server.model, first) == 400
    assert server.load("live", first) == 200
    assert server.load("live", second) == 400
    assert {card.id: card.parent for card in server.client.models.list()}["live"] == server.model
    before = server.text(model="live")
    assert server.load("live", second, load_inplace=True) == 200
    assert before != server.text(model="live") == plain_reply(second_model)
    assert (server.unload("live"), server.unload("live")) == (200, 404)
    with pytest.raises(openai.NotFoundError):
        server.text(model="live")
    assert server.text() == base


def test_a_stream_outlasts_its_adapters_unloading(server, make_adapter):
    folder, _ = make_adapter(7)
    assert server.load("leaving", folder) == 200
    whole = server.text(model="leaving", max_tokens=60)
    stream = server.chat(model="leaving", max_tokens=60, stream=True)
    assert server.unload("leaving") == 200
    assert "".join(it.choices[0].delta.content or "" for it in stream if it.choices) == whole


def test_a_broken_adapter_is_refused_and_harms_nothing(server, tiny, make_adapter):
    folder, _ = make_adapter(5)
    save_file({"other": torch.zeros(1)}, folder / "adapter_model.safetensors")
    assert server.load("broken", folder) == 400
    (folder / "adapter_model.safetensors").write_bytes(b"cut short")
    assert server.load("broken", folder) == 400
    assert "broken" not in [card.id for card in server.client.models.list()]
    assert server.chat(
        messages=[{"role": "user", "content": "Still there?"}]
    ).usage.completion_tokens


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"messages": []}, "messages"),
        ({"n": 33}, "n:"),
        ({"max_completion_tokens": 600}, "exceed the context"),
        ({"n": 32, "max_tokens": 450}, "exceed the cache"),
        ({"tool_choice": "required"}, "needs tools"),
        ({"tool_choice": {"type": "function", "function": {"name": "f"}}}, "not among the tools"),
        ({"stop": ["\n"]}, "not supported"),
        ({"logprobs": True, "top_logprobs": 1}, "top_logprobs.*not supported"),
    ],
)
def test_a_request_beyond_the_limits_is_told_why(server, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        server.chat(**options)


def test_a_required_tool_call_starts_with_the_name_of_a_tool(server):
    reply = server.chat(
        tools=TOOLS, tool_choice="required", n=32, temperature=2, seed=0, max_tokens=4
    )
    texts = [c.message.content or c.message.tool_calls[0].function.name for c in reply.choices]
    assert {text.split("(")[0] for text in texts} == {"go", "got", "up"}


def test_a_named_tool_choice_starts_a_call_to_that_tool(server):
    named = {"type": "function", "function": {"name": "got"}}
    assert server.text(tools=TOOLS, tool_choice=named, max_tokens=4) == "got("


def test_a_template_file_that_is_missing_gets_one_line(server, start, tmp_path):
    process = start("serve", "--model", server.model, "--chat-template", tmp_path / "none.jinja")
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout, stderr.count("\n")) == (1, "", 1)
    assert "fix --chat-template" in stderr


def test_a_huge_body_is_refused(server):
    assert server.post("chat/completions", model="x" * (1 << 20)).status_code == 413


def test_an_abandoned_stream_leaves_the_server_working(server):
    expected = server.text()
    with server.chat(stream=True, max_tokens=400) as stream:
        next(stream)
    assert server.text() == expected


def test_a_taken_port_gets_one_line(server, start):
    second = start("serve", "--model", server.model, "--port", httpx2.URL(server.url).port)
    stdout, stderr = second.communicate(timeout=60)
    assert (second.returncode, stdout, stderr.count("\n")) == (1, "", 1)
    assert "another --port" in stderr


def test_the_real_model_calls_a_tool_and_the_server_stops_on_ctrl_c(start):
    real = Server(start, REAL_MODEL, "--chat-template", EXAMPLE_TEMPLATE)
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    messages = []
    for city in ("Rome", "Lima"):
        function = {"name": "get_weather", "arguments": json.dumps({"city": city})}
        messages += [
            {"role": "user", "content": f"Weather in {city}?"},
            {
                "role": "assistant",
                "tool_calls": [{"id": city, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": city, "content": "Sunny"},
        ]
    options = {
        "messages": [*messages, {"role": "user", "content": "Weather in Oslo?"}],
        "tools": [
            {"type": "function", "function": {"name": "get_weather", "parameters": parameters}}
        ],
    }

    [choice] = real.chat(**options).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "get_weather")
    assert json.loads(call.function.arguments) == {"city": "Oslo"}

    scored = real.chat(**options, logprobs=True)
    tokens = [entry.token for entry in scored.choices[0].logprobs.content]
    assert "".join(tokens) == 'get_weather(city="Oslo")<|im_end|>'
    assert len(tokens) == scored.usage.completion_tokens

    deltas = [chunk.choices[0].delta for chunk in real.chat(**options, stream=True)]
    assert not any(delta.content for delta in deltas)
    assert deltas[-1].tool_calls[0].function.arguments == call.function.arguments

    barred = real.chat(**options, tool_choice="none").choices[0].message
    assert barred.tool_calls is None
    assert not barred.content.startswith("get_weather")

    real.process.send_signal(signal.SIGINT)
    assert real.process.communicate(timeout=60) == ("", "")


def test_a_model_trained_for_tools_calls_one_in_its_own_format(start):
    real = Server(start, GRANITE)
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    function = {"name": "get_weather", "description": "The weather.", "parameters": parameters}
    options = {
        "messages": [{"role": "user", "content": "What is the weather in Oslo?"}],
        "tools": [{"type": "function", "function": function}],
        "max_tokens": 40,
    }
    *early, last = [chunk.choices[0] for chunk in real.chat(**options, stream=True)]
    real.process.kill()
    assert not any(choice.delta.content for choice in early)
    [call] = last.delta.tool_calls
    assert (last.finish_reason, call.function.name) == ("tool_calls", "get_weather")
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
