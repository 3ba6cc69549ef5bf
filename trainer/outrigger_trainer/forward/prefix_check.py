"""Turns the shared-prefix path on for a model, if it gives that model's own logits."""

from typing import Any

import torch

from outrigger_trainer.forward.prefix_cache import PrefixCache
from outrigger_trainer.forward.shared_attention import ATTENTION, logits_at
from outrigger_trainer.forward.token_tree import Pair, TokenTree

# The most that a row of logits may be off, as a share of its spread. bf16 keeps three digits.
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.1}
_TEXT = "The parcel left the depot on Monday, and the driver took the coast road north to the town."


def share_prefixes(network: Any, tokenizer: Any) -> str | None:
    """Gives the network the shared attention. Or leaves it as it was, and says why."""
    original = network.config._attn_implementation
    if original != "sdpa":
        return "its attention is not of the plain kind"
    tokens = list(tokenizer.encode(_TEXT, add_special_tokens=False))
    # They fork early and late, so a token that saw another branch would show.
    trunk = tokens[:4]
    rest = tokens[4:]
    pairs = [(trunk, rest), (trunk, rest[::-1]), (trunk + rest[:4], tokens)]
    with torch.no_grad():
        expected = [_plain_logits(network, pair) for pair in pairs]
        try:
            network.set_attn_implementation(ATTENTION)
            objection = _beyond_comparison(network) or _difference(network, pairs, expected)
        except Exception as error:  # Each architecture fails in its own way.
            objection = f"{type(error).__name__}: {error}"
    if objection:
        network.set_attn_implementation(original)
    return objection


def _plain_logits(network: Any, pair: Pair) -> torch.Tensor:
    prompt, target = pair
    tokens = torch.tensor([prompt + target[:-1]], device=network.device)
    logits = network(input_ids=tokens, use_cache=False).logits
    return logits[0, len(prompt) - 1 :].float().cpu()


def _difference(network: Any, pairs: list[Pair], expected: list[torch.Tensor]) -> str | None:
    logits, rows = TokenTree(pairs).logits(network)
    sequences = [prompt + target[:-1] for prompt, target in pairs]
    cache = PrefixCache(network, sum(map(len, sequences)))
    cache.next_logits([it[:-1] for it in sequences])
    actual = torch.cat([logits[rows].float().cpu(), cache.next_logits(sequences)])
    wanted = torch.cat([*expected, *(it[-1:] for it in expected)])
    error = float(((actual - wanted).std(-1) / wanted.std(-1)).max())
    if error <= _TOLERANCE[network.dtype]:
        return None
    return f"its logits would be off by {error:.1%}"


class _WindowLog:
    """Notes the sliding window that each layer asks of its attention."""

    def __init__(self) -> None:
        self.windows: list[int | None] = []

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
    ) -> torch.Tensor:
        self.windows.append(window)
        return value.repeat_interleave(query.size(1) // value.size(1), 1)


def _beyond_comparison(network: Any) -> str | None:
    """What would show only in a longer text than is compared."""
    config = network.config.get_text_config()
    if any(it in str(getattr(config, "rope_parameters", "")) for it in ("dynamic", "longrope")):
        return "its positions are scaled by the length of the text"
    window = getattr(config, "sliding_window", None)
    usual = "sliding_attention" if window else "full_attention"
    kinds = getattr(config, "layer_types", None) or [usual] * config.num_hidden_layers
    windows = {"full_attention": None, "sliding_attention": window}
    if others := set(kinds) - set(windows):
        return f"it has layers of the kind {min(others)}"
    log = _WindowLog()
    logits_at(network, [0], [0], [0], log)
    if log.windows != [windows[kind] for kind in kinds]:
        return "its layers do not attend as its config says"
    return None
