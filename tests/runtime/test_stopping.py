"""A kernel that would run for years ends on Ctrl-C, on a timeout, and on an earlier fault."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import fault_at, kernel_for

from t81 import arrays as mx
from t81.arrays import trit
from t81.runtime import Fault, Kernel, compile, interrupts
from t81.runtime.governance import governed
from t81.runtime.source import Source

YEARS = 1 << 60

LOOP = """
func.func @main(%words: memref<?xindex>) {
  %c0 = det.constant 0 : index
  %c1 = det.constant 1 : index
  %count = det.load %words[%c0] : memref<?xindex>
  det.store %count, %words[%c1] : memref<?xindex>
  det.parallel %j < %count { det.for %i < %count { %x = det.divui %c1, %count : index } }
  return
}"""

PTO = """
func.func @spin(%words: !pto.ptr<i64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %count = pto.load_scalar %words[%c0] : !pto.ptr<i64> -> i64
  %trips = arith.index_cast %count : i64 to index
  scf.for %i = %c0 to %trips step %c1 {
    pto.store_scalar %count, %words[%c1] : !pto.ptr<i64>, i64
  }
  return
}"""


def calling(name, callee):
    call = f"func.call @{callee}(%words) : (memref<?xindex>) -> ()\n"
    return f"func.func @{name}(%words: memref<?xindex>) {{ {call * 4} return }}\n"


# 4²⁵ calls, and no loop.
CALLS = calling("main", "f0") + "".join(calling(f"f{n}", f"f{n + 1}") for n in range(24))
CALLS += LOOP.replace("@main", "@f24").replace("det.parallel", "//")

ENDLESS = {"loop": LOOP, "calls": CALLS, "pto": PTO}
on_each_processor = pytest.mark.parametrize(
    ("program", "backend"),
    [
        *((program, backend) for program in ENDLESS for backend in ("oracle", "cpu")),
        ("loop", "cpu-portable"),
        ("loop", "cpu-aarch64"),
    ],
)


def load(program, backend, **terms):
    try:
        return compile(Source(ENDLESS[program], "test.mlir"), backend, threads=2, **terms)
    except Fault as fault:
        pytest.skip(fault.message)


def interrupt_once(has_started):
    def press():
        while not has_started():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()


@on_each_processor
def test_ctrl_c_ends_a_call_and_the_next_one_runs(program, backend):
    kernel, words, later = load(program, backend), np.array([YEARS, 0]), time.monotonic() + 0.2
    # The emulator works on a copy of the words.
    interrupt_once(lambda: time.monotonic() > later if "aarch64" in backend else words[1])
    with pytest.raises(KeyboardInterrupt):
        kernel(words)
    with pytest.raises(Fault) as caught:
        kernel(words[:1])
    assert caught.value.kind == "bounds"
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_only_large_array_calls_pay_for_ctrl_c(monkeypatch):
    guard, calls = interrupts._guard(), []
    monkeypatch.setattr(interrupts, "_guard", lambda: calls.append(size) or guard)
    for size in (64, 1 << 16):
        mx.quantize(np.ones((1, size), np.float32), "mxfp4")
    assert calls == [1 << 16]


def test_a_handler_that_does_not_raise_lets_the_call_finish():
    kernel, words, seen = load("loop", "cpu"), np.array([10_000, 0]), []
    previous = signal.signal(signal.SIGINT, lambda number, _: seen.append(number))
    try:
        interrupt_once(lambda: words[1])
        assert kernel(words) is None
        while not seen:
            time.sleep(0.001)
    finally:
        signal.signal(signal.SIGINT, previous)


@on_each_processor
def test_a_timeout_ends_the_run_itself(program, backend):
    before = set(threading.enumerate())
    with pytest.raises(Fault) as caught:
        load(program, backend, timeout=0.02)(np.array([YEARS, 0]))
    assert caught.value.kind == "timeout"
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


# Each iteration counts to its entry of %counts, and then divides by its entry of %divisors.
NESTED = """
func.func @main(%counts: memref<?x?xindex>, %divisors: memref<?x?xindex>, %width: index) {
  %rows = det.dim %counts[0] : memref<?x?xindex>
  %columns = det.dim %counts[1] : memref<?x?xindex>
  det.parallel %i < %rows {
    det.parallel %j < %columns {
      %count = det.load %counts[%i, %j] : memref<?x?xindex>
      det.for %k < %count { %y = det.remui %k, %width : index }
      %divisor = det.load %divisors[%i, %j] : memref<?x?xindex>
      %x = det.divui %i, %divisor : index
      det.for %k < %width { %z = det.remui %k, %divisor : index }
    }
  }
  return
}"""


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize("shape", [(1, 4), (4, 1), (2, 2), (2, 4)])
def test_a_fault_does_not_wait_for_later_iterations(shape, threads):
    """They start while the first one counts. With eight threads, both loops fork."""
    counts, divisors = np.full(shape, YEARS), np.zeros(shape, np.int64)
    counts[0, 0] = 1 << 21
    kernel = Kernel(kernel_for(NESTED)._engine, threads)
    with ThreadPoolExecutor(1) as pool:
        try:
            fault = pool.submit(kernel, counts, divisors, 1 << 22).exception(60)
        finally:
            kernel.cancel()
    assert (fault.kind, *fault.position[1:]) == fault_at(NESTED, "division", "%x =")


def test_a_fault_waits_for_earlier_iterations():
    counts, divisors = np.array([[1 << 22, 0], [0, 0]]), np.zeros((1, 2), np.int64)
    with pytest.raises(Fault, match="nonzero divisor"):
        Kernel(kernel_for(NESTED)._engine, 8)(counts, divisors, 1 << 22)


HUGE = 1 << 40
PRODUCTS = {
    "block": lambda a, b, **on: mx.matmul(
        mx.quantize(a, "mxfp4", -1), mx.quantize(b, "mxfp4", -2), **on
    ),
    "sde": lambda a, b, **on: mx.matmul(
        mx.quantize(a, "mxfp4", -1), mx.quantize(b, "mxfp4", -2), "ace", profile="sde", **on
    ),
    "trit": lambda a, b, **on: trit.matmul(a.astype("i1"), trit.pack(b.astype("i1"), axis=0), **on),
}


@pytest.mark.parametrize("product", PRODUCTS)
def test_an_empty_product_takes_no_time_for_its_other_sizes(product):
    backend = governed(timeout=60)
    for rows, columns in ((HUGE, 0), (0, HUGE)):
        a, b = np.zeros((rows, 0), np.float32), np.zeros((0, columns), np.float32)
        assert PRODUCTS[product](a, b, backend=backend).shape == (rows, columns)
