import json
import random

import pytest

from outrigger_trainer.chat_format.calls import Reading
from outrigger_trainer.chat_format.harmony import HarmonyReader
from outrigger_trainer.chat_format.json_calls import BareJson, NamedJson, TaggedJson
from outrigger_trainer.chat_format.python_calls import PythonCalls
from outrigger_trainer.chat_format.reader import ReasoningTags, TextReader
from outrigger_trainer.chat_request import Tool

TOOLS = [
    Tool(function={"name": "get-weather", "parameters": {"properties": {"city": {}, "unit": {}}}})
]
THINK = ReasoningTags("<think>", "</think>")
TAGGED = TextReader(THINK, TaggedJson("<tool_call>", "</tool_call>"))
NAMED = TextReader(None, NamedJson("[TOOL_CALLS]", "[ARGS]", ""))
BARE = TextReader(None, BareJson())
LINES = TextReader(None, PythonCalls(is_list=False))
LIST = TextReader(None, PythonCalls(is_list=True))
HARMONY = HarmonyReader()
CALL = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'


def calls_in(reader, text):
    return [(it.name, json.loads(it.arguments)) for it in reader.read("", text, TOOLS).calls]


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (TAGGED, f'<tool_call>\n{{"arguments":{{"a":1}},"name":"g"}}\n</tool_call>\n{CALL}'),
        (TAGGED, f'Sure.<tool_call>{{"name": "g", "arguments": {{"a": 1}}}}</tool_call>and{CALL}!'),
        (NAMED, '[TOOL_CALLS]g[ARGS]{"a": 1}[TOOL_CALLS]f[ARGS]{}'),
        (BARE, '{"name": "g", "parameters": {"a": 1}}; {"name": "f", "arguments": {}}'),
        (BARE, '<|python_tag|>{"name": "g", "parameters": {"a": 1}};{"parameters":{},"name":"f"}'),
        (LINES, " g(a = 1,)\n\nf()\n"),
        (LIST, "[g(a=1),\n f()]"),
    ],
)
def test_calls_are_read_however_they_are_spaced_and_even_to_unknown_tools(reader, text):
    assert calls_in(reader, text) == [("g", {"a": 1}), ("f", {})]
    assert reader.read("", text, []) == Reading(text)


def test_a_marker_in_an_argument_is_text():
    arguments = {"a": f"{CALL} x=f(1)"}
    call = json.dumps({"name": "f", "arguments": arguments})
    assert calls_in(TAGGED, f"<tool_call>{call}</tool_call>") == [("f", arguments)]
    assert calls_in(LIST, f"[f(a={arguments['a']!r})]") == [("f", arguments)]


def test_positional_arguments_on_a_line_take_the_schemas_names():
    [(_, arguments)] = calls_in(LINES, "get-weather('Oslo', unit=None)")
    assert arguments == {"city": "Oslo", "unit": None}


def test_an_escaped_surrogate_pair_is_one_character():
    assert calls_in(LINES, r'f(a="\ud83d\ude00")') == [("f", {"a": "\N{GRINNING FACE}"})]


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (TAGGED, CALL.removesuffix("</tool_call>")),
        (TAGGED, f"{CALL}<tool_call>{{"),
        (TAGGED, '<tool_call>{"name": "f"}</tool_call>'),
        (TAGGED, CALL.replace("{}", '"{}"')),
        (TAGGED, CALL.replace('"f"', "7")),
        (TAGGED, CALL.replace("{}", '{"a": NaN}')),
        (TAGGED, CALL.replace("{}", r'{"a": "\ud83d"}')),
        pytest.param(TAGGED, "<tool_call>" + "[" * 100_000, id="deep JSON"),
        (BARE, '{"answer": 42}'),
        (BARE, '{"name": "f", "parameters": {}} Done!'),
        (LIST, "f(a=1)"),
        (LIST, "[]"),
        (LIST, "[f(a=1), 2]"),
        (LIST, "[get-weather('Oslo')]"),
        (LINES, ""),
        (LINES, "It will snow (probably)"),
        (LINES, 'f(city="Oslo"'),
        (LINES, "f(city=Oslo)"),
        (LINES, "f(city=len('x'))"),
        (LINES, "get-weather(1, 2, 3)"),
        (LINES, "get-weather('Oslo', city='Rome')"),
        (LINES, "f(a=1, a=2)"),
        (LINES, "f(**{})"),
        (LINES, "f(a={1})"),
        (LINES, "f(a=1e999)"),
        (LINES, "f()()"),
        (LINES, "f()\nDone!"),
        pytest.param(LINES, "f(a=" + "-" * 100_000 + "1)", id="deep Python"),
    ],
)
def test_anything_else_is_content(reader, text):
    assert reader.read("", text, TOOLS) == Reading(text)


@pytest.mark.parametrize(
    ("prompt", "text", "expected"),
    [
        ("", "<think>\nHm.\n</think>\n\nYes", Reading("Yes", "Hm.")),
        ("<think>\n", "Hm.</think>Yes", Reading("Yes", "Hm.")),
        ("<think>\n\n</think>\n\n", "Yes", Reading("Yes")),
        ("", f"<think>{CALL}</think>No", Reading("No", CALL)),
        ("", f"<think>{CALL}", Reading("", CALL)),
    ],
)
def test_reasoning_is_neither_content_nor_a_call(prompt, text, expected):
    assert TAGGED.read(prompt, text, TOOLS) == expected


def test_harmony_is_read_as_the_model_writes_it():
    text = (
        "<|channel|>analysis<|message|>Hm.<|end|>"
        "<|start|>assistant<|channel|>commentary<|message|>Looking.<|end|>"
        '<|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"a":1}'
    )
    reading = HARMONY.read("", text, TOOLS)
    assert (reading.reasoning, reading.content) == ("Hm.", "Looking.")
    assert calls_in(HARMONY, text) == [("f", {"a": 1})]


@pytest.mark.parametrize("reader", [TAGGED, NAMED, BARE, LINES, LIST])
def test_prose_is_not_held_back_from_a_stream(reader):
    assert reader.read_so_far("", "It will snow", TOOLS) == Reading("It will snow")


PIECES = [
    *"()[]{},;:='\"\\ \n\0é",
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]"),
    *("<|python_tag|>", "f", "f(", "a=1", "null", "1e999", r'"\ud83d"', "[f(a=1)]", "f()", CALL),
    *('{"name": "f", "arguments": {}}', '{"name": ', '"arguments"', "[TOOL_CALLS]f[ARGS]{}"),
]


@pytest.mark.parametrize("reader", [TAGGED, NAMED, BARE, LINES, LIST])
def test_any_text_is_read_and_a_stream_never_takes_anything_back(reader):
    draw, calls = random.Random(0), 0
    for _ in range(1500):
        text = "".join(draw.choices(PIECES, k=draw.randint(1, 5)))
        prompt = draw.choice(["", "<think>"])
        whole = reader.read(prompt, text, TOOLS)
        calls += len(whole.calls)
        assert all(isinstance(json.loads(it.arguments.encode()), dict) for it in whole.calls)
        for end in range(len(text) + 1):
            part = reader.read_so_far(prompt, text[:end], TOOLS)
            assert whole.content.startswith(part.content), (text, end)
            assert whole.reasoning.startswith(part.reasoning), (text, end)
    assert calls
