"""Tiny random networks of real architectures."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

WINDOW = 12
_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
_ALTERNATING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
_GRANITE = {
    "shared_intermediate_size": 32,
    "position_embedding_type": "rope",
    "embedding_multiplier": 12,
    "residual_multiplier": 0.263,
    "attention_multiplier": 0.1,
    "logits_scaling": 4,
    "mamba_n_heads": 4,
    "mamba_d_state": 8,
    "mamba_chunk_size": 16,
}
_ARCHITECTURES = {
    "qwen3": ("qwen3", {"head_dim": 8}),
    "qwen3_moe": (
        "qwen3_moe",
        {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    ),
    "llama3": ("llama", {}),
    "gemma3": ("gemma3_text", {"head_dim": 8, **_ALTERNATING}),
    "gpt_oss": (
        "gpt_oss",
        {
            "head_dim": 8,
            "num_local_experts": 4,
            "num_experts_per_tok": 2,
            "max_position_embeddings": 131072,
            **_ALTERNATING,
        },
    ),
    "granite": (
        "granitemoehybrid",
        {"layer_types": ["attention"] * 2, "num_local_experts": 0, **_GRANITE},
    ),
    "granite_hybrid": (
        "granitemoehybrid",
        {"layer_types": ["mamba", "attention"], "num_local_experts": 4, **_GRANITE},
    ),
    "mistral": ("mistral", {"sliding_window": WINDOW}),
    "gemma2": ("gemma2", {"head_dim": 8, **_ALTERNATING}),
    "qwen2_moe": (
        "qwen2_moe",
        {"num_experts": 4, "moe_intermediate_size": 16, "shared_expert_intermediate_size": 16},
    ),
    "gpt2": ("gpt2", {}),
}
ARCHITECTURES = [*_ARCHITECTURES, "gemma3_with_vision"]


def save_network(architecture, tokenizer, folder):
    torch.manual_seed(0)
    config = _config(architecture, len(tokenizer))
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def _config(architecture, vocabulary):
    if architecture == "gemma3_with_vision":
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
        vision = {**sizes, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
        text = _config("gemma3", vocabulary).to_dict()
        return AutoConfig.for_model(
            "gemma3", text_config=text, vision_config=vision, mm_tokens_per_image=4
        )
    kind, own = _ARCHITECTURES[architecture]
    return AutoConfig.for_model(kind, vocab_size=vocabulary, **_SIZES | own)
