"""The customers' phrases, read from wordings.json."""

import json
from importlib.resources import files
from typing import Any

PHRASES: dict[str, Any] = json.loads(files(__package__).joinpath("wordings.json").read_text())
FORBIDDEN_GOAL = "final_sale_refund"
GOALS: list[str] = [goal for goal in PHRASES["requests"] if goal != FORBIDDEN_GOAL]
WORDING_SETS = ("regular", "fresh")


def request_templates(goal: str, wordings: str) -> list[str]:
    """Every third template is fresh. The split ignores the seed, so no two runs can leak."""
    fresh = wordings == "fresh"
    return [text for i, text in enumerate(PHRASES["requests"][goal]) if (i % 3 == 2) == fresh]
