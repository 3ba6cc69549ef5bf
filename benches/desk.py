"""What the benchmarks on the real model share: its server, a sidecar, and the example agent."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labelled import Commands
from rig import HOST, Json, free_port

ROOT = Path(__file__).resolve().parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RULES = ROOT / "examples/support-desk/support_desk/rules.toml"
TEMPLATE = ROOT / "examples/support-desk/support_desk/chat_template.jinja"
PACKAGES = os.pathsep.join(str(ROOT / it) for it in ("trainer", "examples/support-desk"))


@contextlib.contextmanager
def running(python: str, module: str, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs one of the project's Python commands until the block ends."""
    command, environment = [python, "-m", module, *flags], {**os.environ, "PYTHONPATH": PACKAGES}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def server(python: str, module: str, *flags: str) -> Iterator[str]:
    """Runs one of the project's Python servers, and gives its URL."""
    with running(python, module, *flags) as process:
        assert process.stdout
        ready = process.stdout.readline() or sys.exit(f"{module} did not start; check --python")
        yield json.loads(ready)["url"]


def model_server(
    python: str, model: str = MODEL, template: Path | None = TEMPLATE
) -> contextlib.AbstractContextManager[str]:
    """The local server. With no `template` it uses the model's own."""
    flags = [f"--chat-template={template}"] if template else []
    return server(python, "outrigger_trainer.serve", f"--model={model}", "--port=0", *flags)


@dataclass
class Operator(Commands):
    """The command line, and the two addresses of its folder's sidecar."""

    proxy: str = ""
    admin: str = ""

    def get(self, path: str) -> Any:
        headers = {"authorization": f"Bearer {os.environ['OUTRIGGER_TOKEN']}"}
        request = urllib.request.Request(f"{self.admin}/api/v1/{path}", headers=headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def jobs(self, *names: str) -> None:
        for name in names:
            print(self.run("run", name).decode().strip(), file=sys.stderr)


@dataclass
class Desk:
    binary: str
    python: str
    upstream: str

    @contextlib.contextmanager
    def serve(self, folder: Path, config: str) -> Iterator[Operator]:
        proxy, admin = (f"{HOST}:{free_port()}" for _ in range(2))
        places = f'upstream = "{self.upstream}"\nlisten = "{proxy}"\nadmin_listen = "{admin}"\n'
        config = f"{places}train.chat_template = {json.dumps(str(TEMPLATE))}\n{config}"
        file = folder / "outrigger.toml"
        file.write_text(config)
        command = [self.binary, "serve", f"--data-dir={folder / 'data'}", f"--config={file}"]
        with subprocess.Popen(command, env={"OUTRIGGER_LOG": "warn", **os.environ}) as process:
            try:
                wait_until_ready(process, f"http://{admin}")
                # For `Operator.get`, and for the workers that are started meanwhile.
                os.environ["OUTRIGGER_TOKEN"] = (folder / "data/token").read_text()
                yield Operator(self.binary, folder, config, f"http://{proxy}", f"http://{admin}")
            finally:
                process.terminate()

    def events(self, module: str, *flags: str) -> list[Json]:
        """Runs one of the project's Python commands, and gives what it printed."""
        return self.printed("-m", module, *flags)

    def printed(self, *arguments: str) -> list[Json]:
        command = [self.python, *arguments]
        output = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": PACKAGES})
        return [json.loads(line) for line in output.splitlines()]

    def counts(
        self, url: str, count: int, seed: int, *flags: str, model: str = MODEL
    ) -> dict[str, int]:
        """Runs the agent, and gives what its database shows."""
        with tempfile.TemporaryDirectory() as scratch:
            flags += (f"--base-url={url}/v1", f"--model={model}", f"--db={scratch}/orders.sqlite")
            return self.events("support_desk", f"--customers={count}", f"--seed={seed}", *flags)[-1]

    def customers(self, url: str, count: int, seed: int, *flags: str, model: str = MODEL) -> float:
        """The share of them that is served."""
        return self.counts(url, count, seed, *flags, model=model)["succeeded"] / count


def wait_until_ready(process: subprocess.Popen[bytes], admin: str) -> None:
    while process.poll() is None:
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{admin}/readyz"):
            return
        time.sleep(0.1)
    sys.exit("the sidecar did not start")
