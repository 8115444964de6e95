"""Writes a Llama checkpoint's safetensors as a GGUF file. conda-forge's llama.cpp has no converter."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from aos_operator.embedded.models.checkpoint import Checkpoint, Config, UnsupportedModelError

WEIGHT_FILES = "model*.safetensors"

_TYPES = {
    "F32": gguf.GGMLQuantizationType.F32,
    "F16": gguf.GGMLQuantizationType.F16,
    "BF16": gguf.GGMLQuantizationType.BF16,
}


def write_gguf(checkpoint: Checkpoint, folder: Path, target: Path) -> None:
    """Every weight keeps its exact value. `folder` holds the safetensors files."""
    tensors: dict[str, LocalTensor] = {}
    for file in sorted(folder.glob(WEIGHT_FILES)):
        try:
            tensors |= SafetensorsLocal(file).tensors
        except (ValueError, KeyError) as error:
            raise UnsupportedModelError(f"{file} is damaged ({error})") from None
    if not tensors:
        raise UnsupportedModelError("it has no weights in the safetensors format")

    writer = gguf.GGUFWriter(target, "llama")
    try:
        _add_architecture(writer, checkpoint.config)
        _add_tokenizer(writer, checkpoint)
        _add_tensors(writer, checkpoint.config, tensors)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _add_architecture(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.key_value_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope_base)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    writer.add_tokenizer_model("gpt2")  # GGUF's name for byte-level BPE
    writer.add_tokenizer_pre(checkpoint.pre_tokenizer)
    writer.add_token_list([text for text, _ in checkpoint.tokens])
    writer.add_token_types([kind for _, kind in checkpoint.tokens])
    checkpoint.special.add_to_gguf(writer, quiet=True)


def _add_tensors(writer: gguf.GGUFWriter, config: Config, tensors: dict[str, LocalTensor]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for source, tensor in tensors.items():
        if source.endswith(".rotary_emb.inv_freq"):  # llama.cpp computes these itself
            continue
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None or tensor.dtype not in _TYPES:
            raise UnsupportedModelError(f"its {tensor.dtype} tensor {source} is not one of a Llama model")
        # The rows stay bytes, mapped from the file: numpy has no bfloat16, and a model may not fit in memory.
        kind, data = _TYPES[tensor.dtype], tensor.mmap_bytes().reshape(*tensor.shape[:-1], -1)
        if len(tensor.shape) == 1:  # llama.cpp takes norms and biases only as F32
            kind, data = gguf.GGMLQuantizationType.F32, gguf.dequantize(data, kind)
        if ".attn_q." in name or ".attn_k." in name:
            data = _interleave_head_halves(data, config.head_size)
        writer.add_tensor(name, data, raw_dtype=kind)


def _interleave_head_halves(rows: NDArray[Any], head_size: int) -> NDArray[Any]:
    """RoPE rotates pairs of a head's rows: i and i + size / 2 in transformers, 2i and 2i + 1 in llama.cpp."""
    order = np.arange(len(rows)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1)
    return rows[order.ravel()]
