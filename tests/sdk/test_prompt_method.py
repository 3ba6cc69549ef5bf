"""The real worker improves a prompt through the real sidecar. The models are scripted."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from sidecar import PATIENCE, Sidecar

from conftest import BINARY, two_free_addresses

TRAINER = Path(__file__).parents[2] / "trainer"
LESSON = "Use warm for a cold room."


def action(tool, room):
    function = {"name": tool, "arguments": json.dumps({"room": room})}
    return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}


def episode(room):
    messages = [
        {"role": "system", "content": f"You run a hotel. You serve guest {room}."},
        {"role": "user", "content": "I am freezing"},
        {"role": "assistant", "content": "Where are you?"},
        {"role": "user", "content": f"It is cold in room {room}"},
        action("lock", room),
        {"role": "user", "content": "No, that is wrong"},
        action("warm", room),
        {"role": "user", "content": "Thanks"},
    ]
    tools = [{"type": "function", "function": {"name": name}} for name in ("lock", "warm")]
    fields = {"id": room, "user": f"guest {room}", "model": "closed", "temperature": 0}
    return {**fields, "tools": tools, "messages": messages}


class Models(BaseHTTPRequestHandler):
    """The agent warms only if its prompt says so. The reflector first quotes a guest's room."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.asked.append(request["model"])
        first, last = (request["messages"][at]["content"] for at in (0, -1))
        if request["model"] == "wise":
            assert "I am freezing" in last, "it needs the request, and not just the last words"
            quote = last.split("It is cold in ")[1][:9] if self.server.is_first else ""
            self.server.is_first = False
            message = {"role": "assistant", "content": f"Let me see.\n**Rule:** {LESSON}{quote}"}
        elif "tools" not in request:  # It is asked to write anchors, and writes none.
            message = {"role": "assistant", "content": ""}
        else:
            message = action("warm" if LESSON in first else "lock", int(last.split()[-1]))
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def models():
    with ThreadingHTTPServer(("127.0.0.1", 0), Models) as server:
        server.asked, server.is_first = [], True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_killed_worker_asks_nothing_twice_and_its_prompt_passes_the_gates(
    models, tmp_path, monkeypatch
):
    url, (listen, admin) = f"http://127.0.0.1:{models.server_port}", two_free_addresses()
    (tmp_path / "outrigger.toml").write_text(f"""
        upstream = "{url}"
        listen = "{listen}"
        admin_listen = "{admin}"
        train = {{ method = "prompt", reflector = "wise" }}
        models.wise = {{ url = "{url}", model = "wise" }}
    """)
    (tmp_path / "log.jsonl").write_text(
        "\n".join(json.dumps(episode(n)) for n in range(1000, 1060))
    )
    place = {"cwd": tmp_path, "env": {"OUTRIGGER_CONFIG": "outrigger.toml"}, "text": True}

    def outrigger(*arguments):
        return subprocess.check_output([BINARY, *arguments], **place)

    worker = [sys.executable, "-B", "-m", "outrigger_trainer.train", "--once"]
    worker += [f"--admin-url=http://{admin}", f"--state-dir={tmp_path}/w", "--prompt-rollouts=180"]
    with subprocess.Popen([BINARY, "serve"], **place) as sidecar:
        try:
            running = Sidecar(f"http://{listen}", f"http://{admin}", tmp_path / "outrigger-data")
            running.wait_for("/readyz")
            monkeypatch.setenv("OUTRIGGER_TOKEN", running.token)
            outrigger("import", "log.jsonl")
            for job in ("mine", "draft", "synthesize", "calibrate", "curate"):
                outrigger("run", job)
            with subprocess.Popen(worker, cwd=TRAINER, stdout=subprocess.PIPE) as first:
                next(line for line in first.stdout if json.loads(line)["reward"] == 1)
                first.kill()
            lines = subprocess.check_output(worker, cwd=TRAINER, timeout=PATIENCE).splitlines()
            checkpoint = json.loads(lines[-1])["checkpoint"]
            assert models.asked.count("wise") == 2
            assert f"\n+- {LESSON}\n" in outrigger("diff", checkpoint)
            rule = json.loads(outrigger("playbook", checkpoint, "--json"))
            assert (rule["text"], rule["effect"]["gain"]) == (LESSON, 1)
            assert len(rule["lessons"]) == 22
            assert "promote, as the candidate is better" in outrigger("run", "gate")
        finally:
            sidecar.kill()
