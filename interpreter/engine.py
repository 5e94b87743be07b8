"""xDSL's interpreter, with the work of dispatch done once for each op and not at each run of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import isgeneratorfunction
from operator import itemgetter
from threading import Event
from typing import Any, NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues
from xdsl.ir import Operation, Region, SSAValue

from ..dialects import det
from ..dialects.diagnostics import Fault, ProgramError
from ..dialects.locations import position_of
from .coroutines import WALKS, Coroutine, follow, follow_suspending

Kernel = Callable[..., Any]
"""Takes an op's operands. It returns a lone result as it is, and any other number as a tuple.

One that is a generator function suspends the run at each `yield`: see `Engine.start`.
"""

Binder = Callable[[Any], Kernel]
"""Reads an op's types and properties, once, and gives its kernel."""

_TERMINATORS = (det.YieldOp, func.ReturnOp, scf.ConditionOp, scf.YieldOp)

_Fetch = Callable[[list[Any]], Sequence[Any]]


class _Step(NamedTuple):
    op: Operation
    kernel: Kernel
    operands: _Fetch
    results: int | slice
    suspends: bool


class _Plan(NamedTuple):
    arguments: slice
    steps: list[_Step]
    yielded: _Fetch
    suspends: bool


class Engine(Interpreter):
    """Runs structured, single-block regions.

    Calls, branches and ordered loops are built in. The ops of inner loops have binders, listed by
    op name; all others have `InterpreterFunctions`. Either kind raises its errors without a
    position, and the engine adds the op's. Since no function is recursive, each SSA value has one
    fixed slot, and there are no scopes.
    """

    def __init__(
        self,
        module: ModuleOp,
        binders: Mapping[str, Binder],
        functions: Iterable[InterpreterFunctions],
        cancelled: Event,
    ) -> None:
        super().__init__(module, index_bitwidth=64)
        for implementations in functions:
            self.register_implementations(implementations)
        self._binders = binders
        self._functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
        self._is_cancelled = cancelled.is_set
        self._plans: dict[Region, _Plan] = {}
        self._slots: dict[SSAValue, int] = {}
        self._values: list[Any] = []

    def prepare(self, name: str) -> func.FuncOp:
        """Plans a function and all that it calls, refusing any op that cannot run."""
        function = self._functions.get(name)
        if function is None or function.is_declaration:
            raise ProgramError(f"expected a function @{name} with a body, found none")
        self.plan(function.body)
        return function

    def reset(self, cancelled: Event) -> None:
        """Lets go of a run's values, and keeps the plans for the next."""
        self._values = [None] * len(self._values)
        self._is_cancelled = cancelled.is_set

    def run_ssacfg_region(
        self, region: Region, args: PythonValues, name: str = "unknown"
    ) -> PythonValues:
        """Returns the operands of the region's terminator."""
        if self._is_cancelled():
            raise _cancelled(region)
        arguments, steps, yielded, _ = self._plans[region]
        values = self._values
        values[arguments] = args
        for op, kernel, operands, results, _ in steps:
            try:
                values[results] = kernel(*operands(values))
            except (Fault, MemoryError) as error:
                raise _fault_at(op, error) from None
        return tuple(yielded(values))

    def start(self, region: Region, arguments: PythonValues) -> Coroutine:
        """A run of a prepared region that suspends wherever a kernel yields.

        The caller gets what the kernel yields, and the kernel what the caller sends. The run
        sees the values that are defined by now, and has slots of its own, so several runs of one
        region can take turns.
        """
        return self._with_slots(self._values.copy(), self._run_suspending(region, arguments))

    def _with_slots(self, values: list[Any], run: Coroutine) -> Coroutine:
        answer = None
        while True:
            others, self._values = self._values, values
            try:
                request = run.send(answer)
            except StopIteration as end:
                return end.value
            finally:
                self._values = others
            answer = yield request

    def _run_suspending(self, region: Region, args: PythonValues) -> Coroutine:
        if self._is_cancelled():
            raise _cancelled(region)
        arguments, steps, yielded, _ = self._plans[region]
        values = self._values
        values[arguments] = args
        for op, kernel, operands, results, suspends in steps:
            try:
                given = kernel(*operands(values))
                values[results] = (yield from given) if suspends else given
            except (Fault, MemoryError) as error:
                raise _fault_at(op, error) from None
        return tuple(yielded(values))

    def value_of(self, value: SSAValue) -> Any:
        """In the run that is going on."""
        return self._values[self._slots[value]]

    def rebind(self, value: SSAValue, held: Any) -> None:
        self._values[self._slots[value]] = held

    def plan(self, region: Region) -> None:
        """Prepares a region that is not a function of the module."""
        if region in self._plans or (block := region.first_block) is None:
            return
        arguments = self._define(block.args)
        steps = [self._step(op) for op in block.ops if not isinstance(op, _TERMINATORS)]
        yielded = self._fetch(block.last_op.operands if block.last_op else ())
        self._plans[region] = _Plan(arguments, steps, yielded, any(s.suspends for s in steps))

    def _step(self, op: Operation) -> _Step:
        default = self._bind_walk if op.name in WALKS else self._bind_implementation
        try:
            kernel = self._binders.get(op.name, default)(op)
        except ProgramError as error:
            error.position = error.position or position_of(op)
            raise
        for region in op.regions:
            self.plan(region)
        slots = self._define(op.results)
        results = slots.start if len(op.results) == 1 else slots
        return _Step(op, kernel, self._fetch(op.operands), results, isgeneratorfunction(kernel))

    def _bind_walk(self, op: Operation) -> Kernel:
        holder = self.prepare(op.callee.string_value()) if isinstance(op, func.CallOp) else op
        walk, regions, is_lone = WALKS[op.name], holder.regions, len(op.results) == 1
        for region in regions:
            self.plan(region)

        def kernel(*operands: Any) -> Any:
            results = follow(walk(regions, operands), self.run_ssacfg_region)
            return results[0] if is_lone else results

        def suspending(*operands: Any) -> Any:
            results = yield from follow_suspending(walk(regions, operands), self._run_suspending)
            return results[0] if is_lone else results

        suspends = any(self._plans[region].suspends for region in regions if region.first_block)
        return suspending if suspends else kernel

    def _bind_implementation(self, op: Operation) -> Kernel:
        # xDSL's own dispatch would wrap each fault in a print of the whole module.
        registered = self._impls._impl_dict  # pyright: ignore[reportPrivateUsage]
        if type(op) not in registered:
            raise ProgramError(f"expected an op that can run, found {op.name}")
        functions, implementation = registered[type(op)]
        if len(op.results) == 1:
            return lambda *operands: implementation(functions, self, op, operands).values[0]
        return lambda *operands: implementation(functions, self, op, operands).values

    def _define(self, values: Sequence[SSAValue]) -> slice:
        start = len(self._values)
        self._slots.update((value, slot) for slot, value in enumerate(values, start))
        self._values += [None] * len(values)
        return slice(start, len(self._values))

    def _fetch(self, values: Sequence[SSAValue]) -> _Fetch:
        slots = [self._slots[value] for value in values]
        if len(slots) > 1:
            return itemgetter(*slots)
        # Given one index, itemgetter would return the item and not a sequence.
        return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def _cancelled(region: Region) -> Fault:
    return Fault("cancelled", "the run was cancelled", position_of(region.parent))


def _fault_at(op: Operation, error: Fault | MemoryError) -> Fault:
    if isinstance(error, MemoryError):
        error = Fault("memory", f"expected enough memory for {op.name}, found too little")
    error.position = error.position or position_of(op)
    return error
