"""A running sidecar, and what it must have recorded of the scripted conversation."""

import json
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from scripted_upstream import ANSWER, ARGUMENTS, INPUT_TOKENS, OUTPUT_TOKENS, PREAMBLE, TOOL

PATIENCE = 30


@dataclass
class Sidecar:
    url: str
    admin_url: str
    data: Path

    @property
    def token(self):
        return (self.data / "token").read_text()

    def wait_for(self, path):
        """Polls, because the sidecar starts and records in its own time."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                direct.addheaders = [("authorization", f"Bearer {self.token}")]
                with direct.open(self.admin_url + path, timeout=PATIENCE) as response:
                    return response.read()
            except OSError as error:
                if time.monotonic() > deadline:
                    raise AssertionError(f"GET {path} never succeeded") from error
                time.sleep(0.02)

    def record(self, response):
        return json.loads(self.wait_for(f"/api/v1/calls/{response.headers['x-outrigger-call']}"))

    def assert_round_trip_recorded(self, responses, call_id):
        first, second = map(self.record, responses)
        for record, text in [(first, PREAMBLE), (second, ANSWER)]:
            assert record["outcome"] == "ok"
            assert [message["content"] for message in record["output"]] == [text]
            assert record["usage"]["input_tokens"] == INPUT_TOKENS
            assert record["usage"]["output_tokens"] == OUTPUT_TOKENS
        [call] = first["output"][0]["tool_calls"]
        assert (call["id"], call["function"]["name"]) == (call_id, TOOL)
        assert json.loads(call["function"]["arguments"]) == ARGUMENTS
        assert first["episode"] == second["episode"]
