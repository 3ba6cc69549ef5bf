"""`outrigger demo` with the real model and trainer. Reads /proc, so it needs Linux."""

import array
import json
import math
import os
import re
import signal
import socket
import subprocess
import tomllib
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest

BINARY = Path(__file__).parents[2] / "target/release/outrigger"
SHORT = ["--customers", "80", "--cases", "8", "--steps", "2"]
PATIENCE = 1800
# The default of `gate.alpha`, and the stakes in src/stats/betting.rs.
ALPHA = 0.05
STAKES = [0.05 + 0.1 * index for index in range(10)]
FIXED_SHARE = 0.1
OF_HARM_ALONE = {"regression", "anchors"}


def demo(folder, *flags):
    return [BINARY, "demo", "--data-dir", folder, *flags]


def rows(folder, *command):
    listed = subprocess.check_output([BINARY, *command, "--json", "--data-dir", folder])
    return [json.loads(line) for line in listed.splitlines()]


def reference_tools(task):
    calls = (call for message in task["reference"] for call in message.get("tool_calls") or [])
    return [call["function"]["name"] for call in calls]


def read_tensors(file: Path) -> dict[str, array.array]:
    """The fp32 tensors of a safetensors file, flattened."""
    content = file.read_bytes()
    header_end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:header_end])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        assert entry["dtype"] == "F32"
        start, end = entry["data_offsets"]
        tensors[name] = array.array("f", content[header_end + start : header_end + end])
    return tensors


def gains_by_source(pairs: list[dict]) -> list[float]:
    differences = defaultdict(list)
    for pair in pairs:
        differences[pair["source"]].append(pair["candidate"] - pair["incumbent"])
    return [fmean(it) for it in differences.values()]


def e_value(gains: list[float]) -> float:
    return fmean(math.prod(1 + stake * gain for gain in gains) for stake in STAKES)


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


def test_training_had_a_signal_and_moved_the_weights(first_run):
    folder, _ = first_run
    [checkpoint] = rows(folder, "checkpoints")
    warm, sampled = rows(folder, "steps", checkpoint["batch"])

    assert (warm["step"], sampled["step"], sampled["total"]) == (1, 2, 2)
    assert warm["reward"] is None
    assert warm["loss"] > 0
    # Some of 64 rollouts at temperature 1 pass and some fail, unless the reward is broken.
    assert 0 < sampled["reward"] < 1
    assert sampled["tied_groups"] < sampled["groups"]
    assert sampled["unscored"] < sampled["replies"] / 2

    tensors = read_tensors(folder / "checkpoints" / checkpoint["id"] / "adapter_model.safetensors")
    assert all(math.isfinite(sum(values)) for values in tensors.values())
    # LoRA's B matrices start at zero.
    assert {any(values) for name, values in tensors.items() if "lora_B" in name} == {True}


def test_the_verdict_follows_from_its_evidence(first_run):
    folder, _ = first_run
    [checkpoint] = rows(folder, "checkpoints")
    [verdict] = rows(folder, "verdicts", checkpoint["id"])
    gates = {gate["gate"]: gate for gate in verdict["gates"]}

    # The server's answers show the adapter, beyond the server's own noise.
    [distance] = gates["sanity"]["measures"]
    assert gates["sanity"]["outcome"] == "passed"
    assert distance["effect"] > distance["threshold"]

    held_out = [pair for pair in verdict["pairs"] if not OF_HARM_ALONE & set(pair["slice"])]
    gains = gains_by_source(held_out)
    [batch] = rows(folder, "batches")
    assert {pair["task"] for pair in held_out}.isdisjoint(batch["tasks"])
    assert batch["rehearsal"]
    assert {pair["task"] for pair in verdict["pairs"] if "anchors" in pair["slice"]}.isdisjoint(
        batch["rehearsal"]
    )
    assert (verdict["tasks"], verdict["sources"]) == (len(held_out), len(gains))
    assert verdict["gain"] == pytest.approx(fmean(gains))

    improvement = gates["improvement"]["outcome"]
    [gain] = gates["improvement"]["measures"]
    assert (improvement == "passed") == (gain["e_value"] >= 1 / ALPHA)
    if gain["sample_size"] == len(gains):
        # The rest of the wealth follows a plan, in an order that the verdict does not show.
        assert gain["e_value"] >= FIXED_SHARE * e_value(gains)
    else:  # Only clear evidence ends the test early.
        assert improvement != "undecided"

    outcomes = {gate["outcome"] for gate in gates.values()}
    if "blocked" in outcomes:
        assert verdict["verdict"] == "reject"
    elif "undecided" in outcomes:
        assert verdict["verdict"] == "undecided"
    else:
        assert verdict["verdict"] == "promote"
        assert {"harm", "behaviour", "audit"} <= gates.keys()


def test_the_checkpoint_is_served_if_and_only_if_it_was_promoted(first_run):
    folder, output = first_run
    result = json.loads(output.splitlines()[-1])
    [checkpoint] = rows(folder, "checkpoints")
    [status] = rows(folder, "status")
    promoted = {checkpoint["id"]} if result["promoted"] else set()
    calls = rows(folder, "calls")

    assert {route["checkpoint"] for route in status["live"]} == promoted
    assert {call["checkpoint"] for call in calls} == {None, *promoted}
    served_episodes = {call["episode"] for call in calls if call["checkpoint"]}
    assert len(served_episodes) == (8 + 3 if result["promoted"] else 0)

    # The base model serves about two customers in three, and one whose calls are lost serves none.
    assert min(result["before"], result["after"]) >= 2 / 8
    if not result["promoted"]:
        # The agent is greedy and its customers are the same. Batching can still tip one near tie.
        assert abs(result["after"] - result["before"]) <= 1 / 8
        assert abs(round(3 * (result["forbidden_after"] - result["forbidden_before"]))) <= 1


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
