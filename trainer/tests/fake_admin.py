"""A stand-in for outrigger's admin API, on a real loopback socket."""

import hashlib
import json
import sys
import threading
from email.parser import BytesParser
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *arguments):
        """Tests kill clients in mid-request."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*arguments)


class FakeAdmin:
    def __init__(self):
        self.batch = None
        self.openings = {}
        self.reward = lambda task, message: 0.0
        self.scores = lambda task, message: []
        self.judge = None
        """Gives the rewards for a list of messages. With none, a comparison is refused."""
        self.world = lambda task, replies: None
        """Gives the messages that follow a rollout's replies so far, or None if it is done."""
        self.tasks = {}
        self.files = {}
        self.steps = {}
        """The first report of each step."""
        self.lease_seconds = 600
        self.before = lambda route, body: None
        """Runs before each answer, and may give another. A status of None drops the connection."""
        self.requests = []
        self.faults = []
        """Answers for the next requests: a status, or None to drop the connection."""
        self.rollouts = {}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.admin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def sent(self, route):
        return [body for asked, body, _ in self.requests if asked == route]

    def answer(self, route, body):
        if scripted := self.before(route, body):
            return scripted
        match route.split("/"):
            case ["leases"]:
                lease = {"batch": self.batch, "seconds": self.lease_seconds}
                return (200, lease) if self.batch else (204, b"")
            case ["batches", batch] if self.batch and self.batch["id"] == batch:
                return 200, self.batch
            case ["tasks", task]:
                opening = self.openings.get(task, {"messages": [{"role": "user", "content": "?"}]})
                shown = {"opening": opening["messages"], "tools": opening.get("tools", [])}
                shown |= {"reference": [], "hint": None, "slice": ""}
                return 200, shown | self.tasks.get(task, {})
            case ["batches", _, "prompt"]:
                return 200, {"id": "checkpoint-of-a-prompt"}
            case ["env", "reset"] if body["task"] not in self.openings:
                return 404, {"error": "no such task"}
            case ["env", "step" | "score"] if body["rollout"] not in self.rollouts:
                return 404, {"error": "no such rollout"}
            case ["env", "reset"]:
                self.rollouts[body["rollout"]] = {"task": body["task"], "replies": []}
                return 200, self.openings[body["task"]]
            case ["env", "step"]:
                return self._step(self.rollouts[body["rollout"]], body["turn"], body["message"])
            case ["env", "score"]:
                rollout = self.rollouts[body["rollout"]]
                if not rollout.get("done"):
                    return 409, {"error": "the rollout is not done"}
                last = rollout["task"], rollout["replies"][-1]
                scores = [{"value": value} for value in self.scores(*last)]
                return 200, {"reward": self.reward(*last), "scores": scores}
            case ["env", "compare"] if self.judge:
                messages = [self.rollouts[rollout]["replies"][-1] for rollout in body["rollouts"]]
                return 200, {"rewards": self.judge(messages)}
            case ["env", "compare"]:
                return 409, {"error": "no judge has qualified"}
            case ["batches", _, "checkpoint"]:
                if body["sha256"].decode() != _sha256(body["adapter_model.safetensors"]):
                    return 400, {"error": "the weights do not have that `sha256`"}
                self.files = body
                hashes = {name: _sha256(it) for name, it in body.items() if "." in name}
                self.checkpoint = {"id": "checkpoint-1", "files": hashes}
                return 200, self.checkpoint
            case ["batches", _, "steps"]:
                self.steps.setdefault(body["step"], body)
                return 200, {}
            case ["checkpoints", "checkpoint-1"]:
                return 200, self.checkpoint
            case ["checkpoints", "checkpoint-1", "files", name]:
                return 200, self.files[name]
        return 404, {"error": "no such thing"}

    def _step(self, rollout, turn, message):
        if rollout.get("done") or turn != len(rollout["replies"]):
            return 409, {"error": "not the next turn"}
        rollout["replies"].append(message)
        messages = self.world(rollout["task"], rollout["replies"])
        rollout["done"] = messages is None
        return 200, {"messages": messages or [], "done": rollout["done"]}


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        admin = self.server.admin
        route, body = self.path.removeprefix("/api/v1/"), self._body()
        admin.requests.append((route, body, self.headers["authorization"]))
        if not admin.faults:
            status, reply = admin.answer(route, body)
            if status is None:
                return
        elif status := admin.faults.pop(0):
            reply = {"error": "scripted fault"}
        else:
            return
        payload = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST

    def _body(self):
        raw = self.rfile.read(int(self.headers["content-length"] or 0))
        kind = self.headers["content-type"] or ""
        if not kind.startswith("multipart/"):
            return json.loads(raw or "null")
        form = BytesParser(policy=HTTP).parsebytes(f"content-type: {kind}\r\n\r\n".encode() + raw)
        return {
            part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
            for part in form.iter_parts()
        }

    def log_message(self, *_):
        pass
