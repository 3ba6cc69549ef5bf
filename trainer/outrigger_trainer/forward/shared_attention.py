"""Lets one forward pass hold many sequences that share their first tokens.

transformers lets a program register its own attention. This one hands the work to an object that
comes with the call and knows which tokens each token may see. All else is the model's own forward.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

ATTENTION = "outrigger_shared_prefix"
# Bounds the attention weights that plain matrix products keep for the backward pass.
_MOST_PLAIN_KEYS = 1536


class Layout(Protocol):
    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
    ) -> torch.Tensor:
        """The tensors, and the result, are of the shape (1, heads, tokens, width)."""


def logits_at(
    network: Any, tokens: list[int], positions: list[int], kept: list[int], layout: Layout
) -> torch.Tensor:
    """Runs the tokens as one row, and gives the logits after those whose indexes are `kept`."""
    device = next(network.parameters()).device
    logits: torch.Tensor = network(
        input_ids=torch.tensor([tokens], device=device),
        position_ids=torch.tensor([positions], device=device),
        # A model leaves a mask of four dimensions alone, and so builds none of the row's square.
        attention_mask=torch.ones(1, 1, 1, 1, dtype=torch.bool, device=device),
        logits_to_keep=torch.tensor(kept, dtype=torch.long, device=device),
        use_cache=False,
        token_layout=layout,
    ).logits[0]
    return logits


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    scale: float | None,
) -> torch.Tensor:
    """A mask of None is the causal one."""
    # On a CPU the fused kernel is no faster in bf16 than in fp32, but matrix products are.
    if not (query.is_cpu and query.dtype == torch.bfloat16 and _has_few_weights(query, key)):
        return scaled_dot_product_attention(
            query, key, value, mask, is_causal=mask is None, scale=scale
        )
    if mask is None:
        mask = query.new_full((query.size(2), key.size(2)), -torch.inf).triu(1)
    scores = torch.baddbmm(mask, query[0], key[0].mT, alpha=scale or query.size(3) ** -0.5)
    return (scores.softmax(-1) @ value[0])[None]


def _has_few_weights(query: torch.Tensor, key: torch.Tensor) -> bool:
    if torch.is_grad_enabled():
        return bool(key.size(2) <= _MOST_PLAIN_KEYS)
    # With no backward pass, only one block's are held at a time.
    return bool(query.size(2) * key.size(2) <= _MOST_PLAIN_KEYS**2)


def additive_mask(visible: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Made once for all layers. Attention would convert a boolean mask in each, and keep it."""
    return like.new_zeros(visible.shape).masked_fill_(~visible.to(like.device), -torch.inf)


def shared_length(left: Sequence[int], right: Sequence[int]) -> int:
    """Of two lists or two tuples. It halves the range, since slices compare at C's speed."""
    low = 0
    high = min(len(left), len(right))
    while low < high:
        middle = (low + high + 1) // 2
        if left[low:middle] == right[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    token_layout: Layout | None = None,
    **options: Any,
) -> Any:
    if token_layout is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    # Small logits would hide the lack of these from a comparison.
    if any(options.get(name) is not None for name in ("softcap", "s_aux", "position_bias")):
        raise NotImplementedError("its attention has sinks, a bias or a cap")
    scale = options.get("scaling")
    window = options.get("sliding_window")
    attended = token_layout.attend(module.layer_idx, query, key, value, scale, window)
    return attended.transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)
