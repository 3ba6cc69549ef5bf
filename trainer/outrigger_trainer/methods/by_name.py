"""The methods that train weights, by the name that a batch gives."""

from outrigger_trainer.admin_client import Batch
from outrigger_trainer.command import CommandError
from outrigger_trainer.methods.distill import Distill
from outrigger_trainer.methods.echo import Echo
from outrigger_trainer.methods.method import Method
from outrigger_trainer.methods.sft import Sft

_METHODS = {"grpo": Method, "echo": Echo, "sft": Sft, "distill": Distill}


def method_of(batch: Batch) -> type[Method]:
    if (name := batch.method["name"]) not in _METHODS:
        raise CommandError(
            f"batch {batch.id} has the unknown method {name!r}; "
            "check that outrigger and the worker are of one version"
        )
    return _METHODS[name]
