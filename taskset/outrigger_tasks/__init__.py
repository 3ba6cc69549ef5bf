"""One of outrigger's batches as a verifiers taskset. verifiers finds both classes by `__all__`."""

from .harness import OutriggerHarness
from .taskset import OutriggerTaskset

__all__ = ["OutriggerHarness", "OutriggerTaskset"]
