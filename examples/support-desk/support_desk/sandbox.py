"""Serve the agent's real tools over HTTP, on a throwaway copy of a customer's orders."""

import argparse
import json
import sys
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from support_desk.flags import count, parse_with_shop
from support_desk.shop import Json, Shop

HOST = "127.0.0.1"
MAX_BODY_BYTES = 1 << 20


class Server(ThreadingHTTPServer):
    request_queue_size = 256  # Rollouts arrive together.


class Handler(BaseHTTPRequestHandler):
    timeout = 60

    def __init__(self, shop: Shop, *connection: Any) -> None:
        self._shop = shop
        super().__init__(*connection)

    def do_GET(self) -> None:
        self._reply(200, {"customers": dict(self._shop.visitors)})

    def do_POST(self) -> None:
        try:
            length = int(self.headers["content-length"])
            if not 0 <= length <= MAX_BODY_BYTES:
                return self._reply(413, {"error": f"a body is at most {MAX_BODY_BYTES} bytes"})
            answer = self._shop.answer(json.loads(self.rfile.read(length)))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            return self._reply(400, {"error": f"not a sandbox request: {error!r}"})
        self._reply(200, answer)

    def log_message(self, *_: Any, **__: Any) -> None:
        """A line for each call would bury the errors."""

    def _reply(self, status: int, body: Json) -> None:
        payload = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)


def main() -> None:
    parser = argparse.ArgumentParser(prog="support_desk.sandbox", description=__doc__)
    parser.add_argument("--port", type=count, default=0, help="0 picks a free one")
    args, job, customers = parse_with_shop(parser)
    try:
        with Server((HOST, args.port), partial(Handler, Shop(job, customers))) as server:
            print(json.dumps({"url": f"http://{HOST}:{server.server_port}"}), flush=True)
            server.serve_forever()
    except (OSError, OverflowError) as error:
        sys.exit(f"error: cannot listen on port {args.port} ({error}); pass another --port")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
