"""Three real model servers, each with a courier. One is killed in the middle of a canary."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from front_desk import PATIENCE, Site, site_with_a_batch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHON = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2] / "trainer")}
SIGNATURE = ["--by", "test", "--reason", "test"]


def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.2)
    raise TimeoutError


def fetch(url, body=None):
    content = body and json.dumps(body).encode()
    request = urllib.request.Request(url, content, {"content-type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return response.read().decode()


def ask(place, user, model=MODEL):
    """Gives the model that answered."""
    messages = [{"role": "user", "content": "Hello"}]
    request = {"model": model, "user": user, "messages": messages, "max_tokens": 2}
    return json.loads(fetch(f"http://{place}/v1/chat/completions", request))["model"]


def test_no_call_fails_and_each_replica_ends_up_serving_the_checkpoint(tmp_path):
    with site_with_a_batch(tmp_path, model=MODEL, max_tokens=12) as learner:
        flags = ["--admin-url", learner.admin_url, "--once", "--state-dir", tmp_path / "worker"]
        flags += ["--steps", "1", "--tasks-per-step", "1", "--group-size", "2"]
        train = [sys.executable, "-m", "outrigger_trainer.train", *flags]
        output = subprocess.check_output(train, env=PYTHON | {"OUTRIGGER_TOKEN": learner.token})
    checkpoint = json.loads(output.splitlines()[-1])["checkpoint"]
    replicas, proxy, admin = [address() for _ in range(3)], address(), address()

    with ExitStack() as stack:

        def start(**command):
            process = stack.enter_context(subprocess.Popen(**command))
            stack.callback(process.kill)
            return process

        def model_server(place):
            flags = ["--model", MODEL, "--port", place.split(":")[1]]
            return start(args=[sys.executable, "-m", "outrigger_trainer.serve", *flags], env=PYTHON)

        def join(folder, role, upstream, more, listen="127.0.0.1:0", admin="127.0.0.1:0"):
            folder.mkdir(exist_ok=True)
            (folder / "outrigger.toml").write_text(
                f"upstream = 'http://{upstream}'\nlisten = '{listen}'\nadmin_listen = '{admin}'\n"
                f"fleet = {{ role = '{role}', bucket = 'file://{tmp_path}/bucket' }}\n{more}"
            )
            start(**Site(folder, "").command("serve"))

        servers = [model_server(place) for place in replicas]
        shared = f"adapters.replicas = {[f'http://{it}' for it in replicas]}\n"
        release = "release = { shadow_calls = 0, canary_share = 0.5 }\nadapters.couriers = true"
        join(tmp_path, "learner", replicas[0], shared + release)
        join(tmp_path / "sidecar", "sidecar", replicas[0], shared, proxy, admin)
        for index, place in enumerate(replicas):
            join(tmp_path / f"courier-{index}", "courier", place, "")
        until(lambda: all(fetch(f"http://{it}/v1/models") for it in replicas))

        def await_ready(count):
            until(lambda: f"outrigger_replicas_ready {count}\n" in fetch(f"http://{admin}/metrics"))

        answers, is_done = Counter(), threading.Event()

        def converse():
            while not is_done.is_set():
                try:
                    answers[ask(proxy, f"user {answers.total()}")] += 1
                except OSError as error:
                    answers[repr(error)] += 1

        def await_canary_calls():
            wanted = answers[checkpoint] + 6
            until(lambda: answers[checkpoint] >= wanted)

        learner.run("promote", checkpoint, "--force", *SIGNATURE)
        await_ready(3)
        agent = threading.Thread(target=converse)
        agent.start()
        stack.callback(is_done.set)
        await_canary_calls()
        servers[1].kill()
        await_canary_calls()
        await_ready(2)
        model_server(replicas[1])
        await_ready(3)
        await_canary_calls()
        is_done.set()
        agent.join()

        assert set(answers) == {MODEL, checkpoint}
        assert "outrigger_checkpoint_fallbacks_total 0\n" in fetch(f"http://{admin}/metrics")
        assert [ask(place, "direct", checkpoint) for place in replicas] == [checkpoint] * 3
        learner.run("rollback", checkpoint, *SIGNATURE)
        until(lambda: all(checkpoint not in fetch(f"http://{it}/v1/models") for it in replicas))
        print(answers)
