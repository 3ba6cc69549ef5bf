"""What `tiny_gguf.py` and `to_gguf.py` share. It needs neither torch nor transformers."""

from typing import Any

import gguf


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    """`config` has the keys of a transformers `config.json`."""
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def interleave_head_halves(weights: Any, heads: int) -> Any:
    """llama.cpp rotates neighbouring rows, and transformers the two halves of a head."""
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def write_file(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
