"""Log-probabilities for training, with every shared prefix run through the model once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from outrigger_trainer.prefix_cache import PrefixCache, shared_length

# Bounds the activations held for the backward pass. One sequence alone may exceed it.
TOKENS_PER_TREE = 1536
# Bounds the whole distributions that a divergence holds at once.
_TOKENS_PER_DIVERGENCE = 256

Pair = tuple[list[int], list[int]]
"""A prompt, and the tokens after it that a loss is on."""


class _Tree:
    """Sequences merged into one row of tokens, each of which sees only its ancestors."""

    def __init__(self) -> None:
        self._stand_ins: list[_Constant] = []
        self._nodes: dict[tuple[int, int], int] = {}
        self._sequences: list[list[int]] = []
        self._places: list[tuple[int, int]] = []
        """Of each node: the first sequence that has it, and its position."""
        self._last_path: list[int] = []
        self._scored_nodes: list[int] = []
        self._scored_tokens: list[int] = []

    def __len__(self) -> int:
        return len(self._nodes)

    def size_with(self, prompt: list[int], completion: list[int]) -> int:
        tokens = prompt + completion[:-1]
        return len(self) + len(tokens) - len(self._known_path(tokens))

    def add(self, prompt: list[int], completion: list[int]) -> None:
        tokens = prompt + completion[:-1]
        path = self._known_path(tokens)
        for position in range(len(path), len(tokens)):
            self._nodes[path[-1] if path else -1, tokens[position]] = node = len(self)
            self._places.append((len(self._sequences), position))
            path.append(node)
        self._sequences.append(tokens)
        self._last_path = path
        self._scored_nodes += path[len(prompt) - 1 :]
        self._scored_tokens += completion

    def reuse(self, cache: PrefixCache) -> None:
        """Sampling has already taken most of these tokens through the layers below the adapter."""
        output = cache.layer_inputs(self._sequences, self._places)[None]
        self._stand_ins = [_Constant(output)] * cache.kept_layer

    def _known_path(self, tokens: list[int]) -> list[int]:
        """The nodes of as many of the first tokens as the tree has."""
        path = self._last_path[: shared_length(tokens, self._sequences[-1])] if self else []
        for token in tokens[len(path) :]:
            if (node := self._nodes.get((path[-1] if path else -1, token))) is None:
                break
            path.append(node)
        return path

    def score(self, network: Any, temperature: float) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probability and entropy at each completion token, in the order added."""
        hidden = self._run(network)
        scored = torch.tensor(self._scored_nodes, device=hidden.device)
        nodes, rows = scored.unique(return_inverse=True)
        logprobs = (network.get_output_embeddings()(hidden[nodes]) / temperature).log_softmax(-1)
        with torch.no_grad():
            entropies = -torch.linalg.vecdot(logprobs.exp(), logprobs)
        return logprobs[rows, self._scored_tokens], entropies[rows]

    def states(self, network: Any) -> torch.Tensor:
        """The hidden state from which each completion token is predicted, in the order added."""
        return self._run(network)[self._scored_nodes]

    def _run(self, network: Any) -> torch.Tensor:
        visible = torch.eye(len(self), dtype=torch.bool)
        for (parent, _), node in self._nodes.items():
            if parent >= 0:
                visible[node] |= visible[parent]
        device, decoder = network.device, network.get_decoder()
        with self._skipping_frozen_layers(decoder):
            return decoder(
                input_ids=torch.tensor([[token for _, token in self._nodes]], device=device),
                position_ids=torch.tensor([[it for _, it in self._places]], device=device),
                attention_mask=torch.where(visible.to(device), 0.0, -torch.inf)[None, None],
                use_cache=False,
            ).last_hidden_state[0]

    @contextmanager
    def _skipping_frozen_layers(self, decoder: Any) -> Iterator[None]:
        layers = decoder.layers
        decoder.layers = torch.nn.ModuleList([*self._stand_ins, *layers[len(self._stand_ins) :]])
        try:
            yield
        finally:
            decoder.layers = layers


class _Constant(torch.nn.Module):
    def __init__(self, output: torch.Tensor) -> None:
        super().__init__()
        self._output = output

    def forward(self, *_: Any, **__: Any) -> torch.Tensor:
        return self._output


def completion_logprobs(
    network: Any,
    pairs: list[Pair],
    temperature: float,
    tokens_per_tree: int = TOKENS_PER_TREE,
    cache: PrefixCache | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Log-probabilities and entropies of the (prompt, completion) pairs' completions, joined."""
    scores = _by_tree(pairs, tokens_per_tree, cache, lambda tree: tree.score(network, temperature))
    logprobs, entropies = zip(*scores, strict=True)
    return torch.cat(logprobs), torch.cat(entropies)


def completion_states(
    network: Any, pairs: list[Pair], cache: PrefixCache | None = None
) -> torch.Tensor:
    """The hidden states from which the pairs' completions are predicted, joined."""
    return torch.cat(_by_tree(pairs, TOKENS_PER_TREE, cache, lambda tree: tree.states(network)))


def reverse_kl(
    student: Any, states: torch.Tensor, teacher: Any, taught: torch.Tensor, vocabulary: int
) -> torch.Tensor:
    """KL(student, teacher) summed over tokens. Logits beyond `vocabulary` are only padding."""

    def divergence(own: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            target = teacher.get_output_embeddings()(other)[:, :vocabulary].log_softmax(-1)
        logprobs = student.get_output_embeddings()(own)[:, :vocabulary].log_softmax(-1)
        return (logprobs.exp() * (logprobs - target)).sum()

    parts = zip(*(it.split(_TOKENS_PER_DIVERGENCE) for it in (states, taught)), strict=True)
    return torch.stack([checkpoint(divergence, *it, use_reentrant=False) for it in parts]).sum()


def _by_tree(
    pairs: list[Pair], tokens_per_tree: int, cache: PrefixCache | None, run: Callable[[_Tree], Any]
) -> list[Any]:
    trees = [_Tree()]
    for pair in pairs:
        if trees[-1] and trees[-1].size_with(*pair) > tokens_per_tree:
            trees.append(_Tree())
        trees[-1].add(*pair)
    if cache and cache.kept_layer:
        for tree in trees:
            tree.reuse(cache)
    # Only the last tree keeps its activations; the others are run again in the backward pass.
    return [*(checkpoint(run, tree, use_reentrant=False) for tree in trees[:-1]), run(trees[-1])]
