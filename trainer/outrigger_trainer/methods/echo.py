"""The method `echo`."""

from collections import Counter
from dataclasses import replace

from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.losses import LossPart
from outrigger_trainer.methods.method import Method
from outrigger_trainer.methods.supervised_pairs import tool_result_pairs
from outrigger_trainer.sampling.rollout import Rollout

DEFAULT_ECHO_WEIGHT = 0.1


class Echo(Method):
    """GRPO, and cross-entropy on what tools returned."""

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        self.tally = Counter()
        conversations = self._references(rollouts)
        conversations += [
            (it.opening.request, it.observed_transcript()) for it in rollouts if not it.dropped
        ]
        self._pairs: list[Pair] = []
        openings = {it.opening.task: it.opening.request for it in rollouts}
        for opening in openings.values():
            self._pairs += self._if_usable(tool_result_pairs, self._model, opening, [])
        for opening, transcript in conversations:
            first = len(opening.messages)
            self._pairs += self._if_usable(
                tool_result_pairs, self._model, opening, transcript, first
            )

    def parts(self) -> list[LossPart]:
        weight = self._settings.get("weight", DEFAULT_ECHO_WEIGHT)
        parts = self._cross_entropy(self._pairs)
        return [replace(it, weight=weight, figure="world_loss") for it in parts]

    def warnings(self, tally: Counter[str]) -> list[str]:
        warnings = [*super().warnings(tally), *self._unusable(tally)]
        if not tally["taught_pairs"]:
            warnings.append("no tool returned anything, so echo was plain GRPO")
        return warnings
