"""A sidecar with a batch of two-turn tasks, and a scripted model, for the tests of exports."""

import contextlib
import json
import os
import subprocess
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BINARY = (
    os.environ.get("OUTRIGGER_BINARY") or Path(__file__).parents[2] / "target/release/outrigger"
)
MODEL = "Qwen/Qwen3-0.6B"
TEMPLATE = Path(__file__).parents[2] / "examples/support-desk/support_desk/chat_template.jinja"
TOOLS = ["find_guest", "lock", "warm", "call_taxi"]
PATIENCE = 120


def call(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    calls = [{"id": "1", "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(text):
    return {"role": "tool", "tool_call_id": "1", "content": text}


def tools(names):
    schema = {"type": "object", "properties": {}}
    return [
        {"type": "function", "function": {"name": name, "description": name, "parameters": schema}}
        for name in names
    ]


def episode(guest):
    """The agent looks the room up, locks it, is corrected, and warms it."""
    name, room = "Mx" + "".join(f"{chr(ord(digit) + 50)}o" for digit in str(guest)), guest * 37
    messages = [
        {"role": "user", "content": f"Please warm the room of {name}."},
        call("find_guest", name=name),
        result(json.dumps({"name": name, "room": room})),
        call("lock", room=room),
        result(f"Room {room} is locked."),
        {"role": "user", "content": "No, that is wrong"},
        call("warm", room=room),
        result(f"Room {room} is warm."),
        {"role": "user", "content": "Thanks"},
    ]
    return {"user": name, "model": MODEL, "tools": tools(TOOLS), "messages": messages}


class Model(BaseHTTPRequestHandler):
    """Looks the room up, then calls the tool that it is named for. Any other goes by its seed."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choices = [
            {"index": index, "message": self.reply(request, index), "finish_reason": "stop"}
            for index in range(request.get("n", 1))
        ]
        head = {"id": "1", "object": "chat.completion", "created": 0, "model": request["model"]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(head | {"choices": choices}).encode())

    def reply(self, request, index):
        messages, tool = request["messages"], request["model"]
        if "tools" not in request:  # It is asked to write anchors.
            return {"role": "assistant", "content": ""}
        assert [offered["function"]["name"] for offered in request["tools"]] == TOOLS
        if tool not in TOOLS:
            tool = ["warm", "lock"][(request["seed"] + index) % 2]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        if not results:
            name = messages[0]["content"].split("room of ")[1].split(".")[0]
            return call("find_guest", name=name)
        if len(results) == 1:
            return call(tool, room=json.loads(results[0])["room"])
        return {"role": "assistant", "content": "Done."}

    def log_message(self, *_):
        pass


@dataclass
class Site:
    folder: Path
    model_url: str
    admin_url: str = ""

    @property
    def token(self):
        return (self.folder / "outrigger-data/token").read_text()

    def run(self, *arguments):
        return subprocess.check_output(text=True, timeout=PATIENCE, **self.command(*arguments))

    def rows(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments).splitlines()]

    def command(self, *arguments):
        # A developer's own config or collector must not reach the test.
        environment = {"OUTRIGGER_CONFIG": "outrigger.toml"}
        if "OUTRIGGER_CACHE_DIR" in os.environ:
            environment["OUTRIGGER_CACHE_DIR"] = os.environ["OUTRIGGER_CACHE_DIR"]
        return {"args": [BINARY, *arguments], "cwd": self.folder, "env": environment}

    def learn(self, episodes, *jobs, agent="default"):
        (self.folder / "log.jsonl").write_text("\n".join(map(json.dumps, episodes)))
        self.run("import", "log.jsonl", "--agent", agent)
        for job in jobs:
            self.run("run", job)


@contextlib.contextmanager
def site_with_a_batch(folder, **setup):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        site = Site(folder, f"http://127.0.0.1:{model.server_port}")
        (folder / "outrigger.toml").write_text(
            f"upstream = '{site.model_url}'\nlisten = '127.0.0.1:0'\nadmin_listen = '127.0.0.1:0'\n"
            "curate.min_tasks = 4\ntrain.method = 'echo'\n"
            f"train.chat_template = '{TEMPLATE}'\n"
        )
        with subprocess.Popen(**site.command("serve")) as sidecar:
            try:
                owner, deadline = folder / "outrigger-data/owner.json", time.monotonic() + PATIENCE
                while not owner.exists() and time.monotonic() < deadline:
                    time.sleep(0.05)
                site.admin_url = json.loads(owner.read_text())["url"]
                jobs = ["mine", "draft", "simulate", "synthesize", "calibrate", "curate"]
                site.learn([episode(guest) | setup for guest in range(100, 140)], *jobs)
                yield site
            finally:
                sidecar.kill()
                model.shutdown()
