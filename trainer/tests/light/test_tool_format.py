import json

import pytest

from outrigger_trainer.tool_format import may_become_calls, parse_reply, plain_messages

PROPERTIES = {
    "city": {"type": "string", "description": "Its English name."},
    "unit": {"enum": ["C", "F"]},
}
TOOLS = [
    {
        "function": {
            "name": "get-weather",
            "description": "Forecast.",
            "parameters": {"properties": PROPERTIES},
        }
    }
]


def calls_in(text):
    calls = parse_reply(text, TOOLS)["tool_calls"]
    return [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls]


def assistant_call(arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "get-weather", "arguments": arguments}}],
    }


def test_a_chat_with_tools_becomes_alternating_text():
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Oslo?"}]},
        assistant_call('{"city": "Oslo"}'),
        {"role": "tool", "content": "Snow"},
        {"role": "user", "content": "Thanks"},
    ]
    listing = 'get-weather(city: str, unit: "C" | "F") - Forecast. - city: Its English name.'
    assert plain_messages(messages, TOOLS) == [
        {"role": "system", "content": f"Be brief.\n\nTools:\n{listing}"},
        {"role": "user", "content": "Oslo?"},
        {"role": "assistant", "content": 'get-weather(city="Oslo")'},
        {"role": "user", "content": "[Snow]\n\nThanks"},
    ]


@pytest.mark.parametrize(
    "arguments",
    [{}, {"city": 'Zürich "West"\n(old)'}, {"a": [1, -2.5, None], "b": {"c": True, "d": False}}],
)
def test_a_rendered_call_parses_back(arguments):
    [turn] = plain_messages([assistant_call(json.dumps(arguments))], [])
    assert calls_in(turn["content"]) == [("get-weather", arguments)]


def test_positional_arguments_take_the_schemas_names():
    assert calls_in("get-weather('Oslo', unit='C')") == [
        ("get-weather", {"city": "Oslo", "unit": "C"})
    ]


def test_each_line_is_a_call_even_to_an_unknown_tool():
    assert calls_in("get-weather()\n\nsing(loud=True)") == [
        ("get-weather", {}),
        ("sing", {"loud": True}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "It will snow (probably)",
        'get-weather(city="Oslo"',
        "get-weather(city=Oslo)",
        "get-weather(city=len('x'))",
        "get-weather(1, 2, 3)",
        "get-weather('Oslo', city='Rome')",
        "get-weather(**{})",
        "get-weather(city={1})",
        "get-weather(city=1e999)",
        "get-weather()()",
        "get-weather()\nDone!",
    ],
)
def test_anything_else_is_content(text):
    assert parse_reply(text, TOOLS) == {"role": "assistant", "content": text}


def test_without_tools_a_call_is_content():
    assert parse_reply("print(1)", [])["content"] == "print(1)"


def test_only_the_start_of_a_call_is_held_back_from_a_stream():
    call = ' get-weather(city="Oslo")'
    assert all(may_become_calls(call[:end]) for end in range(len(call) + 1))
    assert not may_become_calls("It will")
