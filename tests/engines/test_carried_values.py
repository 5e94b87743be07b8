"""Loops that pass their carried values around, compiled."""

import numpy as np
from support import agreed

UNUSED_CYCLE = """
func.func @main(%n: index, %a: i32, %b: i32) -> i32 {
  %c, %d, %e = det.for %i < %n carry(%p = %a : i32, %q = %b : i32, %r = %b : i32) {
    det.yield %r, %q, %p : i32, i32, i32
  }
  %f, %g, %h = det.for %j < %n carry(%s = %d : i32, %t = %e : i32, %u = %d : i32) {
    %unused:3 = det.for %k < %n carry(%x = %s : i32, %y = %s : i32, %z = %s : i32) {
      det.yield %y, %z, %x : i32, i32, i32
    }
    det.yield %t, %u, %t : i32, i32, i32
  }
  func.return %g : i32
}"""


def test_values_that_rotate_unused_do_not_abort_llvm():
    assert agreed(UNUSED_CYCLE, 2, 5, 7, backends=["cpu"]).results == np.int32(7)
