"""NEON code under qemu-user gives the bits, faults and traces that the host does."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from support import agreed, kernel_for

from t81.backends.cpu import emit_assembly
from t81.dialects.source.parser import parse_module
from t81.runtime import Fault
from t81.runtime.aarch64.toolchain import find_toolchain
from t81.runtime.conformance.corpus import generate
from t81.runtime.conformance.corpus.det.contractions import arguments, contraction
from t81.runtime.conformance.trial import try_case
from t81.runtime.governance.registry import Backend
from t81.runtime.native import NativeEngine


@pytest.fixture
def emulator():
    try:
        return find_toolchain()
    except Fault as fault:
        pytest.skip(fault.message)


@pytest.mark.parametrize(
    "name", ["mx.matmul.4", "ace.matmul.1", "pto.launches.0", "trit.ops.0", "det.random.1"]
)
def test_a_case_of_each_family(emulator, name):
    case = generate(name)
    report = try_case(case._replace(calls=case.calls[1::2]), "cpu-aarch64")
    assert (report.divergences, report.refusal) == ((), None)


@pytest.mark.parametrize("formats", [("mxint8", "mxfp4"), ("i8", "u8")], ids="-".join)
def test_dot_product_instructions(emulator, formats):
    target = replace(emulator.target, features=("neon", "dotprod"))
    newer = emulator._replace(target=target, processor="cortex-a76")
    backend = Backend("dotprod", lambda source: NativeEngine(source, newer))
    step, rng = "wrap" if "i8" in formats else "round", np.random.default_rng(0)
    text = contraction(step, 32, *formats)
    assert "sdot" in emit_assembly(parse_module(text, "test.mlir"), target)
    for sizes in ((1, 2, 2, 19), (1, 13, 3, 9)):
        agreed(text, *arguments(rng, step, *formats, sizes), backends=[backend])


SHIFT = """
func.func @main(%from: memref<?xi32>, %to: memref<?xi32>, %rounds: index) {
  %n = det.dim %to[0] : memref<?xi32>
  det.for %round < %rounds {
    det.for %i < %n {
      %x = det.load %from[%i] : memref<?xi32>
      det.store %x, %to[%i] : memref<?xi32>
    }
  }
  return
}"""


def test_buffers_that_overlap_still_do(emulator):
    memory = np.arange(6, dtype=np.int32)
    kernel_for(SHIFT, "cpu-aarch64")(memory[:4], memory[1:5], 1)
    assert memory.tolist() == [0, 0, 0, 0, 0, 5]


def test_a_call_can_be_cancelled_and_the_next_one_runs(emulator):
    kernel, done = kernel_for(SHIFT, "cpu-aarch64"), threading.Event()
    source, target = np.arange(9, dtype=np.int32), np.zeros(9, np.int32)

    def keep_cancelling():
        while not done.wait(0.02):
            kernel.cancel()

    (thread := threading.Thread(target=keep_cancelling)).start()
    try:
        with pytest.raises(Fault, match="cancelled"):
            kernel(source, target, 1 << 60)
    finally:
        done.set()
        thread.join()
    kernel(source, target, 1)
    assert target.tolist() == source.tolist()


def test_missing_tools_are_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Fault, match="found no qemu-user, binutils-aarch64-linux-gnu") as caught:
        find_toolchain.__wrapped__()
    assert caught.value.kind == "unavailable"
