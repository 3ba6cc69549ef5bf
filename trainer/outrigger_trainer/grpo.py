"""TRL's GRPO trainer with a LoRA adapter. Every method that trains weights runs in its loop."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import PrinterCallback, TrainerCallback, set_seed
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import pad

from outrigger_trainer.chat_model import ChatModel
from outrigger_trainer.methods import Method
from outrigger_trainer.prefix_cache import PrefixCache
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.task_order import task_order
from outrigger_trainer.team import Team
from outrigger_trainer.token_tree import completion_logprobs
from outrigger_trainer.waits import Waits

_ROW_INPUTS = ("prompt_ids", "prompt_mask", "completion_ids", "completion_mask", "advantages")

# A null reward is ordinary and is counted. TRL would log the whole rollout for it, at every step.
logging.getLogger(GRPOTrainer.__module__).addFilter(
    lambda record: "All reward functions returned None" not in record.getMessage()
)


class SharedPrefixGRPOTrainer(GRPOTrainer):
    """Gives GRPOTrainer's own loss and gradient from far fewer tokens."""

    cache: PrefixCache
    team: Team
    waits: Waits
    method: Method | None = None
    skipped_steps = 0
    """Those of a resumed batch. They only move the task order and the learning rate on."""
    latest_loss = 0.0

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any) -> Any:
        if self.state.global_step < self.skipped_steps:
            return torch.zeros((), device=self.args.device)
        # The token tree calls the decoder itself, so a wrapper for many processes would miss it.
        loss = super().training_step(self.model, inputs, num_items_in_batch)
        self.team.average_gradients([it for it in self.model.parameters() if it.requires_grad])
        self.latest_loss = loss.item()
        return loss

    def compute_loss(self, model: Any, inputs: dict[str, Any], **_: Any) -> Any:
        with self.waits.on("a step's loss"):
            if self.method and not self.method.uses_advantages:
                return self.method.loss()
            return self._compute_loss(model, inputs) + (self.method.loss() if self.method else 0)

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        """TRL sees each rollout's first turn, and gives its advantage. Later turns get rows here.

        A row holds the prompt that its reply was sampled after. One row for a whole rollout would
        not: a chat template may write an earlier reply in other tokens than were sampled.
        """
        batch: dict[str, Any] = super()._generate_and_score_completions(inputs)
        later = [(row, turn) for row, it in enumerate(inputs) for turn in it["later_turns"]]
        if not any(self.team.values(bool(later))):
            return batch
        rows = {"advantages": batch["advantages"][[*range(len(inputs)), *(r for r, _ in later)]]}
        for part, side, added in (
            ("prompt", "left", [turn.prompt for _, turn in later]),
            ("completion", "right", [turn.completion.tokens for _, turn in later]),
        ):
            first = zip(batch[f"{part}_ids"], batch[f"{part}_mask"].bool(), strict=True)
            ids = [*(tokens[mask].cpu() for tokens, mask in first), *map(torch.tensor, added)]
            rows[f"{part}_ids"] = pad(ids, padding_side=side)
            rows[f"{part}_mask"] = pad([torch.ones_like(it) for it in ids], padding_side=side)
        rows = {name: values.to(self.args.device) for name, values in rows.items()}
        tokens = self.accelerator.gather(rows["completion_mask"].sum()).sum()
        return {**rows, "num_items_in_batch": tokens}

    def _compute_loss(self, model: Any, inputs: dict[str, Any]) -> Any:
        # With no KL term, a row without advantage adds nothing. The DAPO loss divides by a token
        # count taken before this point, so dropping such rows does not rescale it.
        kept = inputs["advantages"] != 0
        kept[0] |= not kept.any()  # The loss needs a row to have a (zero) gradient.
        rows = {name: inputs[name][kept] for name in _ROW_INPUTS}
        # TRL gathers a figure for each row, so processes need equal counts. A copy costs no tokens.
        count = len(rows["advantages"])
        if missing := max(self.team.values(count)) - count:
            rows = {name: it[[*range(count), *[0] * missing]] for name, it in rows.items()}
            rows["advantages"][count:] = 0
        return super()._compute_loss(model, {**inputs, **rows})

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: Any,
        attention_mask: Any,
        logits_to_keep: int,
        *_: Any,
        **__: Any,
    ) -> Any:
        present = attention_mask.bool()
        split = input_ids.size(1) - logits_to_keep
        pairs = [
            (ids[:split][mask[:split]].tolist(), ids[split:][mask[split:]].tolist())
            for ids, mask in zip(input_ids, present, strict=True)
        ]
        # TRL shuffles the rows; sorting brings those that share a prefix together again.
        order = torch.tensor(sorted(range(len(pairs)), key=pairs.__getitem__))
        scores = completion_logprobs(
            model, [pairs[row] for row in order], self.temperature, cache=self.cache
        )
        scored = present[order, split:]
        logprobs, entropies = (
            flat.new_zeros(scored.shape).masked_scatter(scored, flat)[order.argsort()]
            for flat in scores
        )
        return logprobs, entropies, None


class _StepCallback(TrainerCallback):
    def __init__(self, on_step: Callable[[int], None]) -> None:
        self._on_step = on_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._on_step(state.global_step)


def add_adapter(model: ChatModel, recipe: Recipe, parent: Path | None) -> Any:
    """Give the model a trainable adapter: the parent's, or a new one on the top layers."""
    set_seed(recipe.seed)
    if parent:
        return PeftModel.from_pretrained(model.network, parent, is_trainable=True)
    # The layers below the adapter need no backward pass and keep no activations.
    depth = model.network.config.num_hidden_layers
    top_layers = "|".join(map(str, range(max(0, depth - recipe.lora_layers), depth)))
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=recipe.lora_rank,
        lora_alpha=2 * recipe.lora_rank,
        target_modules=rf".*\.layers\.({top_layers})\..*_proj",
    )
    adapted = get_peft_model(model.network, config)
    config.base_model_name_or_path = model.name  # Else it names a folder of this machine.
    return adapted


def _frozen_layers(model: ChatModel) -> int:
    """How many layers come before the first trained weight."""
    places = [re.search(r"\.layers\.(\d+)\.", name) for name in trained_parameters(model)]
    return min(int(place[1]) if place else 0 for place in places)


def trained_parameters(model: ChatModel) -> dict[str, Any]:
    return {name: it for name, it in model.network.named_parameters() if it.requires_grad}


def save_adapter(adapted: Any, folder: Path) -> None:
    # Left to itself, PEFT would ask the hub whether the vocabulary has changed.
    adapted.save_pretrained(folder, save_embedding_layers=False)


def environment_reward(reward: list[float | None], **_: Any) -> list[float | None]:
    """Hands TRL the rewards that the environment gave."""
    return reward


def make_trainer(
    model: ChatModel,
    adapted: Any,
    rollouts: Callable[[list[str], object], dict[str, list[Any]]],
    slices: Mapping[str, str],
    recipe: Recipe,
    folder: Path,
    on_step: Callable[[int], None],
    team: Team | None = None,
) -> Any:
    """`slices` has each task's."""
    team = team or Team()
    # Each process samples whole groups, and needs at least one.
    own_tasks = max(1, min(recipe.tasks_per_step, len(slices)) // team.size)
    tasks = task_order(slices, recipe.steps * own_tasks * team.size, recipe.seed)
    config = GRPOConfig(
        output_dir=str(folder),
        seed=recipe.seed,
        max_steps=recipe.steps,
        shuffle_dataset=False,
        per_device_train_batch_size=own_tasks * recipe.group_size,
        num_generations=recipe.group_size,
        temperature=recipe.temperature,
        learning_rate=recipe.learning_rate,
        lr_scheduler_type="linear",
        # Over so few steps, the usual momentum swings the model from one answer to another.
        adam_beta1=0.5,
        loss_type="dapo",
        beta=0.0,
        use_cpu=model.network.device.type == "cpu",
        bf16=False,
        activation_checkpointing=False,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    if config.n_gpu > 1:
        config._n_gpu = 1  # Else one process would spread its groups over every GPU.
    trainer = SharedPrefixGRPOTrainer(
        model=adapted,
        args=config,
        processing_class=model.tokenizer,
        train_dataset=Dataset.from_dict({"prompt": tasks}),
        rollout_func=rollouts,
        reward_funcs=environment_reward,
        callbacks=[_StepCallback(on_step)],
    )
    trainer.cache, trainer.team, trainer.waits = model.sampler.cache, team, Waits()
    trainer.cache.keep_inputs_of(_frozen_layers(model))
    trainer.remove_callback(PrinterCallback)
    return trainer
