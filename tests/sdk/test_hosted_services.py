"""A task recorded through each official SDK is rolled out against a mock of its service."""

import contextlib
import json
import subprocess
import threading
import time
from http.server import ThreadingHTTPServer

import anthropic
import openai
import pytest
import strict_services as services
from sidecar import PATIENCE, Sidecar
from strict_services import AGENTS_KEY, CALLS, MODEL, OPERATORS_KEY, RESULTS, WEATHER

from conftest import BINARY, two_free_addresses

SYSTEM = "You run a flat."
SAID = ["Heat my flat in Zürich to what it is outside.", "Lovely, thank you"]
FUNCTIONS = [
    {"name": name, "parameters": {"type": "object", "properties": {key: {"type": "string"}}}}
    for name, (key,) in CALLS
]


def through_chat(client, model=MODEL):
    tools = [{"type": "function", "function": it} for it in FUNCTIONS]
    history = [{"role": "system", "content": SYSTEM}]
    for text in SAID:
        history.append({"role": "user", "content": text})
        while history[-1]["role"] != "assistant":
            reply = client.chat.completions.create(model=model, messages=history, tools=tools)
            history.append(reply.choices[0].message.model_dump(exclude_none=True))
            for call in history[-1].get("tool_calls", []):
                result = RESULTS[call["function"]["name"]]
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def chat_at(path):
    return lambda url: through_chat(openai.OpenAI(base_url=url + path, api_key=AGENTS_KEY))


def through_azure(url):
    version = services.AZURE_VERSION
    client = openai.AzureOpenAI(azure_endpoint=url, api_key=AGENTS_KEY, api_version=version)
    through_chat(client, services.DEPLOYMENT)


def through_responses(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=AGENTS_KEY)
    tools = [{"type": "function", **it} for it in FUNCTIONS]
    tools.append({"type": "mcp", "server_label": "flat", "server_url": "https://flat.example"})
    settings = {"instructions": SYSTEM, "tools": tools, "reasoning": {"effort": "low"}}
    history = []
    for text in SAID:
        history.append({"role": "user", "content": text})
        while history[-1].get("role") != "assistant":
            reply = client.responses.create(model=MODEL, input=history, store=False, **settings)
            history += [item.model_dump(exclude_none=True) for item in reply.output]
            if (last := history[-1])["type"] == "function_call":
                result = {"call_id": last["call_id"], "output": RESULTS[last["name"]]}
                history.append({"type": "function_call_output", **result})


def through_messages(url, headers=None):
    client = anthropic.Anthropic(base_url=url, api_key=AGENTS_KEY, default_headers=headers)
    tools = [{"name": it["name"], "input_schema": it["parameters"]} for it in FUNCTIONS]
    thinking = {"type": "enabled", "budget_tokens": 1024}
    settings = {"system": SYSTEM, "tools": tools, "thinking": thinking, "max_tokens": 2000}
    history = []
    for text in SAID:
        history.append({"role": "user", "content": text})
        while history[-1]["role"] != "assistant":
            reply = client.messages.create(model=MODEL, messages=history, **settings)
            history.append({"role": "assistant", "content": reply.content})
            if (last := reply.content[-1]).type == "tool_use":
                result = {"tool_use_id": last.id, "content": RESULTS[last.name]}
                history.append({"role": "user", "content": [{"type": "tool_result", **result}]})


class Operator:
    def __init__(self, folder, service):
        self.folder = folder
        self.accepted = service.accepted
        self.url = f"http://127.0.0.1:{service.server_port}"
        self.place = {"cwd": folder, "env": {"KEY": OPERATORS_KEY}}

    def configure(self, more=""):
        (self.folder / "outrigger.toml").write_text(
            f"upstream = '{self.url}'\nrollouts.api_key_env = 'KEY'\nepisodes.quiet = '1s'\n"
            f"train.method = 'prompt'\nsandboxes.own.url = '{self.url}/sandbox'\n{more}"
        )

    def run(self, *arguments):
        command = [BINARY, *arguments, "--config", "outrigger.toml"]
        done = subprocess.run(command, **self.place, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def serve(self, agent):
        listen, admin = two_free_addresses()
        command = [BINARY, "serve", "--config", "outrigger.toml"]
        command += ["--listen", listen, "--admin-listen", admin]
        with subprocess.Popen(command, **self.place) as process:
            try:
                data = self.folder / "outrigger-data"
                Sidecar(f"http://{listen}", f"http://{admin}", data).wait_for("/readyz")
                agent(f"http://{listen}")
            finally:
                process.terminate()
                process.wait(PATIENCE)

    def record(self, agent):
        self.serve(agent)
        time.sleep(1.1)  # The episode goes quiet.
        self.run("run", "mine")
        self.run("run", "synthesize")

    def rewards(self, *flags):
        evaluation = self.run("eval", *flags, "--set", "all", "--rollouts", "2", "--json")
        return [task["rewards"] for task in json.loads(evaluation)["tasks"]]


@contextlib.contextmanager
def operator_of(service, folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), services.Handler) as server:
        server.service, server.accepted = service, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Operator(folder, server)
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("service", "agent", "sent_back"),
    [
        pytest.param(services.openai, chat_at("/v1"), WEATHER, id="openai-chat"),
        pytest.param(services.openai, through_responses, "encrypted_content", id="responses"),
        pytest.param(services.azure, through_azure, WEATHER, id="azure"),
        pytest.param(services.anthropic, through_messages, "signature", id="anthropic"),
        pytest.param(
            services.anthropic_by_x_api_key,
            lambda url: through_messages(url, {"x-api-key": AGENTS_KEY}),
            "signature",
            id="x-api-key",
        ),
        pytest.param(services.gemini, chat_at("/v1beta/openai"), "thought_signature", id="gemini"),
        pytest.param(services.groq, chat_at("/openai/v1"), "Let me think.", id="groq"),
    ],
)
def test_a_task_is_played_to_its_end_as_the_agent_would(service, agent, sent_back, tmp_path):
    with operator_of(service, tmp_path) as operator:
        operator.configure()
        operator.record(agent)
        assert operator.rewards() == [[[1, 1]]]
        assert sent_back in json.dumps(operator.accepted[-1])
        assert "flat.example" not in json.dumps(operator.accepted), "the provider would call it"
        assert "takes a tool" in operator.run("doctor")


@pytest.mark.parametrize("placement", ["turns", "note-before", "note-after"])
@pytest.mark.parametrize(
    ("service", "agent"),
    [
        pytest.param(services.openai, chat_at("/v1"), id="openai-chat"),
        pytest.param(services.openai, through_responses, id="responses"),
        pytest.param(services.anthropic, through_messages, id="anthropic"),
        pytest.param(services.groq, chat_at("/openai/v1"), id="groq"),
    ],
)
def test_a_service_takes_a_live_call_with_examples(service, agent, placement, tmp_path):
    sent, taken = [], []

    def watched(url, headers, request):
        sent.append(request)
        reply = service(url, headers, request)
        taken.append(request)
        return reply

    function = {"name": "get_weather", "arguments": json.dumps({"city": "Alder"})}
    reply = {"role": "assistant", "tool_calls": [{"id": "", "function": function}]}
    example = {"request": "Heat my flat in Alder", "reply": reply}
    entry = {"source": 0, "key": "heat my flat", "kind": "", "is_anchor": False, "example": example}
    form = {"placement": placement, "count": 1, "least_likeness": 0, "least_lead": 0}
    form["near_anchors"] = True
    checkpoint = "checkpoint-" + "0" * 32
    examples = {checkpoint: {"form": form, "entries": [entry]}}
    route = {"agent": "default", "model": MODEL, "checkpoint": checkpoint, "examples": examples}
    with operator_of(watched, tmp_path) as operator:
        operator.configure()
        operator.serve(lambda _: None)
        (tmp_path / "outrigger-data/routing.json").write_text(json.dumps([route]))
        operator.serve(agent)
    assert taken == sent
    assert "Heat my flat in Alder" in json.dumps(taken[0])


def test_a_router_whose_providers_want_opposite_things_is_given_up_on(tmp_path):
    refused = []

    def router(url, headers, request):
        has_calls = any("tool_calls" in message for message in request["messages"])
        if OPERATORS_KEY not in str(headers) or not has_calls:
            return services.gemini(url, headers, request)
        refused.append(request)
        services.require(len(refused) < 200, "Too many tries", 403)
        services.require("extra_content" in json.dumps(request), "No thought_signature")
        raise services.RefusalError("'extra_content' is unsupported")

    with operator_of(router, tmp_path) as operator:
        operator.configure()
        operator.record(chat_at("/v1beta/openai"))
        command = [BINARY, "eval", "--set", "all", "--rollouts", "1", "--config", "outrigger.toml"]
        subprocess.run(command, **operator.place, capture_output=True, check=False)
        assert 2 < len(refused) < 100


@pytest.mark.parametrize(
    ("service", "protocol", "settings", "sent"),
    [
        (services.openai, "openai", "", {"max_completion_tokens": 16_256}),
        (
            services.openai,
            "responses",
            "reasoning_effort = 'high'\nextra_body.reasoning.summary = 'auto'",
            {"reasoning": {"effort": "high", "summary": "auto"}, "max_output_tokens": 16_256},
        ),
        (services.anthropic, "anthropic", "reasoning_tokens = 2000", {"max_tokens": 2256}),
    ],
)
def test_a_named_model_that_reasons_has_room_to_answer(service, protocol, settings, sent, tmp_path):
    with operator_of(service, tmp_path) as operator:
        table = f"url = '{operator.url}'\nprotocol = '{protocol}'\nmodel = 'm'\napi_key_env = 'KEY'"
        operator.configure(f"[models.big]\n{table}\n{settings}")
        operator.record(through_messages if protocol == "anthropic" else through_responses)
        operator.run("doctor")
        answered = [it for it in operator.accepted if it["model"] == "m"][-1]
        assert {key: answered[key] for key in sent} == sent
        if protocol != "openai":
            assert operator.rewards("big") == [[[1, 1]]]
