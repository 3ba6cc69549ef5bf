"""A key/value cache in which sequences share the work for every prefix they have in common.

Each cached token is a node of a tree, and owns one slot in a fixed pool. New tokens from all
sequences go through the model as one unpadded row, each attending to its own ancestors.
"""

import itertools
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

ATTENTION = "outrigger_prefix_cache"

_TOKENS_PER_PASS = 512
# Queries attend in small blocks, so that each reads few keys of unrelated sequences.
_QUERIES_PER_BLOCK = 64


@dataclass(frozen=True)
class _NewToken:
    token: int
    position: int
    path: list[int]
    """The slots of a sequence that holds this token at `position`."""


class _Pass:
    """Attention for one forward pass: stores the new keys and values, and reads the old."""

    def __init__(self, pool: torch.Tensor, tokens: list[_NewToken]) -> None:
        self._pool = pool
        self.slots = torch.tensor([new.path[new.position] for new in tokens], device=pool.device)
        self._blocks = []
        for start in range(0, len(tokens), _QUERIES_PER_BLOCK):
            block = tokens[start : start + _QUERIES_PER_BLOCK]
            visible = torch.zeros(len(block), pool.size(3), dtype=torch.bool)
            for row, new in enumerate(block):
                visible.numpy()[row, new.path[: new.position + 1]] = True
            slots = visible.any(0).nonzero()[:, 0]
            mask = torch.where(visible[:, slots], 0.0, -torch.inf)
            self._blocks.append((slots.to(pool.device), mask.to(pool.device)))

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
    ) -> torch.Tensor:
        stored = self._pool[layer]
        stored[:, :, self.slots] = torch.cat([key, value])
        outputs = []
        for queries, (slots, mask) in zip(
            query.split(_QUERIES_PER_BLOCK, 2), self._blocks, strict=True
        ):
            keys, values = stored.index_select(2, slots).split(1)
            # Heads that share keys attend as one, which is much quicker than `enable_gqa`.
            sharing = queries.size(1) // keys.size(1)
            stacked = queries.reshape(1, keys.size(1), -1, queries.size(3))
            attended = torch.nn.functional.scaled_dot_product_attention(
                stacked, keys, values, mask.repeat(sharing, 1), scale=scale
            )
            outputs.append(attended.reshape(queries.shape))
        return torch.cat(outputs, 2).transpose(1, 2)


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    cached_pass: _Pass | None = None,
    **options: Any,
) -> Any:
    if cached_pass is None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    return cached_pass.attend(module.layer_idx, query, key, value, options.get("scaling")), None


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


class PrefixCache:
    """Holds `capacity` tokens for a model loaded with `ATTENTION`, dropping the least recent."""

    def __init__(self, network: Any, capacity: int) -> None:
        config = network.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        width = (
            getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        )
        self.capacity = capacity
        self._network = network
        self._device = device = network.device
        self._pool = torch.empty(config.num_hidden_layers, 2, heads, capacity, width, device=device)
        self._hidden = torch.empty(capacity, config.hidden_size, device=device)
        self._layer_inputs = torch.empty(0)
        self.kept_layer = 0
        """Each token's input to this layer is kept, unless it is the first."""
        # (parent, token) -> (node, slot). Node numbers are never reused, unlike slots, so the
        # children of a dropped node cannot be reached again.
        self._nodes: OrderedDict[tuple[Hashable, int], tuple[int, int]] = OrderedDict()
        self._node_numbers = itertools.count()

    def clear(self) -> None:
        self._nodes.clear()

    def keep_inputs_of(self, layer: int) -> None:
        self.clear()
        self.kept_layer, self._layer_inputs = layer, torch.empty_like(self._hidden)

    @torch.no_grad()
    def next_logits(self, sequences: Sequence[Sequence[int]], weights: str = "") -> torch.Tensor:
        """Logits of the token after each sequence. `weights` names the active adapter.

        The sequences' distinct tokens must fit in the cache together.
        """
        last = self._hidden[[path[-1] for path in self._fill(sequences, weights)]]
        logits: torch.Tensor = self._network.get_output_embeddings()(last).cpu()
        return logits

    @torch.no_grad()
    def layer_inputs(
        self, sequences: Sequence[Sequence[int]], places: Sequence[tuple[int, int]]
    ) -> torch.Tensor:
        """The input to `kept_layer` at each place, which is a sequence's index and a position."""
        paths = self._fill(sequences, "")
        return self._layer_inputs[[paths[index][position] for index, position in places]]

    def _fill(self, sequences: Sequence[Sequence[int]], weights: str) -> list[list[int]]:
        """Computes what is not cached, and gives each sequence's slots."""
        # Mark all that is cached as recent first, so that making room drops none of it.
        first, last = min(map(tuple, sequences)), max(map(tuple, sequences))
        fork, trunk = self._walk(weights, [], first[: shared_length(first, last)])
        found = [self._walk(fork, trunk[:], sequence) for sequence in sequences]
        new: list[_NewToken] = []
        for sequence, (parent, path) in zip(sequences, found, strict=True):
            parent, _ = self._walk(parent, path, sequence)
            for position in range(len(path), len(sequence)):
                node, slot = next(self._node_numbers), self._free_slot()
                self._nodes[parent, sequence[position]] = node, slot
                parent = node
                path.append(slot)
                new.append(_NewToken(sequence[position], position, path))
        try:
            for start in range(0, len(new), _TOKENS_PER_PASS):
                self._compute(new[start : start + _TOKENS_PER_PASS])
        except Exception:
            self.clear()  # The new nodes' slots were never filled.
            raise
        return [path for _, path in found]

    def _walk(
        self, parent: Hashable, path: list[int], sequence: Sequence[int]
    ) -> tuple[Hashable, list[int]]:
        """Extend `path` along `sequence` as far as it is cached."""
        for token in sequence[len(path) :]:
            key = parent, token
            if key not in self._nodes:
                break
            self._nodes.move_to_end(key)
            parent, slot = self._nodes[key]
            path.append(slot)
        return parent, path

    def _free_slot(self) -> int:
        if len(self._nodes) < self.capacity:
            return len(self._nodes)
        _, (_, slot) = self._nodes.popitem(last=False)
        return slot

    def _compute(self, tokens: list[_NewToken]) -> None:
        cached_pass, decoder = _Pass(self._pool, tokens), self._network.get_decoder()

        def keep(_layer: Any, inputs: tuple[torch.Tensor, ...]) -> None:
            self._layer_inputs[cached_pass.slots] = inputs[0][0]

        with ExitStack() as hooks:
            if self.kept_layer:
                hooks.enter_context(decoder.layers[self.kept_layer].register_forward_pre_hook(keep))
            output = decoder(
                input_ids=torch.tensor([[new.token for new in tokens]], device=self._device),
                position_ids=torch.tensor([[new.position for new in tokens]], device=self._device),
                use_cache=False,
                cached_pass=cached_pass,
            )
        self._hidden[cached_pass.slots] = output.last_hidden_state[0]


def shared_length(left: Sequence[int], right: Sequence[int]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differences, min(len(left), len(right)))
