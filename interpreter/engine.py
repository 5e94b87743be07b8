"""xDSL's interpreter, with the work of dispatch done once for each op and not at each run of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from threading import Event
from typing import Any, NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues
from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import SymbolTable

from ..dialects import det
from ..dialects.diagnostics import Fault, ProgramError
from ..dialects.locations import position_of

Kernel = Callable[..., Any]
"""Takes an op's operands. It returns a lone result as it is, and any other number as a tuple."""

Binder = Callable[[Any], Kernel]
"""Reads an op's types and properties, once, and gives its kernel."""

_TERMINATORS = (det.YieldOp, func.ReturnOp, scf.ConditionOp, scf.YieldOp)

_Fetch = Callable[[list[Any]], Sequence[Any]]


class _Step(NamedTuple):
    op: Operation
    kernel: Kernel
    operands: _Fetch
    results: int | slice


class _Plan(NamedTuple):
    arguments: slice
    steps: list[_Step]
    yielded: _Fetch


class Engine(Interpreter):
    """Runs structured, single-block regions.

    The ops of inner loops have binders, listed by op name; all others have `InterpreterFunctions`.
    Either kind raises its errors without a position, and the engine adds the op's. Since no
    function is recursive, each SSA value has one fixed slot, and there are no scopes.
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
        self._is_cancelled = cancelled.is_set
        self._plans: dict[Region, _Plan] = {}
        self._slots: dict[SSAValue, int] = {}
        self._values: list[Any] = []

    def prepare(self, name: str) -> func.FuncOp:
        """Plans a function and all that it calls, refusing any op that cannot run."""
        function = SymbolTable.lookup_symbol(self.module, name)
        if not isinstance(function, func.FuncOp) or function.is_declaration:
            raise ProgramError(f"expected a function @{name} with a body, found none")
        self._plan(function.body)
        return function

    def run_ssacfg_region(
        self, region: Region, args: PythonValues, name: str = "unknown"
    ) -> PythonValues:
        """Returns the operands of the region's terminator."""
        if self._is_cancelled():
            raise Fault("cancelled", "the run was cancelled", position_of(region.parent))
        arguments, steps, yielded = self._plans[region]
        values = self._values
        values[arguments] = args
        for op, kernel, operands, results in steps:
            try:
                values[results] = kernel(*operands(values))
            except Fault as fault:
                fault.position = fault.position or position_of(op)
                raise
            except MemoryError:
                message = f"expected enough memory for {op.name}, found too little"
                raise Fault("memory", message, position_of(op)) from None
        return tuple(yielded(values))

    def _plan(self, region: Region) -> None:
        if region in self._plans or (block := region.first_block) is None:
            return
        arguments = self._define(block.args)
        steps = [self._step(op) for op in block.ops if not isinstance(op, _TERMINATORS)]
        yielded = block.last_op.operands if block.last_op else ()
        self._plans[region] = _Plan(arguments, steps, self._fetch(yielded))

    def _step(self, op: Operation) -> _Step:
        try:
            kernel = self._binders.get(op.name, self._bind_implementation)(op)
            if isinstance(op, func.CallOp):
                self.prepare(op.callee.string_value())
        except ProgramError as error:
            error.position = error.position or position_of(op)
            raise
        for region in op.regions:
            self._plan(region)
        results = self._define(op.results)
        is_lone = len(op.results) == 1
        return _Step(op, kernel, self._fetch(op.operands), results.start if is_lone else results)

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
