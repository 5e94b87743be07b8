"""Builds `det` at one place in a block, folding and sharing ops as it goes."""

import operator
from collections import ChainMap
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager

from xdsl.dialects import scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntAttr, MemRefType, StringAttr, UnitAttr, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ..dialects import det
from ..dialects.storage import memref_of, part_types, shape_of
from .value import Operand, Value

Index = Value | int

_INDEX_FOLDS: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "minsi": min,
    "maxsi": max,
    "divui": lambda a, b: a % 2**64 // (b % 2**64),
    "remui": lambda a, b: a % 2**64 % (b % 2**64),
}
_COMPARE_FOLDS = {"eq": operator.eq, "sle": operator.le, "sgt": operator.gt}
_RIGHT_IDENTITIES = {"addi": 0, "subi": 0, "muli": 1, "divui": 1, "shli": 0, "shrui": 0, "shrsi": 0}


class Builder:
    """Inserts before `anchor`. Every new op takes its location, so errors name the source line."""

    def __init__(self, anchor: Operation) -> None:
        self.location = anchor.location
        self._point: Operation | Block = anchor
        self._shared: ChainMap[Hashable, SSAValue] = ChainMap()

    def wrap(self, values: Sequence[SSAValue]) -> list[Value]:
        return [Value(self, value) for value in values]

    def adopt(self, values: Sequence[Value]) -> list[Value]:
        """Another builder's values, whose operators then insert here."""
        return self.wrap([value.ssa for value in values])

    def place(self, op: Operation) -> list[Value]:
        """Inserts an op as it is."""
        if isinstance(point := self._point, Block):
            point.add_op(op)
        else:
            assert point.parent is not None
            point.parent.insert_op_before(op, point)
        return self.wrap(op.results)

    def emit(
        self,
        op_type: type[Operation],
        operands: Sequence[Value],
        result_types: Sequence[Attribute] = (),
        blocks: Sequence[Block] = (),
        **properties: Attribute,
    ) -> list[Value]:
        op = op_type.create(
            operands=[operand.ssa for operand in operands],
            result_types=result_types,
            properties=properties,
            location=self.location,
            regions=[Region(block) for block in blocks],
        )
        return self.place(op)

    def pure(
        self,
        op_type: type[Operation],
        operands: Sequence[Value],
        result_type: Attribute,
        **properties: Attribute,
    ) -> Value:
        """An op whose result depends on its operands alone, so that an earlier one may serve."""
        key = (op_type, result_type, *(operand.ssa for operand in operands), *properties.values())
        if (result := self._shared.get(key)) is None:
            result = self.emit(op_type, operands, [result_type], (), **properties)[0].ssa
            self._shared[key] = result
        return Value(self, result)

    def constant(self, numbers: float | Sequence[float], value_type: Attribute) -> Value:
        element = det.element_of(value_type)
        listed = numbers if isinstance(numbers, Sequence) else [numbers]
        data = det.pack_bits([det.number_to_bits(number, element) for number in listed], element)
        return self.pure(det.ConstantOp, [], value_type, data=data)

    def index(self, value: Index) -> Value:
        return value if isinstance(value, Value) else self.constant(value, det.index)

    def unify(self, *operands: Operand) -> list[Value]:
        values = [operand for operand in operands if isinstance(operand, Value)]
        lanes = max(value.lanes or 0 for value in values) or None
        common = det.with_lanes(values[0].element, lanes)
        return [
            operand.spread(lanes) if isinstance(operand, Value) else self.constant(operand, common)
            for operand in operands
        ]

    def arithmetic(self, mnemonic: str, *operands: Operand) -> Value:
        first, last = operands[0], operands[-1]
        right = last.known if isinstance(last, Value) and last.lanes is None else last
        if isinstance(first, Value) and isinstance(right, int):
            if right == _RIGHT_IDENTITIES.get(mnemonic) and first.element != i1:
                return first
            folds = first.type == det.index and mnemonic in _INDEX_FOLDS
            if folds and (left := first.known) is not None and (right or "ui" not in mnemonic):
                return self.index(_INDEX_FOLDS[mnemonic](left, right))
        values = self.unify(*operands)
        if mnemonic in ("addi", "muli") and values[0].known == _RIGHT_IDENTITIES[mnemonic]:
            return values[1]
        return self.pure(det.ARITHMETIC_OPS[mnemonic], values, values[0].type)

    def compare(self, predicate: str, lhs: Value, rhs: Operand) -> Value:
        left, right = self.unify(lhs, rhs)
        if left.type == det.index and (fold := _COMPARE_FOLDS.get(predicate)):
            if left.known is not None and right.known is not None:
                return self.constant(fold(left.known, right.known), i1)
            if left.ssa is right.ssa:
                return self.constant(fold(0, 0), i1)
        op_type = det.CmpfOp if left.element in det.FLOAT_BITS else det.CmpiOp
        mask = det.with_lanes(i1, left.lanes)
        return self.pure(op_type, [left, right], mask, predicate=StringAttr(predicate))

    def require(self, condition: Value, kind: str, message: str, *values: Value) -> None:
        if condition.known != 1:
            properties = {"kind": StringAttr(kind), "message": StringAttr(message)}
            self.emit(det.AssertOp, [condition, *values], (), (), **properties)

    def require_shape(self, what: str, wanted: Sequence[Index], found: Sequence[Value]) -> None:
        for dim, (size, found_size) in enumerate(zip(wanted, found, strict=True)):
            message = f"expected {what} of size {{}} in dimension {dim}, found {{}}"
            self.require(found_size.eq(size), "shape", message, self.index(size), found_size)

    def dim(self, source: Value, dim: int) -> Value:
        size = shape_of(source.ssa)[dim]
        if size != DYNAMIC_INDEX:
            return self.index(size)
        if isinstance(maker := source.ssa.owner, det.TransferOp):
            return self.dim(Value(self, maker.source), dim)
        if isinstance(maker, det.SizedOp):
            made = maker.size(dim)
            return self.index(made if isinstance(made, int) else Value(self, made))
        return self.pure(det.DimOp, [source], det.index, dim=IntAttr(dim))

    def shape(self, source: Value) -> list[Value]:
        return [self.dim(source, dim) for dim in range(len(shape_of(source.ssa)))]

    def _dynamic_sizes(self, target: Attribute, shape: Sequence[Index]) -> list[Value]:
        pairs = zip(shape_of(target), shape, strict=True)
        return [self.index(size) for declared, size in pairs if declared == DYNAMIC_INDEX]

    @staticmethod
    def buffer_type(element: Attribute, shape: Sequence[Index]) -> MemRefType:
        sizes = [size.known if isinstance(size, Value) else size for size in shape]
        return memref_of(element, [DYNAMIC_INDEX if size is None else size for size in sizes])

    def alloc(self, element: Attribute, shape: Sequence[Index]) -> Value:
        return self.alloc_as(self.buffer_type(element, shape), shape)

    def alloc_as(self, target: Attribute, shape: Sequence[Index]) -> Value:
        return self.emit(det.AllocOp, self._dynamic_sizes(target, shape), [target])[0]

    def view(self, buffer: Value, shape: Sequence[Index]) -> Value:
        return self.view_as(buffer, self.buffer_type(buffer.element, shape), shape)

    def view_as(self, buffer: Value, target: Attribute, shape: Sequence[Index]) -> Value:
        sizes = self._dynamic_sizes(target, shape)
        if target == buffer.type and not sizes:
            return buffer
        return self.pure(det.ViewOp, [buffer, *sizes], target)

    def window(
        self, buffer: Value, offset: Index, element: Attribute, shape: Sequence[Index]
    ) -> Value:
        """The offset counts bytes."""
        target = self.buffer_type(element, shape)
        operands = [buffer, self.index(offset), *self._dynamic_sizes(target, shape)]
        return self.pure(det.WindowOp, operands, target)

    def open(self, tensor: Value) -> list[Value]:
        if isinstance(seal := tensor.ssa.owner, det.SealOp):
            return self.wrap(seal.parts)
        return self.emit(det.OpenOp, [tensor], part_types(tensor.type))

    def seal(self, parts: Sequence[Value], target: Attribute, shape: Sequence[Index]) -> Value:
        return self.emit(det.SealOp, [*parts, *self._dynamic_sizes(target, shape)], [target])[0]

    def load(
        self, buffer: Value, *indices: Index, lanes: int | None = None, **flags: bool
    ) -> Value:
        operands = [buffer, *map(self.index, indices)]
        result_type = det.with_lanes(buffer.element, lanes)
        return self.emit(det.LoadOp, operands, [result_type], (), **_flags(**flags))[0]

    def store(self, value: Value, buffer: Value, *indices: Index, clip: bool = False) -> None:
        operands = [buffer, *map(self.index, indices), value]
        self.emit(det.StoreOp, operands, (), (), **_flags(clip=clip))

    @contextmanager
    def inside(self, block: Block) -> Generator[list[Value]]:
        """Appends to `block` for a while, and gives its arguments."""
        outer = self._point, self._shared
        self._point, self._shared = block, self._shared.new_child()
        yield self.wrap(block.args)
        self._point, self._shared = outer

    @contextmanager
    def parallel(self, *counts: Index) -> Generator[list[Value]]:
        """Gives one variable for each count. A count of 1 makes no loop."""
        sizes = [self.index(count) for count in counts]
        looped = [size for size in sizes if size.known != 1]
        if not looped:
            yield [self.index(0)] * len(sizes)
            return
        block = Block(arg_types=[det.index] * len(looped))
        with self.inside(block) as variables:
            yield [self.index(0) if size.known == 1 else variables.pop(0) for size in sizes]
            self.emit(det.YieldOp, [])
        self.emit(det.ParallelOp, looped, (), [block])

    @contextmanager
    def loop(self, count: Index) -> Generator[Value]:
        size = self.index(count)
        if size.known == 1:
            yield self.index(0)
            return
        block = Block(arg_types=[det.index])
        with self.inside(block) as (variable,):
            yield variable
            self.emit(det.YieldOp, [])
        self.emit(det.ForOp, [size], (), [block])

    def fold(
        self,
        count: Index,
        initial: Sequence[Value],
        body: Callable[..., Sequence[Value]],
        *,
        unroll: bool = False,
    ) -> list[Value]:
        """An ordered loop, where `body(variable, *carried)` gives the next carried values."""
        size = self.index(count)
        if size.known == 1:
            return list(body(self.index(0), *initial))
        types = [value.type for value in initial]
        block = Block(arg_types=[det.index, *types])
        with self.inside(block) as arguments:
            self.emit(det.YieldOp, body(*arguments))
        return self.emit(det.ForOp, [size, *initial], types, [block], **_flags(unroll=unroll))

    @contextmanager
    def tasks(self, count: Index) -> Generator[Value]:
        """Gives the task's number."""
        size, block = self.index(count), Block(arg_types=[det.index])
        with self.inside(block) as (task,):
            yield task
            self.emit(det.YieldOp, [])
        self.emit(det.TasksOp, [size], (), [block])

    def wait_until(self, counters: Value, index: Index, least: Value | int) -> None:
        """`least` is an `i64` or an `index`."""
        wanted = least if isinstance(least, Value) else self.constant(least, i64)
        self.emit(det.AwaitOp, [counters, self.index(index), wanted.cast("index_cast", i64)])

    @contextmanager
    def launch(
        self, groups: Sequence[Index], items: Sequence[int], shared: Sequence[MemRefType] = ()
    ) -> Generator[tuple[list[Value], list[Value], list[Value]]]:
        """Gives the group's variables, the item's variables and the shared buffers."""
        counts, rank = [self.index(count) for count in (*groups, *items)], len(groups)
        block = Block(arg_types=[*[det.index] * len(counts), *shared])
        with self.inside(block) as arguments:
            yield arguments[:rank], arguments[rank : len(counts)], arguments[len(counts) :]
            self.emit(det.YieldOp, [])
        self.emit(det.LaunchOp, counts, (), [block], group_rank=IntAttr(rank))

    def barrier(self) -> None:
        self.emit(det.BarrierOp, [])

    @contextmanager
    def group_for(self, *counts: int) -> Generator[list[Value]]:
        sizes, block = list(map(self.index, counts)), Block(arg_types=[det.index] * len(counts))
        with self.inside(block) as variables:
            yield variables
            self.emit(det.YieldOp, [])
        self.emit(det.GroupForOp, sizes, (), [block])

    def group_load(
        self, source: Value, indices: Sequence[Index], tile: Value, tile_indices: Sequence[Index]
    ) -> None:
        self.emit(det.GroupLoadOp, [source, tile, *map(self.index, (*indices, *tile_indices))])

    def group_store(
        self, target: Value, indices: Sequence[Index], tile: Value, tile_indices: Sequence[Index]
    ) -> None:
        self.emit(det.GroupStoreOp, [target, tile, *map(self.index, (*indices, *tile_indices))])

    def subgroup_dot(
        self, lhs: Value, rhs: Value, start: Value, unsigned: tuple[bool, bool] = (False, False)
    ) -> Value:
        flags = _flags(lhs_unsigned=unsigned[0], rhs_unsigned=unsigned[1])
        return self.emit(det.SubgroupDotOp, [lhs, rhs, start], [start.type], (), **flags)[0]

    def upload(self, buffer: Value) -> Value:
        return self.emit(det.UploadOp, [buffer], [buffer.type])[0]

    def download(self, buffer: Value) -> Value:
        return self.emit(det.DownloadOp, [buffer], [buffer.type])[0]

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] = lambda: None,
    ) -> list[Value]:
        if (known := condition.known) is not None:
            return list((then() if known else otherwise()) or ())
        blocks = Block(), Block()
        results: Sequence[Value] = ()
        for block, arm in zip(blocks, (then, otherwise), strict=True):
            with self.inside(block):
                results = arm() or ()
                self.emit(scf.YieldOp, results)
        return self.emit(scf.IfOp, [condition], [result.type for result in results], blocks)


def _flags(**flags: bool) -> dict[str, Attribute]:
    return {name: UnitAttr() for name, is_set in flags.items() if is_set}


def replace(op: Operation, values: Sequence[Value]) -> None:
    """Erases `op`. Its users take `values`, which take its results' names."""
    for result, value in zip(op.results, values, strict=True):
        if not value.ssa.name_hint and isinstance(value.ssa.owner, Operation):
            value.ssa.name_hint = result.name_hint
        result.replace_all_uses_with(value.ssa)
    op.detach()
    op.erase()
