"""`cpu` leaves a new buffer uncleared only where nothing can see that."""

import numpy as np
import pytest
from support import kernel_for, lowered

from t81.arrays import trit
from t81.passes.overwriting import OVERWRITTEN
from t81.runtime import compile
from t81.runtime.conformance.memory import poisoned_memory

FILL = """
func.func @main(%n: index, %m: index) -> memref<?xi32> {
  %seven = det.constant 7 : i32
  %new = "det.alloc"(%n) {det.overwritten} : (index) -> memref<?xi32>
  det.parallel %i < COUNT {
    det.store %seven, %new[%i] : memref<?xi32>
  }
  return %new : memref<?xi32>
}"""


@pytest.mark.parametrize(("count", "sevens"), [("%n", 5000), ("%m", 100)])
def test_the_mark_holds_only_where_it_is_proved(tmp_path, count, sevens):
    text = FILL.replace("COUNT", count)
    assert (OVERWRITTEN in lowered(text)) == (count == "%n")
    (path := tmp_path / "fill.mlir").write_text(text)
    kernel = compile(path)
    with poisoned_memory():
        found = kernel(5000, 100)
    assert np.array_equal(found, np.where(np.arange(5000) < sevens, 7, 0))


@pytest.mark.parametrize("count", [8, 3])
def test_a_buffer_on_the_stack_shows_nothing_of_an_earlier_iteration(count):
    text = f"""
    func.func @main(%x: memref<2x8xi32>) {{
      %zero = det.constant 0 : index
      %two = det.constant 2 : index
      %count = det.constant {count} : index
      %seven = det.constant 7 : i32
      det.for %row < %two {{
        %new = "det.alloc"() {{det.overwritten}} : () -> memref<8xi32>
        det.parallel %i < %count {{
          det.store %seven, %new[%i] : memref<8xi32>
        }}
        %old = det.load %x[%row, %zero] : memref<2x8xi32>, vector<8xi32>
        %found = det.load %new[%zero] : memref<8xi32>, vector<8xi32>
        det.store %found, %x[%row, %zero] : memref<2x8xi32>, vector<8xi32>
        det.store %old, %new[%zero] : memref<8xi32>, vector<8xi32>
      }}
      return
    }}"""
    assert (OVERWRITTEN in lowered(text)) == (count == 8)
    kernel_for(text, "cpu")(x := np.ones((2, 8), np.int32))
    assert x.tolist() == [[7] * count + [0] * (8 - count)] * 2


def test_a_product_of_no_depth_is_zero():
    x, weights = np.zeros((70, 0), np.int8), trit.pack(np.zeros((90, 0)))
    with poisoned_memory():
        found = trit.matmul(x, weights.T)
    assert np.array_equal(found, np.zeros((70, 90)))
