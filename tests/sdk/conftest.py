"""Starts the built binary in front of the scripted upstream."""

import itertools
import os
import socket
import subprocess
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from scripted_upstream import Handler

pytest.register_assert_rewrite("sidecar")

from sidecar import PATIENCE, Sidecar  # noqa: E402

BINARY = (
    os.environ.get("OUTRIGGER_BINARY") or Path(__file__).parents[2] / "target/release/outrigger"
)


@pytest.fixture(scope="session")
def upstream_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reply_numbers = itertools.count()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def two_free_addresses():
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in (one, two)]


@pytest.fixture(scope="session")
def sidecar(upstream_url, tmp_path_factory):
    listen, admin = two_free_addresses()
    command = [BINARY, "serve", "--upstream", upstream_url, "--listen", listen]
    data = tmp_path_factory.mktemp("data")
    command += ["--admin-listen", admin, "--data-dir", data]
    # A developer's own config or collector must not reach the test.
    own = ("OUTRIGGER_", "OTEL_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    with subprocess.Popen(command, env=environment) as process:
        try:
            running = Sidecar(f"http://{listen}", f"http://{admin}", data)
            running.wait_for("/readyz")
            yield running
            process.terminate()
            process.wait(PATIENCE)
        finally:
            process.kill()


@pytest.fixture
def http_responses():
    return []


@pytest.fixture
def question(request):
    """Differs from test to test, so that no test's calls look like a retry of another's."""
    return {"role": "user", "content": f"What is the weather? ({request.node.name})"}


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
