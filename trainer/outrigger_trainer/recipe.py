"""The training settings. The defaults suit a 135M model on two CPU cores."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    steps: int = 48
    tasks_per_step: int = 8
    group_size: int = 16
    probes: int = 8
    temperature: float = 1.0
    learning_rate: float = 1e-3
    lora_rank: int = 8
    lora_layers: int = 12
    max_context: int = 4096
    seed: int = 0
    compare: bool = False
    shuffle_rewards: bool = False
    prompt_rollouts: int = 600
