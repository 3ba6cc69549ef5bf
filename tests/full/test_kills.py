"""`kill -9` of the real sidecar and of the real worker, in one batch of the real model."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from front_desk import PATIENCE, Site, site_with_a_batch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 5
SECRET = "the-secret-of-a-trainer"


@contextmanager
def killed_after(**command):
    with subprocess.Popen(**command) as process:
        try:
            yield process
        finally:
            process.kill()


def sidecar(site):
    address = site.admin_url.removeprefix("http://")
    return killed_after(**site.command("serve", "--admin-listen", address))


def worker(site):
    """It sends the token, as one on another machine must."""
    flags = [
        "--admin-url",
        site.admin_url,
        "--state-dir",
        site.folder / "worker",
        "--steps",
        str(STEPS),
    ]
    flags += ["--tasks-per-step", "2", "--group-size", "4", "--poll-seconds", "0.2"]
    environment = {
        "PYTHONPATH": str(Path(__file__).parents[2] / "trainer"),
        "OUTRIGGER_TOKEN": SECRET,
    }
    command = [sys.executable, "-m", "outrigger_trainer.train", *flags]
    return killed_after(args=command, env=os.environ | environment, stdout=subprocess.PIPE)


def read_until(process, lines, is_last):
    for line in map(json.loads, process.stdout):
        lines.append(line)
        if is_last(line):
            return
    raise AssertionError(f"the worker ended after {lines}")


def await_new_rollout(site):
    known, deadline = len(site.rows("rollouts", "--json")), time.monotonic() + PATIENCE
    while len(site.rows("rollouts", "--json")) == known:
        assert time.monotonic() < deadline


def copy_of(site, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        admin_url = f"http://127.0.0.1:{free.getsockname()[1]}"
    shutil.copytree(site.folder, folder)
    (folder / "secret").write_text(SECRET)
    with (folder / "outrigger.toml").open("a") as config:
        print("tokens.worker = { roles = ['trainer'], file = 'secret' }", file=config)
    return Site(folder, site.model_url, admin_url)


def test_a_batch_whose_two_sides_are_killed_ends_as_an_undisturbed_one(tmp_path):
    (tmp_path / "first").mkdir()
    with site_with_a_batch(tmp_path / "first", model=MODEL, max_tokens=12) as first:
        pass
    calm, rough = (copy_of(first, tmp_path / name) for name in ("calm", "rough"))
    expected, lines = [], []
    with sidecar(calm), worker(calm) as running:
        read_until(running, expected, lambda line: "checkpoint" in line)

    with sidecar(rough) as doomed, worker(rough) as running:
        read_until(running, lines, lambda line: line["done"] == 1)
        await_new_rollout(rough)
        doomed.kill()
        doomed.wait()
        with sidecar(rough):
            read_until(running, lines, lambda line: line["done"] == 3)
            await_new_rollout(rough)
            running.kill()
            lines += map(json.loads, running.stdout)
            with worker(rough) as running:
                read_until(running, lines, lambda line: "checkpoint" in line)

    assert lines[:-1] == expected[:-1]
    assert [step["step"] for step in rough.rows("steps", "--json")] == list(range(1, STEPS + 1))
    assert all(step["loss"] for step in rough.rows("steps", "--json"))
    [ours], [theirs] = (site.rows("checkpoints", "--json") for site in (rough, calm))
    assert (
        ours["files"]["adapter_model.safetensors"] == theirs["files"]["adapter_model.safetensors"]
    )
