"""A file that is cut short, damaged or hostile gives a `CheckpointError`, and nothing worse."""

import contextlib
import json
import os
import pickle
import struct

import numpy as np
import pytest
from checkpoint_samples import (
    VECTORS,
    join_safetensors,
    normal,
    split_safetensors,
    write_gguf,
    write_model,
)

from t81 import arrays as mx
from t81.checkpoints import Checkpoint, CheckpointError, load, save

HUGE = (1 << 63) - 1


def refused(path, message):
    with pytest.raises(CheckpointError, match=message) as caught:
        load(path)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert str(caught.value).isprintable()


@pytest.fixture(params=["safetensors", "gguf"])
def sample(request, tmp_path):
    path = tmp_path / f"a.{request.param}"
    if request.param == "gguf":
        blocks = np.full((8, 36), 0x30, np.uint8)
        return write_gguf(path, {"w.scale": normal(1), "w.weight": (blocks, "NVFP4")})
    array = mx.MXArray.from_packed(np.ones(16, "u1"), np.ones(2, "u1"), "nvfp4", (1, 32))
    save(path, {"w": array, "b": normal(2)}, layout="compressed-tensors")
    return path


def test_every_truncation_is_refused(sample):
    load(sample)
    for size in reversed(range(sample.stat().st_size)):
        os.truncate(sample, size)
        refused(sample, "expected")


def test_no_changed_byte_raises_anything_else(sample):
    data, rng, refusals = sample.read_bytes(), np.random.default_rng(0), 0
    with open(sample, "r+b", buffering=0) as file:
        for place, byte in enumerate(data):
            for other in (0xFF, byte ^ (1 << rng.integers(8))):
                os.pwrite(file.fileno(), bytes([other]), place)
                refusals += 1
                with contextlib.suppress(CheckpointError):
                    load(sample)
                    refusals -= 1
            os.pwrite(file.fileno(), bytes([byte]), place)
    assert refusals > 100


def test_a_file_that_shrinks_while_it_is_open(sample):
    with Checkpoint(sample) as checkpoint, pytest.raises(CheckpointError, match="end of the file"):
        os.truncate(sample, 16)
        dict(checkpoint)


def tensor(shape, end, dtype="U8", begin=0):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.mark.parametrize(
    "header",
    [
        b"[" * 100_000,
        b"[]",
        {"w": ["U8", [4], [0, 4]]},
        {"\x1b[2J": tensor([HUGE, HUGE], 4)},
        {"w": tensor([-4], 4)},
        {"w": tensor([4], 4, "F7")},
        {"w": tensor([1] * 99 + [4], 4)},
        {"w": tensor([4], 4), "empty": tensor([0, HUGE], 0)},
        {"w": tensor([4], 4), "same": tensor([4], 4)},
        {"w": tensor([4], 4), "__metadata__": {"t81": "[" * 100_000}},
    ],
    ids=range(10),
)
def test_hostile_safetensors_headers(tmp_path, header):
    refused(join_safetensors(tmp_path / "a.safetensors", header, b"1234"), "expected")


def test_a_pointer_of_git_lfs_shows_in_the_message(tmp_path):
    (path := tmp_path / "a.safetensors").write_text("version 1\noid sha256:00\n")
    refused(path, "start with b'version '")


@pytest.mark.parametrize(
    "change",
    [
        *({"shape": each} for each in ([2, 128], [-2, -64], [2.0, 64], "ab", None, [])),
        *({"axis": each} for each in (2, -1, "0")),
        *({"scales": each} for each in (None, "absent", "nvfp4", [])),
        *({"tensor_scale": each} for each in ("plain", "absent")),
        {"format": "mxfp2"},
        {"multiplier": "1"},
        {"swizzled": True},
        {"unheard_of": 1},
    ],
    ids=str,
)
def test_a_manifest_that_does_not_fit(tmp_path, change):
    header, data = split_safetensors(VECTORS / "version1" / "native.safetensors")
    manifest = json.loads(header["__metadata__"]["t81"])
    manifest["tensors"]["nvfp4"] |= change
    header["__metadata__"]["t81"] = json.dumps(manifest)
    refused(join_safetensors(tmp_path / "a.safetensors", header, data), "the record of 'nvfp4'")


def test_a_later_version_asks_for_a_later_release(tmp_path):
    header = {"__metadata__": {"t81": '{"version": 2}'}}
    refused(join_safetensors(tmp_path / "a.safetensors", header), "found 2, which needs a later")


def string(text):
    return struct.pack("<Q", len(text)) + text


def info(name, shape, kind=0, offset=0):
    return string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


@pytest.mark.parametrize(
    ("tensors", "keys", "rest", "message"),
    [
        (HUGE, 0, b"", "a count of at most"),
        (0, 1000, b"", "a new key"),
        (0, 1, string(b"k") + struct.pack("<IIQ", 9, 0, HUGE), "more bytes of header"),
        (0, 1, string(b"k") + struct.pack("<IIQ", 9, 8, HUGE), "a count of at most"),
        (0, 1, string(b"k") + struct.pack("<IIQ", 9, 9, 1), "a number or a string"),
        (0, 1, string(b"general.alignment") + struct.pack("<II", 4, 0), "power of two"),
        (1, 0, info(b"w", [1] * 5), "at most 4 dimensions"),
        (1, 0, info(b"w", [1], kind=999), "a known type"),
        (1, 0, info(b"w", [33], kind=39), "whole MXFP4 blocks"),
        (1, 0, info(b"w", [1 << 40]), "a file of at least"),
        (1, 0, info(b"w", [HUGE, 0]), "a shape that an array can have"),
        (2, 0, info(b"w", [9]) + info(b"v", [9], offset=32), "an overlap"),
        (1, 0, info(b"w", [32], kind=39).ljust(40, b"\0") + b"\xff" * 17, r"below 2\^128"),
    ],
    ids=range(13),
)
def test_hostile_gguf_headers(tmp_path, tensors, keys, rest, message):
    path = tmp_path / "a.gguf"
    path.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest + bytes(200))
    refused(path, message)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("{", "expected JSON"),
        ("[]", "a JSON object"),
        ("{}", "'weight_map'"),
        ('{"weight_map": {"w": "../a.safetensors"}}', "beside the index"),
        ('{"weight_map": {"w": 3}}', "beside the index"),
        ('{"weight_map": {"w": "absent.safetensors"}}', "absent.safetensors: error: cannot read"),
        ('{"weight_map": {"w": "model-00001-of-00002.safetensors"}}', "as the index says"),
    ],
)
def test_a_wrong_index(tmp_path, index, message):
    folder = write_model(tmp_path / "model")
    (folder / "model.safetensors.index.json").write_text(index)
    refused(folder, message)


def test_what_is_no_checkpoint(tmp_path):
    refused(tmp_path, "in the folder, found none")
    os.mkfifo(tmp_path / "pipe.safetensors")
    refused(tmp_path, "a plain file")
    (tmp_path / "b.gguf").touch()
    refused(tmp_path, r"found b\.gguf, pipe\.safetensors")
