"""Sequences merged into one row of tokens, so that training runs a shared prefix once."""

from typing import Any

import torch

from outrigger_trainer.forward.shared_attention import (
    additive_mask,
    attend,
    logits_at,
    shared_length,
)

# Under a sliding window the trunk needs masks, each for at least this many queries.
_QUERIES_PER_BLOCK = 1024
# Branches attend in blocks, so that each reads few keys of other branches.
_FEWEST_BRANCH_QUERIES = 192

Pair = tuple[list[int], list[int]]
"""A prompt, and the tokens after it that a loss is on."""

_Block = tuple[slice, slice | torch.Tensor, torch.Tensor | None]
"""Queries, the keys that they read, and the mask between them. None is the causal mask."""


class TokenTree:
    """The trunk is what all the sequences share. It comes first, and may be of any length."""

    def __init__(self, pairs: list[Pair]) -> None:
        sequences = [prompt + target[:-1] for prompt, target in pairs]
        trunk = shared_length(min(sequences), max(sequences))
        self._trunk = trunk
        self._tokens = sequences[0][:trunk]
        self._positions = list(range(trunk))
        self._parents: list[int] = []
        """Of the nodes after the trunk."""
        self._scored: list[int] = []
        self._blocks: dict[int | None, list[_Block]] = {}
        nodes: dict[tuple[int, int], int] = {}
        for (prompt, _), sequence in zip(pairs, sequences, strict=True):
            path = list(range(trunk))
            for position in range(trunk, len(sequence)):
                key = path[-1] if path else -1, sequence[position]
                if key not in nodes:
                    nodes[key] = len(self._tokens)
                    self._tokens.append(sequence[position])
                    self._positions.append(position)
                    self._parents.append(key[0])
                path.append(nodes[key])
            self._scored += path[len(prompt) - 1 :]

    def __len__(self) -> int:
        return len(self._tokens)

    def logits(self, network: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The distinct rows of logits, and the row from which each target token is predicted."""
        kept, rows = torch.tensor(self._scored).unique(return_inverse=True)
        logits = logits_at(network, self._tokens, self._positions, kept.tolist(), self)
        return logits, rows.to(logits.device)

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
    ) -> torch.Tensor:
        if window not in self._blocks:
            self._blocks[window] = self._trunk_blocks(window, query) + self._branches(window, query)
        sharing = query.size(1) // key.size(1)

        def read(states: torch.Tensor, keys: slice | torch.Tensor) -> torch.Tensor:
            own = states[:, :, keys] if isinstance(keys, slice) else states.index_select(2, keys)
            # With a mask, a GPU's lean kernels need a key for each head.
            return own.repeat_interleave(sharing, 1)

        outputs = [
            attend(query[:, :, queries], read(key, keys), read(value, keys), mask, scale)
            for queries, keys, mask in self._blocks[window]
        ]
        return torch.cat(outputs, 2)

    def _trunk_blocks(self, window: int | None, like: torch.Tensor) -> list[_Block]:
        if not window or window >= self._trunk:
            return [(slice(self._trunk), slice(self._trunk), None)] if self._trunk else []
        blocks: list[_Block] = []
        size = max(_QUERIES_PER_BLOCK, window // 2)
        for start in range(0, self._trunk, size):
            end = min(start + size, self._trunk)
            first = max(0, start - window + 1)
            distance = torch.arange(start, end)[:, None] - torch.arange(first, end)
            mask = additive_mask((distance >= 0) & (distance < window), like)
            blocks.append((slice(start, end), slice(first, end), mask))
        return blocks

    def _branches(self, window: int | None, like: torch.Tensor) -> list[_Block]:
        """Each node after the trunk sees the trunk, its other ancestors, and itself."""
        if not self._parents:
            return []
        visible = torch.zeros(len(self._parents), len(self), dtype=torch.bool)
        visible[:, : self._trunk] = True
        among = visible.numpy()[:, self._trunk :]
        for row, parent in enumerate(self._parents):
            if parent >= self._trunk:
                among[row] = among[parent - self._trunk]
            among[row, row] = True
        if window:
            positions = torch.tensor(self._positions)
            visible &= positions > positions[self._trunk :, None] - window
        # Each block copies the trunk's keys, so a long trunk has few blocks.
        size = max(_FEWEST_BRANCH_QUERIES, self._trunk // 4)
        blocks: list[_Block] = []
        for start, rows in zip(
            range(self._trunk, len(self), size), visible.split(size), strict=True
        ):
            keys = rows.any(0).nonzero()[:, 0]
            mask = additive_mask(rows[:, keys], like)
            blocks.append((slice(start, start + size), keys.to(like.device), mask))
        return blocks
