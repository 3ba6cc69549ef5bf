"""The method `sft`."""

from collections import Counter
from typing import ClassVar

from outrigger_trainer.chat_request import Json
from outrigger_trainer.methods.losses import LossPart
from outrigger_trainer.methods.method import Method
from outrigger_trainer.methods.supervised_pairs import reply_pairs
from outrigger_trainer.sampling.rollout import Rollout

# As in outrigger's own pass rates.
PASSING_REWARD = 0.5


class Sft(Method):
    """Cross-entropy on the tasks' references, and on the rollouts that passed."""

    uses_advantages = False
    recipe_changes: ClassVar[Json] = {"compare": False, "warm_passes": 0}

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        self.tally = Counter()
        self._pairs = [
            (turn.prompt, turn.completion.tokens)
            for rollout, reward in zip(rollouts, rewards, strict=True)
            if reward is not None and reward >= PASSING_REWARD and not rollout.dropped
            for turn in rollout.turns
        ]
        for opening, reference in self._references(rollouts):
            self._pairs += self._if_usable(reply_pairs, self._model, opening, reference)

    def parts(self) -> list[LossPart]:
        return self._cross_entropy(self._pairs)

    def warnings(self, tally: Counter[str]) -> list[str]:
        warnings = self._unusable(tally)
        if not tally["taught_pairs"]:
            warnings.append(
                "no task had a reference and no rollout passed, "
                "so the checkpoint has learned nothing"
            )
        return warnings
