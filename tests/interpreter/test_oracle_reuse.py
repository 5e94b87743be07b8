"""The oracle plans a function once, and nothing else of one call reaches the next."""

import weakref

import numpy as np
from support import Returned, fault_at, kernel_for, outcome

SCATTER = """
func.func @main(%places: memref<?xindex>, %marks: memref<?xindex>) {
  %count = det.dim %places[0] : memref<?xindex>
  det.parallel %i < %count {
    %place = det.load %places[%i] : memref<?xindex>
    det.store %count, %marks[%place] : memref<?xindex>
  }
  return
}"""


def test_a_fault_inside_a_parallel_loop_leaves_no_race_behind():
    kernel, marks = kernel_for(SCATTER, "oracle"), np.zeros(2, np.int64)
    for _ in range(2):
        assert outcome(kernel, np.array([0, 0]), marks) == fault_at(SCATTER, "race", "det.parallel")
        assert isinstance(outcome(kernel, np.array([0, 1]), marks), Returned)


def test_a_kernel_does_not_keep_its_last_arguments_alive():
    marks = np.zeros(2, np.int64)
    kernel_for(SCATTER, "oracle")(np.array([0, 1]), marks)
    held = weakref.ref(marks)
    del marks
    assert held() is None
