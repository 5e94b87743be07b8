"""Changed arrays, policies, traces and checkpoints."""

import json
import shutil
import zipfile
from functools import cache
from io import BytesIO
from pathlib import Path
from random import Random

import numpy as np

from fuzzing.mutations import mutate_bytes, mutate_json, mutate_text, mutate_tree
from fuzzing.programs import ROOT
from fuzzing.shell import command
from t81 import arrays, checkpoints

_CHECKPOINTS = ROOT / "tests" / "vectors" / "checkpoints"
_MATMUL = str(ROOT / "examples" / "mx_matmul.mlir")
_TAKES_EVERY_KIND = """
!q = !mx.tensor<?x?xnvfp4, axis = 1>
func.func @main(%x: tensor<?x3xf32>, %b: memref<?xbf16>, %n: i32, %s: f16, %p: i1, %q: !q)
    -> (tensor<?x3xf32>, i32, f16, i1, !q) {
  func.return %x, %n, %s, %p, %q : tensor<?x3xf32>, i32, f16, i1, !q
}"""
_INPUTS = {
    "x": np.ones((2, 3), np.float32),
    "b": np.ones(4, np.uint16),
    "n": np.int64(7),
    "s": np.float64(0.5),
    "p": np.True_,
    "q.codes": np.ones((2, 20), np.uint8),
    "q.scales": np.ones((2, 2), np.uint8),
    "q.tensor_scale": np.float32(2),
}
_DTYPES = [
    *("?", "i1", "u1", ">u2", "i8", "u8", "f2", ">f4", "f8", "g", "c8", "V1", "V2", "V0"),
    *("S2", "U1", "M8[s]", "m8", "O", "u1,u1", "f4,", "(2,)u1"),
]
_SHAPES = [(), (0,), (1,), (0, 3), (2, 0), (2, 2), (2, 3), (1,) * 64, (1 << 40, 0), (0, 1 << 40)]


def _verdict(*arguments: str) -> str:
    return "accepted" if command(*arguments).succeeded else "refused"


def _member(rng: Random, array: np.ndarray, *, is_changed: bool) -> bytes:
    draw = rng.randrange(4) if is_changed else None
    if draw == 0:
        array = np.ones(array.shape, rng.choice(_DTYPES))
    elif draw == 1:
        array = np.ones(rng.choice(_SHAPES), array.dtype, order=rng.choice("CF"))
    np.save(stream := BytesIO(), array)
    data = stream.getvalue()
    if draw == 2:
        header, _, elements = data[10:].partition(b"\n")
        text = mutate_text(rng, header.decode().strip(), _DTYPES).encode()[:60_000]
        return data[:8] + len(text).to_bytes(2, "little") + text + elements
    return mutate_bytes(rng, data) if draw == 3 else data


def npz(rng: Random) -> str:
    """A change inside a member gets a right checksum, or it would go no further."""
    changed = rng.sample(list(_INPUTS), rng.choice((0, 1, 1, 2)))
    method = rng.choice((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
    with zipfile.ZipFile(stream := BytesIO(), "w", method) as archive:
        for name, array in _INPUTS.items():
            data = _member(rng, array, is_changed=name in changed)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), data, method)
    data = stream.getvalue()
    Path("in.npz").write_bytes(data if changed else mutate_bytes(rng, data))
    Path("program.mlir").write_text(_TAKES_EVERY_KIND)
    outputs = rng.choice(([], ["--outputs", "out.npz"]))
    return _verdict("run", "program.mlir", "--inputs", "in.npz", *outputs)


def policy(rng: Random) -> str:
    text = (ROOT / "examples" / "policy.toml").read_text()
    lent = ['status = "dcp"\nwhere.axis = 1\n[rule]\nop = ["*", "[", "det.?*"]\n1979-05-27\n']
    data = mutate_text(rng, text, lent).encode()
    Path("policy.toml").write_bytes(mutate_bytes(rng, data) if rng.random() < 0.1 else data)
    return _verdict("run", _MATMUL, "--random", "0", "--policy", "policy.toml")


def trace(rng: Random) -> str:
    sound = ROOT / "tests" / "governance" / "trace-version-1.json"
    Path("trace.json").write_bytes(mutate_json(rng, sound.read_bytes()))
    compare = "run", "--compare-traces", *rng.sample((str(sound), "trace.json"), 2)
    done = command(*compare)
    # With the hash that the message asks for, the change reaches the comparison.
    if wanted := done.errors.partition("contents' hash ")[2][:64]:
        fields = json.loads(Path("trace.json").read_bytes()) | {"hash": wanted}
        Path("trace.json").write_text(json.dumps(fields))
        done = command(*compare)
    return "accepted" if done.succeeded or "traces differ" in done.errors else "refused"


@cache
def _saved(suffix: str) -> bytes:
    weight = np.random.default_rng(0).standard_normal((4, 64), np.float32)
    tensors = {"blk.0.attn_q.weight": weight, "blk.0.ffn_up.weight": weight.astype(np.float16)}
    tensors |= {f"{name}.weight": arrays.quantize(weight, name) for name in ("mxfp4", "nvfp4")}
    checkpoints.save(path := Path(f"sound{suffix}"), tensors)
    return path.read_bytes()


def _mutate_safetensors(rng: Random, data: bytes) -> bytes:
    end = 8 + int.from_bytes(data[:8], "little")
    header, draw = json.loads(data[8:end]), rng.random()
    if draw < 0.2:
        return mutate_bytes(rng, data)
    if draw < 0.4 and "__metadata__" in header:
        header["__metadata__"] = mutate_tree(rng, header["__metadata__"])
    elif draw < 0.7:
        # The format's library checks sizes, so these changes keep them.
        entry = header[rng.choice([name for name in header if name != "__metadata__"])]
        shape, count = entry["shape"], int(np.prod(entry["shape"]))
        entry["shape"] = rng.choice((shape, shape[::-1], [count], [1, *shape], [*shape, 1]))
        alike = ("U8", "I8", "BOOL", "F8_E4M3", "F8_E8M0"), ("F16", "BF16", "I16"), ("F32", "U32")
        entry["dtype"] = rng.choice(next((x for x in alike if entry["dtype"] in x), ["F64"]))
    else:
        header = mutate_tree(rng, header)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data[end:]


def _quantize(rng: Random, path: str) -> str:
    output = rng.choice(([], ["-o", "out.safetensors"], ["-o", "out.gguf"], ["-o", "out"]))
    selection = rng.choice(([], [], ["--only", "*"], ["--axis", "0"], ["--swizzled-input"]))
    format = "--format", rng.choice(("mxfp4", "nvfp4"))
    verdict = _verdict("quantize", path, *output, *selection, *format, "--report", "report.json")
    try:
        checkpoints.load(path)
    except checkpoints.CheckpointError:
        return "refused"
    return verdict


def safetensors(rng: Random) -> str:
    path = rng.choice([None, None, None, *sorted(_CHECKPOINTS.rglob("*.safetensors"))])
    data = path.read_bytes() if path else _saved(".safetensors")
    Path("model.safetensors").write_bytes(_mutate_safetensors(rng, data))
    return _quantize(rng, "model.safetensors")


def gguf(rng: Random) -> str:
    Path("model.gguf").write_bytes(mutate_bytes(rng, _saved(".gguf")))
    return _quantize(rng, "model.gguf")


def folder(rng: Random) -> str:
    """A model's index and configuration."""
    shutil.copytree(_CHECKPOINTS / "version1", model := Path("model"))
    (model / "dense.safetensors").write_bytes(_saved(".safetensors"))
    index, config = model / "model.safetensors.index.json", model / "config.json"
    if rng.random() < 0.7:
        names = "blk.0.attn_q.weight", "blk.0.ffn_up.weight"
        index.write_text(json.dumps({"weight_map": dict.fromkeys(names, "dense.safetensors")}))
    fields = {"model_type": "llama", "tie_word_embeddings": True, "architectures": ["Llama"]}
    fields |= rng.choice(({}, {"quantization_config": {"quant_method": "mxfp4", "ignore": []}}))
    config.write_text(json.dumps(fields))
    changed = rng.choice((index, config))
    changed.write_bytes(mutate_json(rng, changed.read_bytes()))
    return _quantize(rng, "model")
