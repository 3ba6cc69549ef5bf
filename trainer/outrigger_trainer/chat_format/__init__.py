"""A model's own chat format: requests to tokens, and sampled tokens to assistant messages."""

import re
import uuid
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from outrigger_trainer.chat_format.detect import (
    ANSWER,
    NO_TOOLS,
    NoToolCalls,
    calling,
    find_reader,
    template_ends,
)
from outrigger_trainer.chat_format.reader import Reader, TextReader
from outrigger_trainer.chat_format.template import QUESTION, Template
from outrigger_trainer.chat_request import ChatRequest, Json, Message, RequestError, Tool
from outrigger_trainer.command import CommandError

_GIVE_A_TEMPLATE = (
    "give the template that the model is served with, "
    "as `train.chat_template` in outrigger's config or `--chat-template` of the local server"
)
# Stands in for a message's text, to show where a template puts it.
_MARK = "\ue000outrigger\ue000"
# Enough to hold a tag that opens reasoning, even spelled byte by byte.
_PROMPT_END_TOKENS = 32

# A byte-level vocabulary spells printable bytes as themselves, and numbers the rest from U+0100.
_UNPRINTABLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = dict(enumerate(_UNPRINTABLE_BYTES, start=0x100))


class ChatFormat:
    def __init__(
        self, tokenizer: Any, template: str | None = None, end_tokens: Iterable[int] = ()
    ) -> None:
        """`template` is Jinja to use for the tokenizer's. `end_tokens` are the model config's."""
        name = tokenizer.name_or_path or "the model"
        if not (template or tokenizer.chat_template):
            raise CommandError(
                f"{name} has no chat template; choose an instruction-tuned model, "
                f"or {_GIVE_A_TEMPLATE}"
            )
        self.tokenizer = tokenizer
        try:
            self._template = Template(tokenizer, template or None)
            self._template.prompt(NO_TOOLS, [QUESTION])
        except (RequestError, ValueError) as error:
            raise CommandError(
                f"cannot render a chat for {name}: {error.__cause__ or error}; {_GIVE_A_TEMPLATE}"
            ) from error

        self.stop_tokens: set[int] = {tokenizer.eos_token_id, *end_tokens} - {None}
        self.stop_tokens |= template_ends(self._template, tokenizer, self.stop_tokens)
        # Such a template still serves a request that has no tools.
        self._why_no_tools: str | None = None
        self._reader: Reader
        try:
            self._reader = find_reader(self._template, tokenizer, self.stop_tokens)
        except NoToolCalls as cause:
            self._reader = TextReader(self._template.tags)
            self._why_no_tools = f"the chat template of {name} {cause}; {_GIVE_A_TEMPLATE}"
        self._unspoken = {
            token
            for token, it in tokenizer.added_tokens_decoder.items()
            if it.special and it.content not in self._reader.markup
        }

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def prompt(self, request: ChatRequest, messages: list[Message] | None = None) -> list[int]:
        """The prompt for a reply to `messages`, or else to the request's own."""
        messages = request.messages if messages is None else messages
        self._check_tools(request, messages)
        return self.encode(self._template.prompt(request, messages))

    def reply(self, request: ChatRequest, messages: list[Message], reply: Message) -> list[int]:
        """What the model would have to sample after that prompt, up to the token that ends it."""
        self._check_tools(request, [*messages, reply])
        tokens = self.encode(self._template.reply(request, messages, reply))
        said = list(takewhile(lambda token: token not in self.stop_tokens, tokens))
        if reply.tool_calls and request.tools:
            prompt = self._template.prompt(request, messages)
            read = self._reader.read(prompt, self.text(said), request.tools)
            # Else the model would be taught other calls than were wanted, or none.
            if len(read.calls) != len(reply.tool_calls):
                raise RequestError("the chat template loses some of a reply's tool calls")
        if len(said) < len(tokens):
            return tokens[: len(said) + 1]
        return [*said, self._end_before_next_message(request, reply)]

    def message(self, request: ChatRequest, prompt: list[int], tokens: list[int]) -> Json:
        """The assistant message that a server would make of any sampled tokens."""
        reading = self._reader.read(self._end_of(prompt), self.text(tokens), request.callable_tools)
        message: Json = {"role": "assistant", "content": reading.content}
        if reading.reasoning:
            message["reasoning_content"] = reading.reasoning
        if reading.calls:
            message["content"] = reading.content or None
            message["tool_calls"] = [
                {"id": _new_call_id(), "type": "function", "function": call.model_dump()}
                for call in reading.calls
            ]
        return message

    def settled(self, request: ChatRequest, prompt: list[int], tokens: list[int]) -> Json:
        """The texts of an unfinished message, less half a character or what may become a call."""
        text = self.text(tokens).rstrip("\N{REPLACEMENT CHARACTER}")
        reading = self._reader.read_so_far(self._end_of(prompt), text, request.callable_tools)
        return {"reasoning_content": reading.reasoning, "content": reading.content}

    def required_starts(self, request: ChatRequest) -> list[list[int]]:
        """If there are any, `tool_choice` has the reply begin with one of them."""
        tools = [] if request.tool_choice == "auto" else request.callable_tools
        return [self._call_start(request, tool) for tool in tools]

    def banned_first_tokens(self, request: ChatRequest) -> list[int]:
        """Under `tool_choice: none`, those that begin a call and not an answer."""
        if request.tool_choice != "none" or not request.tools:
            return []
        answer = self.encode(self._template.reply(request, request.messages, ANSWER))
        return sorted({self._call_start(request, tool)[0] for tool in request.tools} - {answer[0]})

    def tool_result(
        self, request: ChatRequest, messages: list[Message]
    ) -> tuple[list[int], list[int]] | None:
        """The tokens before the last message's text in a prompt, and that text's, if it has any."""
        self._check_tools(request, messages)
        text = self._template.prompt(request, messages)
        stand_in = messages[-1].model_copy(update={"content": _MARK})
        marked = self._template.prompt(request, [*messages[:-1], stand_in])
        before, found, after = marked.rpartition(_MARK)
        if not (found and text.startswith(before) and text.endswith(after)):
            raise RequestError("the chat template does not keep a tool's result in place")
        encoded = self.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        tokens = list(encoded["input_ids"])
        spans = encoded["offset_mapping"]
        start = len(before)
        end = len(text) - len(after)
        inside = [i for i, (left, right) in enumerate(spans) if left < end and right > start]
        if start >= end or not inside:
            return None
        return tokens[: inside[0]], tokens[inside[0] : inside[-1] + 1]

    def text(self, tokens: list[int]) -> str:
        """Without the token that ends it, or any special token that the format has no use for."""
        if tokens and tokens[-1] in self.stop_tokens:
            tokens = tokens[:-1]
        return self._decode([token for token in tokens if token not in self._unspoken])

    def token_bytes(self, token: int) -> bytes:
        """What a token adds to a text, which may be only part of a character."""
        # Some tokenizers drop the space that starts a text, so the token must not come first.
        text = self._decode([*self.encode("."), token]).partition(".")[2]
        piece = self.tokenizer.convert_ids_to_tokens(token)
        if "\N{REPLACEMENT CHARACTER}" not in text or "\N{REPLACEMENT CHARACTER}" in piece:
            return text.encode()
        if single_byte := re.fullmatch("<0x(..)>", piece):
            return bytes.fromhex(single_byte[1])
        return str(piece).translate(_TO_LATIN_1).encode("latin-1", errors="replace")

    def _check_tools(self, request: ChatRequest, messages: list[Message]) -> None:
        if self._why_no_tools and (request.tools or any(it.tool_calls for it in messages)):
            raise RequestError(self._why_no_tools)

    def _call_start(self, request: ChatRequest, tool: Tool) -> list[int]:
        """Up to the arguments. Cut from whole calls, so that it has the model's usual tokens."""
        self._check_tools(request, [])
        name = tool.function.name
        parameters = tool.function.parameter_names
        alone = request.model_copy(update={"tools": [tool]})
        bare, full = (
            self.encode(self._template.reply(alone, request.messages, calling(name, arguments)))
            for arguments in ({}, {parameters[0] if parameters else "a": 1})
        )
        shared = sum(takewhile(bool, map(int.__eq__, bare, full)))
        tokens = full if parameters else bare
        # It must go past the name, since one name may be the start of another.
        while shared < len(tokens) and self._decode(tokens[:shared]).endswith(name):
            shared += 1
        return tokens[:shared]

    def _end_before_next_message(self, request: ChatRequest, reply: Message) -> int:
        """Some models end a reply by opening the next turn."""
        following = Message(role="tool" if reply.tool_calls else "user", content=_MARK)
        text = self._template.transcript(request, [QUESTION, reply, following])
        ends = [it for it in self.encode(text.rpartition(_MARK)[0]) if it in self.stop_tokens]
        return ends[-1] if ends else int(self.tokenizer.eos_token_id)

    def _end_of(self, prompt: list[int]) -> str:
        return self._decode(prompt[-_PROMPT_END_TOKENS:])

    def _decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False))


def _new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"
