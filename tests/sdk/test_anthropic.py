"""Anthropic's Python SDK through the sidecar."""

import anthropic
import pytest
from scripted_upstream import (
    ANSWER,
    ARGUMENTS,
    MODEL,
    OUTPUT_TOKENS,
    PREAMBLE,
    SCHEMA,
    TOOL,
    TOOL_RESULT,
)


@pytest.fixture
def client(sidecar, http_responses):
    hooks = {"response": [http_responses.append]}
    http = anthropic.DefaultHttpxClient(event_hooks=hooks, trust_env=False)
    with anthropic.Anthropic(
        base_url=sidecar.url, api_key="made-up", max_retries=0, http_client=http
    ) as client:
        yield client


def test_messages_tool_round_trip(client, sidecar, http_responses, question, stream):
    def ask(messages):
        tools = [{"name": TOOL, "input_schema": SCHEMA}]
        request = {"model": MODEL, "max_tokens": 100, "system": "Be brief.", "tools": tools}
        if not stream:
            return client.messages.create(**request, messages=messages)
        with client.messages.stream(**request, messages=messages) as events:
            return events.get_final_message()

    first = ask([question])
    text, call = first.content
    assert (text.text, call.input, first.stop_reason) == (PREAMBLE, ARGUMENTS, "tool_use")

    echo = {"role": "assistant", "content": first.content}
    result = {"type": "tool_result", "tool_use_id": call.id, "content": TOOL_RESULT}
    second = ask([question, echo, {"role": "user", "content": [result]}])
    assert (second.content[0].text, second.usage.output_tokens) == (ANSWER, OUTPUT_TOKENS)
    sidecar.assert_round_trip_recorded(http_responses, call.id)


def test_messages_error_reaches_the_sdk(client, sidecar, question, stream):
    with pytest.raises(anthropic.NotFoundError, match="no such model") as raised:
        client.messages.create(model="unknown", max_tokens=100, messages=[question], stream=stream)
    assert sidecar.record(raised.value.response)["outcome"] == "error"
