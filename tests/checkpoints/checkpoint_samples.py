"""Small checkpoints for the tests, written by the formats' own libraries."""

import json
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from safetensors.numpy import save_file
from support import assert_same_bits

from t81 import arrays as mx

VECTORS = Path(__file__).parents[1] / "vectors" / "checkpoints"
QUANTIZED = ["layers.0.mlp.down_proj.weight", "layers.0.q_proj.weight", "layers.0.k_proj.weight"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def model_tensors():
    down, query, key = QUANTIZED
    return {
        "embed_tokens.weight": normal(8, 64, seed=1).astype(ml_dtypes.bfloat16),
        down: normal(5, 192, seed=2).astype(ml_dtypes.bfloat16),
        "layers.0.norm.weight": normal(64, seed=3),
        query: normal(7, 64, seed=4),
        key: (3 * normal(3, 64, seed=5)).astype(np.float16),
        "layers.0.mlp.gate.weight": normal(4, 64, seed=6),
        "position_ids": np.arange(128).reshape(2, 64),
    }


def write_model(folder, **config):
    """Two shards, their index and what usually lies beside them."""
    folder.mkdir()
    items, weight_map = list(model_tensors().items()), {}
    for number, part in enumerate((items[:4], items[4:]), 1):
        name = f"model-{number:05}-of-00002.safetensors"
        save_file(dict(part), folder / name, {"format": "pt", "origin": "test"})
        weight_map |= dict.fromkeys(dict(part), name)
    index = {"metadata": {"total_size": 0, "total_parameters": 9}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | config))
    (folder / "tokenizer.json").write_text("{}")
    return folder


def write_gguf(path, tensors, **options):
    """A tensor is an array, or the bytes of its blocks and the name of their type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_file_type(0)
    writer.add_token_list(["a", "é", ""])
    writer.add_token_scores([0.5, 1.0, 2.0])
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def split_safetensors(path):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), data[end:]


def join_safetensors(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def assert_same_tensors(found, expected):
    assert sorted(found) == sorted(expected)
    for name, wanted in expected.items():
        tensor = found[name]
        if isinstance(wanted, mx.MXArray):
            assert (repr(tensor), tensor.tensor_scale) == (repr(wanted), wanted.tensor_scale)
            for part, wanted_part in zip(tensor.to_packed(), wanted.to_packed(), strict=True):
                assert_same_bits(part, wanted_part)
        else:
            assert (tensor.dtype, tensor.shape) == (wanted.dtype, wanted.shape)
            assert tensor.tobytes() == wanted.tobytes()


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
