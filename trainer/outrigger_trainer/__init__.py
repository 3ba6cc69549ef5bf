"""outrigger's GRPO worker, and a small local model server."""
