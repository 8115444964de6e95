"""Reads a Hugging Face checkpoint's settings, and decides from them whether it can be converted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import gguf
import msgspec

from aos_operator.errors import ClusterError

# Every file that read_checkpoint uses. They are small, so they are downloaded before the weights.
SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
MAX_PARAMETERS = 4 * 10**9

_T = TypeVar("_T")


class UnsupportedModelError(ClusterError):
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
        """Roughly: the matrices of the layers, and one embedding table."""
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
    """Raises UnsupportedModelError for anything that the converter would get wrong."""
    model_type = _read(folder / "config.json", _ModelType).model_type
    if model_type != "llama":
        raise UnsupportedModelError(f"model_type in config.json is {model_type!r}, not 'llama'")
    config = _read(folder / "config.json", Config)
    if config.rope_scaling or config.rope_parameters.get("rope_type", "default") != "default":
        raise UnsupportedModelError("config.json asks for RoPE scaling")
    if config.hidden_act != "silu":
        raise UnsupportedModelError(f"hidden_act in config.json is {config.hidden_act!r}, not 'silu'")
    if config.quantization_config:
        raise UnsupportedModelError("its weights are already quantised")
    if config.parameters > MAX_PARAMETERS:
        raise UnsupportedModelError(f"it has more than {MAX_PARAMETERS // 10**9} billion parameters")

    tokenizer = _read(folder / "tokenizer.json", _Tokenizer)
    tokens, pre_tokenizer = _tokens(tokenizer, config.vocab_size), _pre_tokenizer_name(tokenizer)
    try:
        special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=config.vocab_size)
    except ValueError as error:
        raise UnsupportedModelError(f"its tokenizer's files cannot be read ({error})") from None
    if not special.chat_template:
        raise UnsupportedModelError("it has no chat template, so it is probably not instruction-tuned")
    return Checkpoint(config, pre_tokenizer, tokens, special)


def _read(file: Path, kind: type[_T]) -> _T:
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
    """llama.cpp has these rules built in, by name. With a wrong name it runs, and splits text wrongly."""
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
