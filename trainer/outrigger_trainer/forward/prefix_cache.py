"""A key/value cache in which sequences share the work for every prefix they have in common.

Each cached token is a node of a tree, and owns one slot in a fixed pool. New tokens from all
sequences go through the model as one unpadded row, each attending to its own ancestors.
"""

import itertools
from array import array
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from outrigger_trainer.forward.shared_attention import (
    additive_mask,
    attend,
    logits_at,
    shared_length,
)

_TOKENS_PER_PASS = 512
# Queries attend in small blocks, so that each reads few keys of unrelated sequences.
_QUERIES_PER_BLOCK = 64
# A block is halved, down to this, while it reads twice the keys that any of its queries needs.
_FEWEST_QUERIES = 12

_Pool = dict[int, tuple[torch.Tensor, torch.Tensor]]
"""Each layer's keys and values, by slot."""


@dataclass(frozen=True)
class _NewToken:
    token: int
    position: int
    path: "array[int]"
    """The slots of a sequence that holds this token at `position`."""

    @property
    def slot(self) -> int:
        return self.path[self.position]

    def visible_slots(self, window: int | None) -> memoryview:
        end = self.position + 1
        return memoryview(self.path)[max(0, end - window) if window else 0 : end]


class _Pass:
    """Attention for one forward pass: stores the new keys and values, and reads the old."""

    def __init__(self, pool: _Pool, capacity: int, used: int, tokens: list[_NewToken]) -> None:
        self._pool = pool
        self._capacity = capacity
        self._used = used
        self._tokens = tokens
        self._slots = torch.tensor([new.slot for new in tokens])
        self._blocks: dict[int | None, list[tuple[torch.Tensor, torch.Tensor]]] = {}

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
    ) -> torch.Tensor:
        if layer not in self._pool:
            self._pool[layer] = self._room_for(key), self._room_for(value)
        keys, values = self._pool[layer]
        self._slots = self._slots.to(key.device)
        keys[:, :, self._slots] = key
        values[:, :, self._slots] = value
        # Heads that share keys attend as one, which is much quicker than `enable_gqa`.
        sharing = query.size(1) // key.size(1)
        if window not in self._blocks:
            self._blocks[window] = self._plan(window, sharing, query)
        outputs = []
        blocks = self._blocks[window]
        sizes = [len(mask) // sharing for _, mask in blocks]
        for queries, (slots, mask) in zip(query.split(sizes, 2), blocks, strict=True):
            attended = attend(
                queries.reshape(1, key.size(1), -1, query.size(3)),
                keys.index_select(2, slots),
                values.index_select(2, slots),
                mask,
                scale,
            )
            outputs.append(attended.reshape(*queries.shape[:3], -1))
        return torch.cat(outputs, 2)

    def _room_for(self, states: torch.Tensor) -> torch.Tensor:
        return states.new_empty(1, states.size(1), self._capacity, states.size(3))

    def _plan(
        self, window: int | None, sharing: int, query: torch.Tensor
    ) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """For each block of queries: the slots that any of them reads, and its mask over those."""
        blocks = []
        for start in range(0, len(self._tokens), _QUERIES_PER_BLOCK):
            block = self._tokens[start : start + _QUERIES_PER_BLOCK]
            visible = torch.zeros(len(block), self._used, dtype=torch.bool)
            for row, new in zip(visible.numpy(), block, strict=True):
                row[new.visible_slots(window)] = True
            for rows in _halved(visible):
                slots = rows.any(0).nonzero()[:, 0]
                mask = additive_mask(rows[:, slots], query).repeat(sharing, 1)
                blocks.append((slots.to(query.device), mask))
        return blocks


def _halved(visible: torch.Tensor) -> list[torch.Tensor]:
    if len(visible) < 2 * _FEWEST_QUERIES or visible.any(0).sum() < 2 * visible.sum(1).max():
        return [visible]
    return [rows for half in visible.chunk(2) for rows in _halved(half)]


class PrefixCache:
    """Holds `capacity` tokens for a model with shared attention, dropping the least recent."""

    def __init__(self, network: Any, capacity: int) -> None:
        self.capacity = capacity
        self._network = network
        self._pool: _Pool = {}
        # (parent, token) -> (node, slot). Node numbers are never reused, unlike slots, so the
        # children of a dropped node cannot be reached again.
        self._nodes: OrderedDict[tuple[Hashable, int], tuple[int, int]] = OrderedDict()
        self._node_numbers = itertools.count()

    def clear(self) -> None:
        """Frees its memory too."""
        self._nodes.clear()
        self._pool.clear()

    @torch.no_grad()
    def next_logits(self, sequences: Sequence[Sequence[int]], weights: str = "") -> torch.Tensor:
        """Logits of the token after each sequence. `weights` names the active adapter.

        The sequences' distinct tokens must fit in the cache together.
        """
        # Mark all that is cached as recent first, so that making room drops none of it.
        found = self._find(sequences, weights)
        new: dict[int, _NewToken] = {}
        for sequence, (parent, path) in zip(sequences, found, strict=True):
            for position in range(len(path), len(sequence)):
                key = parent, sequence[position]
                if key not in self._nodes:
                    self._nodes[key] = next(self._node_numbers), self._free_slot()
                parent, slot = self._nodes[key]
                path.append(slot)
                new.setdefault(slot, _NewToken(sequence[position], position, path))
            # Logits are not kept, so a sequence that was cached whole has its last token run again.
            new.setdefault(path[-1], _NewToken(sequence[-1], len(path) - 1, path))
        ends = [path[-1] for _, path in found]
        try:
            logits = self._compute(list(new.values()), set(ends))
        except Exception:
            self.clear()  # The new nodes' slots were never filled.
            raise
        return torch.stack([logits[slot] for slot in ends])

    def _find(
        self, sequences: Sequence[Sequence[int]], weights: str
    ) -> list[tuple[Hashable, "array[int]"]]:
        """For each sequence, the last node and the slots of as much of it as is cached."""
        found = {}
        previous: Sequence[int] = sequences[0][:0]
        nodes: list[Hashable] = [weights]
        path = array("q")
        for index in sorted(range(len(sequences)), key=lambda it: tuple(sequences[it])):
            sequence = sequences[index]
            known = min(shared_length(previous, sequence), len(path))
            del nodes[known + 1 :]
            path = path[:known]
            for token in sequence[known:]:
                key = nodes[-1], token
                if key not in self._nodes:
                    break
                self._nodes.move_to_end(key)
                node, slot = self._nodes[key]
                nodes.append(node)
                path.append(slot)
            found[index] = nodes[-1], path
            previous = sequence
        return [found[index] for index in range(len(sequences))]

    def _free_slot(self) -> int:
        if len(self._nodes) < self.capacity:
            return len(self._nodes)
        _, (_, slot) = self._nodes.popitem(last=False)
        return slot

    def _compute(self, new: list[_NewToken], ends: set[int]) -> dict[int, torch.Tensor]:
        """Fills the tokens' slots, and gives the logits after those that are `ends`, by slot."""
        logits: dict[int, torch.Tensor] = {}
        for start in range(0, len(new), _TOKENS_PER_PASS):
            part = new[start : start + _TOKENS_PER_PASS]
            kept = [index for index, it in enumerate(part) if it.slot in ends]
            rows = logits_at(
                self._network,
                [it.token for it in part],
                [it.position for it in part],
                kept,
                _Pass(self._pool, self.capacity, len(self._nodes), part),
            )
            logits.update(zip((part[it].slot for it in kept), rows.float().cpu(), strict=True))
        return logits
