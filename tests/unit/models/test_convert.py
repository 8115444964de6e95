import gguf
import numpy as np
import pytest

from aos_operator.embedded.models.convert import UnsupportedModelError, read_checkpoint, write_gguf

HEAD = 8


def convert(folder):
    write_gguf(read_checkpoint(folder), folder, folder / "out.gguf")
    reader = gguf.GGUFReader(folder / "out.gguf")
    fields = {name: field.contents() for name, field in reader.fields.items()}
    return fields, {tensor.name: tensor for tensor in reader.tensors}


def values(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
def test_weights_keep_their_values_and_norms_become_f32(made_up_model, dtype):
    folder, weights = made_up_model(dtype=dtype)
    _, tensors = convert(folder)
    assert len(tensors) == len(weights)
    for name, source in {
        "token_embd": "model.embed_tokens",
        "output_norm": "model.norm",
        "blk.0.attn_v": "model.layers.0.self_attn.v_proj",
        "blk.0.ffn_down": "model.layers.0.mlp.down_proj",
    }.items():
        assert np.array_equal(values(tensors[f"{name}.weight"]), weights[f"{source}.weight"])
    assert tensors["output_norm.weight"].tensor_type.name == "F32"
    assert tensors["token_embd.weight"].tensor_type.name == dtype


def test_attention_scores_are_the_same_under_llama_cpps_rope_as_under_transformers(made_up_model):
    folder, weights = made_up_model()
    _, tensors = convert(folder)
    earlier, later = np.random.default_rng(1).normal(size=(2, 16))

    def scores(queries, keys, first, second):
        def rotated(matrix, state, position):
            heads = (matrix @ state).reshape(-1, HEAD)
            angles = position * 500.0 ** (-np.arange(0, HEAD, 2) / HEAD)
            return (heads[:, first] + 1j * heads[:, second]) * np.exp(1j * angles)

        return (rotated(queries, later, 5) @ rotated(keys, earlier, 2).conj().T).real

    original = (weights[f"model.layers.0.self_attn.{it}_proj.weight"] for it in "qk")
    converted = (values(tensors[f"blk.0.attn_{it}.weight"]) for it in "qk")
    halves, neighbours = (np.s_[: HEAD // 2], np.s_[HEAD // 2 :]), (np.s_[::2], np.s_[1::2])
    assert np.allclose(scores(*converted, *neighbours), scores(*original, *halves))


def test_the_file_describes_the_architecture_and_the_tokenizer(made_up_model):
    fields, _ = convert(made_up_model()[0])
    expected = {
        "general.architecture": "llama",
        "llama.context_length": 64,
        "llama.attention.head_count": 2,
        "llama.attention.head_count_kv": 1,
        "llama.attention.layer_norm_rms_epsilon": 0.25,
        "llama.rope.dimension_count": HEAD,
        "llama.rope.freq_base": 500,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": ["a", "b", "ab", "<end>", "<note>", "[PAD5]", "[PAD6]", "[PAD7]"],
        "tokenizer.ggml.token_type": [1, 1, 1, 3, 4, 5, 5, 5],
        "tokenizer.ggml.merges": ["a b"],
        "tokenizer.ggml.eos_token_id": 3,
        "tokenizer.chat_template": "{{ messages }}",
    }
    assert {name: fields[name] for name in expected} == expected


def test_gpt2s_pre_tokenizer_and_transformers_5s_rope_settings_are_read(made_up_model):
    folder, _ = made_up_model(
        config={"rope_parameters": {"rope_type": "default", "rope_theta": 77}},
        tokenizer={"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False}},
    )
    fields, _ = convert(folder)
    assert (fields["tokenizer.ggml.pre"], fields["llama.rope.freq_base"]) == ("gpt-2", 77)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"config": {"model_type": "gpt2"}}, "model_type in config.json is 'gpt2'"),
        ({"config": {"rope_scaling": {"rope_type": "llama3"}}}, "RoPE scaling"),
        ({"config": {"rope_parameters": {"rope_type": "yarn"}}}, "RoPE scaling"),
        ({"config": {"hidden_act": "gelu"}}, "hidden_act"),
        ({"config": {"quantization_config": {"bits": 4}}}, "already quantised"),
        ({"config": {"num_hidden_layers": 3_000_000}}, "more than 4 billion parameters"),
        ({"config": {"num_attention_heads": 0}}, "config.json cannot be read.*num_attention_heads"),
        ({"config": {"vocab_size": 4}}, "more tokens than vocab_size"),
        ({"tokenizer": {"model": {"type": "Unigram", "vocab": [["a", 0.0]]}}}, "not BPE"),
        ({"tokenizer": {"pre_tokenizer": {"type": "Metaspace"}}}, "splits text"),
        ({"tokenizer": {"pre_tokenizer": {"type": "ByteLevel", "use_regex": False}}}, "splits text"),
        ({"tokenizer": {"normalizer": {"type": "NFC"}}}, "splits text"),
        ({"template": None}, "no chat template"),
    ],
)
def test_what_would_convert_wrongly_is_rejected_from_its_settings(made_up_model, changes, reason):
    with pytest.raises(UnsupportedModelError, match=f"{reason}.*Give --model a GGUF file"):
        read_checkpoint(made_up_model(**changes)[0])


def test_an_unknown_tensor_is_rejected_and_not_dropped(made_up_model):
    with pytest.raises(UnsupportedModelError, match=r"vision\.weight"):
        convert(made_up_model(shapes={"vision.weight": (2, 2)})[0])
