"""Completions in OpenAI's shapes: one whole reply, or the chunks of a stream."""

import time
import uuid
from collections.abc import AsyncIterator

from outrigger_trainer.chat_format import ChatFormat
from outrigger_trainer.chat_request import ChatRequest, Json
from outrigger_trainer.sampling.sampler import Completion


class Reply:
    def __init__(self, chat_format: ChatFormat, request: ChatRequest, prompt: list[int]) -> None:
        self._format = chat_format
        self._request = request
        self._prompt = prompt
        self._text_sent = [{"reasoning_content": 0, "content": 0} for _ in range(request.n)]
        self._logprobs_sent = [0] * request.n
        self._header = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": request.model,
        }

    def whole(self, completions: list[Completion]) -> Json:
        choices = []
        for index, completion in enumerate(completions):
            message = self._format.message(self._request, self._prompt, completion.tokens)
            reason = _finish_reason(message, completion)
            choice = {"index": index, "message": message, "finish_reason": reason}
            choices.append(choice | self._new_logprobs(index, completion))
        usage = self._usage(completions)
        return {**self._header, "object": "chat.completion", "choices": choices, "usage": usage}

    async def chunks(self, updates: AsyncIterator[list[Completion]]) -> AsyncIterator[Json]:
        unfinished = list(range(self._request.n))
        for index in unfinished:
            yield self._chunk(index, {"role": "assistant"})
        async for completions in updates:
            for index in unfinished[:]:
                completion = completions[index]
                if completion.finish_reason:
                    unfinished.remove(index)
                    yield self._last_chunk(index, completion)
                    continue
                settled = self._format.settled(self._request, self._prompt, completion.tokens)
                if delta := self._new_text(index, settled):
                    yield self._chunk(index, delta, **self._new_logprobs(index, completion))
        if self._request.stream_options.include_usage:
            yield {**self._chunk(0, {}), "choices": [], "usage": self._usage(completions)}

    def _new_text(self, index: int, message: Json) -> Json:
        """The reasoning and content of a message that are not yet sent."""
        sent = self._text_sent[index]
        delta = {}
        for field, length in sent.items():
            if text := (message.get(field) or "")[length:]:
                delta[field] = text
                sent[field] += len(text)
        return delta

    def _last_chunk(self, index: int, completion: Completion) -> Json:
        message = self._format.message(self._request, self._prompt, completion.tokens)
        delta = self._new_text(index, message)
        if calls := message.get("tool_calls"):
            delta["tool_calls"] = [{"index": i, **call} for i, call in enumerate(calls)]
        logprobs = self._new_logprobs(index, completion)
        return self._chunk(index, delta, _finish_reason(message, completion), **logprobs)

    def _new_logprobs(self, index: int, completion: Completion) -> Json:
        """A choice's `logprobs` field, if it was asked for, with the tokens not yet sent."""
        if not self._request.logprobs:
            return {}
        sent = self._logprobs_sent[index]
        self._logprobs_sent[index] = len(completion.tokens)
        entries = map(self._entry, completion.tokens[sent:], completion.raw_logprobs[sent:])
        return {"logprobs": {"content": list(entries)}}

    def _entry(self, token: int, logprob: float) -> Json:
        spelling = self._format.token_bytes(token)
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
            "prompt_tokens": len(self._prompt),
            "completion_tokens": generated,
            "total_tokens": len(self._prompt) + generated,
        }


def _finish_reason(message: Json, completion: Completion) -> str | None:
    called = "tool_calls" in message and completion.finish_reason == "stop"
    return "tool_calls" if called else completion.finish_reason
