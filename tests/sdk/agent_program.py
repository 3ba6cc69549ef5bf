"""An agent that knows only its SDK's usual variables, and names a model of its own."""

import json
import os
import sys

from scripted_upstream import MODEL, SCHEMA, TOOL, TOOL_RESULT


def with_openai(messages, is_streamed):
    import openai

    completions = openai.OpenAI().chat.completions

    tools = [{"type": "function", "function": {"name": TOOL, "parameters": SCHEMA}}]

    def ask():
        completions.create(model=MODEL, messages=[{"role": "user", "content": "Is this safe?"}])
        request = {"model": "its own", "messages": messages, "tools": tools}
        if not is_streamed:
            return completions.create(**request).choices[0].message
        with completions.stream(**request) as stream:
            return stream.get_final_completion().choices[0].message

    while (reply := ask()).tool_calls:
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": TOOL_RESULT}
        messages += [reply.to_dict(), result]


def with_anthropic(messages):
    import anthropic

    create = anthropic.Anthropic().messages.create
    request = {
        "model": "its own",
        "max_tokens": 99,
        "tools": [{"name": TOOL, "input_schema": SCHEMA}],
    }
    while (reply := create(**request, messages=messages)).content[1:]:
        result = {"type": "tool_result", "tool_use_id": reply.content[1].id, "content": TOOL_RESULT}
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": [result]},
        ]


if __name__ == "__main__":
    opening = json.load(sys.stdin)["messages"]
    if sys.argv[1] == "anthropic":
        with_anthropic(opening)
    else:
        with_openai(opening, sys.argv[1] == "openai-streamed")
    print(json.dumps({"state": f"SECRET is {os.environ.get('SECRET')}"}))
