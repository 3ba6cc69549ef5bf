"""Renders a conversation with a Jinja chat template, given what vLLM would give it."""

import inspect
import json
import re
from typing import Any

from outrigger_trainer.chat_format.harmony import is_harmony
from outrigger_trainer.chat_format.reader import ReasoningTags
from outrigger_trainer.chat_request import ChatRequest, Json, Message, RequestError, ToolCall

QUESTION = Message(role="user", content="Question")


class Template:
    def __init__(self, tokenizer: Any, source: str | None) -> None:
        """With no `source`, the tokenizer's own."""
        self._tokenizer = tokenizer
        self._given = source
        # A tokenizer may hold several templates. This is the one for a request with tools.
        self._source = str(tokenizer.get_chat_template(source, tools=[]))
        self.is_harmony = is_harmony(self._source)
        self.tags = ReasoningTags.used_by(self._source)
        # These would steer `apply_chat_template` and never reach the template.
        parameters = inspect.signature(tokenizer.apply_chat_template).parameters
        self._reserved = {*parameters, "messages"} - {"documents"}

    def prompt(self, request: ChatRequest, messages: list[Message]) -> str:
        return self._render(request, messages, add_generation_prompt=True)

    def transcript(self, request: ChatRequest, messages: list[Message]) -> str:
        return self._render(request, messages, add_generation_prompt=False)

    def reply(self, request: ChatRequest, messages: list[Message], reply: Message) -> str:
        """What follows the prompt. It may go on past the token that ends the reply."""
        # Some templates rewrite earlier turns once a reply follows. One question leaves them none.
        for before in (messages, [QUESTION]):
            prompt = self.prompt(request, before)
            whole = self.transcript(request, [*before, reply])
            if whole.startswith(prompt):
                return whole[len(prompt) :]
            if self.tags and (text := _after_started_reasoning(self.tags, prompt, whole)):
                return text
        raise RequestError("the chat template does not write a reply after its own prompt")

    def _render(
        self, request: ChatRequest, messages: list[Message], add_generation_prompt: bool
    ) -> str:
        variables = dict(request.chat_template_kwargs)
        if reserved := sorted(self._reserved & variables.keys()):
            raise RequestError(f"chat_template_kwargs cannot set `{reserved[0]}`; leave it out")
        if request.reasoning_effort:
            variables.setdefault("reasoning_effort", request.reasoning_effort)
        turns = [_turn(message) for message in messages]
        tools = [tool.model_dump() for tool in request.tools]
        if not re.search("""["']developer["']""", self._source):
            turns = _without_developer(turns)
        if self.is_harmony:
            _fit_harmony(turns, tools)
        try:
            text = self._tokenizer.apply_chat_template(
                turns,
                tools=tools or None,
                chat_template=self._given,
                add_generation_prompt=add_generation_prompt,
                tokenize=False,
                **variables,
            )
            text.encode()  # A tokenizer crashes on half of a surrogate pair.
        except Exception as error:  # A template is a program, and may raise anything.
            raise RequestError(f"the chat template refuses these messages: {error}") from error
        return str(text)


def _turn(message: Message) -> Json:
    turn: Json = {"role": message.role, "content": message.text}
    turn |= message.model_dump(include={"name", "tool_call_id"}, exclude_none=True)
    if message.tool_calls:
        turn["tool_calls"] = [_call(call) for call in message.tool_calls]
    if reasoning := message.reasoning or message.reasoning_content:
        turn |= {"reasoning": reasoning, "reasoning_content": reasoning}
    return turn


def _call(call: ToolCall) -> Json:
    """Bad arguments become none, or one of them would spoil the rest of the conversation."""
    try:
        arguments = json.loads(call.function.arguments)
    except (ValueError, RecursionError):
        arguments = None
    function = {
        "name": call.function.name,
        "arguments": arguments if isinstance(arguments, dict) else {},
    }
    return {"id": call.id or "", "type": "function", "function": function}


def _without_developer(turns: list[Json]) -> list[Json]:
    """If a developer speaks, all instructions become one system message at the start."""
    if all(turn["role"] != "developer" for turn in turns):
        return turns
    roles = ("system", "developer")
    texts = [turn["content"] for turn in turns if turn["role"] in roles and turn["content"]]
    others = [turn for turn in turns if turn["role"] not in roles]
    return [{"role": "system", "content": "\n\n".join(texts)}, *others]


def _fit_harmony(turns: list[Json], tools: list[Json]) -> None:
    """Servers render gpt-oss with a library, which takes two things that its template refuses."""
    for tool in tools:
        tool["function"]["description"] = tool["function"]["description"] or ""
    for turn in turns:
        if "tool_calls" in turn and "reasoning" in turn:
            turn["content"] = ""


def _after_started_reasoning(tags: ReasoningTags, prompt: str, whole: str) -> str | None:
    """For a prompt that starts the reasoning in a way that a past turn does not."""
    opener = re.escape(tags.opener)
    closer = re.escape(tags.closer)
    started = re.search(rf"{opener}\s*({closer}\s*)?\Z", prompt)
    if not started or not whole.startswith(prompt[: started.start()]):
        return None
    reasoning, closed, answer = whole[started.start() :].partition(tags.closer)
    if not closed:
        answer = reasoning
        reasoning = ""
    if started[1]:
        return answer.lstrip()
    return reasoning.strip().removeprefix(tags.opener).lstrip() + tags.closer + answer
