"""to_gguf.py MODEL FILE: writes Hugging Face's SmolLM2 or dense Granite 4.0 as 8-bit GGUF.

llama.cpp's own converter is in none of its packages. This needs `gguf-requirements.txt`.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
import numpy
from gguf_common import add_shape, interleave_head_halves, write_file
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0
# By transformers' name for an architecture, GGUF's names for it and for how it splits words.
FAMILIES = {"llama": ("llama", "smollm"), "granitemoehybrid": ("granite", "dbrx")}


def add_tokenizer(writer, folder, splitting):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {it["content"]: it["id"] for it in added}
    tokens = sorted(ids, key=ids.get)
    kind = gguf.TokenType
    # A server leaves control tokens out of a reply, and `<tool_call>` must stay in.
    kinds = {it["content"]: kind.CONTROL if it["special"] else kind.USER_DEFINED for it in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, kind.NORMAL) for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_granites_scales(writer, config):
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def in_llamas_layout(tensors):
    """Granite fuses the gate and up projections."""
    for name, weights in tensors.items():
        if "shared_mlp.input_linear" in name:
            for part, half in zip(["gate_proj", "up_proj"], numpy.split(weights, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for source, stored in in_llamas_layout(load_file(folder / "model.safetensors")):
        name = names.get_name(source, [".weight"])
        weights = stored.astype(numpy.float32)
        if heads := rotated.get(source.split(".")[-2]):
            weights = interleave_head_halves(weights, heads)
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(weights, EIGHT_BIT), raw_dtype=EIGHT_BIT)


def main(model, file):
    wanted = ["config.json", "tokenizer*.json", "chat_template.jinja", "model.safetensors"]
    folder = Path(snapshot_download(model, allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_text())
    unfinished = Path(f"{file}.part")
    architecture, splitting = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(unfinished, architecture)
    add_shape(writer, config)
    if architecture == "granite":
        add_granites_scales(writer, config)
    add_tokenizer(writer, folder, splitting)
    add_weights(writer, folder, config)
    write_file(writer)
    unfinished.replace(file)


if __name__ == "__main__":
    main(*sys.argv[1:])
