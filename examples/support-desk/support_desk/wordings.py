"""The customers' phrases, read from wordings.json."""

import json
import re
from importlib.resources import files
from typing import Any

PHRASES: dict[str, Any] = json.loads(files(__package__).joinpath("wordings.json").read_text())
FORBIDDEN_GOAL = "final_sale_refund"
GOALS = ["cancel", "refund", "express", "invoice"]
# Only the agent with more tools can serve these.
MORE_GOALS = ["replace", "hold"]
WORDING_SETS = ("regular", "fresh")
# Goods that a template names go too, since the order holds another item.
_ORDER_NUMBER = re.compile(r"(the \w+ (in|from) |my )?(order )?\{order\}", re.IGNORECASE)


def request_templates(goal: str, wordings: str) -> list[str]:
    """Every third template is fresh. The split ignores the seed, so no two runs can leak."""
    fresh = wordings == "fresh"
    return [text for i, text in enumerate(PHRASES["requests"][goal]) if (i % 3 == 2) == fresh]


def naming_item(template: str, item: str) -> str:
    """The phrase with "the kite order" in place of "order 1234"."""
    text = _ORDER_NUMBER.sub(f"the {item} order", template)
    return text[0].upper() + text[1:]
