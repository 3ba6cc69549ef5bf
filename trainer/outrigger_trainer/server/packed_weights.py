"""Lays a model's weights out once for the CPU's bf16 kernels, which else do so in every pass."""

from functools import partial
from typing import Any

import torch

# The layout suits products of about this many rows best, and serves any number.
_USUAL_ROWS = 64


def pack_weights(network: Any) -> None:
    """No gradient passes through the network afterwards, and its weights may not change."""
    if not torch.backends.mkldnn.is_available():
        return
    for layer in network.modules():
        is_plain = type(layer) is torch.nn.Linear
        if is_plain and layer.weight.is_cpu and layer.weight.dtype == torch.bfloat16:
            packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, _USUAL_ROWS)
            layer.forward = partial(_product, packed, layer.bias)


def _product(packed: torch.Tensor, bias: torch.Tensor | None, rows: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")
