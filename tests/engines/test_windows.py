"""Typed parts of buffers: their bytes, their faults, and what passes may assume of them."""

from itertools import product

import numpy as np
import pytest
from support import Faulted, agreed, assert_same_bits, fault_at, kernel_for, lowered, outcome

from t81.runtime.conformance.corpus.det.windows import PART_OF_A_NEW_BUFFER, WINDOW


def test_every_byte_must_lie_in_the_source():
    memory = np.arange(300, 315, dtype=np.int16).reshape(3, 5)
    offsets = (-(2**63), -8, -1, 0, 1, 6, 7, 22, 23, 30, 31, 2**63 - 8)
    for offset, rows in product(offsets, (-1, 0, 1, 3, 4, 2**61, 2**61 + 1, 2**63 - 1)):
        found = agreed(WINDOW, memory, offset, rows)
        if rows < 0 or not 0 <= offset <= 30 - 8 * rows:
            assert found == fault_at(WINDOW, "shape" if rows < 0 else "bounds", "%part =")
            continue
        expected = bytearray(memory.tobytes())
        expected[offset : offset + rows] = [1, 2, 3][:rows]
        assert found.arrays[0].tobytes() == expected
        assert found.results.tobytes() == expected[offset : offset + 8 * rows]


def test_a_window_keeps_its_buffer_alive():
    found = agreed(PART_OF_A_NEW_BUFFER, 3, 0x0807060504030201)
    assert_same_bits(found.results, np.array([0x0504, 0x0706], np.int16))


def test_a_view_of_a_window_counts_only_the_window():
    text = """
    func.func @main(%memory: memref<8xi8>) {
      %zero = det.constant 0 : index
      %half = det.window %memory[%zero]() : memref<8xi8> to memref<4xi8>
      %whole = det.view %half() : memref<4xi8> to memref<2x4xi8>
      return
    }"""
    assert agreed(text, np.zeros(8, np.int8)) == fault_at(text, "shape", "%whole =")


def test_a_nan_shows_through_a_window():
    text = """
    func.func @main(%x: f32) -> i32 {
      %zero = det.constant 0 : index
      %cell = det.alloc() : memref<f32>
      %bits = det.window %cell[%zero]() : memref<f32> to memref<i32>
      %nan = det.subf %x, %x : f32
      det.store %nan, %cell[] : memref<f32>
      %read = det.load %bits[] : memref<i32>
      %twice = det.addi %read, %read : i32
      %once = det.subi %twice, %read : i32
      return %once : i32
    }"""
    assert agreed(text, np.float32("inf")).results == 0x7FC00000


def shifted_copy(offset):
    return f"""
    func.func @main(%memory: memref<1024xi8>) {{
      %zero = det.constant 0 : index
      %offset = det.constant {offset} : index
      %count = det.constant 100 : index
      %from = det.window %memory[%zero]() : memref<1024xi8> to memref<100xi32>
      %to = det.window %memory[%offset]() : memref<1024xi8> to memref<100xi32>
      det.parallel %i < %count {{
        %word = det.load %from[%i] : memref<100xi32>
        det.store %word, %to[%i] : memref<100xi32>
      }}
      return
    }}"""


@pytest.mark.parametrize(("offset", "overlaps"), [(1, True), (399, True), (400, False)])
def test_windows_that_share_a_byte_are_dependent(offset, overlaps):
    text, memory = shifted_copy(offset), np.arange(1024).astype(np.int8)
    assert ("vector<" in lowered(text)) != overlaps
    found = outcome(kernel_for(text, "oracle"), memory)
    assert isinstance(found, Faulted) == overlaps
    assert not overlaps or found == fault_at(text, "race", "det.parallel")
    agreed(text, memory, backends=["cpu"], reference=text.replace("det.parallel", "det.for"))


@pytest.mark.parametrize(("stride", "races"), [(2, False), (1, True)])
def test_races_are_found_byte_by_byte(stride, races):
    text = """
    func.func @main(%words: memref<4xi64>, %stride: index, %half: i16) {
      %three = det.constant 3 : index
      det.parallel %i < %three {
        %last = det.load %words[%three] : memref<4xi64>
        %offset = det.muli %i, %stride : index
        %cell = det.window %words[%offset]() : memref<4xi64> to memref<i16>
        det.store %half, %cell[] : memref<i16>
      }
      return
    }"""
    found = outcome(kernel_for(text, "oracle"), np.zeros(4, np.int64), stride, 7)
    assert isinstance(found, Faulted) == races
