"""The method `echo`."""

from collections import Counter
from dataclasses import replace

from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.losses import Part
from outrigger_trainer.methods.method import Method
from outrigger_trainer.methods.supervised_pairs import tool_result_pairs
from outrigger_trainer.sampling.rollout import Rollout

DEFAULT_ECHO_WEIGHT = 0.1


class Echo(Method):
    """GRPO, and cross-entropy on what tools returned."""

    def prepare(self, rollouts: list[Rollout], rewards: list[float | None]) -> None:
        self.tally = Counter()
        conversations = self._references(rollouts)
        conversations += [(it.opening.request, it.said) for it in rollouts if not it.dropped]
        self._pairs: list[Pair] = []
        for opening in {it.opening.task: it.opening.request for it in rollouts}.values():
            self._pairs += self._if_usable(tool_result_pairs, self._model, opening, [])
        for opening, said in conversations:
            first = len(opening.messages)
            self._pairs += self._if_usable(tool_result_pairs, self._model, opening, said, first)

    def parts(self) -> list[Part]:
        weight = self._settings.get("weight", DEFAULT_ECHO_WEIGHT)
        parts = self._cross_entropy(self._pairs)
        return [replace(it, weight=weight, figure="world_loss") for it in parts]

    def warnings(self, tally: Counter[str]) -> list[str]:
        none = (
            [] if tally["taught_pairs"] else ["no tool returned anything, so echo was plain GRPO"]
        )
        return [*super().warnings(tally), *self._unusable(tally), *none]
