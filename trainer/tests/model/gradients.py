"""What the tests of losses share."""

import torch

from outrigger_trainer.methods.lora import trained_parameters
from outrigger_trainer.methods.step_schedule import StepSchedule
from outrigger_trainer.methods.trl_trainer import make_trainer


def gradient(network, value):
    trained = list(trained_parameters(network).values())
    return torch.cat([part.flatten() for part in torch.autograd.grad(value, trained)])


def total(network, parts):
    return sum(part.weight * part.loss(network) for part in parts)


def plain_logprobs(network, prompt, target, temperature=1.0):
    """Of the target's tokens, from one forward pass of that sequence alone."""
    tokens = torch.tensor([prompt + target], device=network.device)
    logits = network(tokens).logits[0, len(prompt) - 1 : -1]
    return (logits / temperature).log_softmax(-1)[range(len(target)), target]


def idle_trainer(model, adapted, rollouts, tasks, recipe, folder):
    """One whose steps the test takes itself."""
    slices = dict.fromkeys(tasks, "")
    schedule = StepSchedule.of(recipe, references=0)
    trainer = make_trainer(model, adapted, rollouts, slices, recipe, schedule, folder, print)
    trainer.current_gradient_accumulation_steps = 1
    return trainer
