"""What the fleet's benchmark and the soak share: processes that can be killed, and an agent."""

import contextlib
import http.client
import json
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from rig import HOST, Json, authorization, free_port

PATIENCE = 180


def until(what: str, condition: Callable[[], object], pause: float = 0.02) -> float:
    """Gives the seconds that it took. A server that does not answer is asked again."""
    started = time.monotonic()
    while time.monotonic() - started < PATIENCE:
        with contextlib.suppress(OSError):
            if condition():
                return time.monotonic() - started
        time.sleep(pause)
    sys.exit(f"timed out waiting for {what}")


@dataclass
class Process:
    command: list[str]
    environment: dict[str, str]
    log: Path
    running: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.running = subprocess.Popen(
                self.command, env=self.environment, stdout=log, stderr=log
            )

    def kill(self) -> None:
        if self.running:
            self.running.kill()
            self.running.wait()

    def memory_mb(self) -> float:
        assert self.running
        status = Path(f"/proc/{self.running.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


class Node(Process):
    """An `outrigger serve` that keeps its folder and its ports over a kill."""

    def __init__(self, binary: str, folder: Path, config: str, environment: dict[str, str]) -> None:
        folder.mkdir()
        self.port, self.admin, self.data = free_port(), f"{HOST}:{free_port()}", folder / "data"
        places = f'listen = "{HOST}:{self.port}"\nadmin_listen = "{self.admin}"\n'
        (folder / "outrigger.toml").write_text(places + config)
        flags = [f"--data-dir={self.data}", f"--config={folder / 'outrigger.toml'}"]
        super().__init__([binary, "serve", *flags], environment, folder / "log")

    def start(self) -> None:
        super().start()
        until(f"{self.data} to open", lambda: self.metric("store_open"))

    def read(self, path: str, body: bytes | None = None, kind: str = "application/json") -> bytes:
        headers = {"content-type": kind, **authorization(self.data)}
        request = urllib.request.Request(f"http://{self.admin}{path}", body, headers)
        with urllib.request.urlopen(request) as response:
            return bytes(response.read())

    def ask(self, route: str, body: Json | None = None) -> Any:
        content = None if body is None else json.dumps(body).encode()
        return json.loads(self.read(f"/api/v1/{route}", content))

    def listed(self, noun: str) -> Iterator[Json]:
        after = ""
        while after is not None:
            page = self.ask(f"{noun}?after={after}")
            yield from page["items"]
            after = page["next"]

    def metric(self, name: str) -> float:
        lines = self.read("/metrics").decode().splitlines()
        return sum(float(it.split()[-1]) for it in lines if it.startswith(f"outrigger_{name}"))

    def call(self, request: Json, reply: Json) -> tuple[str, str]:
        """Gives the call's id, and the model that the upstream was asked for."""
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port)) as connection:
            headers = {"x-reply": json.dumps(reply)}
            connection.request("POST", "/v1/chat/completions", json.dumps(request), headers)
            response = connection.getresponse()
            answer = json.load(response)
        assert response.status == 200, answer
        return response.headers["x-outrigger-call"], answer["model"]


@contextlib.contextmanager
def scripted_server(usual_reply: Json) -> Iterator[str]:
    """It takes any adapter, and answers with the reply in a request's header if there is one."""
    adapters: set[str] = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.answer({"data": [{"id": it} for it in ("agent", *adapters)]})

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            with contextlib.suppress(ValueError):  # A sidecar was killed as it sent this.
                request = json.loads(body)
                if "lora_name" in request:
                    change = adapters.discard if "unload" in self.path else adapters.add
                    change(request["lora_name"])
                reply = json.loads(self.headers["x-reply"] or "null") or usual_reply
                self.answer({**reply, "model": request.get("model")})

        def answer(self, body: Json) -> None:
            with contextlib.suppress(ConnectionError):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{HOST}:{server.server_port}"
        server.shutdown()
