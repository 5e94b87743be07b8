"""Runs of one region that suspend in a kernel, and take turns."""

from threading import Event

import numpy as np
import pytest

from t81.dialects.diagnostics import Fault
from t81.dialects.source.parser import parse_module
from t81.interpreter import arith
from t81.interpreter.engine import Engine

SUM_OF_ANSWERS = """
func.func @ask(%question: index) -> index {
  %answer = arith.ori %question, %question : index
  return %answer : index
}
func.func @main(%start: index, %stop: index, %step: index) -> index {
  %total = scf.for %i = %start to %stop step %step iter_args(%sum = %start) -> (index) {
    %answer = func.call @ask(%i) : (index) -> index
    %next = arith.addi %sum, %answer : index
    scf.yield %next : index
  }
  return %total : index
}"""


def ask(question, _):
    if (answer := (yield question)) is None:
        raise Fault("value", "expected an answer, found none")
    return np.int64(answer)


def start(*bounds):
    """A run for each start and stop, in which `arith.ori` asks the caller."""
    binders = arith.BINDERS | {"arith.ori": lambda _: ask}
    engine = Engine(parse_module(SUM_OF_ANSWERS, "f"), binders, (), Event())
    body = engine.prepare("main").body
    return [engine.start(body, tuple(np.int64([*each, 1]))) for each in bounds]


def test_each_run_has_its_own_values():
    first, second = start((1, 3), (10, 12))
    assert [next(first), next(second), first.send(100), second.send(1000)] == [1, 10, 2, 11]
    for run, total in ((first, 108), (second, 1017)):
        with pytest.raises(StopIteration) as end:
            run.send(7)
        assert end.value.value == (total,)


def test_a_fault_after_resuming_has_its_position():
    (run,) = start((0, 1))
    next(run)
    with pytest.raises(Fault, match="f:3:3: error: expected an answer"):
        next(run)
