"""The local model server: OpenAI's API over a model and its LoRA adapters."""
