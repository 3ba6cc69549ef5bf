"""The forward passes of a loss. Logits are made only for the tokens that the loss is on."""

import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from outrigger_trainer.forward.shared_attention import shared_length
from outrigger_trainer.forward.token_tree import Pair, TokenTree

# Bounds a pass's memory. A prefix that the whole pass shares is not counted, if it is run once.
TOKENS_PER_PASS = 2048
# Bounds the distributions that are held in fp32 at once.
_ROWS_PER_SOFTMAX = 256


@dataclass(frozen=True)
class ForwardPasses:
    shares_prefixes: bool
    tokens_per_pass: int = TOKENS_PER_PASS

    def split(self, pairs: list[Pair]) -> list[list[int]]:
        """The indexes of the pairs of each pass. A pair that is too long has a pass to itself."""
        sequences = [prompt + target[:-1] for prompt, target in pairs]
        passes: list[list[int]] = []
        nodes = trunk = width = 0
        for index in sorted(range(len(pairs)), key=sequences.__getitem__):
            length = len(sequences[index])
            if passes:
                # In sorted order, a sequence shares the most with the one before it.
                shared = shared_length(sequences[passes[-1][-1]], sequences[index])
                nodes += length - shared
                trunk = min(trunk, shared)
                width = max(width, length)
                size = nodes - trunk if self.shares_prefixes else width * (len(passes[-1]) + 1)
                if size <= self.tokens_per_pass:
                    passes[-1].append(index)
                    continue
            passes.append([index])
            nodes = trunk = width = length
        return passes

    def logits(self, network: Any, pairs: list[Pair]) -> tuple[torch.Tensor, torch.Tensor]:
        """Of one pass: rows of logits, and the row from which each target token is predicted."""
        if self.shares_prefixes:
            return TokenTree(pairs).logits(network)
        return _padded_logits(network, pairs)

    def logprobs(self, network: Any, pairs: list[Pair], temperature: float = 1.0) -> torch.Tensor:
        """Of one pass: the log-probability of each target token, joined."""
        logits, rows = self.logits(network, pairs)
        targets = rows.new_tensor([token for _, target in pairs for token in target])

        def of_targets(part: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
            logprobs = (part.float() / temperature).log_softmax(-1)
            return logprobs[rows[places] % _ROWS_PER_SOFTMAX, targets[places]]

        joined = torch.zeros(len(rows), device=rows.device)
        for index, part in enumerate(logits.split(_ROWS_PER_SOFTMAX)):
            places = (rows // _ROWS_PER_SOFTMAX == index).nonzero()[:, 0]
            joined[places] = checkpoint(of_targets, part, places, use_reentrant=False)
        return joined


def reverse_kl(
    student: tuple[torch.Tensor, torch.Tensor],
    teacher: tuple[torch.Tensor, torch.Tensor],
    vocabulary: int,
) -> torch.Tensor:
    """KL(student, teacher) summed over tokens. Logits beyond `vocabulary` are only padding."""

    def divergence(rows: torch.Tensor) -> torch.Tensor:
        of_student = student[0][rows[:, 0], :vocabulary].float().log_softmax(-1)
        of_teacher = teacher[0][rows[:, 1], :vocabulary].float().log_softmax(-1)
        return (of_student.exp() * (of_student - of_teacher)).sum(-1)

    rows, counts = torch.stack([student[1], teacher[1]], 1).unique(dim=0, return_counts=True)
    parts = [
        checkpoint(divergence, it, use_reentrant=False) for it in rows.split(_ROWS_PER_SOFTMAX)
    ]
    return (torch.cat(parts) * counts).sum()


def _padded_logits(network: Any, pairs: list[Pair]) -> tuple[torch.Tensor, torch.Tensor]:
    """The model's plain forward pass. Padding comes last, where no real token can see it."""
    device = next(network.parameters()).device
    keys = [(tuple(prompt), tuple(target)) for prompt, target in pairs]
    distinct = list(dict.fromkeys(keys))
    width = max(len(prompt) + len(target) - 1 for prompt, target in distinct)
    tokens = torch.zeros(len(distinct), width, dtype=torch.long)
    kept = torch.zeros_like(tokens, dtype=torch.bool)
    for row, (prompt, target) in enumerate(distinct):
        end = len(prompt) + len(target) - 1
        tokens[row, :end] = torch.tensor(prompt + target[:-1])
        kept[row, len(prompt) - 1 : end] = True
    kept = kept.to(device)
    logits = network(input_ids=tokens.to(device), logits_to_keep=kept, use_cache=False).logits
    if logits.dim() == 3:  # A few models ignore `logits_to_keep`.
        logits = logits[kept]
    starts = itertools.accumulate((len(target) for _, target in distinct), initial=0)
    start_of = dict(zip(distinct, starts, strict=False))
    rows = [start_of[key] + offset for key in keys for offset in range(len(key[1]))]
    return logits, torch.tensor(rows, device=logits.device)
