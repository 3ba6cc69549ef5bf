"""The trainer's rendering and parsing beside vLLM's own code, which needs no GPU for either.

It runs in the trainer's environment, with `vllm-requirements.txt` on PYTHONPATH.
"""

import json
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.parser.harmony_utils import get_encoding
from vllm.parser import ParserManager
from vllm.renderers.chat_utils import parse_chat_messages
from vllm.renderers.hf import safe_apply_chat_template

TRAINER = Path(__file__).parents[2] / "trainer"
sys.path[:0] = [str(TRAINER), str(TRAINER / "tests/model")]

from families import Vocabulary, byte_tokenizer, tokenizer_of, trl_template  # noqa: E402

from outrigger_trainer.chat_format import ChatFormat  # noqa: E402
from outrigger_trainer.chat_request import ChatRequest, Message  # noqa: E402

# vLLM's --tool-call-parser and --reasoning-parser for each family.
PARSERS = {
    "qwen3": ("hermes", "qwen3"),
    "qwen3_moe": ("hermes", None),
    "qwen3_coder": ("qwen3_xml", None),
    "llama3": ("llama3_json", None),
    "gemma3": ("pythonic", None),
    "gpt_oss": ("openai", "openai_gptoss"),
    "granite": ("granite4", None),
}
NESTED = {"to": 'Zürich "West"\n東京', "a": {"b": [1, -2.5, None, {"c": True}]}}
AWKWARD = {"from": "Oslo", "dry-run": True}
TYPES = {"to": "string", "a": "object", "from": "string", "dry-run": "boolean"}
PARAMETERS = {"properties": {key: {"type": it} for key, it in TYPES.items()}, "type": "object"}
TOOLS = [
    {"type": "function", "function": {"parameters": PARAMETERS, "name": "send"}},
    {"type": "function", "function": {"name": "ping", "description": "Pings.", "strict": True}},
]
BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}


@cache
def format_of(family):
    if family == "qwen3_coder":
        vocabulary = Vocabulary("<|im_end|>", "<|im_start|>", "<tool_call> </tool_call>")
        return ChatFormat(byte_tokenizer(vocabulary, trl_template(family)))
    return ChatFormat(tokenizer_of(family))


def calling(arguments, **fields):
    function = {"name": "send", "arguments": json.dumps(arguments)}
    calls = [{"id": "1", "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls, **fields}


def written(family, reply):
    request = ChatRequest(**BODY)
    return format_of(family).reply(request, request.messages, Message(**reply))


def ours(family, tokens):
    chat, request = format_of(family), ChatRequest(**BODY)
    message = chat.message(request, chat.prompt(request), tokens)
    calls = [SimpleNamespace(**call["function"]) for call in message.get("tool_calls", [])]
    return comparable(message.get("reasoning_content"), message["content"], calls)


def vllms(family, tokens):
    tokenizer, request = format_of(family).tokenizer, ChatCompletionRequest(**BODY)
    tool_parser, reasoning_parser = PARSERS[family]
    is_harmony = family == "gpt_oss"
    parser = ParserManager.get_parser(
        tool_parser, reasoning_parser, enable_auto_tools=True, is_harmony=is_harmony
    )
    text = tokenizer.decode(tokens[:-1])
    if is_harmony:  # That parser reads the tokens of the real vocabulary.
        tokens = get_encoding().encode(tokenizer.decode(tokens), allowed_special="all")
    parsed = parser(tokenizer, request.tools).parse(
        text, request, enable_auto_tools=True, model_output_token_ids=tokens
    )
    return comparable(*parsed)


def comparable(reasoning, content, calls):
    """Space around a text may differ, as may the spelling of JSON."""
    calls = [(call.name, json.loads(call.arguments)) for call in calls or []]
    return (reasoning or "").strip(), (content or "").strip(), calls


@pytest.mark.parametrize("family", PARSERS)
@pytest.mark.parametrize("arguments", [NESTED, AWKWARD, {}], ids=["nested", "awkward", "none"])
def test_vllm_reads_the_calls_that_are_trained(family, arguments):
    tokens = written(family, calling(arguments))
    assert ours(family, tokens) == ("", "", [("send", arguments)])
    if (family, arguments) == ("gemma3", AWKWARD):
        # It parses with Python itself, where these are not names. docs/tool-calls.md says so.
        assert vllms(family, tokens)[2] == []
    else:
        assert vllms(family, tokens) == ours(family, tokens)


@pytest.mark.parametrize("family", PARSERS)
@pytest.mark.parametrize(
    "reply",
    [{"role": "assistant", "content": "Sent (I think)."}, calling(NESTED, reasoning="Hm.")],
    ids=["answer", "reasoning"],
)
def test_answers_and_reasoning_are_read_alike(family, reply):
    tokens = written(family, reply)
    assert vllms(family, tokens) == ours(family, tokens)


CALL = '<tool_call>\n{"name": "send", "arguments": {"to": "x"}}\n</tool_call>'
SAMPLED = [
    *(
        (family, text)
        for family in ("qwen3_moe", "granite")
        for text in (
            f"Sure.\n{CALL}\n{CALL}",
            '<tool_call>{"arguments":{},"name":"unknown"}</tool_call>',
            '<tool_call>{"name": "send"}</tool_call>',
            CALL.replace('"x"', "x"),
            f"{CALL}<tool_call>{{</tool_call>",
        )
    ),
    ("qwen3", "<think>Never closed"),
    ("llama3", '<|python_tag|>{"name": "send", "parameters": {}}; {"name": "f", "arguments": {}}'),
    ("llama3", '{"parameters":{"to":"x"},"name":"send"}'),
    ("llama3", '{"answer": 42}'),
    ("llama3", 'Sure: {"name": "send", "parameters": {}}'),
    ("gemma3", "[send(to='x', a={'b': True}), ping()]"),
    ("gemma3", "send(to='x')"),
    ("gemma3", "[send(to=x)]"),
    ("gemma3", "Sure: [ping()]"),
    (
        "gpt_oss",
        "<|channel|>analysis<|message|>Hm.<|end|>"
        "<|start|>assistant<|channel|>commentary<|message|>Sending.<|end|>"
        "<|start|>assistant<|channel|>commentary to=functions.send <|constrain|>json"
        '<|message|>{"to":"x"}',
    ),
]


@pytest.mark.parametrize(("family", "text"), SAMPLED)
def test_what_a_template_would_not_write_is_read_alike(family, text):
    chat = format_of(family)
    tokens = [*chat.encode(text), written(family, calling({}))[-1]]
    assert vllms(family, tokens) == ours(family, tokens)


@pytest.mark.parametrize(
    ("family", "text"),
    [("qwen3", f"<think>{CALL}"), ("qwen3_moe", CALL.removesuffix("</tool_call>"))],
)
def test_a_tag_left_open_is_no_call_though_some_parsers_forgive_it(family, text):
    tokens = format_of(family).encode(f"{text}<|im_end|>")
    assert (ours(family, tokens)[2], vllms(family, tokens)[2]) == ([], [("send", {"to": "x"})])


# vLLM renders gpt-oss with the harmony library, and not with its template.
@pytest.mark.parametrize("family", [it for it in PARSERS if it != "gpt_oss"])
@pytest.mark.parametrize("role", ["system", "developer"])
@pytest.mark.parametrize("settings", [{}, {"enable_thinking": False}])
def test_a_prompt_has_vllms_tokens(family, role, settings):
    messages = [
        {"role": role, "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": it} for it in ("One", "Two")]},
        calling(["not an object"]),
        {"role": "tool", "tool_call_id": "1", "content": "Error"},
        calling(NESTED | AWKWARD, reasoning="Hm."),
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "Sent"}]},
    ]
    body = BODY | {"messages": messages, "chat_template_kwargs": settings}
    chat = format_of(family)
    prompt = chat.prompt(ChatRequest(**body))

    request = ChatCompletionRequest(**json.loads(json.dumps(body)))
    model = SimpleNamespace(multimodal_config=None, enable_prompt_embeds=False)
    conversation, *_ = parse_chat_messages(request.messages, model, "string")
    assert prompt == safe_apply_chat_template(
        model,
        chat.tokenizer,
        conversation,
        tools=[tool.model_dump() for tool in request.tools],
        chat_template=chat.tokenizer.chat_template,
        add_generation_prompt=True,
        **settings,
    )
