"""Parallel loops, tasks, keeps and assertions."""

from dataclasses import dataclass

import numpy as np
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls

from ..dialects import det
from ..dialects.diagnostics import Fault, fill_message
from .engine import Engine
from .races import RaceDetector
from .tasks import take_turns


@register_impls
@dataclass
class ControlFunctions(InterpreterFunctions):
    races: RaceDetector

    @impl(det.ParallelOp)
    def run_parallel(
        self, engine: Interpreter, op: det.ParallelOp, args: PythonValues
    ) -> PythonValues:
        body, counts = op.body, [int(count) for count in args[: len(op.counts)]]
        for point in self.races.iterations(op, counts):
            engine.run_ssacfg_region(body, tuple(map(np.int64, point)))
        return ()

    @impl(det.TasksOp)
    def run_tasks(self, engine: Interpreter, op: det.TasksOp, args: PythonValues) -> PythonValues:
        assert isinstance(engine, Engine)
        take_turns(engine.start(op.body, (np.int64(task),)) for task in range(args[0]))
        return ()

    @impl(det.KeepOp)
    def run_keep(self, engine: Interpreter, op: det.KeepOp, args: PythonValues) -> PythonValues:
        return engine.run_ssacfg_region(op.body, ())

    @impl(det.AssertOp)
    def run_assert(self, _: Interpreter, op: det.AssertOp, args: PythonValues) -> PythonValues:
        condition, *values = args
        if not condition.all():
            raise Fault(op.kind.data, fill_message(op.message.data, values))
        return ()
