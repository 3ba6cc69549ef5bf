"""Samples many replies together."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

import torch

from outrigger_trainer.forward.prefix_cache import PrefixCache
from outrigger_trainer.forward.shared_attention import shared_length

MAX_GENERATIONS = 64
# JSON has no infinity or NaN, which a diverged adapter can give. OpenAI and vLLM use this floor.
LOWEST_LOGPROB = -9999.0

Picker = Callable[[Random], tuple[int, float]]
"""Draws a reply's next token, and gives it with its log-probability."""


@dataclass
class Completion:
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    """Of the distribution that was sampled from."""
    finish_reason: str | None = None
    raw_logprobs: list[float] = field(default_factory=list)
    """The model's own, before temperature, `top_p` and constraints. Empty unless asked for."""
    fault: str | None = None
    """Why its tokens cannot be trained on, if a server did not say truly what it sampled."""
    random: Random = field(default_factory=Random, compare=False, repr=False)
    """Its own, so that a seeded reply does not depend on what it is batched with."""

    def snapshot(self) -> "Completion":
        return Completion(
            self.tokens[:],
            self.logprobs[:],
            self.finish_reason,
            self.raw_logprobs[:],
            random=self.random,
        )


@dataclass(eq=False)
class Generation:
    """One prompt, how to sample from it, and its `n` completions so far."""

    prompt: list[int]
    max_tokens: int
    n: int = 1
    temperature: float = 1.0
    top_p: float = 1.0
    seed: int | None = None
    banned_first_tokens: list[int] = field(default_factory=list)
    required_starts: list[list[int]] = field(default_factory=list)
    """If there are any, each completion begins with one of them."""
    weights: str = ""
    wants_raw_logprobs: bool = False

    def __post_init__(self) -> None:
        seeds = Random(self.seed)
        self.completions = [Completion(random=Random(seeds.getrandbits(63))) for _ in range(self.n)]

    @property
    def unfinished(self) -> list[Completion]:
        return [completion for completion in self.completions if not completion.finish_reason]

    @property
    def is_constrained(self) -> bool:
        """Whether the next token of some completion is not the model's free choice."""
        return any(
            self.required_next(it.tokens) or (self.banned_first_tokens and not it.tokens)
            for it in self.unfinished
        )

    def required_next(self, so_far: list[int]) -> list[int]:
        return [
            start[len(so_far)]
            for start in self.required_starts
            if len(start) > len(so_far) and start[: len(so_far)] == so_far
        ]


class Sampler(ABC):
    def __init__(self, stop_tokens: set[int]) -> None:
        self.stop_tokens = stop_tokens

    def finish(self, generations: list[Generation]) -> None:
        while waiting := [generation for generation in generations if generation.unfinished]:
            self.step(waiting)

    @abstractmethod
    def step(self, waiting: list[Generation], one_token: bool = False) -> list[Generation]:
        """Add tokens to the first generation and those that can join it; return them.

        With `one_token`, no reply gains more than that.
        """

    @abstractmethod
    def forget(self) -> None:
        """Drop all that the weights have computed, since they are about to change."""

    def extend(
        self, generation: Generation, completion: Completion, logits: torch.Tensor, pick: Picker
    ) -> None:
        token, logprob = pick(completion.random)
        completion.tokens.append(token)
        completion.logprobs.append(logprob)
        if generation.wants_raw_logprobs:
            completion.raw_logprobs.append(_raw_logprob(logits, token))
        if token in self.stop_tokens:
            completion.finish_reason = "stop"
        elif len(completion.tokens) == generation.max_tokens:
            completion.finish_reason = "length"


class CachedSampler(Sampler):
    """One token a step, from a cache in which prefixes are shared."""

    def __init__(self, cache: PrefixCache, stop_tokens: set[int]) -> None:
        super().__init__(stop_tokens)
        self.cache = cache

    def step(self, waiting: list[Generation], one_token: bool = False) -> list[Generation]:
        batch = self._admit(waiting)
        # A group's replies mostly agree so far, and then they draw from one distribution.
        alike: dict[tuple[Generation, tuple[int, ...]], list[Completion]] = {}
        for generation in batch:
            for completion in generation.unfinished:
                alike.setdefault((generation, tuple(completion.tokens)), []).append(completion)
        sequences = [(*generation.prompt, *so_far) for generation, so_far in alike]
        rows = self.cache.next_logits(sequences, batch[0].weights)
        for ((generation, so_far), completions), logits in zip(alike.items(), rows, strict=True):
            draw = picker(logits, generation, list(so_far))
            for completion in completions:
                self.extend(generation, completion, logits, draw)
        return batch

    def forget(self) -> None:
        self.cache.clear()

    def _admit(self, waiting: list[Generation]) -> list[Generation]:
        """Take generations in order while they are sure to fit in the cache until they end."""
        first = waiting[0]
        batch: list[Generation] = []
        tokens = len(first.prompt)
        for generation in waiting:
            if generation.weights != first.weights:
                continue
            shared = shared_length(first.prompt, generation.prompt)
            tokens += len(generation.prompt) - shared + generation.n * generation.max_tokens
            if len(batch) == MAX_GENERATIONS or tokens > self.cache.capacity:
                break
            batch.append(generation)
        if not batch:
            raise ValueError(f"{tokens} tokens do not fit in a cache of {self.cache.capacity}")
        return batch


def _constrain(logits: torch.Tensor, generation: Generation, so_far: list[int]) -> torch.Tensor:
    if not so_far and generation.banned_first_tokens:
        return logits.index_fill(0, torch.tensor(generation.banned_first_tokens), -torch.inf)
    allowed = generation.required_next(so_far)
    if not allowed:
        return logits
    constrained = torch.full_like(logits, -torch.inf)
    constrained[allowed] = logits[allowed]
    return constrained


def _raw_logprob(logits: torch.Tensor, token: int) -> float:
    logprob = float(logits.log_softmax(0)[token])
    return logprob if logprob > LOWEST_LOGPROB else LOWEST_LOGPROB


def picker(logits: torch.Tensor, generation: Generation, so_far: list[int]) -> Picker:
    logits = _constrain(logits, generation, so_far)
    if generation.temperature < 1e-5:
        return lambda _: (int(logits.argmax()), 0.0)

    probabilities = (logits / generation.temperature).softmax(0)
    if generation.top_p < 1:
        ranked, order = probabilities.sort(descending=True)
        kept = int((ranked.cumsum(0) < generation.top_p).sum()) + 1
        probabilities[order[kept:]] = 0
    cumulative = probabilities.cumsum(0, dtype=torch.float64)
    total = float(cumulative[-1])

    def pick(random: Random) -> tuple[int, float]:
        token = int(torch.searchsorted(cumulative, random.random() * total, right=True))
        return token, float((probabilities[token] / total).log())

    return pick
