import asyncio
import json
import random
from functools import cache

import pytest
from families import FAMILIES, Vocabulary, byte_tokenizer, tokenizer_of, trl_template

from outrigger_trainer.chat_format import ChatFormat
from outrigger_trainer.chat_request import ChatRequest, Message, RequestError
from outrigger_trainer.command import CommandError
from outrigger_trainer.sampling.sampler import Completion
from outrigger_trainer.server.replies import Reply

ARGUMENTS = {
    "from": 'Zürich "West"\n東京 \N{GRINNING FACE}',
    "dry-run": True,
    "a": {"b": [1, -2.5, None, {"c": "d=e(f)"}]},
}
PROPERTIES = {"from": {"type": "string"}, "dry-run": {"type": "boolean"}, "a": {"type": "object"}}
TOOLS = [
    {"function": {"name": "send-it", "parameters": {"type": "object", "properties": PROPERTIES}}},
    {"function": {"name": "send", "description": "Sends.", "parameters": {"properties": {}}}},
]
HI = {"role": "user", "content": "Hi"}
CHATML = Vocabulary("<|im_end|>", "<|im_start|>", "<think> </think>")
# Families that are read with TRL's response templates, or by markers taken from their own.
OTHERS = {
    "qwen3_5_think": CHATML,
    "qwen3_coder": CHATML,
    "qwen3_thinking_2507": CHATML,
    "nemotron_3_nano": CHATML,
    "glm4_7": Vocabulary("<|user|>", "<|assistant|> <|observation|>"),
    "mistral_medium_3_5": Vocabulary("</s>", "[TOOL_CALLS] [ARGS] [INST] [/INST]", bos="<s>"),
    "olmo3_instruct": CHATML,
    "lfm2_2_5_v3": Vocabulary("<|im_end|>", "<|tool_call_start|> <|tool_call_end|>", bos="<s>"),
}
ALL = [*FAMILIES, *OTHERS]


@cache
def format_of(name):
    if name in OTHERS:
        return ChatFormat(byte_tokenizer(OTHERS[name], trl_template(name)))
    return ChatFormat(tokenizer_of(name))


def request(**fields):
    return ChatRequest(**{"model": "m", "messages": [HI], "tools": TOOLS} | fields)


def calling(*calls, **fields):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    tool_calls = [{"id": "123456789", "function": it} for it in functions]
    return Message(role="assistant", tool_calls=tool_calls, **fields)


def round_trip(chat, asked, reply):
    tokens = chat.reply(asked, asked.messages, reply)
    assert [token in chat.stop_tokens for token in tokens] == [False] * (len(tokens) - 1) + [True]
    return chat.message(asked, chat.prompt(asked), tokens)


def calls_in(message):
    functions = [call["function"] for call in message["tool_calls"]]
    return [(it["name"], json.loads(it["arguments"])) for it in functions]


def prompt_text(name, **fields):
    chat = format_of(name)
    return chat.tokenizer.decode(chat.prompt(request(**fields)))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("call", [("send-it", ARGUMENTS), ("send", {})])
def test_a_call_survives_rendering_and_parsing(name, call):
    message = round_trip(format_of(name), request(), calling(call))
    assert (message["content"], calls_in(message)) == (None, [call])


@pytest.mark.parametrize("name", ALL)
def test_a_parsed_call_goes_back_into_a_prompt_and_an_answer_follows(name):
    chat = format_of(name)
    call = round_trip(chat, request(), calling(("send-it", ARGUMENTS)))
    result = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": "Sént"}
    later = request(messages=[HI, call, result])
    answer = {"role": "assistant", "content": "It is sent (at last)."}
    assert round_trip(chat, later, Message(**answer)) == answer
    before, inside = chat.tool_result(later, later.messages)
    assert chat.tokenizer.decode(inside) == "Sént"
    assert chat.prompt(later)[: len(before) + len(inside)] == before + inside


@pytest.mark.parametrize("name", ALL)
def test_several_calls_all_survive_or_are_refused(name):
    calls = [("send", {}), ("send-it", ARGUMENTS), ("send-it", {"from": "x"})]
    if name in ("llama3", "gpt_oss"):
        for some in (calls[:2], calls[1:]):
            with pytest.raises(RequestError, match=r"single tool-calls|loses some"):
                round_trip(format_of(name), request(), calling(*some))
    else:
        assert calls_in(round_trip(format_of(name), request(), calling(*calls))) == calls


@pytest.mark.parametrize("name", ["qwen3", "gpt_oss", "qwen3_5_think", "nemotron_3_nano", "glm4_7"])
@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_survives_beside_a_call(name, field):
    message = round_trip(format_of(name), request(), calling(("send", {}), **{field: "Hm."}))
    assert (message["reasoning_content"], calls_in(message)) == ("Hm.", [("send", {})])


@pytest.mark.parametrize("name", ALL)
def test_tool_choice_steers_the_start_of_a_reply(name):
    chat, asked = format_of(name), request(tool_choice="required")
    long, short = chat.required_starts(asked)
    for start, call in [(long, ("send-it", ARGUMENTS)), (short, ("send", {}))]:
        assert chat.reply(asked, asked.messages, calling(call))[: len(start)] == start
    assert long[: len(short)] != short
    named = request(tool_choice={"type": "function", "function": {"name": "send"}})
    assert chat.required_starts(named) == [short]
    assert chat.required_starts(request()) == chat.banned_first_tokens(request()) == []

    barred = request(tool_choice="none")
    answer = chat.reply(barred, barred.messages, Message(role="assistant", content="No"))
    assert chat.banned_first_tokens(barred) == ([] if answer[0] == long[0] else [long[0]])
    assert "tool_calls" not in round_trip(chat, barred, calling(("send", {})))


def streamed(chat, asked, tokens):
    async def updates():
        for end in range(1, len(tokens) + 1):
            yield [Completion(tokens[:end], finish_reason="stop" if end == len(tokens) else None)]

    async def deltas():
        reply = Reply(chat, asked, chat.prompt(asked))
        return [chunk["choices"][0]["delta"] async for chunk in reply.chunks(updates())]

    return asyncio.run(deltas())


def joined(deltas, field):
    return "".join(delta.get(field, "") for delta in deltas)


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think"])
def test_a_stream_has_reasoning_then_content_then_whole_calls(name):
    chat, asked = format_of(name), request()
    reply = calling(("send-it", ARGUMENTS), content="Très bien.", reasoning="Hm, sí.")
    *early, last = streamed(chat, asked, chat.reply(asked, asked.messages, reply))
    assert (joined(early, "reasoning_content"), joined(early, "content")) == (
        "Hm, sí.",
        "Très bien.",
    )
    assert (list(last), calls_in(last)) == (["tool_calls"], [("send-it", ARGUMENTS)])


@pytest.mark.parametrize("name", ALL)
def test_a_damaged_reply_is_still_a_message_and_streams_the_same(name):
    chat, asked, draw = format_of(name), request(), random.Random(name)
    good = chat.reply(asked, asked.messages, calling(("send-it", {"from": "é"}), reasoning="Hm"))
    others = [token for token in range(len(chat.tokenizer)) if token not in chat.stop_tokens]
    prompt = chat.prompt(asked)
    for attempt in range(200):
        tokens = good[:-1]
        for _ in range(draw.randint(1, 3)):
            at, source = draw.randrange(len(tokens) + 1), draw.choice([good[:-1], others])
            tokens[at : at + draw.randint(0, 4)] = draw.choices(source, k=draw.randint(0, 2))
        tokens.append(good[-1])
        message = chat.message(asked, prompt, tokens)
        Message.model_validate_json(json.dumps(message, ensure_ascii=False).encode())
        if attempt % 10 == 0:
            deltas = streamed(chat, asked, tokens)
            for field in ("content", "reasoning_content"):
                assert joined(deltas, field) == (message.get(field) or "")


def test_a_tools_schema_reaches_the_template_whole_and_in_the_agents_order():
    parameters = {"required": ["z"], "properties": {"z": {"minimum": 1}, "a": True}, "$defs": {}}
    function = {"name": "f", "description": "é", "parameters": parameters}
    shown = json.dumps({"type": "function", "function": function}, ensure_ascii=False)
    assert shown in prompt_text("granite", tools=[{"function": function}])


def test_text_parts_a_developer_and_bad_arguments_are_rendered_as_by_vllm():
    parts = [{"type": "text", "text": text} for text in ("One", "Two")]
    call = {"function": {"name": "f", "arguments": "{oops"}}
    messages = [
        {"role": "user", "content": parts},
        {"role": "developer", "content": "Be brief."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    assert prompt_text("qwen3_moe", messages=messages, tools=[]) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nOne\nTwo<|im_end|>\n"
        '<|im_start|>assistant\n<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'
        "<|im_end|>\n<|im_start|>assistant\n"
    )


def test_a_requests_settings_reach_the_template():
    quiet = {"chat_template_kwargs": {"enable_thinking": False}}
    assert prompt_text("qwen3", **quiet).endswith("assistant\n<think>\n\n</think>\n\n")
    assert prompt_text("qwen3").endswith("assistant\n")
    chat = format_of("qwen3")
    assert chat.text(chat.reply(request(**quiet), [Message(**HI)], calling(("send", {}))))[:11] == (
        "<tool_call>"
    )
    assert "Reasoning: high" in prompt_text("gpt_oss", reasoning_effort="high")
    with pytest.raises(RequestError, match="cannot set `chat_template`"):
        prompt_text("qwen3", chat_template_kwargs={"chat_template": "Hi"})


def test_the_tokens_that_end_a_reply_are_found_in_the_template():
    for name, ends in [("gemma3", "<eos> <end_of_turn>"), ("gpt_oss", "<|return|> <|call|>")]:
        chat = format_of(name)
        assert {chat.tokenizer.decode([token]) for token in chat.stop_tokens} == set(ends.split())


def test_a_model_that_ends_a_reply_by_opening_the_next_turn_is_taught_that_token():
    tokenizer = format_of("glm4_7").tokenizer
    observation = tokenizer.convert_tokens_to_ids("<|observation|>")
    chat = ChatFormat(tokenizer, end_tokens=[observation])
    assert chat.reply(request(), [Message(**HI)], calling(("send", {})))[-1] == observation


def template_that_writes(call):
    return (
        "{{ tools | tojson }}{% for m in messages %}{{ m.role }}: {{ m.content }}"
        "{% for it in m.tool_calls %}{% set f = it.function %}" + call + "{% endfor %}<|im_end|>"
        "{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
    )


@pytest.mark.parametrize(
    "call",
    [
        "<|im_start|>call {{ f | tojson }} done",
        "calls: [{{ f | tojson }}]",
        "<run>{{ f.name }} {{ f.arguments | tojson }}</run>",
    ],
)
def test_an_unknown_family_is_read_by_its_own_markers(call):
    chat = ChatFormat(byte_tokenizer(CHATML, template_that_writes(call)))
    message = round_trip(chat, request(), calling(("send-it", ARGUMENTS), content="Sure."))
    assert (message["content"], calls_in(message)) == ("Sure.", [("send-it", ARGUMENTS)])


def test_an_unknown_family_is_read_by_its_tokenizers_response_template():
    call = "{{ f.name }}:{% for k, v in f.arguments.items() %}{{ k }}~{{ v | tojson }};{% endfor %}"
    tokenizer = byte_tokenizer(CHATML, template_that_writes(f"<do>{call}</do>"))
    field = {
        "open_pattern": "<do>(?P<name>[^:]+):",
        "close": "</do>",
        "repeats": True,
        "content": "kv-lines",
        "content_args": {"line_sep": ";", "kv_sep": "~", "value_parser": {"name": "json"}},
        "transform": {"function": {"name": "{name}", "arguments": "{content}"}},
    }
    tokenizer.response_template = {"start_anchor": "assistant: ", "fields": {"tool_calls": field}}
    message = round_trip(ChatFormat(tokenizer), request(), calling(("send-it", ARGUMENTS)))
    assert calls_in(message) == [("send-it", ARGUMENTS)]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (trl_template("gemma3"), "ignores tools"),
        (template_that_writes(""), "leaves tool calls out"),
        (template_that_writes("{{ f.name }} with {{ f.arguments | length }}"), "cannot be read"),
        (template_that_writes("{{ f.name + f.arguments }}"), "cannot write a tool call"),
    ],
    ids=["gemma3", "no calls", "unreadable", "crashing"],
)
def test_a_template_unfit_for_tools_refuses_only_requests_that_have_them(template, cause):
    chat = ChatFormat(tokenizer_of("gemma3"), template)
    assert chat.prompt(request(tools=[]))
    for asked in (request(), request(tools=[], messages=[HI, calling(("send", {}))])):
        with pytest.raises(RequestError, match=f"{cause}.*train.chat_template.*--chat-template"):
            chat.prompt(asked)


@pytest.mark.parametrize(("template", "cause"), [(None, "no chat template"), ("{% if", "render")])
def test_a_missing_or_broken_template_names_the_fix(template, cause):
    with pytest.raises(CommandError, match=f"{cause}.*--chat-template"):
        ChatFormat(byte_tokenizer(CHATML, None), template)


def test_half_a_character_costs_only_its_request():
    call = {"function": {"name": "f", "arguments": r'{"a": "\ud83d"}'}}
    with pytest.raises(RequestError, match="surrogates"):
        prompt_text("qwen3", messages=[HI, {"role": "assistant", "tool_calls": [call]}])
