"""What lies beside a model's weights: its configuration, its tokenizer and so on."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..dialects.formats import BLOCK_FORMATS
from .entries import Entry
from .errors import accessing
from .shards import read_json

CONFIG = "config.json"
QUANTIZATION = "quantization_config"

_WEIGHTS = (
    *(".safetensors", ".gguf", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack"),
    *(".onnx", ".onnx_data", ".ot", ".tflite", ".index.json"),
)
_INPUTS_FIRST = {
    2: ("gpt2", "openai-gpt", "imagegpt"),
    3: ("gpt_oss", "llama4", "llama4_text"),
}
"""By rank, the types of model whose weights are [..., inputs, outputs]."""

_TIED_HEADS = (
    *("lm_head", "lm_head.decoder", "cls.predictions.decoder"),
    *("proj_out", "vocab_projector", "output_projection"),
)
"""Linear modules that may share the embedding's weight, and then have no tensor in the file."""

_COMPRESSED_FORMATS = {
    "mxfp8_e4m3": "mxfp8-quantized",
    "mxfp6_e2m3": "mxfp6-pack-quantized",
    "mxfp4": "mxfp4-pack-quantized",
    "nvfp4": "nvfp4-pack-quantized",
}


class Companions(NamedTuple):
    """Relative to the folder."""

    copied: list[Path]
    omitted: list[Path]
    """Other weights, the folders that hold them, and links to folders."""


def read_config(path: Path) -> dict[str, Any] | None:
    """Of a checkpoint that was named by its folder."""
    return read_json(path / CONFIG) if (path / CONFIG).exists() else None


def input_axis(config: Mapping[str, Any] | None, rank: int) -> int:
    """The axis that a matmul sums over."""
    return -2 if config and config.get("model_type") in _INPUTS_FIRST.get(rank, ()) else -1


def find_companions(folder: Path, own: Collection[Path]) -> Companions:
    """`own` are the checkpoint's files."""
    found = Companions([], [])
    with accessing(folder, "read"):
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or path in own:
                continue
            files = [path]
            if path.is_dir() and not path.is_symlink():
                files = [Path(root, name) for root, _, names in os.walk(path) for name in names]
            if all(file.is_file() and not file.name.endswith(_WEIGHTS) for file in files):
                found.copied.extend(file.relative_to(folder) for file in files)
            else:
                found.omitted.append(path.relative_to(folder))
    return found


def quantization_config(
    layout: str, format: str, entries: Mapping[str, Entry], quantized: Collection[str]
) -> dict[str, Any]:
    if layout != "compressed-tensors":
        # transformers refuses this for naming no method. Without it, codes would pass for weights.
        return {"t81_layout": layout, "t81_format": format}
    block = BLOCK_FORMATS[format]
    modules = {
        name.removesuffix(".weight"): name in quantized
        for name, entry in entries.items()
        if name.endswith(".weight") and len(entry.shape) == 2
    }
    modules = dict.fromkeys(_TIED_HEADS, False) | modules
    weights = {
        "type": "float",
        "num_bits": block.element.bits,
        "group_size": block.block_size,
        "strategy": "tensor_group" if block.has_tensor_scale else "group",
        "scale_dtype": "torch.float8_e4m3fn" if block.has_tensor_scale else "torch.uint8",
        "symmetric": True,
        "dynamic": False,
    }
    embeddings = [module for module, is_chosen in modules.items() if is_chosen and "emb" in module]
    group = {"targets": ["Linear", *embeddings], "weights": weights}
    return {
        "quant_method": "compressed-tensors",
        "format": _COMPRESSED_FORMATS[format],
        "quantization_status": "compressed",
        "config_groups": {"group_0": group | {"format": _COMPRESSED_FORMATS[format]}},
        "ignore": sorted(module for module, is_chosen in modules.items() if not is_chosen),
    }
