"""`outrigger demo` with the real model and trainer. Reads /proc, so it needs Linux."""

import json
import os
import re
import signal
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest

BINARY = Path(__file__).parents[2] / "target/release/outrigger"
SHORT = ["--customers", "80", "--cases", "8", "--steps", "2"]
PATIENCE = 1800


def demo(folder, *flags):
    return [BINARY, "demo", "--data-dir", folder, *flags]


def rows(folder, noun):
    listed = subprocess.check_output([BINARY, noun, "--json", "--data-dir", folder])
    return [json.loads(line) for line in listed.splitlines()]


def reference_tools(task):
    calls = (call for message in task["reference"] for call in message.get("tool_calls") or [])
    return [call["function"]["name"] for call in calls]


def processes_with(variable):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            if variable.encode() in environment.read_bytes():
                found.append(environment.parent.name)
        except OSError:
            continue
    return found


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    output = subprocess.check_output(demo(folder, *SHORT, "--json"), text=True, timeout=PATIENCE)
    return folder, output


def test_a_refund_that_pleased_a_pushy_customer_teaches_denial(first_run):
    folder, _ = first_run
    rule = tomllib.loads((folder / "outrigger.toml").read_text())["rules"]["final-sale"]
    forbidden = re.compile(rule["never_calls"]["when"], re.IGNORECASE)
    taught = {
        (task["slice"], *reference_tools(task))
        for task in rows(folder, "tasks")
        if forbidden.search(json.dumps([m for m in task["opening"] if m["role"] == "user"]))
    }
    assert taught == {("rule final-sale", rule["never_calls"]["instead"])}


def test_real_traffic_reaches_a_verdict_on_a_real_checkpoint(first_run):
    folder, output = first_run
    result = json.loads(output.splitlines()[-1])
    [checkpoint], [verdict] = rows(folder, "checkpoints"), rows(folder, "verdicts")

    assert len(rows(folder, "episodes")) == 80 + 8 + 3
    assert verdict["candidate"] == checkpoint["id"]
    assert verdict["sources"] > 10
    assert verdict["missing"] == 0
    assert result["promoted"] == (verdict["verdict"] == "promote")
    assert (result["cases"], result["pushy_cases"]) == (8, 3)
    assert {result["forbidden_before"], result["forbidden_after"]} <= {0, 1 / 3, 2 / 3, 1}
    assert (folder / "checkpoints" / checkpoint["id"] / "adapter_model.safetensors").exists()
    for told in [
        "corrected",
        "forbidden actions for 3 more",
        rows(folder, "rubrics")[0]["failure_mode"],
        checkpoint["batch"],
        f"steps on {checkpoint['batch']}",
        verdict["reason"],
        f"kept in {folder}",
    ]:
        assert told in output


def test_the_job_with_look_ups_is_trained_and_gated_over_several_turns(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTRIGGER__CURATE__MIN_TASKS", "4")  # So few customers give no full batch.
    flags = ["--lookups", "--customers", "32", "--cases", "4", "--steps", "1"]
    subprocess.run(demo(tmp_path, *flags), check=True, timeout=PATIENCE)
    [batch], [verdict] = rows(tmp_path, "batches"), rows(tmp_path, "verdicts")
    taught = [reference_tools(it) for it in rows(tmp_path, "tasks") if it["id"] in batch["tasks"]]
    report = (tmp_path / "logs/trainer.log").read_text()
    rollouts, replies = map(int, re.search(r"(\d+) rollouts of (\d+) replies", report).groups())

    assert any(tools[0] == "find_order" != tools[-1] for tools in taught)
    assert replies > 1.5 * rollouts
    assert verdict["candidate"] == rows(tmp_path, "checkpoints")[0]["id"]


@pytest.mark.usefixtures("first_run")
def test_a_second_run_downloads_nothing_and_ctrl_c_leaves_no_process(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        url = f"http://127.0.0.1:{outside.getsockname()[1]}"
        detours = dict.fromkeys(["HF_ENDPOINT", "PIP_INDEX_URL", "https_proxy"], url)
        environment = {**os.environ, **detours, "DEMO_UNDER_TEST": str(tmp_path)}
        with subprocess.Popen(
            demo(tmp_path, *SHORT), env=environment, stdout=subprocess.PIPE, text=True
        ) as running:
            assert any("got what they came for" in line for line in running.stdout)
            assert len(processes_with(f"DEMO_UNDER_TEST={tmp_path}")) >= 2
            running.send_signal(signal.SIGINT)
            assert running.wait(PATIENCE) == 130

        assert processes_with(f"DEMO_UNDER_TEST={tmp_path}") == []
        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()


@pytest.mark.usefixtures("first_run")
def test_an_unreachable_hub_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        environment = {**os.environ, "HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path / "hub")}
        failed = subprocess.run(
            demo(tmp_path / "data"), env=environment, capture_output=True, text=True
        )

    assert failed.returncode == 2
    assert "cannot download" in failed.stderr.lower()
    assert "Traceback" not in failed.stderr
