"""Converts a Hugging Face Llama checkpoint to a GGUF file. conda-forge's llama.cpp has no converter.

`read_checkpoint` needs only the small settings files, so an unsupported model is rejected before its weights
are downloaded.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import gguf
import msgspec
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from aos_operator.errors import SetupError

# Every file that read_checkpoint uses. They are small, so they are downloaded before the weights.
SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
MAX_PARAMETERS = 4 * 10**9

_T = TypeVar("_T")


class UnsupportedModelError(SetupError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"Cannot convert this model: {reason}. Give --model a GGUF file instead: llama.cpp's"
            " convert_hf_to_gguf.py makes one from most models."
        )


class _ModelType(msgspec.Struct):
    model_type: str | None = None


class Config(msgspec.Struct):
    """config.json, with the defaults of transformers' LlamaConfig."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: Annotated[int, msgspec.Meta(gt=0)]
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    hidden_act: str = "silu"
    rope_theta: float = 10000.0
    rope_scaling: dict[str, Any] | None = None
    rope_parameters: dict[str, Any] = {}  # transformers 5 writes this in place of the two above
    quantization_config: dict[str, Any] | None = None

    @property
    def key_value_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def parameters(self) -> int:
        """An estimate of the number of parameters: the layers' matrices and one embedding table."""
        attention = 2 * (self.num_attention_heads + self.key_value_heads) * self.head_size
        per_layer = attention + 3 * self.intermediate_size
        return self.hidden_size * (self.num_hidden_layers * per_layer + self.vocab_size)

    @property
    def rope_base(self) -> float:
        return float(self.rope_parameters.get("rope_theta", self.rope_theta))


class _AddedToken(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _TokenizerModel(msgspec.Struct):
    type: str = ""
    vocab: dict[str, int] | list[Any] = {}  # a list in a Unigram tokenizer
    ignore_merges: bool = False


class _Tokenizer(msgspec.Struct):
    model: _TokenizerModel
    added_tokens: list[_AddedToken] = []
    normalizer: dict[str, Any] | None = None
    pre_tokenizer: dict[str, Any] | None = None


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    pre_tokenizer: str  # llama.cpp's name for the rules that split text into words
    tokens: list[tuple[str, gguf.TokenType]]  # by id
    special: gguf.SpecialVocab  # the merges, the special tokens' ids and the chat template


def read_checkpoint(folder: Path) -> Checkpoint:
    """Read a model's settings. Raises UnsupportedModelError if the converter would get anything wrong."""
    model_type = _read_json(folder / "config.json", _ModelType).model_type
    if model_type != "llama":
        raise UnsupportedModelError(f"model_type in config.json is {model_type!r}, not 'llama'")
    config = _read_json(folder / "config.json", Config)
    if config.rope_scaling or config.rope_parameters.get("rope_type", "default") != "default":
        raise UnsupportedModelError("config.json asks for RoPE scaling")
    if config.hidden_act != "silu":
        raise UnsupportedModelError(f"hidden_act in config.json is {config.hidden_act!r}, not 'silu'")
    if config.quantization_config:
        raise UnsupportedModelError("its weights are already quantised")
    if config.parameters > MAX_PARAMETERS:
        raise UnsupportedModelError(f"it has more than {MAX_PARAMETERS // 10**9} billion parameters")

    tokenizer = _read_json(folder / "tokenizer.json", _Tokenizer)
    tokens, pre_tokenizer = _tokens(tokenizer, config.vocab_size), _pre_tokenizer_name(tokenizer)
    try:
        special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=config.vocab_size)
    except ValueError as error:
        raise UnsupportedModelError(f"its tokenizer's files cannot be read ({error})") from None
    if not special.chat_template:
        raise UnsupportedModelError("it has no chat template, so it is probably not instruction-tuned")
    return Checkpoint(config, pre_tokenizer, tokens, special)


def _read_json(file: Path, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except FileNotFoundError:
        raise UnsupportedModelError(f"it has no {file.name}") from None
    except msgspec.DecodeError as error:
        raise UnsupportedModelError(f"{file.name} cannot be read ({error})") from None


def _tokens(tokenizer: _Tokenizer, count: int) -> list[tuple[str, gguf.TokenType]]:
    vocab = tokenizer.model.vocab
    if tokenizer.model.type != "BPE" or not isinstance(vocab, dict):
        raise UnsupportedModelError("its tokenizer is not BPE")
    known = {number: (text, gguf.TokenType.NORMAL) for text, number in vocab.items()}
    for added in tokenizer.added_tokens:
        kind = gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
        known[added.id] = (added.content, kind)
    if max(known, default=0) >= count:
        raise UnsupportedModelError("tokenizer.json has more tokens than vocab_size in config.json")
    # The embedding table may have more rows than the tokenizer has tokens.
    return [known.get(number, (f"[PAD{number}]", gguf.TokenType.UNUSED)) for number in range(count)]


def _pre_tokenizer_name(tokenizer: _Tokenizer) -> str:
    """Return llama.cpp's name for the tokenizer's splitting rules. A wrong name would fail silently."""
    rules = tokenizer.pre_tokenizer or {}
    if not tokenizer.normalizer and not tokenizer.model.ignore_merges:
        match rules.get("pretokenizers", [rules]):
            case [words] if _splits_like_gpt2(words):
                return "gpt-2"
            case [{"type": "Digits", "individual_digits": True}, words] if _splits_like_gpt2(words):
                return "smollm"
    raise UnsupportedModelError("its tokenizer splits text neither as GPT-2's does nor as SmolLM's does")


def _splits_like_gpt2(rule: dict[str, Any]) -> bool:
    is_byte_level = rule.get("type") == "ByteLevel"
    return is_byte_level and bool(rule.get("use_regex", True)) and not rule.get("add_prefix_space")


WEIGHT_FILES = "model*.safetensors"

_TYPES = {
    "F32": gguf.GGMLQuantizationType.F32,
    "F16": gguf.GGMLQuantizationType.F16,
    "BF16": gguf.GGMLQuantizationType.BF16,
}


def write_gguf(checkpoint: Checkpoint, folder: Path, target: Path) -> None:
    """Write the safetensors files in `folder` as GGUF. Every weight keeps its exact value."""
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
