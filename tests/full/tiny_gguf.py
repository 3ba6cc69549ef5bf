"""Tiny random models of several architectures, each in transformers and as a GGUF file.

A test must first find that the server's base model agrees with transformers, since that is what
shows the file's layout to be the one that the server expects.
"""

import string

import gguf
import torch
from gguf_common import add_shape, interleave_head_halves, write_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoConfig, AutoModelForCausalLM

TOKENS = [*sorted(ByteLevel.alphabet()), "!!", "</s>"]
END = len(TOKENS) - 1
HEAD = 16
SIZES = {
    "vocab_size": len(TOKENS),
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": HEAD,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "initializer_range": 0.15,
    "tie_word_embeddings": False,
    "pad_token_id": None,
    "bos_token_id": END,
    "eos_token_id": END,
}
ROTARY = {"rope_type": "default", "rope_theta": 10000.0}
GRANITE = {
    "layer_types": ["attention"] * 2,
    "position_embedding_type": "rope",
    "shared_intermediate_size": 96,
    "attention_multiplier": 0.25,
    "mamba_n_heads": 8,
}
# By GGUF's name for each, transformers' name and what its config needs.
ARCHITECTURES = {
    "llama": ("llama", {}),
    "granite": ("granitemoehybrid", GRANITE | {"num_local_experts": 0}),
    "granitemoe": ("granitemoehybrid", GRANITE | {"num_local_experts": 2}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {}),
    "qwen3moe": (
        "qwen3_moe",
        {
            "num_experts": 2,
            "num_experts_per_tok": 2,
            "moe_intermediate_size": 96,
            "norm_topk_prob": True,
        },
    ),
    "gemma3": (
        "gemma3_text",
        {
            "query_pre_attn_scalar": HEAD,
            "rope_parameters": {"sliding_attention": ROTARY, "full_attention": ROTARY},
        },
    ),
    "phi3": ("phi3", {}),
    "gpt-oss": ("gpt_oss", {"num_local_experts": 2, "num_experts_per_tok": 2}),
}
TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for it in messages %}{{ it.content }}{% endfor %}"
)


def tiny_model(architecture, layers=2):
    torch.manual_seed(0)
    kind, more = ARCHITECTURES[architecture]
    more = more | {"num_hidden_layers": layers}
    config = AutoConfig.for_model(kind, **SIZES | {"rope_parameters": dict(ROTARY)} | more)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    # So that the likeliest tokens are letters, which any server reports plainly.
    model.lm_head.weight.data[[token not in string.ascii_letters for token in TOKENS]] = 0
    return model


def write_gguf(model, architecture, file):
    writer = gguf.GGUFWriter(file, architecture)
    add_shape(writer, SIZES | ROTARY | {"num_hidden_layers": model.config.num_hidden_layers})
    add_settings(writer, architecture)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(TOKENS)
    writer.add_token_types([gguf.TokenType.NORMAL] * END + [gguf.TokenType.CONTROL])
    writer.add_token_merges(["! !"])
    writer.add_bos_token_id(END)
    writer.add_eos_token_id(END)
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)
    code = next(code for code, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(code, model.config.num_hidden_layers)
    for source, stored in model.state_dict().items():
        for name, weights in in_gguf_layout(architecture, source, stored):
            known = name if name.startswith("blk.") else names.get_name(name, [".weight", ".bias"])
            assert known, name
            writer.add_tensor(known, weights.contiguous().numpy())
    write_file(writer)


def add_settings(writer, architecture):
    if architecture.startswith("granite"):
        writer.add_attention_scale(GRANITE["attention_multiplier"])
        writer.add_embedding_scale(1.0)
        writer.add_residual_scale(1.0)
        writer.add_logit_scale(1.0)
    if architecture in {"granitemoe", "qwen3moe", "gpt-oss"}:
        writer.add_expert_count(2)
        writer.add_expert_used_count(2)
        writer.add_expert_feed_forward_length(SIZES["intermediate_size"])
    if architecture == "granitemoe":
        writer.add_expert_shared_feed_forward_length(GRANITE["shared_intermediate_size"])
    if architecture == "gpt-oss":
        writer.add_sliding_window(128)


def in_gguf_layout(architecture, name, weights):
    """Gives GGUF's name where the `gguf` package does not know transformers'."""
    layer, _, part = name.removeprefix("model.layers.").partition(".")
    shared = "_shexp" if architecture == "granitemoe" else ""

    def ffn(*kinds, suffix, end="weight"):
        return [f"blk.{layer}.ffn_{kind}{suffix}.{end}" for kind in kinds]

    if architecture == "gemma3" and name.endswith("norm.weight"):
        return [(name, weights + 1)]
    if architecture in {"llama", "granite", "granitemoe"} and part.endswith(
        ("q_proj.weight", "k_proj.weight")
    ):
        return [(name, interleave_head_halves(weights, len(weights) // HEAD))]
    if part == "shared_mlp.input_linear.weight":
        return zip(ffn("gate", "up", suffix=shared), weights.chunk(2), strict=True)
    if part == "shared_mlp.output_linear.weight":
        return zip(ffn("down", suffix=shared), [weights], strict=True)
    if ".experts." in part:
        end = "bias" if part.endswith("bias") else "weight"
        if architecture == "gpt-oss" and end == "weight":
            weights = weights.mT
        if "down" in part:
            return zip(ffn("down", suffix="_exps", end=end), [weights], strict=True)
        halves = (
            [weights[:, ::2], weights[:, 1::2]]
            if architecture == "gpt-oss"
            else weights.chunk(2, 1)
        )
        return zip(ffn("gate", "up", suffix="_exps", end=end), halves, strict=True)
    if part.endswith("router.weight"):
        return [(f"blk.{layer}.ffn_gate_inp.weight", weights)]
    if part.endswith("sinks"):
        return [(f"blk.{layer}.attn_sinks.weight", weights)]
    if architecture in {"gemma3", "gpt-oss"} and part == "post_attention_layernorm.weight":
        return [(f"blk.{layer}.post_attention_norm.weight", weights)]
    return [(name, weights)]
