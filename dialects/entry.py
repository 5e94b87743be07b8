"""Which function of a module runs, and whether it can."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation

from . import det
from .diagnostics import ProgramError
from .locations import position_of
from .storage import is_stored, part_types
from .walks import ops_in

MAX_CALL_DEPTH = 32
MAX_PARAMETERS = 1024

_DIALECTS = ("det", "mx", "ace", "trit", "arith")
_REGISTER_TYPES = ("ace.tile", "ace.bsr")
_UPSTREAM_OPS = (
    *("func.call", "func.return"),
    *("scf.for", "scf.if", "scf.while", "scf.condition", "scf.yield"),
)


def holds_pto(module: ModuleOp) -> bool:
    """Whether it is a PTO program, whose entry `pto.program` finds."""
    return any(
        name.startswith("pto.")
        for op in module.walk()
        for name in (op.name, *op.attributes, *(each.name for each in _argument_types(op)))
    )


def _argument_types(op: Operation) -> Sequence[Attribute]:
    return op.function_type.inputs.data if isinstance(op, FuncOp) else ()


def find_entry(module: ModuleOp, name: str | None) -> FuncOp:
    """The function of that name; by default `main`, or else the only public one."""
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
    public = [
        each
        for each, op in functions.items()
        if op.sym_visibility is None or op.sym_visibility.data == "public"
    ]
    if name is None:
        name = public[0] if len(public) == 1 and "main" not in functions else "main"
    if name not in functions:
        found = ", ".join(f"@{each}" for each in functions) or "no function"
        message = f"expected a function @{name} to run, found {found}"
        raise ProgramError(message, position_of(module.body.block.first_op))
    return functions[name]


def keep_only_reachable(module: ModuleOp, entry: FuncOp) -> None:
    """Removes what `entry` never calls, and refuses what no back end can run."""
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
    callees: dict[FuncOp, set[FuncOp]] = {}
    pending = [entry]
    while pending:
        if (function := pending.pop()) not in callees:
            _check_runnable(function)
            calls = ops_in(function, CallOp)
            callees[function] = {functions[call.callee.string_value()] for call in calls}
            pending += callees[function]
    _check_depth(callees)
    for op in list(module.ops):
        if op not in callees:
            op.detach()
            op.erase(safe_erase=False)


def _check_depth(callees: dict[FuncOp, set[FuncOp]]) -> None:
    depths: dict[FuncOp, int] = {}
    try:
        for function in TopologicalSorter(callees).static_order():
            depths[function] = 1 + max((depths[each] for each in callees[function]), default=0)
            if depths[function] > MAX_CALL_DEPTH:
                _refuse(function, f"calls at most {MAX_CALL_DEPTH} deep", "deeper ones")
    except CycleError as error:
        function: FuncOp = error.args[1][0]
        _refuse(function, "no recursion", f"that @{function.sym_name.data} calls itself")


def _check_runnable(function: FuncOp) -> None:
    if not function.body.blocks:
        _refuse(function, "a function with a body", f"a declaration of @{function.sym_name.data}")
    if (count := len(function.args) + len(function.function_type.outputs)) > MAX_PARAMETERS:
        _refuse(function, f"at most {MAX_PARAMETERS} arguments and results", count)
    for op in ops_in(function):
        if op.dialect_name() in ("linalg", "tensor"):
            _refuse(op, "an op that can run", f"'{op.name}'; see the pass convert-linalg-to-mx")
        if (
            op is not function
            and op.dialect_name() not in _DIALECTS
            and op.name not in _UPSTREAM_OPS
        ):
            _refuse(
                op, f"an op of {', '.join(_DIALECTS)} or {', '.join(_UPSTREAM_OPS)}", f"'{op.name}'"
            )
        blocks = [block for region in op.regions for block in region.blocks]
        if len(blocks) > len(op.regions):
            _refuse(op, "one block in each region", "several")
        if isinstance(op, FuncOp):
            for each in (*op.function_type.inputs, *op.function_type.outputs):
                if each.name in _REGISTER_TYPES:
                    _refuse(op, "tiles and block scales to stay within a function", each)
        for value in (*op.results, *(argument for block in blocks for argument in block.args)):
            if not _can_hold(value.type) and value.type.name not in _REGISTER_TYPES:
                _refuse(op, "a scalar, 1-D vector, row-major memref or tensor", value.type)


def _can_hold(value_type: Attribute) -> bool:
    if is_stored(value_type):
        return all(det.is_buffer_type(part) for part in part_types(value_type))
    return det.is_lane_type(value_type) or det.is_buffer_type(value_type)


def _refuse(op: Operation, expected: str, found: object) -> None:
    raise ProgramError(f"expected {expected}, found {found}", position_of(op))
