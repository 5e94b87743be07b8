"""Copies a loop body so that many iterations run at once: across lanes, and unrolled in rows."""

from collections.abc import Sequence
from enum import Flag, auto
from itertools import groupby

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from ..dialects import det
from .builder import Builder
from .value import Value


class Varies(Flag):
    NOT = 0
    BY_LANE = auto()
    BY_ROW = auto()


_WHOLLY = Varies.BY_LANE | Varies.BY_ROW


class Variance:
    """Which of a loop's values depend on its lane variable, and which on its row variable."""

    def __init__(self, body: Block, lane: BlockArgument, row: BlockArgument | None) -> None:
        self._of: dict[SSAValue, Varies] = {lane: Varies.BY_LANE}
        if row is not None:
            self._of[row] = Varies.BY_ROW
        self._visit(body)

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, det.ForOp):
                self._visit_loop(op)
                continue
            for inner in (inner for region in op.regions for inner in region.blocks):
                self._visit(inner)
            varies = _WHOLLY if op.regions else self.of(*op.operands)
            self._of.update(dict.fromkeys(op.results, varies))

    def _visit_loop(self, loop: det.ForOp) -> None:
        """A carried value varies wholly or, like a counter, not at all."""
        body = loop.body.block
        assert body.last_op is not None
        sources = list(zip(loop.initial, body.last_op.operands, strict=True))
        while True:
            for carried, result, pair in zip(body.args[1:], loop.results, sources, strict=True):
                varies = self.of(carried, *pair) is not Varies.NOT
                self._of[carried] = self._of[result] = _WHOLLY if varies else Varies.NOT
            self._visit(body)
            pairs = zip(body.args[1:], body.last_op.operands, strict=True)
            if all(self.of(following) in self.of(carried) for carried, following in pairs):
                return

    def of(self, *values: SSAValue) -> Varies:
        varies = Varies.NOT
        for value in values:
            varies |= self._of.get(value, Varies.NOT)
        return varies

    def by_lane(self, *values: SSAValue) -> bool:
        return Varies.BY_LANE in self.of(*values)


class Widener:
    """A value that varies by lane gets `lanes` copies end to end, so small vectors widen too.

    Its accesses must step by one element from lane to lane.
    """

    def __init__(self, b: Builder, variance: Variance, lanes: int, rows: int) -> None:
        self._b, self._variance, self._lanes, self._rows = b, variance, lanes, rows
        self._copies: dict[tuple[SSAValue, int], Value] = {}
        self._first_lanes: dict[tuple[SSAValue, int], Value] = {}

    def bind(self, variable: SSAValue, first: Value) -> None:
        """Lets a loop variable count up from `first`, by lane or by row, or else be just that."""
        if self._variance.by_lane(variable):
            steps = self._b.constant(range(self._lanes), det.with_lanes(det.index, self._lanes))
            self._first_lanes[variable, 0], self._copies[variable, 0] = first, first + steps
        else:
            for row in self._rows_of(variable):
                self._copies[variable, row] = first + row

    def copy_block(self, block: Block) -> list[Value]:
        """Gives the copies of what the block yields."""
        *ops, terminator = block.ops
        for has_regions, group in groupby(ops, key=lambda op: bool(op.regions)):
            run = list(group)
            # One row's ops stay together, which keeps few values alive.
            for row in range(1 if has_regions else self._rows):
                for op in run:
                    self._b.location = op.location
                    if has_regions:
                        self._copy_region_op(op)
                    elif row in self._rows_of(*op.operands):
                        self._copy(op, row)
        owner = block.parent_op()
        return self._copies_for(terminator.operands, owner.results if owner else ())

    def _rows_of(self, *values: SSAValue) -> range:
        return range(self._rows if Varies.BY_ROW in self._variance.of(*values) else 1)

    def _key(self, value: SSAValue, row: int) -> tuple[SSAValue, int]:
        return value, row if row in self._rows_of(value) else 0

    def _get(self, value: SSAValue, row: int) -> Value:
        return self._copies.get(self._key(value, row)) or Value(self._b, value)

    def _first_lane(self, value: SSAValue, row: int) -> Value:
        return self._first_lanes.get(self._key(value, row)) or self._get(value, row)

    def _wide(self, value: SSAValue, row: int) -> Value:
        copy = self._get(value, row)
        if self._variance.by_lane(value) or copy.lanes is None:
            return copy.spread(self._lanes)
        wide_type = det.with_lanes(copy.element, copy.lanes * self._lanes)
        if isinstance(constant := copy.ssa.owner, det.ConstantOp) and len(constant.patterns()) == 1:
            return self._b.pure(det.ConstantOp, [], wide_type, data=constant.data)
        word = IntegerType(det.BITS[copy.element] * copy.lanes)
        if word in det.BITS and copy.element != det.index and det.BITS[copy.element] > 1:
            return copy.bitcast(word).spread(self._lanes).bitcast(wide_type)
        return copy.shuffle([*range(copy.lanes)] * self._lanes)

    def _copies_for(self, values: Sequence[SSAValue], targets: Sequence[SSAValue]) -> list[Value]:
        """As many of each value as the result or carried value that it becomes."""
        return [
            self._wide(value, row) if self._variance.by_lane(target) else self._get(value, row)
            for row in range(self._rows)
            for value, target in zip(values, targets, strict=True)
            if row in self._rows_of(target)
        ]

    def _bind_all_rows(self, values: Sequence[SSAValue], copies: Sequence[Value]) -> None:
        rows = range(self._rows)
        keys = [(value, row) for row in rows for value in values if row in self._rows_of(value)]
        self._copies.update(zip(keys, copies, strict=True))

    def _copy(self, op: Operation, row: int) -> None:
        b, result_types = self._b, op.result_types
        if not self._variance.by_lane(*op.operands):
            operands = [self._get(operand, row) for operand in op.operands]
        else:
            place = 1 + len(op.indices) if isinstance(op, det.AccessOp) else 0
            operands = [self._first_lane(operand, row) for operand in op.operands[:place]]
            operands += [self._wide(operand, row) for operand in op.operands[place:]]
            result_types = [
                det.with_lanes(det.element_of(each), (det.lanes_of(each) or 1) * self._lanes)
                for each in result_types
            ]
            if is_index_step(op):
                firsts = [self._first_lane(operand, row) for operand in op.operands]
                if all(first.lanes is None for first in firsts):
                    first = b.arithmetic(op.name.removeprefix("det."), *firsts)
                    self._first_lanes[op.results[0], row] = first
        copies = b.emit(type(op), operands, result_types, (), **op.properties)
        self._copies.update(zip(((result, row) for result in op.results), copies, strict=True))

    def _copy_region_op(self, op: Operation) -> None:
        first = self._get(op.operands[0], 0)
        if isinstance(op, det.ForOp):
            variable, *carried = op.body.block.args

            def iterate(position: Value, *copies: Value) -> list[Value]:
                self._copies[variable, 0] = position
                self._bind_all_rows(carried, copies)
                return self.copy_block(op.body.block)

            initial = self._copies_for(op.initial, carried)
            results = self._b.fold(first, initial, iterate, unroll=op.unroll is not None)
        else:
            assert isinstance(op, scf.IfOp)
            results = self._b.branch(
                first,
                lambda: self.copy_block(op.true_region.block),
                lambda: self.copy_block(op.false_region.block) if op.false_region.blocks else None,
            )
        self._bind_all_rows(op.results, results)


def is_index_step(op: Operation) -> bool:
    """Whether the op adds to or subtracts from an index."""
    return op.name in ("det.addi", "det.subi") and op.result_types[0] == det.index
