"""Loading and saving, against other programs' files, readers and values."""

import json
import math
import sys

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
from checkpoint_samples import (
    VECTORS,
    assert_same_tensors,
    join_safetensors,
    normal,
    split_safetensors,
    write_gguf,
)
from safetensors.numpy import save_file
from support import assert_same_bits

from t81 import arrays as mx
from t81.checkpoints import Checkpoint, CheckpointError, load, save, swizzle, unswizzle
from t81.checkpoints.entries import TYPES
from t81.checkpoints.layouts import LAYOUTS
from t81.dialects.formats import BLOCK_FORMATS

GGUF, OTHERS = (dict(np.load(VECTORS / f"{name}.npz")) for name in ("gguf", "layouts"))
UNSTABLE_SCALE = np.float32(0.12)
"""Inverting it twice changes its last bit."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a file é.safetensors"


def counted(format, shape, axis=-1):
    """An array whose bytes follow from its shape alone. The files in `version1` rest on that."""
    block = BLOCK_FORMATS[format]
    *_, size = codes_shape = block.part_shapes(shape, axis % len(shape))[0]
    codes = (np.arange(math.prod(codes_shape)) * 37 + 11).astype(np.uint8).reshape(codes_shape)
    if used := shape[axis] % block.block_size:
        codes[:, -1, used * block.element.bits // 8 :] = 0
    scales = (np.arange(codes.size // size) % 61 + 64).astype(np.uint8)
    scale = UNSTABLE_SCALE if block.has_tensor_scale else None
    return mx.MXArray.from_packed(codes, scales, format, shape, axis, tensor_scale=scale)


def first_release_tensors():
    """By shard. Never change these: the files were written by the first release."""
    formats = "mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e3m2", "mxfp6_e2m3", "mxfp4", "mxint8", "nvfp4"
    native = {format: counted(format, (2, 64)) for format in formats}
    native["ragged"] = counted("mxfp6_e3m2", (2, 37, 3), axis=1)
    native["plain"] = np.arange(6, dtype=np.int16).reshape(2, 3)
    return {
        "native": native,
        "compressed-tensors": {"divided": counted("nvfp4", (2, 32))},
        "modelopt": {"swizzled": counted("nvfp4", (3, 80))},
        "gpt-oss": {"experts": counted("mxfp4", (2, 2, 32))},
    }


def test_files_of_the_first_release_load_whole():
    shards = first_release_tensors().values()
    expected = {name: tensor for shard in shards for name, tensor in shard.items()}
    assert_same_tensors(load(VECTORS / "version1"), expected)


def test_files_of_torchao_and_compressed_tensors_give_their_values():
    found = load(VECTORS / "peers.safetensors")
    with np.load(VECTORS / "peers.npz") as expected:
        assert sorted(found) == sorted(expected)
        for name, values in expected.items():
            if name == "compressed.nvfp4.weight":
                # That library decodes in bfloat16.
                np.testing.assert_allclose(mx.dequantize(found[name]), values, rtol=2**-8)
            else:
                assert_same_bits(mx.dequantize(found[name]), values)


@pytest.mark.parametrize(
    ("layout", "prefix"),
    [("native", "torchao.e"), ("modelopt", "torchao.nv"), ("compressed-tensors", "compressed.")],
)
def test_we_write_the_tensors_that_they_wrote(path, layout, prefix):
    def chosen(name):
        return name.startswith(prefix) and "swizzled" not in name

    source = VECTORS / "peers.safetensors"
    save(path, {name: each for name, each in load(source).items() if chosen(name)}, layout=layout)
    theirs = {
        name: each for name, each in safetensors.deserialize(source.read_bytes()) if chosen(name)
    }
    ours = dict(safetensors.deserialize(path.read_bytes()))
    if (divisor := "compressed.nvfp4.weight_global_scale") in theirs:
        # Its reciprocal's reciprocal may be a neighbour.
        one, other = (
            int.from_bytes(each[divisor].pop("data"), "little") for each in (ours, theirs)
        )
        assert abs(one - other) <= 1
    assert ours == theirs != {}


@pytest.mark.parametrize(("layout", "joint"), [("gpt-oss", "_"), ("gpt-oss-original", ".")])
def test_gpt_oss(path, layout, joint):
    parts = {f"w{joint}{part}": OTHERS[f"gptoss_{part}"] for part in ("blocks", "scales")}
    save_file(parts, path)
    tensors = load(path)
    assert_same_bits(mx.dequantize(tensors["w"]), OTHERS["gptoss_y"].view(np.float32))
    save(path, tensors, layout=layout)
    assert_same_tensors(safetensors.numpy.load_file(path), parts)


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_gguf_blocks(tmp_path, format):
    blocks, values = GGUF[f"{format}_blocks"], GGUF[f"{format}_y"].view(np.float32)
    path = write_gguf(tmp_path / "a.gguf", {"w": (blocks, format.upper())})
    tensors = load(path)
    # By value, since ggml has no −0.
    np.testing.assert_array_equal(mx.dequantize(tensors["w"]), values)
    save(path, tensors)
    written = gguf.GGUFReader(path).tensors[0]
    assert written.tensor_type.name == format.upper()
    assert_same_bits(np.array(written.data), blocks)


def test_ties_toward_zero_give_the_values_of_ggmls_encoder(tmp_path):
    x = GGUF["enc_x"].view(np.float32)
    save(tmp_path / "a.gguf", {"w": mx.quantize(x, "mxfp4", rounding="ties_zero")})
    ours = gguf.GGUFReader(tmp_path / "a.gguf").tensors[0]
    values = [gguf.dequantize(each, ours.tensor_type) for each in (ours.data, GGUF["enc_blocks"])]
    np.testing.assert_array_equal(*values)


@pytest.mark.parametrize(
    ("kind", "scale", "code"), [("MXFP4", 255, 0), ("NVFP4", 0x7F, 0x35), ("NVFP4", 0xB8, 0x35)]
)
def test_gguf_scales_that_are_nan_or_negative_elsewhere(tmp_path, kind, scale, code):
    blocks = np.array(
        [[scale] + [code] * 16 if kind == "MXFP4" else [scale] * 4 + [code] * 32], "u1"
    )
    found = load(write_gguf(tmp_path / "a.gguf", {"w": (blocks, kind)}))["w"]
    expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType[kind])
    np.testing.assert_array_equal(mx.dequantize(found), expected)


def test_ggmls_own_types_load_as_floats(tmp_path):
    kind = gguf.GGMLQuantizationType.Q8_0
    blocks = gguf.quantize(normal(3, 64), kind)
    found = load(write_gguf(tmp_path / "a.gguf", {"w": (blocks, kind.name)}))
    assert_same_tensors(found, {"w": gguf.dequantize(blocks, kind)})


def test_experts_with_their_own_tensor_scales_load_apart(tmp_path):
    blocks, scales = GGUF["nvfp4_blocks"].reshape(2, 64, 36), np.array([0.5, 4], np.float32)
    path = write_gguf(tmp_path / "a.gguf", {"e.weight": (blocks, "NVFP4"), "e.scale": scales})
    values = GGUF["nvfp4_y"].view(np.float32).reshape(2, 64, 64) * scales[:, None, None]
    found = load(path)
    assert list(found) == ["e.weight.0", "e.weight.1"]
    np.testing.assert_array_equal([mx.dequantize(each) for each in found.values()], values)


def test_swizzling():
    plain, tiles = OTHERS["swizzle_in"], OTHERS["swizzle_out"]
    assert_same_bits(swizzle(plain), tiles)
    assert_same_bits(swizzle([plain, plain])[1], tiles)
    assert_same_bits(unswizzle(tiles, plain.shape), plain)
    with pytest.raises(ValueError, match="expected 3072 swizzled scales"):
        unswizzle(tiles[1:], plain.shape)


def test_swizzled_scales_in_the_plain_shape_need_saying(path):
    array = counted("mxfp4", (128, 256))
    codes, scales = array.to_packed()
    save_file({"w": codes.reshape(128, -1), "w_scale": swizzle(scales).reshape(128, 8)}, path)
    assert_same_tensors(load(path, swizzled=True), {"w": array})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_back_the_bits(tmp_path, layout):
    path = tmp_path / ("a.gguf" if layout == "gguf" else "a.safetensors")
    shapes = [(3, 128), (0, 64)] + [(64,), (2, 3, 64)] * (layout != "compressed-tensors")
    tensors = {
        f"{format}.{len(shape)}{shape[0]}.weight": counted(format, shape)
        for format in LAYOUTS[layout].formats
        for shape in shapes
    }
    tensors |= {"odd": np.arange(3, dtype=np.int8), "wide": np.ones(2), "one": np.array(2, "f4")}
    save(path, tensors, layout=layout, metadata={"note": "é\n"})
    with Checkpoint(path) as checkpoint:
        assert_same_tensors(checkpoint, tensors)
        assert checkpoint.metadata["note"] == "é\n"
        assert checkpoint.entries["wide"].offset % 8 == 0


@pytest.mark.parametrize("format", BLOCK_FORMATS)
def test_any_shape_and_axis_come_back(path, format):
    rng, tensors = np.random.default_rng(0), {}
    for number in range(20):
        shape = tuple(rng.integers(0, 70, rng.integers(2, 4)).tolist())
        tensors[str(number)] = counted(format, shape, int(rng.integers(len(shape))))
    for swizzled in (False, True):
        save(path, tensors, swizzled=swizzled)
        assert_same_tensors(load(path), tensors)


def test_plain_arrays_of_every_type_come_back(path):
    tensors = {}
    for name, (dtype, bits) in TYPES.items():
        data = np.arange(3 * 8 * max(bits // 8, 1), dtype=np.uint8) % (
            2 if name == "BOOL" else 1 << min(bits, 7)
        )
        tensors[name] = data.view(getattr(ml_dtypes, dtype, dtype)).reshape(3, 8).T
    save(path, tensors | {"swapped": np.array([1, 2], ">i4")})
    assert_same_tensors(load(path), tensors | {"swapped": np.array([1, 2], "<i4")})
    stored = dict(safetensors.deserialize(path.read_bytes()))
    assert all(stored[name]["dtype"] == name for name in TYPES)


@pytest.mark.parametrize(("format", "kind"), [("mxfp6_e2m3", "F6_E2M3"), ("mxfp6_e3m2", "F6_E3M2")])
def test_typed_fp6_is_recognized(path, format, kind):
    array = counted(format, (2, 64))
    save(path, {"w": array.codes.view(TYPES[kind].dtype), "w_scale": array.scales})
    assert sorted(load(path)) == ["w", "w_scale"], "what was saved apart comes back apart"
    header, data = split_safetensors(path)
    del header["__metadata__"]
    assert_same_tensors(load(join_safetensors(path, header, data)), {"w": array})


def test_other_quantizations_stay_plain_arrays(path):
    tensors = {"w": np.ones((2, 64), np.int8), "w_scale": np.ones((2, 2), np.float16)}
    tensors |= {"v": np.ones((2, 64), np.uint8), "v_scale": np.ones((2, 2), np.uint8)}
    save_file(tensors, path)
    assert_same_tensors(load(path), tensors)


def test_parts_may_lie_in_different_shards(tmp_path):
    weight_map = {f"w_{part}": f"{part}.safetensors" for part in ("blocks", "scales")}
    for name, file in weight_map.items():
        save_file({name: OTHERS[f"gptoss{name[1:]}"]}, tmp_path / file)
    index = json.dumps({"weight_map": weight_map}, indent="\t").replace("\n", "\r\n")
    (tmp_path / "x.safetensors.index.json").write_text(index, "utf-8-sig")
    assert load(tmp_path)["w"].shape == (2, 6, 96)


def test_an_open_checkpoint_may_be_saved_over_itself(path):
    tensors = {"w": counted("mxfp4", (2, 64)), "b": normal(3)}
    save(path, tensors)
    with Checkpoint(path) as checkpoint:
        save(path, checkpoint, layout="gpt-oss")
        assert_same_tensors(checkpoint, tensors)
    assert_same_tensors(load(path), tensors)


NAN_BLOCK = mx.MXArray.from_packed(np.zeros(16, "u1"), np.array([255], "u1"), "mxfp4", (1, 32))


@pytest.mark.parametrize(
    ("name", "tensors", "layout", "message"),
    [
        ("a.gguf", {"w": counted("mxint8", (1, 32))}, None, "a format that the layout gguf has"),
        ("a.gguf", {"w": counted("nvfp4", (1, 32))}, None, "a multiple of 64"),
        ("a.gguf", {"w": NAN_BLOCK}, None, "neither NaN nor negative"),
        ("a.gguf", {"w": np.ones(1, np.uint8)}, None, "a type that GGUF has"),
        ("a.gguf", {"w" * 64: normal(1)}, None, "63 bytes of name"),
        ("a.gguf", {}, "native", "the layout gguf"),
        ("a.safetensors", {"w": counted("mxfp4", (32, 2), 0)}, "gpt-oss", "a last axis"),
        ("a.safetensors", {"w": NAN_BLOCK, "w_scale": normal(1)}, None, "named 'w_scale'"),
        ("a.safetensors", {"__metadata__": normal(1)}, None, "not reserved"),
        ("a.safetensors", {"w": np.zeros(3, ml_dtypes.float4_e2m1fn)}, None, "whole bytes"),
        ("a.safetensors", {"w": ["text"]}, None, "expected numbers"),
    ],
)
def test_what_would_not_come_back_is_refused(tmp_path, name, tensors, layout, message):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(CheckpointError, match=message):
        save(path, tensors, layout=layout)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(mx.Fault, match=r"safetensors is missing.*install ..\[checkpoints\]"):
        load(VECTORS / "peers.safetensors")


def test_pytorch_reads_every_format(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    tensors = {format: counted(format, (2, 64)) for format in BLOCK_FORMATS}
    save(path, tensors)
    found = load_file(path)
    for name, array in tensors.items():
        assert found[name].view(torch.uint8).numpy().tobytes() == array.to_packed()[0].tobytes()
