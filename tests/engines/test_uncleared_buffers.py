"""`cpu` leaves a new buffer uncleared only where nothing can see that."""

import numpy as np
import pytest
from xdsl.context import Context

from t81.arrays import trit
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.overwriting import OVERWRITTEN
from t81.passes.pipelines import LowerToCPU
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
    LowerToCPU().apply(Context(), lowered := parse_module(text, "fill.mlir"))
    assert (OVERWRITTEN in print_module(lowered)) == (count == "%n")
    (path := tmp_path / "fill.mlir").write_text(text)
    kernel = compile(path)
    with poisoned_memory():
        found = kernel(5000, 100)
    assert np.array_equal(found, np.where(np.arange(5000) < sevens, 7, 0))


def test_a_product_of_no_depth_is_zero():
    x, weights = np.zeros((70, 0), np.int8), trit.pack(np.zeros((90, 0)))
    with poisoned_memory():
        found = trit.matmul(x, weights.T)
    assert np.array_equal(found, np.zeros((70, 90)))
