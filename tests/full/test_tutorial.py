"""The commands of docs/tutorial.md, as they are written, take a real model to a promotion.

The page's output must be cut from theirs, but for ids and figures. `pytest -s` shows it whole.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tutorial_agent as agent
from openai import OpenAI
from test_replicas import fetch, until

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]
PAGE = (REPOSITORY / "docs/tutorial.md").read_text()
MODEL_PORT, PROXY_PORT, ADMIN_PORT = 11434, 7410, 7411
GATES = ["sanity", "improvement", "harm", "behaviour", "audit"]


def lines_in_blocks(language):
    blocks = re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return [line for block in blocks for line in block.splitlines()]


def without_figures(text):
    """Ids differ from run to run, and a model's scores from processor to processor."""
    return re.sub(r"-[0-9a-f]{32}|-?\d+(\.\d+)?", "N", text)


def is_cut_from(output, line):
    """The page has … where it leaves words out."""
    pieces = without_figures(line).split("…")
    return re.search(".*".join(map(re.escape, pieces)), without_figures(output))


class Terminal:
    """A new user's shell, with no Rust and no settings of outrigger's."""

    def __init__(self, folder):
        self.folder = folder
        paths = [it for it in os.get_exec_path() if not shutil.which("cargo", path=it)]
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("OUTRIGGER_", "OPENAI_", "OLLAMA_", "OTEL_", "PYTHONPATH"))
        }
        self.environment |= {
            "PATH": os.pathsep.join(
                [str(folder / "bin"), str(Path(sys.executable).parent), *paths]
            ),
            "PIPX_HOME": str(folder / "pipx"),
            "PIPX_BIN_DIR": str(folder / "bin"),
            "PIPX_MAN_DIR": str(folder / "man"),
            "USER": "on-call",
        }

    def run(self, command):
        """Gives the standard output."""
        began = time.monotonic()
        done = subprocess.run(
            stdout=subprocess.PIPE, text=True, timeout=1200, **self.shell(command)
        )
        print(f"$ {command}  # {time.monotonic() - began:.0f} s\n{done.stdout}", flush=True)
        done.check_returncode()
        return done.stdout

    def rows(self, command):
        output = subprocess.check_output(text=True, **self.shell(f"{command} --json"))
        return [json.loads(line) for line in output.splitlines()]

    @contextlib.contextmanager
    def serving(self, command, port, **options):
        with subprocess.Popen(start_new_session=True, **self.shell(command), **options) as server:
            try:
                until(lambda: fetch(f"http://127.0.0.1:{port}/v1/models"))
                yield
            finally:
                os.killpg(server.pid, signal.SIGTERM)

    def shell(self, command):
        return {"args": command, "shell": True, "cwd": self.folder, "env": self.environment}


@pytest.fixture
def terminal(tmp_path):
    """In a folder with what the reader starts from: the wheel, and an agent."""
    for port in MODEL_PORT, PROXY_PORT, ADMIN_PORT:
        # The page names its ports, so this fails rather than talk to somebody's own server.
        socket.create_server(("127.0.0.1", port)).close()
    build = ["maturin", "build", "--release", "--config", ".cargo/quick.toml", "--out", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    shutil.copy(agent.__file__, tmp_path / "agent.py")
    return Terminal(tmp_path)


@pytest.fixture
def ollama(terminal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    (folder / "model.gguf").symlink_to(os.environ["TUTORIAL_GGUF"])
    shutil.copy(HERE / "granite.Modelfile", folder / "Modelfile")
    own = Terminal(folder)
    own.environment |= {
        "HOME": str(folder),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NUM_PARALLEL": "4",
        "OLLAMA_CONTEXT_LENGTH": "4096",
    }
    with (
        (folder / "log").open("w") as log,
        own.serving("ollama serve", MODEL_PORT, stdout=log, stderr=log),
    ):
        subprocess.run(stderr=log, check=True, **own.shell(f"ollama create {agent.MODEL}"))
        yield
    # It holds a copy of the weights, and pytest keeps its folders.
    shutil.rmtree(folder / ".ollama")


def share_right(port, requests):
    client = OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")
    right = agent.right_at_once(client, requests, users_react=False)
    print(f"port {port}: {right} of {len(requests)} new requests go to the right team")
    return right / len(requests)


def test_there_are_at_most_five_commands_and_none_loosens_a_gate():
    commands = lines_in_blocks("sh")
    assert 0 < len(commands) <= 5
    for command in commands:
        assert not re.search(r"[;&|`]|\$\(", command), "that is more than one command"
        assert not re.search("--force|--config|OUTRIGGER_", command)


@pytest.mark.usefixtures("ollama")
def test_the_commands_lead_to_a_live_checkpoint_that_answers_better(terminal):
    install, serve, *others = lines_in_blocks("sh")
    # Past the proxy, so that nothing is learnt from these.
    familiar_before = share_right(MODEL_PORT, agent.familiar_requests())
    unfamiliar_before = share_right(MODEL_PORT, agent.unfamiliar_requests())
    outputs = [terminal.run(install)]
    log = terminal.folder / "serve.log"
    with log.open("w") as file, terminal.serving(serve, PROXY_PORT, stderr=file):
        outputs += map(terminal.run, others)

        [checkpoint] = terminal.rows("outrigger checkpoints")
        [verdict] = terminal.rows("outrigger verdicts")
        [release] = terminal.rows("outrigger releases")
        [status] = terminal.rows("outrigger status")
        assert checkpoint["examples"]["kept"] > 0
        assert (verdict["candidate"], verdict["verdict"]) == (checkpoint["id"], "promote")
        outcomes = {gate["gate"]: gate["outcome"] for gate in verdict["gates"]}
        assert outcomes == dict.fromkeys(GATES, "passed")
        assert (release["step"], release["forced"]) == ("live", False)
        assert [route["checkpoint"] for route in status["live"]] == [checkpoint["id"]]
        assert share_right(PROXY_PORT, agent.familiar_requests()) >= familiar_before + 0.2
        # Few of these are like enough to an example to be given one.
        assert share_right(PROXY_PORT, agent.unfamiliar_requests()) >= unfamiliar_before

    output = "".join([*outputs, log.read_text()])
    assert [line for line in lines_in_blocks("text") if not is_cut_from(output, line)] == []
