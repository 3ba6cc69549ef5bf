"""The sidecar's peak memory for one call of each shape, at the limits of size and of weight.

Each call gets a new sidecar, and a scripted upstream. The baseline is a small call. It exits with 1
if a call is neither recorded nor counted as dropped, or if resident memory passes 512 MB.
"""

import argparse
import contextlib
import gzip
import http.client
import json
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig import HOST, Json, Sidecar, serve

CAP_MB = 512
# These two leave room for what is around the bulk.
SIZE = (64 << 20) - 4096
WEIGHT = 1_000_000 - 1000
PATIENCE = 120
LOST = ("lost", float("inf"))


def chat(*messages: Json, **fields: object) -> bytes:
    request = {"model": "m", "messages": messages or [said("Hello")], **fields}
    return json.dumps(request, separators=(",", ":")).encode()


def said(content: object) -> Json:
    return {"role": "user", "content": content}


def calling(arguments: str) -> Json:
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def reply(message: Json) -> bytes:
    return json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()


def stream(delta: Callable[[int], Json], count: int) -> bytes:
    events = (json.dumps({"choices": [{"index": 0, "delta": delta(it)}]}) for it in range(count))
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode()


def image() -> Json:
    url = "data:image/png;base64," + "QUJD" * (SIZE // 4)
    return said([{"type": "image_url", "image_url": {"url": url}}])


def new_call(index: int) -> Json:
    return {"tool_calls": [{"index": index, "id": str(index), "function": {"name": "f"}}]}


@dataclass
class Shape:
    request: Callable[[], bytes] = chat
    reply: Callable[[], bytes] = lambda: reply({"role": "assistant", "content": "Hello"})
    is_packed: bool = False


def text() -> bytes:
    return chat(said("words of text\n" * (SIZE // 15)))


SHAPES = {
    "a small call": Shape(),
    "text": Shape(text),
    "text, compressed": Shape(text, is_packed=True),
    "text with a secret": Shape(lambda: chat(said("password=fig3grove " + "a" * SIZE))),
    "an image": Shape(lambda: chat(image())),
    "a call's long argument": Shape(lambda: chat(calling(json.dumps({"a": "a" * SIZE})))),
    "numbers": Shape(lambda: chat(ids=[0] * (SIZE // 2)), is_packed=True),
    "numbers, within the weight": Shape(lambda: chat(ids=[0] * WEIGHT)),
    "objects, within the weight": Shape(lambda: chat(said([{"a": 0}] * (WEIGHT // 5)))),
    "messages, within the weight": Shape(lambda: chat(*[said("a" * 350)] * (WEIGHT // 6))),
    "arguments, within the weight": Shape(lambda: chat(calling(str([[0]] * (WEIGHT // 5))))),
    "a long reply": Shape(reply=lambda: reply({"role": "assistant", "content": "a" * SIZE})),
    "a long stream": Shape(reply=lambda: stream(lambda _: {"content": "a" * 250}, 200_000)),
    "a stream of calls": Shape(reply=lambda: stream(new_call, 120_000)),
}


class Upstream(BaseHTTPRequestHandler):
    body = b""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-length", str(len(self.body)))
        self.end_headers()
        self.wfile.write(self.body)

    def log_message(self, *_: object) -> None:
        pass


def outcome(sidecar: Sidecar, shape: Shape) -> tuple[str, float]:
    Upstream.body, request = shape.reply(), shape.request()
    headers = {"content-encoding": "gzip"} if shape.is_packed else {}
    with contextlib.closing(http.client.HTTPConnection(HOST, sidecar.port)) as connection:
        body = gzip.compress(request, 1) if shape.is_packed else request
        connection.request("POST", "/v1/chat/completions", body, headers)
        connection.getresponse().read()
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        time.sleep(0.2)
        for word in "recorded", "dropped":
            if sidecar.metric(f"outrigger_calls_{word}_total"):
                time.sleep(2)  # Sealing the call takes memory too.
                return word, sidecar.peak_memory_mb()
    return LOST


def measure(binary: str, port: int, shape: Shape) -> tuple[str, float]:
    with tempfile.TemporaryDirectory() as data, serve(binary, port, Path(data)) as sidecar:
        try:
            return outcome(sidecar, shape)
        except (OSError, IndexError, http.client.HTTPException):
            return LOST


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("shapes", nargs="*", help="only these")
    args = parser.parse_args()
    print("| shape | the call is | peak memory |\n| --- | --- | --- |")
    peaks = []
    with ThreadingHTTPServer((HOST, 0), Upstream) as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        for name in args.shapes or SHAPES:
            word, peak = measure(args.binary, upstream.server_port, SHAPES[name])
            peaks.append(peak)
            print(f"| {name} | {word} | {peak:.0f} MB |", flush=True)
        upstream.shutdown()
    sys.exit(0 if max(peaks) <= CAP_MB else 1)


if __name__ == "__main__":
    main()
