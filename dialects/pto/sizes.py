"""How long a kernel takes its arrays to be, as formulas in its scalar arguments."""

from collections.abc import Iterator
from contextlib import suppress

from xdsl.ir import BlockArgument, Operation, SSAValue

from ..formulas import MAX_DEPTH, OPERATORS, Formula, names_in
from .constants import constant_of
from .dataflow import parameters_behind
from .ops import PTOOp
from .program import Program, pto_ops

_CASTS = ("arith.index_cast", "arith.extsi", "arith.extui", "arith.trunci")


class _Unknown(Exception):
    pass


def array_lengths(program: Program) -> dict[int, Formula]:
    """For each pointer argument whose views, or else whose scalar accesses, all have formulas."""
    names = list(program.parameters)
    views, scalars = (
        {number: list[Formula | None]() for number in range(len(names))} for _ in range(2)
    )
    for op in (op for function in program.functions for op in pto_ops(function)):
        if op.mnemonic in ("make_tensor_view", "load", "store"):
            try:
                end = _sum([_start(op.roles["ptr"], names), *_reaches(op, names), 1])
            except _Unknown:
                end = None
            behind = parameters_behind(op.roles["ptr"])
            for number in range(len(names)) if behind is None else behind:
                (views if op.family == "view" else scalars)[number].append(end)
    lengths: dict[int, Formula] = {}
    for number in range(len(names)):
        ends = (
            [*views[number], *filter(None, scalars[number])] if views[number] else scalars[number]
        )
        if None not in ends:
            lengths[number] = ("maxsi", 0, *filter(None, dict.fromkeys(ends)))
    return lengths


def view_extents(program: Program) -> set[str]:
    """The scalar arguments that the sizes and strides of views are made of."""
    names, found = list(program.parameters), set[str]()
    for op in (op for function in program.functions for op in pto_ops(function)):
        if op.mnemonic == "make_tensor_view":
            with suppress(_Unknown):
                found |= names_in(_sum([*_reaches(op, names)]))
    return found


def _sum(terms: list[Formula]) -> Formula:
    return ("addi", *terms)


def _reaches(op: PTOOp, names: list[str]) -> Iterator[Formula]:
    if "offset" in op.roles:
        yield _formula(op.roles["offset"], names)
    for size, stride in zip(op.group("shape"), op.group("strides"), strict=True):
        yield "muli", ("subi", _formula(size, names), 1), _formula(stride, names)


def _start(pointer: SSAValue, names: list[str]) -> Formula:
    offsets: list[Formula] = [0]
    while isinstance(op := pointer.owner, PTOOp) and op.mnemonic == "addptr":
        pointer = op.roles["ptr"]
        offsets.append(_formula(op.roles["offset"], names))
    if not _is_parameter(pointer):
        raise _Unknown
    return _sum(offsets)


def _is_parameter(value: SSAValue) -> bool:
    holder = value.block.parent_op() if isinstance(value, BlockArgument) else None
    return holder is not None and holder.name == "func.func"


def _formula(value: SSAValue, names: list[str], depth: int = 0) -> Formula:
    if (number := constant_of(value)) is not None:
        return number
    if isinstance(value, BlockArgument) and _is_parameter(value):
        return names[value.index]
    if not isinstance(op := value.owner, Operation) or depth > MAX_DEPTH:
        raise _Unknown
    mnemonic = op.name.removeprefix("arith.")
    if op.name not in _CASTS and mnemonic not in OPERATORS:
        raise _Unknown
    operands = [_formula(operand, names, depth + 1) for operand in op.operands]
    return operands[0] if op.name in _CASTS else (mnemonic, *operands)
