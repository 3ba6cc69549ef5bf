"""Learns how a template writes replies by having it write some, so no list of models is kept."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from outrigger_trainer.chat_format.calls import MALFORMED, Syntax
from outrigger_trainer.chat_format.harmony import HarmonyReader
from outrigger_trainer.chat_format.json_calls import PYTHON_TAG, BareJson, NamedJson, TaggedJson
from outrigger_trainer.chat_format.library_calls import LibraryCalls, known_fields
from outrigger_trainer.chat_format.python_calls import PythonCalls
from outrigger_trainer.chat_format.reader import Reader, TextReader
from outrigger_trainer.chat_format.template import QUESTION, Template
from outrigger_trainer.chat_request import (
    ChatRequest,
    Function,
    FunctionCall,
    Json,
    Message,
    RequestError,
    Tool,
    ToolCall,
)

ANSWER = Message(role="assistant", content="Answer")
NO_TOOLS = ChatRequest(model="", messages=[QUESTION])

_NAME = "sample_tool"
_ARGUMENTS = {"words": "two words", "numbers": [1, 2]}
_PROPERTIES = {
    "words": {"type": "string", "description": "Words."},
    "numbers": {"type": "array", "items": {"type": "integer"}, "description": "Numbers."},
}
_FUNCTION = Function(
    name=_NAME, description="A tool.", parameters={"type": "object", "properties": _PROPERTIES}
)
_WITH_TOOL = ChatRequest(model="", messages=[QUESTION], tools=[Tool(function=_FUNCTION)])


class NoToolCalls(Exception):
    """Says what a template does that rules out tool calls."""


def calling(name: str, arguments: Json, times: int = 1) -> Message:
    function = FunctionCall(name=name, arguments=json.dumps(arguments))
    # Mistral's templates insist on an id of nine characters.
    calls = [ToolCall(id=f"sample{index:03}", function=function) for index in range(times)]
    return Message(role="assistant", tool_calls=calls)


def template_ends(template: Template, tokenizer: Any, known: set[int]) -> set[int]:
    """The tokens that end an answer and a call. A model's config does not always list them."""
    special = {token for token, it in tokenizer.added_tokens_decoder.items() if it.special}
    ends: set[int] = set()
    with suppress(RequestError):
        for request, reply in ((NO_TOOLS, ANSWER), (_WITH_TOOL, calling(_NAME, _ARGUMENTS))):
            text = template.reply(request, [QUESTION], reply).rstrip()
            tokens = tokenizer.encode(text, add_special_tokens=False)
            if (known | ends).isdisjoint(tokens):
                if not tokens or tokens[-1] not in special:
                    break  # This template leaves the end of a reply to the next message.
                ends.add(tokens[-1])
    return ends


def find_reader(template: Template, tokenizer: Any, stop_tokens: set[int]) -> Reader:
    """The first reader that gets the template's own calls back."""
    stops = [tokenizer.decode([token]) for token in stop_tokens]
    try:
        prompt = template.prompt(_WITH_TOOL, [QUESTION])
        if _NAME not in prompt:
            raise NoToolCalls("ignores tools")
        samples = [_sample(template, prompt, stops, times=1)]
    except RequestError as error:
        raise NoToolCalls(f"cannot write a tool call ({error})") from error
    if _NAME not in samples[0]:
        raise NoToolCalls("leaves tool calls out")
    if template.is_harmony:
        return HarmonyReader()
    with suppress(RequestError):  # Some templates take only one call a reply.
        samples.append(_sample(template, prompt, stops, times=2))

    for make in _candidates(samples[0], tokenizer):
        with suppress(*MALFORMED):
            syntax = make()
            if all(_reads_back(syntax, sample) for sample in samples):
                markup = PYTHON_TAG if isinstance(syntax, BareJson) else "".join(samples)
                return TextReader(template.tags, syntax, markup)
    raise NoToolCalls(f"writes tool calls in a form that cannot be read ({samples[0]!r})")


def _sample(template: Template, prompt: str, stops: list[str], times: int) -> str:
    """Only the calls, with no reasoning before them and no end after them."""
    text = template.reply(_WITH_TOOL, [QUESTION], calling(_NAME, _ARGUMENTS, times))
    for stop in stops:
        text = text.partition(stop)[0]
    return (template.tags.split(prompt, text)[1] if template.tags else text).strip()


def _candidates(sample: str, tokenizer: Any) -> Iterator[Callable[[], Syntax]]:
    # Ours come first where a response template would refuse calls that servers take.
    yield partial(TaggedJson.like, sample)
    yield BareJson
    yield partial(PythonCalls.like, sample, _NAME)
    for field in known_fields(tokenizer):
        yield partial(LibraryCalls, field)
    yield partial(NamedJson.like, sample, _NAME)


def _reads_back(syntax: Syntax, sample: str) -> bool:
    calls = syntax.read(sample, _WITH_TOOL.tools)
    found = [(call.name, json.loads(call.arguments)) for call in calls]
    return syntax.start(sample) == 0 and found == [(_NAME, _ARGUMENTS)] * sample.count("two words")
