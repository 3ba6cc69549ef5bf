"""Samples with transformers' own `generate`, which takes any causal model."""

from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessor, LogitsProcessorList

from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.sampling.sampler import Completion, Generation, Sampler, picker

MAX_ROWS = 64

_Row = tuple[Generation, Completion]


class TransformersSampler(Sampler):
    """A step takes some replies to their ends. Each has its own copy of its prompt's work."""

    def __init__(self, network: Any, capacity: int, stop_tokens: set[int]) -> None:
        super().__init__(stop_tokens)
        self.network = network
        self._capacity = capacity
        self.processes = ProcessGroup()
        """The processes that share the weights, and so must run each forward pass together."""

    def step(self, waiting: list[Generation], one_token: bool = False) -> list[Generation]:
        rows = self._admit(waiting)
        self.processes.all_gather(True)
        self._generate(rows, one_token)
        return list(dict.fromkeys(generation for generation, _ in rows))

    def forget(self) -> None:
        """It keeps nothing between steps."""

    def wait_for_others(self) -> None:
        """A process that has nothing more to sample still lends its share of the weights."""
        while any(self.processes.all_gather(False)):
            idle = Generation([min(self.stop_tokens)], max_tokens=1)
            self._generate([(idle, idle.completions[0])], one_token=True)

    def _admit(self, waiting: list[Generation]) -> list[_Row]:
        alike = [it for it in waiting if it.weights == waiting[0].weights]
        rows: list[_Row] = []
        width = 0
        for generation, completion in ((it, own) for it in alike for own in it.unfinished):
            width = max(width, len(generation.prompt) + generation.max_tokens)
            if rows and (len(rows) == MAX_ROWS or width * (len(rows) + 1) > self._capacity):
                break
            rows.append((generation, completion))
        return rows

    @torch.no_grad()
    def _generate(self, rows: list[_Row], one_token: bool) -> None:
        prompts = [generation.prompt + completion.tokens for generation, completion in rows]
        width = max(map(len, prompts))
        padding = min(self.stop_tokens)
        tokens = [[padding] * (width - len(it)) + it for it in prompts]
        mask = [[0] * (width - len(it)) + [1] * len(it) for it in prompts]
        left = max(it.max_tokens - len(completion.tokens) for it, completion in rows)
        self.network.generate(
            input_ids=torch.tensor(tokens, device=self.network.device),
            attention_mask=torch.tensor(mask, device=self.network.device),
            generation_config=GenerationConfig(
                do_sample=False,
                max_new_tokens=1 if one_token else left,
                eos_token_id=sorted(self.stop_tokens),
                pad_token_id=padding,
            ),
            logits_processor=LogitsProcessorList([_Chooser(self, rows)]),
            synced_gpus=self.processes.size > 1,
        )


class _Chooser(LogitsProcessor):
    """Draws each row's token by its own settings and seed, and leaves `generate` no other."""

    def __init__(self, sampler: Sampler, rows: list[_Row]) -> None:
        self._sampler = sampler
        self._rows = rows

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        chosen = []
        for (generation, completion), logits in zip(self._rows, scores.cpu(), strict=True):
            if not completion.finish_reason:
                draw = picker(logits, generation, completion.tokens)
                self._sampler.extend(generation, completion, logits, draw)
            ended = completion.finish_reason
            chosen.append(min(self._sampler.stop_tokens) if ended else completion.tokens[-1])
        forced = torch.full_like(scores, -torch.inf)
        forced[range(len(chosen)), chosen] = 0
        return forced
