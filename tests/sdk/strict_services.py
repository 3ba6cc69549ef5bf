"""Mocks of hosted services, each of which refuses what the real one is known to refuse.

The fields that a request may have come from the vendors' own SDKs. The model behind every mock
reasons, looks up the weather, sets the heating to it, and then answers in words.
"""

import hashlib
import itertools
import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from anthropic.types import message_create_params
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params

AGENTS_KEY, OPERATORS_KEY = "the-agents-own-key", "the-operators-own-key"
MODEL, DEPLOYMENT, AZURE_VERSION = "hosted", "desk-prod", "2024-10-21"
WEATHER = "18 degrees"
CALLS = [("get_weather", {"city": "Zürich"}), ("set_heating", {"to": WEATHER})]
RESULTS = {"get_weather": WEATHER, "set_heating": "Heating set."}
REASONING_TOKENS = 1000
numbers = itertools.count()


class RefusalError(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message, status=400):
    if not condition:
        raise RefusalError(message, status)


def require_known(fields, known, message="Unknown parameter: '{}'."):
    for name in fields:
        require(name in known, message.format(name))


def fields_of(parameters):
    return {*parameters.__annotations__, "stream"}


def signed(text):
    return hashlib.sha256(text.encode()).hexdigest()


def next_step(results, limit):
    """The call to make, or else the words. Neither, if the reasoning takes up the limit."""
    if limit is not None and limit < REASONING_TOKENS:
        return None, ""
    if results < len(CALLS):
        return (f"call_{next(numbers)}", *CALLS[results]), ""
    return None, "The heating is set."


def require_bearer(headers):
    keys = [f"Bearer {key}" for key in (AGENTS_KEY, OPERATORS_KEY)]
    require(headers["authorization"] in keys, "Incorrect API key provided", 401)


def chat_reply(request, limit, on_call=lambda _: {}, **more):
    results = sum(message["role"] == "tool" for message in request["messages"])
    call, text = next_step(results if "tools" in request else len(CALLS), limit)
    message = {"role": "assistant", "content": text or None, **more}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        message["tool_calls"] = [
            {"id": call[0], "type": "function", "function": function, **on_call(call[0])}
        ]
    ending = "tool_calls" if call else "stop" if text else "length"
    choices = [{"index": 0, "message": message, "finish_reason": ending}]
    return {"id": f"chat_{next(numbers)}", "object": "chat.completion", "choices": choices}


def openai_chat(request):
    require_known(request, fields_of(completion_create_params.CompletionCreateParamsBase))
    require(
        "max_tokens" not in request,
        "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead.",
    )
    require(
        request.get("temperature", 1) == 1,
        "Unsupported value: 'temperature' does not support that with this model.",
    )
    require(
        "tools" not in request or "reasoning_effort" not in request,
        "Function tools with reasoning_effort are not supported. Please use /v1/responses instead.",
    )
    return chat_reply(request, request.get("max_completion_tokens"))


def openai_responses(request):
    require_known(request, fields_of(response_create_params.ResponseCreateParamsBase))
    require("temperature" not in request, "Unsupported parameter: 'temperature'")
    require(request.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens'")
    for tool in request.get("tools", []):
        require("name" in tool or tool["type"] == "mcp", "Missing required parameter: 'tools.name'")
    calls = set()
    for item in request["input"]:
        kind = item.get("type", "message")
        if kind == "reasoning":
            is_whole = item.get("encrypted_content") == signed(item["id"])
            require(is_whole, "The encrypted content could not be verified.")
        elif kind == "function_call":
            calls.add(item["call_id"])
        elif kind == "function_call_output":
            require(item["call_id"] in calls, "No tool call found for function call output")
        else:
            require_known(item, {"type", "role", "content", "id", "status"})
            require(item["role"] != "tool", "Invalid value: 'tool'.")
    results = len(calls) if "tools" in request else len(CALLS)
    call, text = next_step(results, request.get("max_output_tokens"))
    name = f"rs_{next(numbers)}"
    output = [{"type": "reasoning", "id": name, "summary": [], "encrypted_content": signed(name)}]
    if call:
        fields = {"call_id": call[0], "name": call[1], "arguments": json.dumps(call[2])}
        output.append({"type": "function_call", **fields})
    if text:
        content = [{"type": "output_text", "text": text}]
        output.append({"type": "message", "role": "assistant", "content": content})
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    ending = {"status": "completed"} if call or text else cut
    return {"id": f"resp_{name}", "object": "response", "output": output, **ending}


def openai(url, headers, request):
    require_bearer(headers)
    routes = {"/v1/chat/completions": openai_chat, "/v1/responses": openai_responses}
    require(url.path in routes, "Invalid URL", 404)
    return routes[url.path](request)


def azure(url, headers, request):
    require(url.path == f"/openai/deployments/{DEPLOYMENT}/chat/completions", "Not found", 404)
    require(parse_qs(url.query).get("api-version") == [AZURE_VERSION], "Not found", 404)
    require(headers["api-key"] in (AGENTS_KEY, OPERATORS_KEY), "Access denied", 401)
    return openai_chat(request)


def gemini(url, headers, request):
    def signature(call_id):
        return {"extra_content": {"google": {"thought_signature": signed(call_id)}}}

    require_bearer(headers)
    require(url.path == "/v1beta/openai/chat/completions", "Not found", 404)
    require("seed" not in request, 'Invalid JSON payload received. Unknown name "seed"')
    # The real one also takes a waiver. This does not, so that a lost signature shows.
    for message in request["messages"]:
        for call in message.get("tool_calls", [])[:1]:
            is_signed = call.get("extra_content") == signature(call["id"])["extra_content"]
            require(
                is_signed, "Function call is missing a thought_signature in functionCall parts."
            )
    return chat_reply(request, request.get("max_tokens"), signature)


def groq(url, headers, request):
    require_bearer(headers)
    require(url.path == "/openai/v1/chat/completions", "Unknown request URL", 404)
    require(request.get("n", 1) == 1, "'n' : number must be at most 1")
    known = {"role", "content", "tool_calls", "tool_call_id", "reasoning"}
    for message in request["messages"]:
        require_known(message, known, "'messages' : property '{}' is unsupported")
    return chat_reply(request, request.get("max_tokens"), reasoning="Let me think.")


def check_anthropics_turns(turns, thinks):
    unanswered = []
    for turn in turns:
        require(turn["role"] in ("user", "assistant"), "messages: Unexpected role")
        require(turn["content"], "all messages must have non-empty content")
        is_text = isinstance(turn["content"], str)
        blocks = [{"type": "text", "text": turn["content"]}] if is_text else turn["content"]
        answered = [it["tool_use_id"] for it in blocks if it["type"] == "tool_result"]
        require(answered == unanswered, "`tool_use` ids were found without `tool_result` blocks")
        unanswered = [it["id"] for it in blocks if it["type"] == "tool_use"]
        for block in blocks:
            require(block.get("text") != "", "text content blocks must be non-empty")
            if block["type"] == "thinking":
                is_whole = block["signature"] == signed(block["thinking"])
                require(is_whole, "Invalid `signature` in `thinking` block")
        if thinks and unanswered:
            require(
                blocks[0]["type"] == "thinking",
                "Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
            )


def anthropic(url, headers, request):
    require(url.path == "/v1/messages", "Not found", 404)
    if headers["x-api-key"] not in (AGENTS_KEY, OPERATORS_KEY):
        require_bearer(headers)  # As the SDK sends it.
    require(headers["anthropic-version"], "anthropic-version: header is required")
    require("temperature" not in request, "`temperature` is deprecated for this model.")
    known = fields_of(message_create_params.MessageCreateParamsBase)
    require_known(request, known, "{}: Extra inputs are not permitted")
    require("max_tokens" in request, "max_tokens: Field required")
    require(all("input_schema" in it for it in request.get("tools", [])), "input_schema: required")
    check_anthropics_turns(request["messages"], "thinking" in request)
    results = json.dumps(request["messages"]).count('"tool_result"')
    call, text = next_step(results if "tools" in request else len(CALLS), request["max_tokens"])
    thought = f"Thought {next(numbers)}."
    content = [{"type": "thinking", "thinking": thought, "signature": signed(thought)}]
    if call:
        content.append({"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]})
    if text:
        content.append({"type": "text", "text": text})
    ending = "tool_use" if call else "end_turn" if text else "max_tokens"
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": ending}


def anthropic_by_x_api_key(url, headers, request):
    """As a gateway that knows only this header."""
    require(headers["x-api-key"], "x-api-key header is required", 401)
    return anthropic(url, headers, request)


class Handler(BaseHTTPRequestHandler):
    """Its server has a `service`, and a list of the requests that were `accepted`.

    It is also the sandbox for the agent's tools.
    """

    def do_GET(self):
        has_key = self.headers["x-api-key"] or self.server.service is not anthropic_by_x_api_key
        self.send(404 if has_key else 401, {})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/sandbox":
            names = [call["function"]["name"] for call in request["action"]["tool_calls"]]
            self.send(200, {"results": [{"content": RESULTS[name]} for name in names]})
            return
        try:
            reply = self.server.service(urlsplit(self.path), self.headers, request)
        except RefusalError as refusal:
            self.send(refusal.status, {"error": {"message": str(refusal)}})
            return
        if OPERATORS_KEY in str(self.headers):
            self.server.accepted.append(request)
        self.send(200, reply)

    def send(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
