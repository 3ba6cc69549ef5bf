"""A step's loss in parts. Each part has a forward and a backward pass of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from outrigger_trainer.forward.passes import ForwardPasses
from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.supervised_pairs import distinct
from outrigger_trainer.process_group import ProcessGroup


@dataclass(frozen=True)
class LossPart:
    """The parts' losses add up to the step's, so only one's activations are held at a time."""

    loss: Callable[[Any], Any]
    """Takes the network, in whatever wrapper keeps the processes in step."""
    longest: int
    """The tokens of its longest sequence."""
    weight: float = 1.0
    figure: str | None = None
    """A name under which it is also reported, without its weight."""


def longest(pairs: list[Pair]) -> int:
    return max(len(prompt) + len(target) for prompt, target in pairs)


def cross_entropy(
    forward_passes: ForwardPasses, processes: ProcessGroup, pairs: list[Pair]
) -> list[LossPart]:
    """A pair counts once, however many rollouts have it."""
    pairs = distinct(pairs)

    def total(network: Any, indexes: list[int]) -> Any:
        return -forward_passes.logprobs(network, [pairs[it] for it in indexes]).sum()

    return per_token(forward_passes, processes, pairs, total)


def per_token(
    forward_passes: ForwardPasses,
    processes: ProcessGroup,
    pairs: list[Pair],
    total: Callable[[Any, list[int]], Any],
) -> list[LossPart]:
    """`total` sums a loss over the tokens of the pairs with those indexes.

    The parts are scaled so that their mean over the processes is the mean over all their tokens.
    """
    split = forward_passes.split(pairs)
    tokens = sum(processes.all_gather(sum(len(target) for _, target in pairs)))

    def loss(indexes: list[int], network: Any) -> Any:
        return total(network, indexes) * processes.size / tokens

    def nothing(network: Any) -> Any:
        return 0 * forward_passes.logprobs(network, [([0], [0])]).sum()

    parts = [LossPart(partial(loss, it), longest([pairs[index] for index in it])) for it in split]
    # Every process must make as many passes as the busiest.
    most = max(processes.all_gather(len(parts)))
    return parts + [LossPart(nothing, 1) for _ in range(len(parts), most)]
