"""What differs when FSDP or DeepSpeed has spread the weights over the processes.

No prefix is shared then, and ZeRO-3 gathers the whole model on each GPU to sample. Each GPU holds
all of `distill`'s teacher, and a resumed batch restarts its optimiser.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import DTensor
from trl.distributed import DistributedBackend
from trl.models import unwrap_model_for_generation

from outrigger_trainer.command import CommandError
from outrigger_trainer.methods.lora import trained_parameters
from outrigger_trainer.process_group import ProcessGroup
from outrigger_trainer.sampling.chat_model import ChatModel
from outrigger_trainer.sampling.transformers_sampler import TransformersSampler


def check_launch(trainer: Any) -> None:
    if DistributedBackend(trainer.accelerator).fsdp_version == 1:
        raise CommandError("FSDP 1 is not supported; give accelerate --fsdp_version 2")


def whole_weights(trainer: Any) -> dict[str, Any]:
    """A copy of the trained parameters in main memory. Every process must ask for it."""
    parameters = trained_parameters(trainer.accelerator.unwrap_model(trainer.model))
    with DistributedBackend(trainer.accelerator).gather_params(list(parameters.values())):
        return {
            name: (it.full_tensor() if isinstance(it, DTensor) else it)
            .detach()
            .to("cpu", copy=True)
            for name, it in parameters.items()
        }


@contextmanager
def ready_to_sample(model: ChatModel, trainer: Any, processes: ProcessGroup) -> Iterator[None]:
    """Readies the model in training to be sampled from. Every process must enter and leave."""
    sampler = model.sampler
    model.network.eval()
    try:
        if processes.shards_weights and isinstance(sampler, TransformersSampler):
            with _sampling_together(sampler, trainer, processes):
                yield
        else:
            yield
    finally:
        sampler.forget()  # The loss needs the memory.
        model.network.train()


@contextmanager
def _sampling_together(
    sampler: TransformersSampler, trainer: Any, processes: ProcessGroup
) -> Iterator[None]:
    with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as unwrapped:
        sampler.network = unwrapped
        sampler.processes = processes
        try:
            yield
        finally:
            sampler.wait_for_others()
            # A forward pass with no backward one leaves FSDP's outermost weights gathered.
            for module in unwrapped.modules():
                if isinstance(module, FSDPModule):
                    module.reshard()
