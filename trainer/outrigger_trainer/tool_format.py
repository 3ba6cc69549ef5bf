"""Tool calls as plain text, `name(argument=value)`, for any chat model.

Python call syntax takes under half the tokens of JSON, and small models already know it.
"""

import ast
import json
import re
import uuid
import warnings
from typing import Any

Json = dict[str, Any]

_CALL = re.compile(r"([A-Za-z_][\w-]*)(\(.*\))")
_START_OF_CALL = re.compile(r"\s*[\w-]*(\(|\Z)")
_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
}


def plain_messages(messages: list[Json], tools: list[Json]) -> list[Json]:
    """Rewrite a chat as system, user and assistant text, which every chat template takes."""
    turns = [plain_turn(message) for message in messages]
    if tools:
        listing = "\n".join(["Tools:", *(_signature(tool["function"]) for tool in tools)])
        turns.insert(1 if turns and turns[0][0] == "system" else 0, ("system", listing))

    # Many templates insist that roles alternate.
    merged: list[Json] = []
    for role, text in turns:
        if merged and merged[-1]["role"] == role:
            merged[-1]["content"] += "\n\n" + text
        else:
            merged.append({"role": role, "content": text})
    return merged


def parse_reply(text: str, tools: list[Json]) -> Json:
    """Make an assistant message: tool calls if every line is one, else content."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    calls = [_parse_call(line, tools) for line in lines] if tools else []
    if calls and all(calls):
        return {"role": "assistant", "content": None, "tool_calls": calls}
    return {"role": "assistant", "content": text}


def may_become_calls(text: str) -> bool:
    """False once no continuation of `text` could parse as tool calls."""
    return _START_OF_CALL.match(text) is not None


def plain_turn(message: Json) -> tuple[str, str]:
    """A message's role and text, as the model sees them."""
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content)
    if message["role"] == "tool":
        return "user", f"[{content}]"
    calls = [_render_call(call["function"]) for call in message.get("tool_calls") or []]
    role = "system" if message["role"] == "developer" else message["role"]
    return role, "\n".join(filter(None, [content, *calls]))


def _properties(function: Json) -> Json:
    return (function.get("parameters") or {}).get("properties") or {}


def _signature(function: Json) -> str:
    parameters, notes = [], [function.get("description")]
    for name, schema in _properties(function).items():
        choices = " | ".join(json.dumps(choice) for choice in schema.get("enum", []))
        kind = choices or _PYTHON_TYPES.get(str(schema.get("type")))
        parameters.append(f"{name}: {kind}" if kind else name)
        if schema.get("description"):
            notes.append(f"{name}: {schema['description']}")
    return " - ".join(filter(None, [f"{function['name']}({', '.join(parameters)})", *notes]))


def _render_call(function: Json) -> str:
    try:
        arguments = json.loads(function["arguments"])
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        return f"{function['name']}({function['arguments']})"
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())
    return f"{function['name']}({', '.join(pairs)})"


class _JsonConstants(ast.NodeTransformer):
    """Reads `true`, `false` and `null`, since values are rendered as JSON."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant({"true": True, "false": False, "null": None}[node.id])


def _parse_call(line: str, tools: list[Json]) -> Json | None:
    match = _CALL.fullmatch(line)
    if not match:
        return None
    name, argument_list = match.groups()
    # An unknown name is still a call: the agent should see the mistake, as with hosted models.
    functions = {tool["function"]["name"]: tool["function"] for tool in tools}
    positions = list(_properties(functions.get(name, {})))
    try:
        with warnings.catch_warnings(action="ignore"):
            call = ast.parse("f" + argument_list, mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            return None
        named = [
            *zip(positions, call.args, strict=False),
            *((k.arg, k.value) for k in call.keywords),
        ]
        values = {key: ast.literal_eval(_JsonConstants().visit(node)) for key, node in named if key}
        if len(values) != len(call.args) + len(call.keywords):
            return None
        arguments = json.dumps(values, allow_nan=False)
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError):
        return None
    return {
        "id": f"call_{uuid.uuid4().hex[:24]}",
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }
