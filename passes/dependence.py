"""Proofs that buffers are distinct and that the iterations of a loop are independent."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Literal

from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ..dialects import det
from ..dialects.walks import ops_in
from .indexing import Indexing, lanes_along
from .polynomials import Polynomial

ARGUMENTS_MAY_OVERLAP = "det.arguments_may_overlap"
"""Without this attribute, whoever launches a function vouches that its buffers do not overlap."""

_MAX_BYTES = 1 << 62

_Origin = Literal["constant", "distinct", "shared argument", "unknown"]


def is_inside(value: SSAValue, loops: Sequence[Operation]) -> bool:
    return any(loop.is_ancestor(value.owner) for loop in loops)


class Dependence:
    def __init__(self, module: ModuleOp) -> None:
        self._called = {op.callee.string_value() for op in ops_in(module, CallOp)}
        # It is asked about every pair of a loop's buffers.
        self._origin, self._span = cache(self._find_origin), cache(_span_in_root)

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        """Whether a write through one buffer can show through the other."""
        (root, origin), (other_root, other) = self._origin(first), self._origin(second)
        if root is other_root:
            span, other_span = self._span(first), self._span(second)
            return span.start < other_span.stop and other_span.start < span.stop
        if origin == "constant" or other == "constant":
            return False
        return "unknown" in (origin, other) or origin == other == "shared argument"

    def _find_origin(self, buffer: SSAValue) -> tuple[SSAValue, _Origin]:
        root = det.root_of(buffer)
        if isinstance(root.owner, det.OpenOp | det.KeepOp):
            return root, "constant"
        function = root.block.parent_op() if isinstance(root, BlockArgument) else None
        if isinstance(function, det.LaunchOp):
            return root, "distinct"
        if isinstance(function, FuncOp):
            is_marked = ARGUMENTS_MAY_OVERLAP in function.attributes
            is_called = function.sym_name.data in self._called
            return root, "shared argument" if is_marked or is_called else "distinct"
        return root, "distinct" if isinstance(root.owner, det.MAKERS) else "unknown"

    def is_independent(
        self, loops: Sequence[det.ParallelOp], variables: Sequence[BlockArgument]
    ) -> bool:
        """Whether iterations that differ in one of `variables` touch different elements.

        The loops are taken as fused, with the first one's variables standing for all.
        """
        leading = loops[0].body.block.args
        indexing = Indexing(
            {own: leading[own.index] for loop in loops[1:] for own in loop.body.block.args}
        )
        users: defaultdict[SSAValue, list[Operation]] = defaultdict(list)
        for op in (op for loop in loops for op in ops_in(loop)):
            for operand in op.operands:
                is_buffer = isinstance(operand.type, MemRefType) and not isinstance(op, det.DimOp)
                if is_buffer and not is_inside(det.root_of(operand), loops):
                    users[operand].append(op)
        for buffer, ops in users.items():
            if all(isinstance(op, det.READERS) for op in ops):
                continue
            accesses = [op for op in ops if isinstance(op, det.AccessOp)]
            if len(accesses) < len(ops) or is_inside(buffer, loops):
                return False
            if any(other is not buffer and self.may_alias(buffer, other) for other in users):
                return False
            fixed = [variable for variable in leading if variable not in variables]
            dims = range(len(accesses[0].indices))
            for variable in variables:
                if not any(
                    _separates(indexing, loops, fixed, variable, accesses, dim) for dim in dims
                ):
                    return False
        return True


def _span_in_root(buffer: SSAValue) -> range:
    """The bytes of its root that a buffer can cover."""
    start, stop, indexing = 0, _MAX_BYTES, Indexing()
    while isinstance(op := buffer.owner, det.VIEWS):
        if isinstance(op, det.WindowOp):
            # An offset past the limit might wrap around to any other.
            if (span := indexing.span(op)) is None or max(-span.start, span.stop) >= _MAX_BYTES:
                start, stop = 0, _MAX_BYTES
            else:
                start, stop = span.start + start, span.stop
        buffer = op.buffer
    return range(start, stop)


def _separates(
    indexing: Indexing,
    loops: Sequence[Operation],
    fixed: Sequence[SSAValue],
    variable: SSAValue,
    accesses: Sequence[det.AccessOp],
    dim: int,
) -> bool:
    """Whether each value of the variable has its own stretch of this dimension.

    Every index must be the same base + stride × variable, plus offsets that span under a stride.
    """
    bases: set[Polynomial] = set()
    offsets: list[int] = []
    places = dict.fromkeys((each.indices[dim], lanes_along(each, dim)) for each in accesses)
    for value, lanes in places:
        index = indexing.polynomial(value)
        base = Polynomial(
            {
                monomial: factor
                for monomial, factor in index.terms.items()
                if monomial == (variable,)
                or (monomial and _is_invariant(Polynomial({monomial: 1}), loops, fixed))
            }
        )
        if (extent := indexing.extent(index - base)) is None:
            return False
        bases.add(base)
        offsets += [extent[0], extent[1] + lanes - 1]
    stride = abs(next(iter(bases)).terms.get((variable,), 0))
    return len(bases) == 1 and max(offsets) - min(offsets) < stride


def _is_invariant(term: Polynomial, loops: Sequence[Operation], fixed: Sequence[SSAValue]) -> bool:
    return all(value in fixed or not is_inside(value, loops) for value in term.values())
