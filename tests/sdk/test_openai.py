"""OpenAI's Python SDK through the sidecar."""

import json

import openai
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
    http = openai.DefaultHttpxClient(event_hooks=hooks, trust_env=False)
    url = f"{sidecar.url}/v1"
    with openai.OpenAI(base_url=url, api_key="made-up", max_retries=0, http_client=http) as client:
        yield client


def test_chat_tool_round_trip(client, sidecar, http_responses, question, stream):
    def ask(messages):
        tools = [{"type": "function", "function": {"name": TOOL, "parameters": SCHEMA}}]
        request = {"model": MODEL, "messages": messages, "tools": tools}
        if not stream:
            return client.chat.completions.create(**request)
        options = {"include_usage": True}
        with client.chat.completions.stream(**request, stream_options=options) as events:
            return events.get_final_completion()

    history = [{"role": "system", "content": "Be brief."}, question]
    message = ask(history).choices[0].message
    [call] = message.tool_calls
    assert (message.content, json.loads(call.function.arguments)) == (PREAMBLE, ARGUMENTS)

    result = {"role": "tool", "tool_call_id": call.id, "content": TOOL_RESULT}
    second = ask([*history, message, result])
    assert second.choices[0].message.content == ANSWER
    assert second.usage.completion_tokens == OUTPUT_TOKENS
    sidecar.assert_round_trip_recorded(http_responses, call.id)


@pytest.mark.parametrize("history", ["resent", "previous_response_id"])
def test_responses_tool_round_trip(client, sidecar, http_responses, question, stream, history):
    def ask(**fields):
        tools = [{"type": "function", "name": TOOL, "parameters": SCHEMA}]
        request = {"model": MODEL, "instructions": "Be brief.", "tools": tools, **fields}
        if not stream:
            return client.responses.create(**request)
        with client.responses.stream(**request) as events:
            return events.get_final_response()

    first = ask(input=question["content"])
    call = first.output[-1]
    assert (first.output_text, json.loads(call.arguments)) == (PREAMBLE, ARGUMENTS)

    result = {"type": "function_call_output", "call_id": call.call_id, "output": TOOL_RESULT}
    if history == "resent":
        second = ask(input=[question, *first.output, result])
    else:
        second = ask(input=[result], previous_response_id=first.id)
    assert (second.output_text, second.usage.output_tokens) == (ANSWER, OUTPUT_TOKENS)
    sidecar.assert_round_trip_recorded(http_responses, call.call_id)


def test_chat_error_reaches_the_sdk(client, sidecar, question, stream):
    with pytest.raises(openai.NotFoundError, match="no such model") as raised:
        client.chat.completions.create(model="unknown", messages=[question], stream=stream)
    assert sidecar.record(raised.value.response)["outcome"] == "error"
