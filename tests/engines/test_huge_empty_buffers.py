"""An empty buffer's other sizes can be anything, so their products can wrap."""

import numpy as np
import pytest
from support import agreed, fault_at, kernel_for

from t81.runtime import Fault, memory

CUBE = "memref<?x?x?xi8>"
VIEWED = f"""
func.func @main(%a: index, %b: index, %c: index) -> index {{
  %cube = func.call @make(%a, %b, %c) : (index, index, index) -> {CUBE}
  %x = det.dim %cube[0] : {CUBE}
  %y = det.dim %cube[1] : {CUBE}
  %z = det.dim %cube[2] : {CUBE}
  %rows = det.muli %x, %y : index
  %plane = det.view %cube(%rows, %z) : {CUBE} to memref<?x?xi8>
  %found = det.dim %plane[0] : memref<?x?xi8>
  return %found : index
}}
func.func private @make(%a: index, %b: index, %c: index) -> {CUBE} {{
  %cube = det.alloc(%a, %b, %c) : {CUBE}
  return %cube : {CUBE}
}}"""

BLOCKS = "!mx.tensor<0x?xmxfp4, axis = 1>"
SEALED = f"""
func.func @main(%a: memref<?x0xi8>, %b: memref<?x0xi8>) -> index {{
  %x = det.dim %a[0] : memref<?x0xi8>
  %y = det.dim %b[0] : memref<?x0xi8>
  %length = det.muli %x, %y : index
  %c31 = det.constant 31 : index
  %c32 = det.constant 32 : index
  %padded = det.addi %length, %c31 : index
  %blocks = det.divui %padded, %c32 : index
  %codes = det.alloc(%blocks) : memref<0x?x16xi8>
  %scales = det.alloc(%blocks) : memref<0x?xi8>
  %sealed = det.seal(%length) %codes, %scales : memref<0x?x16xi8>, memref<0x?xi8> to {BLOCKS}
  %found = det.dim %sealed[1] : {BLOCKS}
  return %found : index
}}"""


def test_a_view_whose_size_wraps_below_zero_is_a_shape_fault():
    assert agreed(VIEWED, 1 << 32, 1 << 30, 0).results == 1 << 62
    assert agreed(VIEWED, 1 << 32, 1 << 31, 0) == fault_at(VIEWED, "shape", "%plane =")


def test_a_tensor_whose_size_wraps_below_zero_is_a_shape_fault():
    a, b, c = (np.zeros((1 << bits, 0), np.int8) for bits in (32, 30, 31))
    assert agreed(SEALED, a, b).results == 1 << 62
    assert agreed(SEALED, a, c) == fault_at(SEALED, "shape", "%sealed =")


RETURNED = f"""
func.func @main(%huge: index, %n: index) -> (memref<?xi8>, {CUBE}, index, tensor<?xi8>) {{
  %zero = det.constant 0 : index
  %before = det.alloc(%n) : memref<?xi8>
  %empty = det.alloc(%huge, %huge, %zero) : {CUBE}
  %part = det.alloc(%n) : memref<?xi8>
  %after = det.seal(%n) %part : memref<?xi8> to tensor<?xi8>
  return %before, %empty, %n, %after : memref<?xi8>, {CUBE}, index, tensor<?xi8>
}}"""


@pytest.fixture
def freed(monkeypatch):
    addresses = []
    monkeypatch.setattr(memory.Allocation.__del__, "__defaults__", (addresses.append,))
    return addresses


def test_a_result_that_numpy_cannot_hold_frees_the_others(freed):
    with pytest.raises(Fault, match="a shape that an array can have"):
        kernel_for(RETURNED)(1 << 40, 64)
    assert len(set(freed)) == len(freed) == 3


def test_ctrl_c_as_a_call_ends_frees_its_results(freed, monkeypatch):
    kernel = kernel_for(RETURNED)
    library = kernel._engine._library
    entry = library.entry

    def interrupted(frame):
        entry(frame)
        raise KeyboardInterrupt

    monkeypatch.setattr(library, "entry", interrupted)
    with pytest.raises(KeyboardInterrupt):
        kernel(1, 64)
    assert len(set(freed)) == len(freed) == 3
