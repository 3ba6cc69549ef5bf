"""The training settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    steps: int | None = None
    """The warm start's among them. None leaves the number to the batch's `StepSchedule`."""
    warm_passes: int = 3
    rehearsal: float = 1.0
    """Anchors and earlier lessons a step, for each of its own tasks."""
    tasks_per_step: int = 8
    group_size: int = 8
    temperature: float = 1.0
    learning_rate: float = 4e-4
    lora_rank: int = 16
    lora_layers: int | None = None
    max_context: int = 36_864
    """A prompt of 32,768 tokens, and a reply of 4,096."""
    reply_tokens: int = 1024
    seed: int = 0
    compare: bool = False
    shuffle_rewards: bool = False
    prompt_rollouts: int = 1200
