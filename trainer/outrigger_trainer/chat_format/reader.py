"""Splits a reply into reasoning, content and calls.

A reply with a malformed call counts as plain text. Some servers forgive such calls, but training
should not reward them.
"""

from dataclasses import dataclass
from typing import Protocol, Self

from outrigger_trainer.chat_format.calls import MALFORMED, Reading, Syntax, find_start
from outrigger_trainer.chat_request import Tool

_REASONING_TAGS = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|channel>thought", "<channel|>"),
]


class Reader(Protocol):
    """`prompt_end` is the end of the prompt. With no `tools`, nothing is a call."""

    @property
    def markup(self) -> str:
        """Holds each special token that must be left in the text."""

    def read(self, prompt_end: str, text: str, tools: list[Tool]) -> Reading: ...

    def read_so_far(self, prompt_end: str, text: str, tools: list[Tool]) -> Reading:
        """The content and reasoning that no continuation of `text` would take back."""


@dataclass(frozen=True)
class ReasoningTags:
    opener: str
    closer: str

    @classmethod
    def used_by(cls, template: str) -> Self | None:
        return next((cls(*tags) for tags in _REASONING_TAGS if tags[1] in template), None)

    def are_open(self, prompt: str) -> bool:
        """Some templates start the reasoning for the model."""
        return prompt.rstrip().endswith(self.opener)

    def split(self, prompt: str, text: str) -> tuple[str, str]:
        """The reasoning, and what follows it. Reasoning that is never closed is all there is."""
        if not (self.are_open(prompt) or text.lstrip().startswith(self.opener)):
            return "", text
        reasoning, _, rest = text.lstrip().removeprefix(self.opener).partition(self.closer)
        return reasoning.strip(), rest.lstrip()


@dataclass(frozen=True)
class TextReader:
    """For a reply that is reasoning in tags, then content, then calls. Any may be missing."""

    tags: ReasoningTags | None
    syntax: Syntax | None = None
    call_markup: str = ""

    @property
    def markup(self) -> str:
        return self.call_markup + (self.tags.opener + self.tags.closer if self.tags else "")

    def read(self, prompt_end: str, text: str, tools: list[Tool]) -> Reading:
        reasoning, text = self._split(prompt_end, text)
        if not (self.syntax and tools):
            return Reading(text, reasoning)
        start = self.syntax.start(text)
        try:
            calls = self.syntax.read(text[start:], tools)
        except MALFORMED:
            calls = []
        return Reading(text[:start].rstrip() if calls else text, reasoning, calls)

    def read_so_far(self, prompt_end: str, text: str, tools: list[Tool]) -> Reading:
        if self.tags and self.tags.opener.startswith(text.lstrip()):
            return Reading()
        if self.tags and self.tags.closer not in text:
            text = text[: find_start(text, self.tags.closer)]
        reasoning, text = self._split(prompt_end, text)
        if self.syntax and tools:
            text = text[: self.syntax.start(text)].rstrip()
        return Reading(text, reasoning)

    def _split(self, prompt_end: str, text: str) -> tuple[str, str]:
        return self.tags.split(prompt_end, text) if self.tags else ("", text)
