"""Reads gpt-oss, whose reply is a run of messages, each with a channel and perhaps a recipient."""

import re

from outrigger_trainer.chat_format.calls import Reading
from outrigger_trainer.chat_request import FunctionCall, Tool

_END = re.compile(r"<\|(?:end|call|return)\|>")
_CHANNEL = re.compile(r"<\|channel\|>\s*(\w+)")
# The template names the recipient before the channel, and the model mostly after it.
_FUNCTION = re.compile(r"to=functions\.([^\s<]+)")


def is_harmony(template: str) -> bool:
    return "<|channel|>" in template and "<|message|>" in template


class HarmonyReader:
    markup = "<|start|><|channel|><|constrain|><|message|><|end|>"

    def read(self, prompt_end: str, text: str, tools: list[Tool]) -> Reading:
        if "<|message|>" not in text:
            return Reading(text)
        return self.read_so_far(prompt_end, text, tools)

    def read_so_far(self, prompt_end: str, text: str, tools: list[Tool]) -> Reading:
        said = []
        thought = []
        calls = []
        for message in _END.split(text):
            header, _, body = message.partition("<|message|>")
            channel = _CHANNEL.search(header)
            function = _FUNCTION.search(header)
            if function and tools and "<|message|>" in message:
                # vLLM passes the arguments on even if they are not JSON.
                calls.append(FunctionCall(name=function[1], arguments=body))
            elif body and channel and channel[1] == "analysis":
                thought.append(body)
            elif body:
                said.append(body)
        return Reading("\n".join(said), "\n".join(thought), calls)
