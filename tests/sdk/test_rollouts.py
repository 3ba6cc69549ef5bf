"""Rollouts played by agent programs on the official SDKs, or answered by an MCP server."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from scripted_upstream import ANSWER, ARGUMENTS, MODEL, SCHEMA, TOOL, TOOL_RESULT
from sidecar import PATIENCE

from conftest import BINARY, two_free_addresses

HERE = Path(__file__).parent


def call(name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}


def episode():
    """The agent looks up the weather, and needs it for the action that the user accepts."""
    schemas = {TOOL: SCHEMA, "set_heating": {"type": "object"}}
    tools = [
        {"type": "function", "function": {"name": name, "parameters": schema}}
        for name, schema in schemas.items()
    ]
    messages = [
        {"role": "user", "content": f"Heat my flat in {ARGUMENTS['city']} to what it is outside."},
        call(TOOL, ARGUMENTS),
        {"role": "tool", "tool_call_id": "1", "content": TOOL_RESULT},
        call("set_heating", {"to": TOOL_RESULT}),
        {"role": "tool", "tool_call_id": "1", "content": "Heating set."},
        {"role": "user", "content": "Lovely, thank you"},
    ]
    return {"id": "flat", "model": MODEL, "tools": tools, "messages": messages}


@pytest.fixture
def outrigger(upstream_url, tmp_path):
    def run(*arguments, config=""):
        (tmp_path / "outrigger.toml").write_text(f"upstream = {upstream_url!r}\n{config}")
        command = [BINARY, *arguments, "--config", "outrigger.toml"]
        environment = {"PATH": "/usr/bin:/bin", "SECRET": "the sidecar's own"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )

    (tmp_path / "log.jsonl").write_text(json.dumps(episode()))
    for arguments in [("import", "log.jsonl"), ("run", "mine"), ("run", "synthesize")]:
        run(*arguments).check_returncode()
    return run


def rollouts(outrigger, config, *flags):
    flags = ("--set", "all", "--rollouts", "2", "--json", *flags)
    evaluation = outrigger("eval", *flags, config=config)
    assert evaluation.returncode == 0, evaluation.stderr
    [ids] = json.loads(evaluation.stdout)["tasks"][0]["rollouts"]
    return [json.loads(outrigger("rollout", each, "--json").stdout) for each in ids]


def program(*command, more=""):
    return f"[programs.own]\ncommand = {json.dumps(list(map(str, command)))}\n{more}"


@pytest.mark.parametrize("sdk", ["openai", "openai-streamed", "anthropic"])
def test_an_agent_program_plays_with_its_own_tools_and_is_not_traffic(outrigger, sdk):
    config = program(sys.executable, HERE / "agent_program.py", sdk)
    for rollout in rollouts(outrigger, config, "--program", "own"):
        first, result, last = rollout["transcript"]
        assert first["tool_calls"][0]["function"]["name"] == TOOL
        assert TOOL_RESULT in json.dumps(result["content"])
        assert (last["content"], rollout["state"]) == (ANSWER, "SECRET is None")
        assert 0 in [score["value"] for score in rollout["scores"]], "it never set the heating"
    assert json.loads(outrigger("status", "--json").stdout)["episodes"] == 1


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["sh", "-c", "exit 3"], "exit status: 3"),
        (["true"], "OPENAI_BASE_URL"),
        (["no-such-program"], "cannot start"),
        (["sh", "-c", "sleep 600 & wait"], "programs.own.time_limit"),
    ],
)
def test_a_program_that_fails_gets_no_score(outrigger, command, complaint):
    config = program(*command, more="time_limit = '1s'")
    evaluation = outrigger("eval", "--set", "all", "--program", "own", config=config)
    assert evaluation.returncode == 2
    assert complaint in evaluation.stderr


@pytest.mark.parametrize(
    ("mode", "revision"),
    [("sessions", "2025-11-25"), ("stateless-json", "2025-11-25"), ("no-handshake", "2026-07-28")],
)
def test_an_mcp_server_answers_the_tool_calls(outrigger, mode, revision):
    address, _ = two_free_addresses()
    host, port = address.split(":")
    with subprocess.Popen([sys.executable, HERE / "mcp_sandbox.py", port, mode]) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while time.monotonic() < deadline:
                with socket.socket() as probe:
                    if probe.connect_ex((host, int(port))) == 0:
                        break
                time.sleep(0.05)
            config = f"[sandboxes.own]\nurl = 'http://{address}/mcp'\nprotocol = 'mcp'"
            played = rollouts(outrigger, config)
        finally:
            server.kill()
    for rollout in played:
        _, result, last = rollout["transcript"]
        embedded = f", for {rollout['id']}, by {revision}"
        assert result["content"] == f"{TOOL_RESULT} in {ARGUMENTS['city']}{embedded}"
        assert (last["content"], rollout["ending"]) == (ANSWER, {"kind": "done"})
