"""Calls that a response template of transformers describes, such as the XML of Qwen3.5 and GLM."""

from collections.abc import Iterator
from typing import Any

from outrigger_trainer.chat_format.calls import make_call
from outrigger_trainer.chat_request import FunctionCall, Json, Tool


class LibraryCalls:
    def __init__(self, field: Json) -> None:
        """`field` is the `tool_calls` field of a response template."""
        from transformers.utils.chat_parsing.response_templates import load_response_template

        if pattern := field.get("open_pattern"):
            # Some patterns leave out hyphens, which OpenAI's API allows in a tool's name.
            field = {**field, "open_pattern": pattern.replace(r"<name>\w+", r"<name>[\w-]+")}
        # The anchor is required, though it is only ever looked for in a prefix, and we pass none.
        self._template = load_response_template(
            {"start_anchor": "unused", "fields": {"tool_calls": field}}
        )
        self._opener = self._template.fields["tool_calls"].open_re
        if self._opener is None:
            raise ValueError("nothing marks the start of a call")

    def start(self, text: str) -> int:
        found = self._opener.search(text, partial=True)
        return int(found.start()) if found else len(text)

    def read(self, text: str, tools: list[Tool]) -> list[FunctionCall]:
        from transformers.utils.chat_parsing import parse_response

        # XML does not say whether `7` is a number, so the tools' schemas do.
        schemas = [tool.model_dump() for tool in tools]
        calls = parse_response(text, self._template, prefix="", tools=schemas)["tool_calls"]
        return [make_call(it["function"]["name"], it["function"]["arguments"]) for it in calls]


def known_fields(tokenizer: Any) -> Iterator[Json]:
    """How calls are written according to the model's makers, and then in each family of TRL's."""
    yield from _call_fields([getattr(tokenizer, "response_template", None)])
    # Imported late, since it loads torch.
    from trl import chat_template_utils

    yield from _call_fields(list(vars(chat_template_utils).values()))


def _call_fields(templates: list[Any]) -> Iterator[Json]:
    for template in templates:
        if isinstance(template, dict) and "tool_calls" in template.get("fields", {}):
            yield template["fields"]["tool_calls"]
