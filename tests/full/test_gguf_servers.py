"""On real Ollama and llama.cpp, an adapter that outrigger delivers does what it does in PEFT."""

import contextlib
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from front_desk import Site, site_with_a_batch
from peft import LoraConfig, get_peft_model
from test_replicas import SIGNATURE, address, fetch, until
from tiny_gguf import ARCHITECTURES, TOKENS, tiny_model, write_gguf

# The name has capitals and no tag, and is not that of the weights.
SERVED = "Lab/Chat"
WEIGHTS = "lab/tiny-weights"
PROMPT = "thequickbrownfoxjumps"
GO_TEMPLATE = "{{ range .Tools }}{{ json . }}{{ end }}{{ range .Messages }}{{ .Content }}{{ end }}"
# The servers keep attention's cache in 16 bits.
TOLERANCE = 0.03


@dataclass
class Server:
    url: str
    adapters: str
    """The config's table."""
    presets: Path | None = None


@contextlib.contextmanager
def running(command, url, **environment):
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            until(lambda: fetch(f"{url}/v1/models"))
            yield
        finally:
            # Both stop their children only if they are asked to.
            process.terminate()


@contextlib.contextmanager
def ollama(folder, file):
    place = address()
    settings = {"OLLAMA_HOST": place, "HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    (folder / "Modelfile").write_text(
        f'FROM {file}\nPARAMETER num_thread 1\nTEMPLATE """{GO_TEMPLATE}"""\n'
    )
    with running(["ollama", "serve"], f"http://{place}", OLLAMA_NO_CLOUD="1", **settings):
        create = ["ollama", "create", SERVED.lower(), "--file", folder / "Modelfile"]
        subprocess.run(create, env=os.environ | settings, check=True)
        yield Server(f"http://{place}", "protocol = 'ollama'")


@contextlib.contextmanager
def llama_cpp(folder, file):
    place, presets = address(), folder / "models.ini"
    presets.write_text(
        f"; The operator's.\n[tiny]\nmodel = {file}\nalias = {SERVED}\nthreads = 1\n"
    )
    command = ["llama-server", "--models-preset", presets, "--port", place.split(":")[1]]
    with running(command, f"http://{place}", LLAMA_CACHE=str(folder / "cache")):
        yield Server(f"http://{place}", f"protocol = 'llama.cpp'\npresets = '{presets}'", presets)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A folder whose batch waits for an adapter from `collect`."""
    folder = tmp_path_factory.mktemp("exported")
    with site_with_a_batch(folder, model=SERVED) as site:
        site.run("export", "--as", "verifiers", "run")
    return folder


def site_for(server, exported, folder):
    shutil.copytree(exported, folder)
    (folder / "outrigger.toml").write_text(
        f"upstream = '{server.url}/v1'\nadmin_listen = '127.0.0.1:0'\n"
        f"train.weights = {{ '{SERVED}' = '{WEIGHTS}' }}\n[adapters]\n{server.adapters}\n"
    )
    return Site(folder, server.url)


def with_random_adapter(model, but=()):
    """On every projection but those, with a scale that is not 1."""
    names = {
        name.split(".")[-1] for name, it in model.named_modules() if isinstance(it, torch.nn.Linear)
    }
    model.name_or_path = WEIGHTS
    config = LoraConfig(
        r=4, lora_alpha=6, target_modules=sorted(names - {"lm_head", *but}), init_lora_weights=False
    )
    return get_peft_model(model, config).eval()


def register(site, adapted):
    step = site.folder / "trained/broadcasts/step_1"
    adapted.save_pretrained(step, save_embedding_layers=False)
    (step / ".finished").touch()
    return site.rows("collect", "run", "--run", "trained", "--json")[0]["id"]


def distance(url, name, model):
    """The most that the log-probability of one of the server's likeliest tokens is off by."""
    request = {"model": name, "messages": [{"role": "user", "content": PROMPT}], "max_tokens": 1}
    request |= {"temperature": 0, "logprobs": True, "top_logprobs": 8}
    reply = json.loads(fetch(f"{url}/v1/chat/completions", request))
    with torch.no_grad():
        logits = model(
            torch.tensor([[TOKENS.index(letter) for letter in PROMPT]]), use_cache=False
        ).logits
    expected = logits[0, -1].log_softmax(0)
    likeliest = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    return max(abs(it["logprob"] - expected[TOKENS.index(it["token"])].item()) for it in likeliest)


def examine(site):
    output = subprocess.run(
        stdout=subprocess.PIPE, check=False, **site.command("doctor", "--json")
    ).stdout
    checks = map(json.loads, output.splitlines())
    return {it["part"].removeprefix("upstream: "): f"{it['health']}: {it['note']}" for it in checks}


@contextlib.contextmanager
def served(start, architecture, exported, folder, layers=2):
    model, file = tiny_model(architecture, layers), folder / "model.gguf"
    write_gguf(model, architecture, file)
    with start(folder, file) as server:
        yield model, server, site_for(server, exported, folder / "site")


@pytest.mark.parametrize(
    ("start", "architecture"),
    [(llama_cpp, it) for it in ARCHITECTURES]
    + [(ollama, it) for it in ["llama", "granite", "qwen2"]],
)
def test_the_adapter_means_what_it_does_in_peft(start, architecture, exported, tmp_path):
    with served(start, architecture, exported, tmp_path) as (model, server, site):
        assert distance(server.url, SERVED, model) < TOLERANCE
        adapted = with_random_adapter(model)
        checkpoint = register(site, adapted)
        site.run("promote", checkpoint, "--force", "--now", *SIGNATURE)
        off, effect = (distance(server.url, name, adapted) for name in (checkpoint, SERVED))
        print(f"{start.__name__}, {architecture}: off by {off:.4f}; the adapter moves {effect:.2f}")
        assert off < TOLERANCE
        assert effect > 10 * TOLERANCE


@pytest.mark.parametrize("start", [ollama, llama_cpp])
def test_from_doctor_to_rollback(start, exported, tmp_path):
    with served(start, "llama", exported, tmp_path) as (model, server, site):
        presets = server.presets and server.presets.read_text()
        checks = examine(site)
        for part in ["adapters", "base weights", "chat template"]:
            assert checks[part].startswith("ok"), checks
        adapted = with_random_adapter(model)
        checkpoint = register(site, adapted)
        proxy = address()
        with running_sidecar(site, proxy):
            site.run("promote", checkpoint, "--force", "--now", *SIGNATURE)
            assert distance(f"http://{proxy}", SERVED, adapted) < TOLERANCE
            lose(server, checkpoint)
            until(lambda: distance(f"http://{proxy}", SERVED, adapted) < TOLERANCE)
            site.run("rollback", checkpoint, *SIGNATURE)
            with adapted.disable_adapter():
                assert distance(f"http://{proxy}", SERVED, adapted) < TOLERANCE
            until(lambda: "checkpoint-" not in fetch(f"{server.url}/v1/models"))
        assert presets == (server.presets and server.presets.read_text())

        (site.folder / "outrigger.toml").write_text(f"upstream = '{server.url}'")
        assert (
            f"set adapters.{server.adapters.splitlines()[0]}".replace("'", '"')
            in examine(site)["adapters"]
        )


@contextlib.contextmanager
def running_sidecar(site, place):
    with subprocess.Popen(**site.command("serve", "--listen", place)) as sidecar:
        try:
            until(lambda: fetch(f"http://{place}/v1/models"))
            until(
                lambda: json.loads((site.folder / "outrigger-data/owner.json").read_text())["url"]
            )
            yield
        finally:
            sidecar.terminate()


def lose(server, checkpoint):
    """As when the server is set up afresh."""
    if server.presets:
        server.presets.write_text(server.presets.read_text().split(f"[{checkpoint}]")[0])
        fetch(f"{server.url}/models?reload=1")
    else:
        subprocess.run(
            ["ollama", "rm", checkpoint], env=os.environ | {"OLLAMA_HOST": server.url}, check=True
        )


def refusal(site, adapted):
    promote = site.command("promote", register(site, adapted), "--force", "--now", *SIGNATURE)
    return subprocess.run(stderr=subprocess.PIPE, text=True, check=False, **promote).stderr


def test_an_architecture_for_which_ollama_takes_no_adapter_is_named(exported, tmp_path):
    with served(ollama, "qwen3", exported, tmp_path) as (model, server, site):
        assert "takes no LoRA adapters" in examine(site)["adapters"]
        assert "takes no LoRA adapters" in refusal(site, with_random_adapter(model))
        assert "checkpoint-" not in fetch(f"{server.url}/v1/models")


@pytest.mark.parametrize("left_out", [[], ["q_proj", "k_proj", "v_proj"]])
def test_ollamas_tightest_graph_has_room_only_for_an_adapter_like_the_workers(
    left_out, exported, tmp_path
):
    with served(ollama, "llama", exported, tmp_path, layers=28) as (model, server, site):
        assert "no room" not in examine(site)["adapters"]
        said = refusal(site, with_random_adapter(model, but=left_out))
        assert ("its graph has no room" in said) == (not left_out), said
        assert ("checkpoint-" in fetch(f"{server.url}/v1/models")) == bool(left_out)
