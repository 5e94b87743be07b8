"""Whole runs of `t81-quantize` on 269 MB of bfloat16, shaped like SmolLM2-135M."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import ml_dtypes

from startup import tool
from t81 import arrays as mx
from t81.checkpoints import Checkpoint, save
from table import Case, Measurement
from timing import Contender, seconds
from workloads import normal, same_bits

_EMBEDDING = (49152, 576)
_LAYER = {
    "q_proj": (576, 576),
    "k_proj": (192, 576),
    "v_proj": (192, 576),
    "o_proj": (576, 576),
    "gate_proj": (1536, 576),
    "up_proj": (1536, 576),
    "down_proj": (576, 1536),
}
_LARGEST_MEGABYTES = 2 * _EMBEDDING[0] * _EMBEDDING[1] / 1e6

# A child's peak starts from its parent's, so a small process stands in between.
_PEAK_KIBIBYTES = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    scratch = tempfile.TemporaryDirectory()
    shapes = {f"{i}.{name}": shape for i in range(30) for name, shape in _LAYER.items()}
    tensors = {
        f"{name}.weight": normal(*shape).astype(ml_dtypes.bfloat16)
        for name, shape in {"embed_tokens": _EMBEDDING, **shapes}.items()
    }
    save(Path(scratch.name, "in.safetensors"), tensors)
    return scratch


def _path(name: str) -> Path:
    return Path(_scratch().name, name)


def _command(format: str, *options: str) -> list[str]:
    files = _path("in.safetensors"), "-o", _path("out.safetensors")
    return tool("t81-quantize", *files, "--format", format, *options)


def _environment(*, cached: bool) -> dict[str, str]:
    folder = _path("cache") if cached else tempfile.mkdtemp(dir=_scratch().name)
    return os.environ | {"T81_CACHE_DIR": str(folder)}


def _is_right(_: object, name: str = "29.down_proj.weight") -> bool:
    with (
        Checkpoint(_path("in.safetensors")) as before,
        Checkpoint(_path("out.safetensors")) as after,
    ):
        found, rows = after[name], before[name][-4:]
    expected = mx.quantize(rows, found.format, tensor_scale=found.tensor_scale, backend="oracle")
    return same_bits(mx.dequantize(found)[-4:], mx.dequantize(expected, backend="oracle"))


def _time(format: str, *, cached: bool) -> Callable[[], Measurement]:
    def run() -> None:
        environment = _environment(cached=cached)
        subprocess.run(_command(format), env=environment, stdout=subprocess.DEVNULL, check=True)

    return lambda: seconds(Contender(format, run, is_right=_is_right))


def _memory() -> Measurement:
    command = [sys.executable, "-c", _PEAK_KIBIBYTES, *_command("mxfp8_e4m3", "--only", "*")]
    peak = int(subprocess.check_output(command, env=_environment(cached=False))) * 1024 / 1e6
    detail = f"the largest tensor has {_LARGEST_MEGABYTES:.0f} MB"
    return Measurement(peak, " MB", detail, not _is_right(None))


CASES = [
    *(
        Case(
            f"t81-quantize 269 MB, {format}, {state}", _time(format, cached=state == "cached")
        ).aiming(at_most=3)
        for format in ("mxfp4", "mxfp8_e4m3", "nvfp4")
        for state in ("cold", "cached")
    ),
    Case("t81-quantize 269 MB, mxfp8_e4m3, every tensor, cold, peak memory", _memory).aiming(
        at_most=round(3 * _LARGEST_MEGABYTES + 200)
    ),
]
