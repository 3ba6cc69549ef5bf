"""A batch's steps: a warm start on the tasks' references, and then steps that sample."""

import math
from dataclasses import dataclass

from outrigger_trainer.recipe import Recipe

SAMPLING_STEPS = 48
SAMPLING_STEPS_AFTER_WARM_START = 16
# A reward is a far noisier guide than a reference. At the same rate it would undo the warm start.
RATE_AFTER_WARM_START = 0.1

# A small batch gets smaller steps, so that it still has about this many.
_ENOUGH_WARM_STEPS = 32
_FEWEST_REFERENCES_PER_STEP = 4
_MOST_REFERENCES_PER_STEP = 16
# Adam's first steps are of full size in every weight, however faint its gradient.
_RISING_STEPS = 3


@dataclass(frozen=True)
class StepSchedule:
    warm_steps: int
    references_per_step: int
    sampling_steps: int

    @classmethod
    def of(cls, recipe: Recipe, references: int) -> "StepSchedule":
        """`references` is the number of tasks that the warm start can learn from."""
        # The control must learn from nothing but its shuffled rewards.
        shown = 0 if recipe.shuffle_rewards else references * recipe.warm_passes
        size = max(_FEWEST_REFERENCES_PER_STEP, shown // _ENOUGH_WARM_STEPS)
        size = max(1, min(size, _MOST_REFERENCES_PER_STEP, references))
        warm = math.ceil(shown / size)
        if recipe.steps is None:
            return cls(warm, size, SAMPLING_STEPS_AFTER_WARM_START if warm else SAMPLING_STEPS)
        warm = min(warm, recipe.steps // 2)
        return cls(warm, size, recipe.steps - warm)

    @property
    def steps(self) -> int:
        return self.warm_steps + self.sampling_steps

    def rate(self, done: int) -> float:
        """The share of the learning rate for the step after `done`. Each phase falls to zero."""
        if done < self.warm_steps:
            return min((done + 1) / _RISING_STEPS, 1 - done / self.warm_steps)
        peak = RATE_AFTER_WARM_START if self.warm_steps else 1.0
        return peak * (self.steps - done) / self.sampling_steps
