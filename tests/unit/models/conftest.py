import json

import numpy as np
import pytest

CONFIG = {
    "model_type": "llama",
    "vocab_size": 8,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 64,
    "rope_theta": 500,
    "rms_norm_eps": 0.25,
}
WORDS = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
TOKENIZER = {
    "model": {"type": "BPE", "vocab": {"b": 1, "a": 0, "ab": 2}, "merges": [["a", "b"]]},
    "added_tokens": [{"id": 3, "content": "<end>", "special": True}, {"id": 4, "content": "<note>"}],
    "pre_tokenizer": {
        "type": "Sequence",
        "pretokenizers": [{"type": "Digits", "individual_digits": True}, WORDS],
    },
}
SHAPES = {
    "model.embed_tokens.weight": (8, 16),
    "model.norm.weight": (16,),
    "model.layers.0.self_attn.q_proj.weight": (16, 16),
    "model.layers.0.self_attn.k_proj.weight": (8, 16),
    "model.layers.0.self_attn.v_proj.weight": (8, 16),
    "model.layers.0.mlp.down_proj.weight": (16, 24),
}
ENCODINGS = {
    "F32": lambda values: values.tobytes(),
    "F16": lambda values: values.astype("<f2").tobytes(),
    "BF16": lambda values: values.view("<u2")[..., 1::2].tobytes(),
}


@pytest.fixture
def made_up_model(tmp_path):
    """Writes a checkpoint, and returns its folder and its weights, which every dtype holds exactly."""

    def write(config=(), tokenizer=(), template="{{ messages }}", dtype="BF16", shapes=()):
        folder = tmp_path / ("c" * 40)
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(CONFIG | dict(config)))
        (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER | dict(tokenizer)))
        settings = {"eos_token": "<end>", "chat_template": template}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        random = np.random.default_rng(0)
        weights = {
            name: (random.integers(-64, 64, shape) / 32).astype("<f4")
            for name, shape in (SHAPES | dict(shapes)).items()
        }
        for shard in (0, 1):
            header, body = {}, b""
            for name, values in list(weights.items())[shard::2]:
                start, body = len(body), body + ENCODINGS[dtype](values)
                header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [start, len(body)]}
            text = json.dumps(header).encode()
            (folder / f"model-{shard}.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + body)
        return folder, weights

    return write
