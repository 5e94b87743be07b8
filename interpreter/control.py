"""Calls, branches, loops and assertions."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func, scf
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls

from ..dialects import det
from ..dialects.diagnostics import Fault, fill_message
from .lanewise import as_signed
from .races import RaceDetector


@register_impls
@dataclass
class ControlFunctions(InterpreterFunctions):
    races: RaceDetector

    @impl(func.CallOp)
    def run_call(self, engine: Interpreter, op: func.CallOp, args: PythonValues) -> PythonValues:
        (body,) = engine.get_op_for_symbol(op.callee).regions
        return engine.run_ssacfg_region(body, args)

    @impl(scf.IfOp)
    def run_if(self, engine: Interpreter, op: scf.IfOp, args: PythonValues) -> PythonValues:
        region = op.true_region if args[0] else op.false_region
        return engine.run_ssacfg_region(region, ()) if region.first_block else ()

    @impl(scf.WhileOp)
    def run_while(self, engine: Interpreter, op: scf.WhileOp, args: PythonValues) -> PythonValues:
        while True:
            goes_on, *passed = engine.run_ssacfg_region(op.before_region, args)
            if not goes_on:
                return tuple(passed)
            args = engine.run_ssacfg_region(op.after_region, tuple(passed))

    @impl(scf.ForOp)
    def run_scf_for(self, engine: Interpreter, op: scf.ForOp, args: PythonValues) -> PythonValues:
        lower, upper, step = (int(as_signed(bound)) for bound in args[:3])
        if step <= 0:
            raise Fault("value", f"expected a positive step, found {step}")
        body, integer, carried = op.body, args[0].dtype.type, args[3:]
        for variable in range(lower, upper, step):
            carried = engine.run_ssacfg_region(body, (integer(variable), *carried))
        return carried

    @impl(det.ForOp)
    def run_for(self, engine: Interpreter, op: det.ForOp, args: PythonValues) -> PythonValues:
        body, count, carried = op.body, args[0], args[1:]
        for variable in range(count):
            carried = engine.run_ssacfg_region(body, (np.int64(variable), *carried))
        return carried

    @impl(det.ParallelOp)
    def run_parallel(
        self, engine: Interpreter, op: det.ParallelOp, args: PythonValues
    ) -> PythonValues:
        body, counts = op.body, [int(count) for count in args[: len(op.counts)]]
        for point in self.races.iterations(op, counts):
            engine.run_ssacfg_region(body, tuple(map(np.int64, point)))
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
