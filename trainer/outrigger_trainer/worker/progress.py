"""All that is needed to go on with a batch at its next step."""

import io
import logging
import pickle
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from outrigger_trainer.chat_request import Json
from outrigger_trainer.recipe import Recipe


@dataclass
class Progress:
    """The task order and the learning rate follow from the recipe and the count of steps."""

    recipe: Recipe
    figures: list[Json] = field(default_factory=list)
    """What was reported of each finished step."""
    tally: dict[str, int] = field(default_factory=dict)
    why_dropped: str | None = None
    unplayable: dict[str, str] = field(default_factory=dict)
    """Why, by task."""
    weights: dict[str, Any] = field(default_factory=dict)
    optimiser: Json = field(default_factory=dict)
    generators: list[tuple[Any, Any]] = field(default_factory=list)
    """For each process, the states of its rollouts' random numbers and of torch's."""

    @property
    def steps(self) -> int:
        return len(self.figures)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        torch.save({**vars(self), "recipe": asdict(self.recipe)}, buffer)
        return buffer.getvalue()

    @classmethod
    def resumed(cls, saved: bytes | None, recipe: Recipe) -> "Progress":
        """A batch keeps the recipe that it began with, so `recipe` is only for a fresh start."""
        if saved is None:
            return cls(recipe)
        try:
            fields = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
            progress = cls(**{**fields, "recipe": Recipe(**fields["recipe"])})
        except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, KeyError, TypeError):
            logging.warning("the batch's saved progress cannot be read, so it starts again")
            return cls(recipe)
        if progress.recipe != recipe:
            logging.warning("the batch goes on with the flags that it began with")
        return progress
