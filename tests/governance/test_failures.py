"""Each way in which a back end can fail, injected under both answers."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, Event

import numpy as np
import pytest
from governed_support import EXAMPLES, SCALE, SOURCE, on_oracle, run_scale, scale_arguments

from t81.runtime import Fault, TileGraph, compile
from t81.runtime.governance import (
    Backend,
    BackendFault,
    Failure,
    Source,
    Tracer,
    read_trace,
    registered,
)

ENDLESS = """func.func @main(%x: memref<?xf32>, %by: f32, %n: index) {
  %first = det.constant 0 : index
  det.for %i < %n {
    %old = det.load %x[%first] : memref<?xf32>
    %new = det.addf %old, %by : f32
    det.store %new, %x[%first] : memref<?xf32>
  }
  func.return
}"""
FOREVER = 1 << 62


class Careless:
    """It writes to its buffers, and then fails."""

    def __init__(self, fail):
        self._fail, self._cancelled = fail, Event()

    def run(self, values, threads, *, overlapping=False):
        values[0][...] = -1
        self._fail(self._cancelled)
        return [np.float32(-1)]

    def launch(self, values, blocks, *, overlapping=False):
        values[2][...] = -1
        self._fail(self._cancelled)

    def cancel(self):
        self._cancelled.set()


def raising(error):
    def fail(_):
        raise error

    return fail


def accelerator(load):
    return Backend("device", load, is_accelerator=True)


INJECTIONS = {
    "device": (
        Failure.UNSUPPORTED_DEVICE,
        raising(BackendFault(Failure.UNSUPPORTED_DEVICE, "old")),
    ),
    "driver": (Failure.MISSING_DRIVER, raising(BackendFault(Failure.MISSING_DRIVER, "none"))),
    "compiler": (Failure.FAILED_COMPILATION, raising(RuntimeError("out of registers"))),
    "lost": (Failure.TIMEOUT, lambda source: Careless(raising(OSError("device lost")))),
    "slow": (Failure.TIMEOUT, lambda source: Careless(Event.wait)),
}
injected = pytest.mark.parametrize(("failure", "load"), INJECTIONS.values(), ids=INJECTIONS)


@injected
def test_a_failure_is_a_hard_fault_that_leaves_no_mark(failure, load):
    x, *others = scale_arguments()
    with pytest.raises(BackendFault) as fault:
        compile(SOURCE, accelerator(load), timeout=0.05)(x, *others)
    assert fault.value.failure is failure
    assert fault.value.kind == ("timeout" if failure is Failure.TIMEOUT else "unavailable")
    assert x.tolist() == [0, 1, 2, 3]


@injected
def test_a_fallback_has_the_same_trace(failure, load, caplog):
    expected, _ = Tracer(SOURCE, "oracle", ops=True)(*scale_arguments())
    tracer = Tracer(SOURCE, accelerator(load), ops=True, fallback=True, timeout=0.05)
    found, _ = tracer(*(arguments := scale_arguments()))
    assert (found.hash, found.steps, found.notes.backend) == (expected.hash, expected.steps, "cpu")
    assert arguments[0].tolist() == [0, 3, 15, 54]
    assert "running on cpu, since device failed" in caplog.text


def test_the_command_takes_either_answer():
    with registered(accelerator(INJECTIONS["driver"][1])):
        assert run_scale("--backend device --trace failed.json") == 1
        assert not Path("out.npz").exists()
        assert run_scale("--backend device --trace rerun.json --fallback --check") == 0
    assert run_scale("--trace cpu.json") == 0
    assert read_trace("failed.json").fault == ("unavailable", None)
    assert read_trace("rerun.json").hash == read_trace("cpu.json").hash


def test_a_device_that_ignores_the_cancel_cannot_write_later():
    released, done = Event(), Event()

    class Deaf(Careless):
        def run(self, values, threads, *, overlapping=False):
            released.wait()
            super().run(values, threads)

    x, *others = scale_arguments()
    with pytest.raises(Fault, match=r"within 0\.01 s"):
        compile(SOURCE, accelerator(lambda _: Deaf(lambda _: done.set())), timeout=0.01)(x, *others)
    released.set()
    assert done.wait(10) and x.tolist() == [0, 1, 2, 3]


def test_the_programs_own_fault_is_not_rerun_and_leaves_no_mark(caplog):
    x, *others = scale_arguments(5)
    with pytest.raises(Fault) as fault:
        compile(SOURCE, accelerator(on_oracle), fallback=True)(x, *others)
    assert (fault.value.kind, x.tolist(), caplog.text) == ("bounds", [0, 1, 2, 3], "")


@pytest.mark.parametrize("backend", ["oracle", "cpu"])
def test_any_back_end_times_out_and_goes_on_working(backend, capsys):
    kernel, x = (
        compile(Source(ENDLESS, "scale.mlir"), backend, timeout=0.5),
        np.zeros(1, np.float32),
    )
    with pytest.raises(BackendFault, match=f"expected {backend} to finish within 0.5 s"):
        kernel(x, 1.0, FOREVER)
    kernel(x, 1.0, 3)
    assert x[0] == 3
    assert run_scale(f"--backend {backend} --timeout 1e-2", ENDLESS, FOREVER) == 1
    assert "to finish within 0.01 s" in capsys.readouterr().err


def test_calls_that_may_time_out_share_no_engine():
    """A timeout would otherwise cancel another thread's call."""
    meeting, cancel_flags = Barrier(2, timeout=60), set()

    def meet(cancelled):
        cancel_flags.add(cancelled)
        meeting.wait()

    kernel = compile(SOURCE, accelerator(lambda source: Careless(meet)), timeout=60)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: kernel(*scale_arguments()), range(4))) == [-1] * 4
    assert len(cancel_flags) >= 2


def test_copies_of_overlapping_buffers_overlap():
    text = SCALE.replace("%by: f32", "%y: memref<?xf32>, %by: f32").replace(
        "%scaled, %x", "%scaled, %y"
    )
    expected, found = np.ones((2, 6), np.float32)
    for backend, memory in (("oracle", expected), (accelerator(on_oracle), found)):
        compile(Source(text, "f.mlir"), backend)(memory[:4], memory[1:5], 2.0, 4)
    assert found.tolist() == expected.tolist() == [1, 2, 8, 32, 128, 1]


def test_a_graph_on_an_accelerator_is_guarded_too():
    x, z = np.ones(4, np.float32), np.zeros(4, np.float32)

    def run_on(load):
        graph = TileGraph(accelerator(load))
        graph.launch(EXAMPLES / "pto/vadd_tail.pto", x, x, z, 4)
        graph.run()

    with pytest.raises(Fault, match="device lost"):
        run_on(INJECTIONS["lost"][1])
    assert not z.any()
    run_on(on_oracle)
    assert z.tolist() == [2] * 4


def test_only_what_is_eligible_and_of_its_families_reaches_a_back_end():
    loose = SCALE.replace("det.mulf %next, %by", "arith.mulf %next, %by fastmath<contract>")
    refusals = [
        (Source(loose, "f.mlir"), accelerator(pytest.fail), "6:5: .* found fast-math flags"),
        (SOURCE, Backend("few", pytest.fail, families=("mx",)), "2:3: .* of mx, .* det.constant"),
    ]
    for source, backend, message in refusals:
        with pytest.raises(BackendFault, match=message):
            compile(source, backend)
        assert compile(source, backend, fallback=True)(*scale_arguments()) == 54
