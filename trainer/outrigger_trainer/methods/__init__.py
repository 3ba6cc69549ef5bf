"""The training methods, and the losses, adapter and steps that they share."""
