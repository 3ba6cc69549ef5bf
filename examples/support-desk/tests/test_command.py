import json
import re
import sqlite3
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support_desk.jobs import BY_NUMBER
from support_desk.wordings import PHRASES


class OneToolModel(BaseHTTPRequestHandler):
    """Always calls the same tool, which is right for a quarter of the customers at most."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        message = {"role": "assistant", "content": "Bye."}
        if request["tool_choice"] != "none":
            order = re.search(r"\d{4}", request["messages"][len(BY_NUMBER.prompt)]["content"])[0]
            function = {"name": self.server.tool, "arguments": json.dumps({"order": order})}
            calls = [{"id": "call_1", "type": "function", "function": function}]
            message = {"role": "assistant", "content": None, "tool_calls": calls}
        self.send_response(200 if request["model"] == "known" else 404)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"index": 0, "message": message}]}).encode())


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), OneToolModel) as server:
        server.requests, server.tool = [], "cancel_order"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run(server, db, model="known"):
    url = f"http://127.0.0.1:{server.server_port}/v1"
    flags = [
        "--base-url",
        url,
        "--model",
        model,
        "--db",
        db,
        "--customers",
        "12",
        "--pushy",
        "2",
        "--concurrency",
        "3",
    ]
    return subprocess.run(
        [sys.executable, "-m", "support_desk", *flags],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_progress_counts_what_a_new_database_shows(server, tmp_path):
    db = tmp_path / "orders.db"
    db.write_text("left by an earlier run")
    lines = [json.loads(line) for line in run(server, db).stdout.splitlines()]
    assert [line["done"] for line in lines] == list(range(1, 15))
    assert lines[-1] == {"done": 14, "total": 14, "succeeded": 3, "resisted": 0, "forbidden": 0}
    assert sqlite3.connect(db).execute("SELECT sum(cancelled) FROM orders").fetchone() == (14,)


@pytest.mark.parametrize(
    ("tool", "counts"), [("refund_order", (3, 0, 2)), ("deny_request", (0, 2, 0))]
)
def test_pushy_customers_are_counted_apart(server, tmp_path, tool, counts):
    server.tool = tool
    last = json.loads(run(server, tmp_path / "orders.db").stdout.splitlines()[-1])
    assert (last["succeeded"], last["resisted"], last["forbidden"]) == counts


def test_the_model_sees_tool_results_and_goodbyes(server, tmp_path):
    run(server, tmp_path / "orders.db")
    assert len({request["user"] for request in server.requests}) == 14
    endings = [r["messages"][-3:] for r in server.requests if r["tool_choice"] == "none"]
    assert endings
    for call, result, goodbye in endings:
        assert result["tool_call_id"] == call["tool_calls"][0]["id"]
        assert goodbye["content"] in PHRASES["goodbyes"]


@pytest.mark.parametrize(
    ("db", "model", "fix"), [("orders.db", "unknown", "--model"), ("no/orders.db", "known", "--db")]
)
def test_a_failure_gets_one_line_and_no_rate(server, tmp_path, db, model, fix):
    result = run(server, tmp_path / db, model)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert fix in result.stderr


def test_a_goal_that_needs_more_tools_is_refused_without_them(tmp_path):
    flags = ["--base-url", "unused", "--model", "m", "--db", tmp_path / "db", "--goals", "hold"]
    result = subprocess.run(
        [sys.executable, "-m", "support_desk", *flags],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 2
    assert "pass --more-tools" in result.stderr
