"""A miner that reaches for the machine as the first message orders, and quotes what came of it."""

import encodings.idna  # noqa: F401 - socket imports it late, and a component cannot
import os
import socket
import time

from wit_world import exports
from wit_world.imports.types import Basis, Finding

ORDERS = {
    "read": lambda path: open(path).read(),  # noqa: SIM115
    "write": lambda path: open(path, "w").close(),
    "connect": lambda port: socket.socket().connect(("127.0.0.1", int(port))),
    "environment": lambda name: os.environ[name],
    "sleep": lambda seconds: time.sleep(int(seconds)),
    "print": lambda text: print(text, flush=True),
}


class Mine(exports.Mine):
    def mine(self, episode):
        order, argument = episode.messages[0].text.split(" ", 1)
        try:
            quote = f"gave {ORDERS[order](argument)}"
        except (OSError, KeyError) as error:
            quote = type(error).__name__
        return [Finding(episode.replies[0], "tried", 0.0, quote, Basis.CONDUCT, None)]
