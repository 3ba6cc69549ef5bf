"""Log-probabilities for training, with every shared prefix run through the model once."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

# Bounds the activations held for the backward pass. One sequence alone may exceed it.
TOKENS_PER_TREE = 1536
# Bounds the whole distributions that a divergence holds at once.
_TOKENS_PER_DIVERGENCE = 256

Pair = tuple[list[int], list[int]]
"""A prompt, and the tokens after it that a loss is on."""


class _Tree:
    """Sequences merged into one row of tokens, each of which sees only its ancestors."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[int, int], int] = {}
        self._positions: list[int] = []
        self._scored_nodes: list[int] = []
        self._scored_tokens: list[int] = []

    def __len__(self) -> int:
        return len(self._nodes)

    def size_with(self, prompt: list[int], completion: list[int]) -> int:
        tokens, node = prompt + completion[:-1], -1
        for position, token in enumerate(tokens):
            if (node, token) not in self._nodes:
                return len(self) + len(tokens) - position
            node = self._nodes[node, token]
        return len(self)

    def add(self, prompt: list[int], completion: list[int]) -> None:
        node = -1
        for position, token in enumerate(prompt + completion[:-1]):
            node = self._nodes.setdefault((node, token), len(self))
            if node == len(self._positions):
                self._positions.append(position)
            if position >= len(prompt) - 1:
                self._scored_nodes.append(node)
        self._scored_tokens += completion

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
        device = network.device
        return network.get_decoder()(
            input_ids=torch.tensor([[token for _, token in self._nodes]], device=device),
            position_ids=torch.tensor([self._positions], device=device),
            attention_mask=torch.where(visible.to(device), 0.0, -torch.inf)[None, None],
            use_cache=False,
        ).last_hidden_state[0]


def completion_logprobs(
    network: Any,
    pairs: list[Pair],
    temperature: float,
    tokens_per_tree: int = TOKENS_PER_TREE,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Log-probabilities and entropies of the (prompt, completion) pairs' completions, joined."""
    scores = _by_tree(pairs, tokens_per_tree, lambda tree: tree.score(network, temperature))
    logprobs, entropies = zip(*scores, strict=True)
    return torch.cat(logprobs), torch.cat(entropies)


def completion_states(network: Any, pairs: list[Pair]) -> torch.Tensor:
    """The hidden states from which the pairs' completions are predicted, joined."""
    return torch.cat(_by_tree(pairs, TOKENS_PER_TREE, lambda tree: tree.states(network)))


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


def _by_tree(pairs: list[Pair], tokens_per_tree: int, run: Callable[[_Tree], Any]) -> list[Any]:
    trees = [_Tree()]
    for pair in pairs:
        if trees[-1] and trees[-1].size_with(*pair) > tokens_per_tree:
            trees.append(_Tree())
        trees[-1].add(*pair)
    # Only the last tree keeps its activations; the others are run again in the backward pass.
    return [*(checkpoint(run, tree, use_reentrant=False) for tree in trees[:-1]), run(trees[-1])]
