"""Adapters of version 0.1.0 were trained on these very texts, so none of them may change."""

import json

import pytest
from families import EXAMPLE_TEMPLATE
from transformers import AutoTokenizer

from outrigger_trainer.chat_format import ChatFormat
from outrigger_trainer.chat_request import ChatRequest, Message

PROPERTIES = {
    "city": {"type": "string", "description": "Its English name."},
    "unit": {"type": "string", "enum": ["°C", 1]},
    "items": {"type": "array"},
    "days": {"type": ["integer", "null"]},
}
FORECAST = {
    "name": "get-weather",
    "description": "Forecast.",
    "parameters": {"properties": PROPERTIES},
}
TOOLS = [{"function": FORECAST}, {"function": {"name": "ping"}}]
LISTING = (
    'Tools:\nget-weather(city: str, unit: "\\u00b0C" | 1, items: list, days)'
    " - Forecast. - city: Its English name.\nping()"
)
HI = {"role": "user", "content": "Hi"}


def call(name, **arguments):
    return {"function": {"name": name, "arguments": json.dumps(arguments)}}


CHAT = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Tromsø?"}]},
    {"role": "assistant", "tool_calls": [call("get-weather", city="Tromsø", items=[None])]},
    {"role": "tool", "content": "Snow"},
    {"role": "user", "content": "Again"},
    {"role": "assistant", "content": "Yes.", "tool_calls": [call("ping"), call("ping")]},
    {"role": "tool", "content": ""},
]


@pytest.fixture(scope="module")
def chat():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    return ChatFormat(tokenizer, EXAMPLE_TEMPLATE.read_text())


@pytest.mark.parametrize(
    ("messages", "tools", "turns"),
    [
        ([HI], [], [("user", "Hi")]),
        ([HI], TOOLS, [("system", LISTING), ("user", "Hi")]),
        (
            CHAT,
            TOOLS,
            [
                ("system", f"Be brief.\n\n{LISTING}"),
                ("user", "Tromsø?"),
                ("assistant", 'get-weather(city="Tromsø", items=[null])'),
                ("user", "[Snow]\n\nAgain"),
                ("assistant", "Yes.\nping()\nping()"),
                ("user", "[]"),
            ],
        ),
    ],
)
def test_a_prompt_is_plain_text_in_the_models_own_turns(chat, messages, tools, turns):
    plain = [{"role": role, "content": text} for role, text in turns]
    expected = chat.tokenizer.apply_chat_template(plain, add_generation_prompt=True)["input_ids"]
    assert chat.prompt(ChatRequest(model="m", messages=messages, tools=tools)) == expected


@pytest.mark.parametrize("before", [[HI], [HI, {"role": "assistant", "content": "Wait."}]])
def test_a_call_is_one_line_of_python(chat, before):
    request = ChatRequest(model="m", messages=before, tools=TOOLS, tool_choice="required")
    reply = Message(role="assistant", tool_calls=[call("get-weather", city="Oslo")])
    tokens = chat.reply(request, request.messages, reply)
    assert tokens == chat.encode('get-weather(city="Oslo")<|im_end|>')
    [parsed] = chat.message(request, chat.prompt(request), tokens)["tool_calls"]
    assert parsed["function"] == reply.tool_calls[0].function.model_dump()
    assert chat.required_starts(request) == [chat.encode("get-weather("), chat.encode("ping()")]
