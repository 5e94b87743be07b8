"""Writes the body of a PTO kernel: `pto` ops, `scf` loops, and `arith` on indices."""

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, IntegerType, LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ...dialects import pto
from ...dialects.pto.options import Plain

INDEX = IndexType()


@dataclass(frozen=True)
class Dynamic:
    """An index that is known only at run time. Division is signed."""

    builder: KernelBuilder
    ssa: SSAValue

    def __add__(self, other: Index) -> Index:
        return self if other == 0 else self.builder.combine(arith.AddiOp, self, other)

    def __mul__(self, other: Index) -> Index:
        if other in (0, 1):
            return self if other else 0
        return self.builder.combine(arith.MuliOp, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Index) -> Index:
        return self if other == 0 else self.builder.combine(arith.SubiOp, self, other)

    def __rsub__(self, other: int) -> Index:
        return self.builder.combine(arith.SubiOp, other, self)

    def __floordiv__(self, other: Index) -> Index:
        return self if other == 1 else self.builder.combine(arith.DivSIOp, self, other)


Index = Dynamic | int
Condition = SSAValue | bool

_COMPARISONS = {"eq": operator.eq, "sgt": operator.gt}


def ceil_div(size: Index, step: int) -> Index:
    return (size + (step - 1)) // step


def round_up(size: Index, step: int) -> Index:
    return ceil_div(size, step) * step


def _static(size: Index) -> int | None:
    return size if isinstance(size, int) else None


class KernelBuilder:
    """Appends to a function's block. What is known now is folded, and constants go first."""

    def __init__(self, body: Block, location: LocationAttr) -> None:
        self.location = location
        """Every new op takes it, so that errors name the source line."""
        self._body = self._block = body
        self._constants: dict[Attribute, SSAValue] = {}
        self._shared: ChainMap[Hashable, SSAValue] = ChainMap()

    def add(self, op: Operation) -> Operation:
        op.location = self.location
        self._block.add_op(op)
        return op

    def constant(self, number: IntegerAttr | FloatAttr) -> SSAValue:
        if number not in self._constants:
            op = arith.ConstantOp(number)
            op.location = self.location
            if following := next(islice(self._body.ops, len(self._constants), None), None):
                self._body.insert_op_before(op, following)
            else:
                self._body.add_op(op)
            if number.type == INDEX:
                op.result.name_hint = f"c{number.value.data}"
            self._constants[number] = op.result
        return self._constants[number]

    def integer(self, number: int, element: IntegerType) -> SSAValue:
        return self.constant(IntegerAttr(number, element))

    def index(self, size: Index) -> SSAValue:
        return self.constant(IntegerAttr(size, INDEX)) if isinstance(size, int) else size.ssa

    def _once(self, key: Hashable, make: Callable[[], SSAValue]) -> SSAValue:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def combine(self, kind: Callable[..., Operation], first: Index, second: Index) -> Dynamic:
        def make() -> SSAValue:
            return self.add(kind(self.index(first), self.index(second))).results[0]

        return Dynamic(self, self._once((kind, first, second), make))

    def compare(self, predicate: str, first: Index, second: Index) -> Condition:
        if isinstance(first, int) and isinstance(second, int):
            return _COMPARISONS[predicate](first, second)
        if first == second:
            return _COMPARISONS[predicate](0, 0)
        return self.add(arith.CmpiOp(self.index(first), self.index(second), predicate)).results[0]

    def piece(self, whole: Index, start: Index, step: int) -> Index:
        """How much of `whole` falls to the piece at `start`, a multiple of `step` within it."""
        if isinstance(whole, int) and (whole <= step or whole % step == 0):
            return min(whole, step)
        return self.combine(arith.MinSIOp, whole - start, step)

    @contextmanager
    def _inside(self, block: Block) -> Generator[None]:
        outer = self._block, self._shared
        self._block, self._shared = block, self._shared.new_child()
        yield
        self.add(scf.YieldOp())
        self._block, self._shared = outer

    @contextmanager
    def loop(self, name: str, start: Index, stop: Index, step: Index) -> Generator[Index]:
        if start == 0 and isinstance(stop, int) and isinstance(step, int) and 0 < stop <= step:
            yield 0
            return
        body = Block(arg_types=[INDEX])
        body.args[0].name_hint = name
        self.add(scf.ForOp(self.index(start), self.index(stop), self.index(step), [], body))
        with self._inside(body):
            yield Dynamic(self, body.args[0])

    @contextmanager
    def grid(self, *counts: Index) -> Generator[list[Index]]:
        """Deals the points of a grid to the blocks in turn, in row-major order."""
        first, stride = (self._launch(name) for name in ("get_block_idx", "get_block_num"))
        with self.loop("tile", first, math.prod(counts), stride) as rest:
            point: list[Index] = [0] * len(counts)
            axes = [axis for axis, count in enumerate(counts) if count != 1]
            for axis in reversed(axes[1:]):
                point[axis] = self.combine(arith.RemSIOp, rest, counts[axis])
                rest = self.combine(arith.DivSIOp, rest, counts[axis])
            if axes:
                point[axes[0]] = rest
            yield point

    def _launch(self, mnemonic: str) -> Dynamic:
        def make() -> SSAValue:
            return self.add(arith.IndexCastOp(self.value(mnemonic, None), INDEX)).results[0]

        return Dynamic(self, self._once(mnemonic, make))

    def branch(
        self,
        condition: Condition,
        then: Callable[[], object],
        otherwise: Callable[[], object] | None = None,
    ) -> None:
        if isinstance(condition, bool):
            if chosen := then if condition else otherwise:
                chosen()
            return
        regions = [Region(Block()) if build else Region() for build in (then, otherwise)]
        self.add(scf.IfOp(condition, [], regions[0], regions[1]))
        for region, build in zip(regions, (then, otherwise), strict=True):
            if build:
                with self._inside(region.block):
                    build()

    def op(self, mnemonic: str, options: Mapping[str, Plain] = {}, /, **roles: SSAValue) -> None:
        self.add(pto.create(mnemonic, roles, options))

    def value(
        self,
        mnemonic: str,
        result: Attribute | None,
        options: Mapping[str, Plain] = {},
        /,
        **roles: SSAValue | Sequence[SSAValue],
    ) -> SSAValue:
        """An op with one result, whose type may be implied."""
        results = [] if result is None else [result]
        return self.add(pto.create(mnemonic, roles, options, results)).results[0]

    def view(
        self, pointer: SSAValue, shape: Sequence[Index], strides: Sequence[Index], layout: str
    ) -> SSAValue:
        assert isinstance(pointer.type, pto.PointerType)
        view = self.value(
            "make_tensor_view",
            pto.TensorViewType(pto.ViewFields(pointer.type.element, (None,) * len(shape))),
            {"layout": layout},
            ptr=pointer,
            shape=[self.index(size) for size in shape],
            strides=[self.index(stride) for stride in strides],
        )
        view.name_hint = pointer.name_hint and f"{pointer.name_hint}_view"
        return view

    def window(self, view: SSAValue, offsets: Sequence[Index], sizes: Sequence[Index]) -> SSAValue:
        corner, shape = ([self.index(each) for each in group] for group in (offsets, sizes))
        return self.value("partition_view", None, view=view, offsets=corner, sizes=shape)

    def tile(
        self,
        name: str,
        memory: str,
        element: Attribute,
        shape: tuple[int, int],
        valid: tuple[Index, Index] | None = None,
        **fields: Any,
    ) -> SSAValue:
        rows, cols = valid or shape
        whole = pto.TileFields(memory, element, shape, (_static(rows), _static(cols)))
        extents = (("valid_row", rows), ("valid_col", cols))
        open_extents = {role: size.ssa for role, size in extents if isinstance(size, Dynamic)}
        tile = self.value("alloc_tile", pto.TileType(whole._replace(**fields)), {}, **open_extents)
        tile.name_hint = name
        return tile

    def reshaped(
        self, tile: SSAValue, element: Attribute, shape: tuple[int, int], **fields: Any
    ) -> SSAValue:
        """The same bytes, all of them valid."""
        assert isinstance(tile.type, pto.TileType)
        whole = pto.TileFields(tile.type.loc, element, shape, shape)
        return self.value("treshape", pto.TileType(whole._replace(**fields)), tile=tile)

    def corner(self, tile: SSAValue, rows: Index, cols: Index) -> SSAValue:
        """The same tile, with only this much of it valid."""
        assert isinstance(tile.type, pto.TileType)
        if (rows, cols) == tile.type.valid:
            return tile
        fields = tile.type.data._replace(valid=(_static(rows), _static(cols)))
        roles = {"row": 0, "col": 0, "valid_row": rows, "valid_col": cols}
        indices = {role: self.index(each) for role, each in roles.items()}
        return self.value(
            "subview", pto.TileType(fields), {"sizes": fields.shape}, tile=tile, **indices
        )
