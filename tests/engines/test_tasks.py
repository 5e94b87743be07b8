"""Tasks: their schedule, their hangs, and what survives an await."""

import threading

import numpy as np
import pytest
from support import Faulted, agreed, fault_at, kernel_for, on_every_backend, outcome
from xdsl.context import Context
from xdsl.dialects.builtin import i64

from t81.dialects import det
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.builder import Builder
from t81.passes.det_resume_tasks import DetResumeTasks
from t81.runtime import Fault
from t81.runtime.conformance.corpus.det.tasks import RandomProgram
from t81.runtime.conformance.corpus.det.windows import RELAY, WORDS, relay


def resumed(text):
    module = parse_module(text, "test.mlir")
    DetResumeTasks().apply(Context(), module)
    return module


@pytest.mark.parametrize(
    ("needs", "signals", "order"),
    [
        ([0, -5, 1], [2, 0, 0], [0, 1, 2]),
        ([1, 1, 0], [0, 0, 1], [2, 1, 0]),
        ([1, 0, 1, 0], [2, 0, 0, 3], [1, 3, 0, 2]),
        ([1] * 149 + [0], [0, *range(149)], range(149, -1, -1)),
    ],
)
def test_tasks_take_turns_in_order(needs, signals, order):
    assert agreed(RELAY, *relay(needs, signals)).arrays[-1].tolist() == list(order)


@pytest.mark.parametrize("tasks", [0, -3])
def test_there_may_be_no_task(tasks):
    assert agreed(RELAY, *relay([1], [0], tasks)).arrays[-1].tolist() == [-1]


def test_an_await_outside_the_counters_faults():
    found = agreed(RELAY, *relay([1, 1], [0, 0], counters=1))
    assert found == fault_at(RELAY, "bounds", "det.await")


@on_every_backend
def test_a_hang_names_the_lowest_blocked_task(backend):
    with pytest.raises(Fault, match="found all blocked, first task 1 on counter 1") as caught:
        kernel_for(RELAY, backend)(*relay([1, 1, 0, 2], [3, 3, 0, 0]))
    assert (caught.value.kind, *caught.value.position[1:]) == fault_at(RELAY, "hang", "det.await")


@on_every_backend
def test_endless_turns_can_be_cancelled(backend):
    text = f"""
    func.func @main(%counters: {WORDS}) {{
      %zero = det.constant 0 : index
      %two = det.constant 2 : index
      %one = det.constant 1 : i64
      %true = det.constant 1 : i1
      det.tasks %task < %two {{
        scf.while () : () -> () {{
          %old = det.load %counters[%zero] : {WORDS}
          %new = det.addi %old, %one : i64
          det.store %new, %counters[%zero] : {WORDS}
          %answer = det.addi %new, %one : i64
          det.await %counters[%zero] >= %answer : {WORDS}
          scf.condition(%true)
        }} do {{
          scf.yield
        }}
      }}
      return
    }}"""
    kernel, counters = kernel_for(text, backend), np.zeros(1, np.int64)

    def cancel_once_running():
        while counters[0] < 100:
            pass
        kernel.cancel()

    threading.Thread(target=cancel_once_running, daemon=True).start()
    with pytest.raises(Fault, match="cancelled"):
        kernel(counters)


def barriers(rounds):
    """Between barriers, each task adds its neighbour's number of the round before to its own."""
    module = parse_module("func.func @main(%x: memref<2x?xi64>) { return }", "test.mlir")
    function = module.body.block.first_op
    b = Builder(function.body.block.last_op)
    (x,) = b.wrap(function.args)
    size, arrivals = b.dim(x, 1), b.alloc(i64, [1])
    with b.tasks(size) as task:
        own, neighbour = b.load(x, 0, task), (task + 1) % size
        for number in range(rounds):
            own += b.load(x, number % 2, neighbour)
            b.store(own, x, (number + 1) % 2, task)
            b.store(b.load(arrivals, 0) + 1, arrivals, 0)
            b.wait_until(arrivals, 0, size * (number + 1))
    return print_module(module)


def test_a_thousand_tasks_meet_at_two_hundred_barriers():
    x = np.zeros((2, 1000), np.int64)
    x[0] = expected = np.arange(1000)
    for _ in range(200):
        expected = expected + np.roll(expected, -1)
    kernel_for(barriers(200))(x)
    assert x[0].tolist() == expected.tolist()


def test_the_output_grows_linearly():
    small, medium, large = (len(list(resumed(barriers(n)).walk())) for n in (10, 20, 30))
    assert large - medium == medium - small <= 10 * 32


def test_tasks_that_never_wait_become_a_loop():
    ops = [type(op) for op in resumed(barriers(0)).walk() if op.regions]
    assert ops[2:] == [det.ForOp]


@pytest.mark.parametrize("seed", range(2, 5))
def test_random_programs(seed):
    text, memory, digest = RandomProgram(seed).text, np.arange(16), np.zeros(1, np.int64)
    after_pass = print_module(resumed(text))
    for tasks in (1, 2, 5):
        found = agreed(text, tasks, -1, memory, digest, backends=["cpu"])
        assert not isinstance(found, Faulted)
        again = outcome(kernel_for(after_pass, "oracle"), tasks, -1, memory, digest)
        assert [each.tolist() for each in again.arrays] == [each.tolist() for each in found.arrays]
        agreed(text, tasks, seed % tasks, memory, digest, backends=["cpu"])
