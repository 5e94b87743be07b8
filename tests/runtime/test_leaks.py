"""The short form of `benchmarks/leaks.py`."""

import ctypes
from importlib import import_module
from pathlib import Path

import pytest
from support import kernel_for

from t81.runtime import Fault

pytestmark = pytest.mark.skipif(
    not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="the C library does not report on its heap"
)


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module("leaks")


def leaks(script, call, calls=100):
    """A table that happens to grow does not do so every time."""
    return all(script.leaks(script.growth(call, calls), calls) for _ in range(4))


def test_no_kind_of_call_leaks(script):
    calls = [prepare() for prepare in script.KINDS.values()]
    assert not leaks(script, lambda: [call() for call in calls])


def test_the_smallest_leak_shows(script):
    assert script.leaks(script.growth(lambda: ctypes.CDLL(None).malloc(1), 1000), 1000)


JUGGLING = """
func.func private @fresh(%n: index, %at: index) -> memref<?xi8> {
  %scratch = det.alloc(%n) : memref<?xi8>
  %made = det.alloc(%n) : memref<?xi8>
  %x = det.load %scratch[%at] : memref<?xi8>
  return %made : memref<?xi8>
}
func.func @main(%n: index, %inner: index, %outer: index) -> (memref<?xi8>, memref<?xi8>) {
  %three = det.constant 3 : index
  %first = det.alloc(%n) : memref<?xi8>
  %a, %b = det.for %i < %three carry(%p = %first : memref<?xi8>, %q = %first : memref<?xi8>) {
    %at = det.muli %i, %inner : index
    %next = func.call @fresh(%n, %at) : (index, index) -> memref<?xi8>
    det.yield %next, %p : memref<?xi8>, memref<?xi8>
  }
  %y = det.load %b[%outer] : memref<?xi8>
  return %a, %a : memref<?xi8>, memref<?xi8>
}"""


def test_buffers_that_pass_through_calls_loops_and_faults_are_freed(script):
    juggle = kernel_for(JUGGLING)

    def work():
        juggle(64, 0, 0)
        for places in ((32, 0), (0, 64)):
            with pytest.raises(Fault):
                juggle(64, *places)

    assert not leaks(script, work)
