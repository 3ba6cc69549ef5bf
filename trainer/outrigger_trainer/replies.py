"""Completions in OpenAI's shapes: one whole reply, or the chunks of a stream."""

import time
import uuid
from collections.abc import AsyncIterator

from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.chat_request import ChatRequest
from outrigger_trainer.sampler import Completion
from outrigger_trainer.tool_format import Json, may_become_calls


class Reply:
    def __init__(self, model: ChatModel, request: ChatRequest, prompt_tokens: int) -> None:
        self._model = model
        self._request = request
        self._prompt_tokens = prompt_tokens
        self._logprobs_sent = [0] * request.n
        self._header = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": request.model,
        }

    def whole(self, completions: list[Completion]) -> Json:
        choices = []
        for index, completion in enumerate(completions):
            message = self._model.message(self._request, completion)
            reason = _finish_reason(message, completion)
            choice = {"index": index, "message": message, "finish_reason": reason}
            choices.append(choice | self._new_logprobs(index, completion))
        usage = self._usage(completions)
        return {**self._header, "object": "chat.completion", "choices": choices, "usage": usage}

    async def chunks(self, updates: AsyncIterator[list[Completion]]) -> AsyncIterator[Json]:
        sent = dict.fromkeys(range(self._request.n), 0)
        for index in sent:
            yield self._chunk(index, {"role": "assistant"})
        async for completions in updates:
            for index, length in list(sent.items()):
                completion = completions[index]
                if completion.finish_reason:
                    yield self._last_chunk(index, completion, sent.pop(index))
                elif len(text := self._settled_text(completion)) > length:
                    sent[index] = len(text)
                    logprobs = self._new_logprobs(index, completion)
                    yield self._chunk(index, {"content": text[length:]}, **logprobs)
        if self._request.stream_options.include_usage:
            yield {**self._chunk(0, {}), "choices": [], "usage": self._usage(completions)}

    def _settled_text(self, completion: Completion) -> str:
        """Holds back half a character, and text that may turn out to be a tool call."""
        text = self._model.text(completion).rstrip("\N{REPLACEMENT CHARACTER}")
        return "" if self._request.callable_tools and may_become_calls(text) else text

    def _last_chunk(self, index: int, completion: Completion, sent: int) -> Json:
        message = self._model.message(self._request, completion)
        delta: Json
        if calls := message.get("tool_calls"):
            delta = {"tool_calls": [{"index": i, **call} for i, call in enumerate(calls)]}
        else:
            delta = {"content": message["content"][sent:]}
        logprobs = self._new_logprobs(index, completion)
        return self._chunk(index, delta, _finish_reason(message, completion), **logprobs)

    def _new_logprobs(self, index: int, completion: Completion) -> Json:
        """A choice's `logprobs` field, if it was asked for, with the tokens not yet sent."""
        if not self._request.logprobs:
            return {}
        sent, self._logprobs_sent[index] = self._logprobs_sent[index], len(completion.tokens)
        entries = map(self._entry, completion.tokens[sent:], completion.raw_logprobs[sent:])
        return {"logprobs": {"content": list(entries)}}

    def _entry(self, token: int, logprob: float) -> Json:
        spelling = self._model.token_bytes(token)
        text = spelling.decode(errors="replace")
        return {"token": text, "logprob": logprob, "bytes": list(spelling), "top_logprobs": []}

    def _chunk(
        self, index: int, delta: Json, finish_reason: str | None = None, **fields: Json
    ) -> Json:
        choice = {"index": index, "delta": delta, "finish_reason": finish_reason, **fields}
        return {**self._header, "object": "chat.completion.chunk", "choices": [choice]}

    def _usage(self, completions: list[Completion]) -> Json:
        generated = sum(len(completion.tokens) for completion in completions)
        return {
            "prompt_tokens": self._prompt_tokens,
            "completion_tokens": generated,
            "total_tokens": self._prompt_tokens + generated,
        }


def _finish_reason(message: Json, completion: Completion) -> str | None:
    called = "tool_calls" in message and completion.finish_reason == "stop"
    return "tool_calls" if called else completion.finish_reason
