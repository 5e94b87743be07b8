"""Vectorization of innermost parallel loops."""

from collections.abc import Iterable, Sequence

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ..dialects import det
from ..dialects.walks import ops_in
from .builder import Builder, replace
from .dependence import Dependence, is_inside
from .indexing import Indexing
from .machine_pass import MachinePass
from .value import Value
from .widening import Variance, Varies, Widener, is_index_step

_MAX_TILE_ROWS = 16
_MAX_TILE_LANES = 64
_MAX_INNER_LANES = det.MAX_LANES // _MAX_TILE_LANES


class DetVectorizeLoops(MachinePass):
    """Runs the iterations of an innermost parallel loop in the lanes of vectors.

    The last variable goes across the lanes, through any ordered loops and uniform branches in
    the body. A small constant grid becomes a register tile: one vector wide, with the variable
    before the last unrolled. Otherwise a scalar loop takes what is left over, from the first
    vector that would leave a buffer, so the first fault stays the same. Independence must be
    provable, and accesses must step by one element or stand still.
    """

    name = "det-vectorize-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dependence, vector_bits = Dependence(op), self.machine.vector_bits
        for loop in ops_in(op, det.ParallelOp):
            if _make_register_tile(loop, dependence) or _strip_mine(loop, dependence, vector_bits):
                replace(loop, [])


def _make_register_tile(loop: det.ParallelOp, dependence: Dependence) -> bool:
    *others, lane = loop.body.block.args
    *rows, lanes = (det.constant_integer(count) or 0 for count in loop.counts)
    row, row_count = (others[0], rows[0]) if others else (None, 1)
    if len(others) > 1 or not (1 < lanes <= _MAX_TILE_LANES and 0 < row_count <= _MAX_TILE_ROWS):
        return False
    variance = Variance(loop.body.block, lane, row)
    if _unproved_accesses(loop, variance) != []:
        return False
    if not dependence.is_independent([loop], loop.body.block.args):
        return False
    b = Builder(loop)
    widener = Widener(b, variance, lanes, row_count)
    for variable in loop.body.block.args:
        widener.bind(variable, b.index(0))
    widener.copy_block(loop.body.block)
    return True


def _strip_mine(loop: det.ParallelOp, dependence: Dependence, vector_bits: int) -> bool:
    body = loop.body.block
    *outer, lane = body.args
    variance = Variance(body, lane, None)
    unproved = _unproved_accesses(loop, variance)
    if unproved is None or not dependence.is_independent([loop], [lane]):
        return False
    index_steps = _slice((access.indices[-1] for access in unproved), loop)
    if not all(_is_computable_outside(value, loop) for value in index_steps):
        return False
    accesses = [op for op in body.walk() if isinstance(op, det.AccessOp)]
    sizes = [det.element_bytes(op.value_type) for op in accesses if variance.by_lane(*op.operands)]
    if not sizes:
        return False
    lanes = vector_bits // (8 * min(sizes))

    b = Builder(loop)
    *outer_counts, count = b.wrap(loop.counts)
    with b.parallel(*outer_counts) as positions:
        at_start = dict[SSAValue, Value](zip(body.args, [*positions, b.index(0)], strict=True))
        _evaluate(b, index_steps, at_start)
        safe = count
        for access in unproved:
            first = at_start[access.indices[-1]]
            size = b.dim(Value(b, access.buffer), len(access.indices) - 1)
            safe = (first < 0).select(0, safe.min(size - first))
        vectors = safe.max(0) // lanes
        with b.parallel(vectors) as (vector,):
            widener = Widener(b, variance, lanes, rows=1)
            for variable, first in zip(body.args, [*positions, vector * lanes], strict=True):
                widener.bind(variable, first)
            widener.copy_block(body)
        b.location = loop.location
        done = vectors * lanes
        left = count - done if unproved else (count - done).min(lanes)
        with b.parallel(left) as (position,):
            for variable, value in zip([*outer, lane], [*positions, done + position], strict=True):
                variable.replace_all_uses_with(value.ssa)
            for op in list(body.ops)[:-1]:
                op.detach()
                b.place(op)
    return True


def _unproved_accesses(loop: det.ParallelOp, variance: Variance) -> list[det.AccessOp] | None:
    """The accesses that may leave their buffer in some lanes only; `None` if it cannot widen."""
    indexing, lane = Indexing(), loop.body.block.args[-1]
    unproved: list[det.AccessOp] = []
    ops = list(loop.body.walk())
    for op in ops:
        values = (*op.operands, *op.results)
        if isinstance(op, det.ForOp | scf.IfOp):
            widens = variance.of(op.operands[0]) is Varies.NOT and all(map(_widens, op.results))
        elif isinstance(op, det.YieldOp | scf.YieldOp):
            widens = True
        elif isinstance(op, det.AccessOp):
            widens = not is_inside(op.buffer, [loop]) and _is_regular(op, variance, lane, indexing)
            if widens and variance.by_lane(*op.indices) and indexing.may_fault(op):
                unproved += [] if indexing.in_bounds(op, len(op.indices) - 1) else [op]
        elif isinstance(op, det.AssertOp) and variance.of(*values) is not Varies.NOT:
            # Its lanes cannot overtake another fault if there is no other.
            alone = not any(indexing.may_fault(other) for other in ops if other is not op)
            widens = alone and not op.values and _widens(op.condition)
        elif not isinstance(op, det.DetOp) or op.TOUCHES_MEMORY:
            widens = False
        elif variance.of(*values) is Varies.NOT:
            widens = True
        else:
            is_lanewise = isinstance(
                op, det.LanewiseOp | det.PairDotOp | det.QuadDotOp | det.LookupOp
            )
            widens = is_lanewise and not op.may_fault() and all(map(_widens, values))
        if not widens:
            return None
    return unproved


def _widens(value: SSAValue) -> bool:
    return det.is_lane_type(value.type) and (det.lanes_of(value.type) or 1) <= _MAX_INNER_LANES


def _is_regular(
    access: det.AccessOp, variance: Variance, lane: BlockArgument, indexing: Indexing
) -> bool:
    """Whether the access stands still or steps by one element, and no row faults alone."""
    for dim, index in enumerate(access.indices):
        by_row = Varies.BY_ROW in variance.of(index)
        if by_row and not access.clip and not indexing.in_bounds(access, dim):
            return False
    if not variance.by_lane(*access.indices):
        return isinstance(access, det.LoadOp)
    *leading, last = access.indices
    is_scalar = det.lanes_of(access.value_type) is None
    return is_scalar and not variance.by_lane(*leading) and _steps_by_one(last, variance, lane)


def _steps_by_one(index: SSAValue, variance: Variance, lane: BlockArgument) -> bool:
    while isinstance(op := index.owner, Operation) and is_index_step(op):
        left, right = op.operands
        if variance.by_lane(right) and (variance.by_lane(left) or op.name == "det.subi"):
            return False
        index = right if variance.by_lane(right) else left
    return index is lane


def _slice(values: Iterable[SSAValue], loop: det.ParallelOp) -> Sequence[SSAValue]:
    """The values inside the loop that these are computed from, themselves included, in order."""
    needed = set(values)
    for op in loop.body.walk(reverse=True):
        if needed.intersection(op.results):
            needed.update(op.operands)
    inner_arguments = [each for each in needed if isinstance(each, BlockArgument)]
    results = [result for op in loop.body.walk() for result in op.results if result in needed]
    return [each for each in (*inner_arguments, *results) if is_inside(each, [loop])]


def _is_computable_outside(value: SSAValue, loop: det.ParallelOp) -> bool:
    return value.owner is loop.body.block or (
        isinstance(op := value.owner, det.ConstantOp | det.LanewiseOp) and not op.may_fault()
    )


def _evaluate(b: Builder, values: Sequence[SSAValue], known: dict[SSAValue, Value]) -> None:
    """Adds each of these to `known`, computed again from the given values of the variables."""
    for value in values:
        if isinstance(op := value.owner, Operation):
            operands = [known.get(operand) or Value(b, operand) for operand in op.operands]
            known[value] = b.pure(type(op), operands, value.type, **op.properties)
