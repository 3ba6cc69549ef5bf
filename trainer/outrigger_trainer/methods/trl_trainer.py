"""TRL's GRPO trainer with a LoRA adapter. Every method that trains weights runs in its loop."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft.helpers import disable_input_dtype_casting
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import pad

from outrigger_trainer.forward.passes import ForwardPasses
from outrigger_trainer.forward.token_tree import Pair
from outrigger_trainer.methods.losses import LossPart, cross_entropy, longest
from outrigger_trainer.methods.method import Method
from outrigger_trainer.methods.rehearsal import Rehearsal
from outrigger_trainer.methods.step_schedule import StepSchedule
from outrigger_trainer.methods.task_order import task_order
from outrigger_trainer.methods.warm_start import WarmStart
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.recipe import Recipe
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.waits import Waits

_ROW_INPUTS = ("prompt_ids", "prompt_mask", "completion_ids", "completion_mask", "advantages")
# A CPU has more memory than time, so it keeps the activations of sequences up to this long.
_LONGEST_UNCHECKPOINTED = 1536

# A null reward is ordinary and is counted. TRL would log the whole rollout for it, at every step.
logging.getLogger(GRPOTrainer.__module__).addFilter(
    lambda record: "All reward functions returned None" not in record.getMessage()
)


class PartwiseGRPOTrainer(GRPOTrainer):
    """Gives GRPOTrainer's own loss and gradient, a few rows at a time and from fewer tokens."""

    forward_passes: ForwardPasses
    schedule: StepSchedule
    processes: ProcessGroup
    waits: Waits
    method: Method | None = None
    warm_start: WarmStart | None = None
    rehearsal: Rehearsal | None = None
    skipped_steps = 0
    """Those of a resumed batch. They only move the task order on."""
    latest_losses: dict[str, float]

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any) -> Any:
        done = self.state.global_step
        if done >= self.skipped_steps:
            if self.warm_start and done < self.schedule.warm_steps:
                pairs = self.warm_start.pairs(done, self.processes)
                pairs += self.rehearsal.pairs(done, self.processes) if self.rehearsal else []
                parts = cross_entropy(self.forward_passes, self.processes, pairs)
            else:
                parts = self._sampled_parts(inputs)
                parts += self.rehearsal.parts(done, self.processes) if self.rehearsal else []
            # Not left to a scheduler, since DeepSpeed's stands still in a step with no loss.
            for group in self.optimizer.param_groups:
                group["lr"] = self.args.learning_rate * self.schedule.rate(done)
            self.latest_losses = self.accumulate(model, parts)
        return torch.zeros((), device=self.args.device)

    def accumulate(self, model: Any, parts: list[LossPart]) -> dict[str, float]:
        """Adds up the parts' gradients. Gives the loss, and the figures that the parts name."""
        losses: dict[str, float] = defaultdict(float, loss=0.0)
        model.train()
        for part in parts:
            with self.waits.on("a step's loss"):
                self._choose_checkpointing(part)
                # DeepSpeed updates the weights in the backward pass that has this set.
                self.accelerator.sync_gradients = part is parts[-1]
                loss = self._backward(model, part)
            losses["loss"] += part.weight * loss
            if part.figure:
                losses[part.figure] += loss
        return dict(losses)

    def policy_parts(self, inputs: dict[str, Any]) -> list[LossPart]:
        # With no KL term, a row without advantage adds nothing. The DAPO loss divides by a token
        # count taken before this point, so dropping or splitting rows does not rescale it.
        rows = inputs["advantages"].nonzero()[:, 0].tolist()
        pairs = _pairs({name: inputs[name][rows] for name in _ROW_INPUTS})
        split = self.forward_passes.split(pairs)
        # TRL gathers a figure for each row, so processes need as many parts, of as many rows.
        counts = self.processes.all_gather([len(it) for it in split])
        parts = []
        for index in range(max(map(len, counts))):
            own = split[index] if index < len(split) else []
            count = max(it[index] for it in counts if index < len(it))
            loss = partial(self._policy_loss, inputs, [rows[it] for it in own], count)
            parts.append(LossPart(loss, longest([pairs[it] for it in own] or _pairs(inputs)[:1])))
        return parts

    def _backward(self, model: Any, part: LossPart) -> float:
        """The adapter is kept in fp32, but computes in the model's type."""
        is_bf16 = self.model.dtype == torch.bfloat16
        with disable_input_dtype_casting(model, active=is_bf16):
            # A cached cast would outlive the swap of a teacher's weights for the student's.
            with torch.autocast(
                self.args.device.type, torch.bfloat16, is_bf16, cache_enabled=False
            ):
                loss = part.loss(model)
            self.accelerator.backward(part.weight * loss)
        return float(loss.detach())

    def _policy_loss(self, inputs: dict[str, Any], rows: list[int], count: int, model: Any) -> Any:
        """Copies of a row fill it up to `count`. They have no advantage, and cost no tokens."""
        filled = rows + (rows[:1] or [0]) * (count - len(rows))
        own = {name: inputs[name][filled] for name in _ROW_INPUTS}
        own["advantages"][len(rows) :] = 0
        return self._compute_loss(
            model, {**own, "num_items_in_batch": inputs["num_items_in_batch"]}
        )

    def _sampled_parts(self, inputs: list[dict[str, Any]]) -> list[LossPart]:
        self.model.train()
        rows = self._generate_and_score_completions(inputs)
        if not self.method:
            return self.policy_parts(rows)
        policy_parts = self.policy_parts(rows) if self.method.uses_advantages else []
        return policy_parts + self.method.parts()

    def _choose_checkpointing(self, part: LossPart) -> None:
        network = self.accelerator.unwrap_model(self.model).get_base_model()
        if self.args.use_cpu and network.supports_gradient_checkpointing:
            if part.longest > _LONGEST_UNCHECKPOINTED:
                network.activation_checkpointing_enable()
            elif network.is_activation_checkpointing:
                network.activation_checkpointing_disable()

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        """TRL sees each rollout's first turn, and gives its advantage. Later turns get rows here.

        A row holds the prompt that its reply was sampled after. One row for a whole rollout would
        not: a chat template may write an earlier reply in other tokens than were sampled.
        """
        batch: dict[str, Any] = super()._generate_and_score_completions(inputs)
        later = [(row, turn) for row, it in enumerate(inputs) for turn in it["later_turns"]]
        if not any(self.processes.all_gather(bool(later))):
            return batch
        rows = {"advantages": batch["advantages"][[*range(len(inputs)), *(r for r, _ in later)]]}
        for kind, side, added in (
            ("prompt", "left", [turn.prompt for _, turn in later]),
            ("completion", "right", [turn.completion.tokens for _, turn in later]),
        ):
            first = zip(batch[f"{kind}_ids"], batch[f"{kind}_mask"].bool(), strict=True)
            ids = [*(tokens[mask].cpu() for tokens, mask in first), *map(torch.tensor, added)]
            rows[f"{kind}_ids"] = pad(ids, padding_side=side)
            rows[f"{kind}_mask"] = pad([torch.ones_like(it) for it in ids], padding_side=side)
        rows = {name: values.to(self.args.device) for name, values in rows.items()}
        tokens = self.accelerator.gather(rows["completion_mask"].sum()).sum()
        return {**rows, "num_items_in_batch": tokens}

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: Any,
        attention_mask: Any,
        logits_to_keep: int,
        *_: Any,
        **__: Any,
    ) -> Any:
        split = input_ids.size(1) - logits_to_keep
        rows = {
            "prompt_ids": input_ids[:, :split],
            "prompt_mask": attention_mask[:, :split],
            "completion_ids": input_ids[:, split:],
            "completion_mask": attention_mask[:, split:],
        }
        scored = rows["completion_mask"].bool()
        joined = self.forward_passes.logprobs(model, _pairs(rows), self.temperature)
        zeros = joined.new_zeros(scored.shape)
        # TRL would only log the entropies, and its log is off.
        return zeros.masked_scatter(scored, joined), zeros, None


def _pairs(rows: dict[str, Any]) -> list[Pair]:
    """TRL's rows without their padding."""

    def tokens(kind: str) -> list[list[int]]:
        masked = zip(rows[f"{kind}_ids"], rows[f"{kind}_mask"].bool(), strict=True)
        return [ids[mask].tolist() for ids, mask in masked]

    return list(zip(tokens("prompt"), tokens("completion"), strict=True))


class _StepCallback(TrainerCallback):
    def __init__(self, on_step: Callable[[int], None]) -> None:
        self._on_step = on_step

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._on_step(state.global_step)


def environment_reward(reward: list[float | None], **_: Any) -> list[float | None]:
    """Hands TRL the rewards that the environment gave."""
    return reward


def make_trainer(
    model: ChatModel,
    adapted: Any,
    rollouts: Callable[[list[str], object], dict[str, list[Any]]],
    slices: Mapping[str, str],
    recipe: Recipe,
    schedule: StepSchedule,
    folder: Path,
    on_step: Callable[[int], None],
    processes: ProcessGroup | None = None,
) -> Any:
    """`slices` has each task's."""
    processes = processes or ProcessGroup()
    # Each process samples whole groups, and needs at least one.
    own_tasks = max(1, min(recipe.tasks_per_step, len(slices)) // processes.size)
    per_step = own_tasks * processes.size
    # The warm start has an order of its own, so its steps' places here are only filled.
    tasks = [""] * schedule.warm_steps * per_step
    tasks += task_order(slices, schedule.sampling_steps * per_step, recipe.seed)
    has_gpu = torch.cuda.is_available()
    config = GRPOConfig(
        output_dir=str(folder),
        seed=recipe.seed,
        max_steps=schedule.steps,
        shuffle_dataset=False,
        per_device_train_batch_size=own_tasks * recipe.group_size,
        num_generations=recipe.group_size,
        temperature=recipe.temperature,
        learning_rate=recipe.learning_rate,
        lr_scheduler_type="constant",
        loss_type="dapo",
        beta=0.0,
        router_aux_loss_coef=0.0,  # Routers are not trained.
        use_cpu=not has_gpu,
        # The weights are already in their type. Only FSDP and DeepSpeed need to be told of it.
        bf16=processes.shards_weights and model.network.dtype == torch.bfloat16,
        activation_checkpointing=has_gpu and model.network.supports_gradient_checkpointing,
        ddp_find_unused_parameters=False,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    if config.n_gpu > 1:
        config._n_gpu = 1  # Else one process would spread its groups over every GPU.
    trainer = PartwiseGRPOTrainer(
        model=adapted,
        args=config,
        processing_class=model.tokenizer,
        train_dataset=Dataset.from_dict({"prompt": tasks}),
        rollout_func=rollouts,
        reward_funcs=environment_reward,
        callbacks=[_StepCallback(on_step)],
    )
    trainer.forward_passes = model.forward_passes
    trainer.schedule = schedule
    trainer.processes = processes
    trainer.waits = Waits()
    trainer.remove_callback(PrinterCallback)
    return trainer
