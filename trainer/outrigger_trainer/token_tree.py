"""Log-probabilities for training, with every shared prefix run through the model once."""

from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

# Bounds the activations held for the backward pass. One sequence alone may exceed it.
TOKENS_PER_TREE = 1536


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
        visible = torch.eye(len(self), dtype=torch.bool)
        for (parent, _), node in self._nodes.items():
            if parent >= 0:
                visible[node] |= visible[parent]
        hidden = network.get_decoder()(
            input_ids=torch.tensor([[token for _, token in self._nodes]]),
            position_ids=torch.tensor([self._positions]),
            attention_mask=torch.where(visible, 0.0, -torch.inf)[None, None],
            use_cache=False,
        ).last_hidden_state[0]

        nodes, rows = torch.tensor(self._scored_nodes).unique(return_inverse=True)
        logprobs = (network.get_output_embeddings()(hidden[nodes]) / temperature).log_softmax(-1)
        with torch.no_grad():
            entropies = -torch.linalg.vecdot(logprobs.exp(), logprobs)
        return logprobs[rows, self._scored_tokens], entropies[rows]


def completion_logprobs(
    network: Any,
    pairs: list[tuple[list[int], list[int]]],
    temperature: float,
    tokens_per_tree: int = TOKENS_PER_TREE,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Log-probabilities and entropies of the (prompt, completion) pairs' completions, joined."""
    trees = [_Tree()]
    for pair in pairs:
        if trees[-1] and trees[-1].size_with(*pair) > tokens_per_tree:
            trees.append(_Tree())
        trees[-1].add(*pair)
    # Only the last tree keeps its activations; the others are run again in the backward pass.
    scores = [checkpoint(t.score, network, temperature, use_reentrant=False) for t in trees[:-1]]
    scores.append(trees[-1].score(network, temperature))
    logprobs, entropies = zip(*scores, strict=True)
    return torch.cat(logprobs), torch.cat(entropies)
