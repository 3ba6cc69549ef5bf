"""A real model, too small to judge, is measured and benched. `.ci/tools` sets it up."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
BINARY = REPOSITORY / "target/release/outrigger"
PATIENCE = 1800
LABELS = 20


@contextlib.contextmanager
def local_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--parallel", "1"]
    command = ["llama-server", "--model", os.environ["JUDGE_GGUF"], "--cache-ram", "0", *flags]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
    with subprocess.Popen(command) as server:
        try:
            while not is_up(url):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            yield url
        finally:
            server.kill()


def is_up(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"{url}/health", timeout=5):
        return True
    return False


def test_it_gives_verdicts_is_benched_and_replays_with_the_server_off(tmp_path):
    with local_server() as url:
        flags = [f"--url={url}", "--model=small", f"--count={LABELS}", f"--keep={tmp_path}"]
        command = [sys.executable, REPOSITORY / "benches/judge.py", BINARY, *flags]
        judge = json.loads(subprocess.check_output(command, timeout=PATIENCE))

    def outrigger(*words):
        place = [f"--data-dir={tmp_path / 'data'}", f"--config={tmp_path / 'outrigger.toml'}"]
        lines = subprocess.check_output([BINARY, *words, "--json", *place]).splitlines()
        return [json.loads(line) for line in lines]

    assert judge["labels"] == {"person": LABELS}
    assert judge["answered"] >= 0.8 * LABELS
    assert not judge["qualified"]
    assert judge["reason"].startswith("κ is")
    [status] = outrigger("status")
    assert status["spend"][0]["tokens"] > 0
    assert "no judge has qualified" in status["last_runs"]["judge"]["note"]

    run = status["last_runs"]["qualify"]
    [replayed] = outrigger("replay", run["id"])
    assert replayed["different"] == 0
    assert replayed["calls"] >= run["plugins"]["judge"]["calls"] > LABELS
