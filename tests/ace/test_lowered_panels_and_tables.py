"""The lowerings of `ace.pack`, and of look-ups in constant tables, against the oracle."""

import ml_dtypes
import numpy as np
import pytest
from support import Returned, agreed, random_bits

SHAPES = [(1, 1, 1), (2, 16, 32), (1, 32, 16), (2, 19, 37), (1, 161, 130), (1, 0, 5), (0, 3, 3)]
BYTES = "tensor<?x?x?xi8>"


def pack(element, axis, scales=""):
    matrices = f"tensor<?x?x?x{element}>"
    return f"""
func.func @main(%x: {matrices}, %scales: {BYTES}) -> {BYTES} {{
  %panels = ace.pack %x {scales} {{axis = {axis}}} : {matrices} -> {BYTES}
  func.return %panels : {BYTES}
}}"""


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize(
    ("element", "dtype", "scales"),
    [
        ("i8", np.int8, ""),
        ("bf16", ml_dtypes.bfloat16, ""),
        ("ui8", np.uint8, f"scales(%scales : {BYTES})"),
    ],
    ids=["i8", "bf16", "scaled"],
)
def test_panels(element, dtype, scales, axis):
    rng = np.random.default_rng(axis)
    for shape in SHAPES:
        blocks = [-(-size // 32) if dim == axis else size for dim, size in enumerate(shape)]
        arguments = random_bits(rng, shape, dtype), random_bits(rng, blocks, np.int8)
        assert isinstance(agreed(pack(element, axis, scales), *arguments), Returned)


@pytest.mark.parametrize("shape", [(2, 5, 2), (1, 4, 2), (1, 5, 1)])
def test_scales_of_another_shape(shape):
    text = pack("ui8", 2, f"scales(%scales : {BYTES})")
    assert agreed(text, np.zeros((1, 5, 33), np.uint8), np.zeros(shape, np.int8)).kind == "shape"


def test_constant_tables():
    rng = np.random.default_rng(0)
    low, high = random_bits(rng, (2, 64), np.int8).tolist()
    text = f"""
func.func @main(%keys: memref<4x64xi8>, %found: memref<3x4x64xi8>) {{
  %low = det.constant {low} : vector<64xi8>
  %high = det.constant {high} : vector<64xi8>
  %repeats = det.constant {low[:16] * 4} : vector<64xi8>
  %sevens = det.constant 7 : vector<64xi8>
  %c0 = det.constant 0 : index
  %c1 = det.constant 1 : index
  %c2 = det.constant 2 : index
  %c4 = det.constant 4 : index
  det.for %i < %c4 {{
    %idx = det.load %keys[%i, %c0] : memref<4x64xi8>, vector<64xi8>
    %0 = ace.vpermb %idx, %repeats
    %1 = ace.vpermi2b %idx, %low, %high
    %2 = ace.vpermi2b %idx, %sevens, %low
    det.store %0, %found[%c0, %i, %c0] : memref<3x4x64xi8>, vector<64xi8>
    det.store %1, %found[%c1, %i, %c0] : memref<3x4x64xi8>, vector<64xi8>
    det.store %2, %found[%c2, %i, %c0] : memref<3x4x64xi8>, vector<64xi8>
  }}
  func.return
}}"""
    keys = np.arange(256, dtype=np.uint8).view(np.int8).reshape(4, 64)
    assert isinstance(agreed(text, keys, np.zeros((3, 4, 64), np.int8)), Returned)
