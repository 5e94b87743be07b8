"""Refuses a program whose vectors could overflow the stack."""

from collections.abc import Iterable
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation

from ..dialects import det
from ..dialects.diagnostics import ProgramError
from ..dialects.locations import position_of
from ..dialects.walks import ops_in
from .cuts import Part, find_cuts
from .emitter import captures_of
from .lifetimes import last_uses

_MOST_BYTES = 1 << 20
"""Far below a thread's stack, since LLVM may keep more alive than the program's order does."""


def expect_vectors_to_fit(module: ModuleOp, entry: FuncOp) -> None:
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp)}
    cuts = find_cuts(module)

    @cache
    def of_function(function: FuncOp) -> int:
        return _in_slots(function) + of_block(function.body.block)

    def of_block(block: Block) -> int:
        most = alive = _bytes(block.arg_types)
        for op, dying in last_uses(block, det.lanes_of):
            inner = [of_block(each) for region in op.regions for each in region.blocks]
            if isinstance(op, CallOp):
                inner.append(of_function(functions[op.callee.string_value()]))
            alive += _bytes(op.result_types)
            most = max(most, alive + max(inner, default=0))
            alive -= _bytes(value.type for value in dying)
        return most + max(map(_in_own_frame, cuts.get(block, ())), default=0)

    if (needed := of_function(entry)) > _MOST_BYTES:
        message = f"expected at most {_MOST_BYTES} bytes of vectors at once, found {needed}"
        raise ProgramError(message, position_of(entry))


def _in_slots(*roots: Operation) -> int:
    return sum(map(_bytes, {_passed_in_memory(op) for root in roots for op in ops_in(root)}))


def _in_own_frame(part: Part) -> int:
    """A part of a long block has slots of its own, and copies of what it is passed."""
    _, passed = captures_of(*part)
    return _in_slots(*part) + _bytes(value.type for value in passed)


def _passed_in_memory(op: Operation) -> tuple[Attribute, ...]:
    """The ops that pass the same types share one slot."""
    if isinstance(op, det.AccessOp):
        return (op.value_type,)
    if isinstance(op, det.ParallelOp) and op.work is not None:
        return tuple(value.type for value in det.values_taken_by(op))
    return tuple(op.result_types) if isinstance(op, CallOp) else ()


def _bytes(types: Iterable[Attribute]) -> int:
    return sum(lanes * det.element_bytes(each) for each in types if (lanes := det.lanes_of(each)))
