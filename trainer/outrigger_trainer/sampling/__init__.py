"""Samples replies from a chat model, and plays them as rollouts in outrigger's environment."""
