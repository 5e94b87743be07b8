"""SSA values with Python's operators, so that a lowering reads like its formula."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import DenseArrayBase, IntAttr, StringAttr, i1, i8, i32
from xdsl.ir import Attribute, SSAValue

from ..dialects import det

if TYPE_CHECKING:
    from .builder import Builder

_FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "slt": "olt", "sle": "ole", "sgt": "ogt"}


class Value:
    """Operators follow the element type, and numbers and scalars spread over a vector's lanes.

    On integers, comparisons, `min` and `max` are signed; `//`, `%` and `>>` are unsigned.
    """

    __slots__ = ("builder", "ssa")

    def __init__(self, builder: Builder, ssa: SSAValue) -> None:
        self.builder = builder
        self.ssa = ssa

    @property
    def type(self) -> Attribute:
        return self.ssa.type

    @property
    def element(self) -> Attribute:
        return det.element_of(self.ssa.type)

    @property
    def lanes(self) -> int | None:
        return det.lanes_of(self.ssa.type)

    @property
    def known(self) -> int | None:
        """The integer that this is, if it is a constant."""
        return det.constant_integer(self.ssa)

    def _by_type(self, integer: str, floating: str) -> str:
        return floating if self.element in det.FLOAT_BITS else integer

    def apply(self, mnemonic: str, *others: Operand) -> Value:
        return self.builder.arithmetic(mnemonic, self, *others)

    def __add__(self, other: Operand) -> Value:
        return self.apply(self._by_type("addi", "addf"), other)

    def __sub__(self, other: Operand) -> Value:
        return self.apply(self._by_type("subi", "subf"), other)

    def __rsub__(self, other: float) -> Value:
        return self.builder.arithmetic(self._by_type("subi", "subf"), other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.apply(self._by_type("muli", "mulf"), other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Value:
        return self.apply("divf", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.builder.arithmetic("divf", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return self.apply("divui", other)

    def __mod__(self, other: Operand) -> Value:
        return self.apply("remui", other)

    def __and__(self, other: Operand) -> Value:
        return self.apply("andi", other)

    def __or__(self, other: Operand) -> Value:
        return self.apply("ori", other)

    def __xor__(self, other: Operand) -> Value:
        return self.apply("xori", other)

    def __lshift__(self, count: int) -> Value:
        return self.apply("shli", count)

    def __rshift__(self, count: int) -> Value:
        return self.apply("shrui", count)

    def min(self, other: Operand) -> Value:
        return self.apply(self._by_type("minsi", "minimumf"), other)

    def max(self, other: Operand) -> Value:
        return self.apply(self._by_type("maxsi", "maximumf"), other)

    def ceil_div(self, divisor: int) -> Value:
        return (self + (divisor - 1)) // divisor

    def compare(self, predicate: str, other: Operand) -> Value:
        if self.element in det.FLOAT_BITS:
            return self.builder.compare(_FLOAT_PREDICATES.get(predicate, predicate), self, other)
        return self.builder.compare(predicate, self, other)

    def eq(self, other: Operand) -> Value:
        return self.compare("eq", other)

    def ne(self, other: Operand) -> Value:
        return self.compare("ne", other)

    def __lt__(self, other: Operand) -> Value:
        return self.compare("slt", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("sle", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare("sgt", other)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """This is the mask. At least one of the two choices must be a value."""
        builder = self.builder
        lanes = self.lanes
        choices = [choice.spread(lanes) for choice in builder.unify(if_true, if_false)]
        mask = self.spread(choices[0].lanes)
        return builder.pure(det.SelectOp, [mask, *choices], choices[0].type)

    def cast(self, mnemonic: str, element: Attribute) -> Value:
        if element == self.element:
            return self
        target = det.with_lanes(element, self.lanes)
        return self.builder.pure(det.CAST_OPS[mnemonic], [self], target)

    def resize(self, element: Attribute) -> Value:
        """Truncates an integer, or widens it with zeros."""
        narrows = det.BITS[element] < det.BITS[self.element]
        return self.cast("trunci" if narrows else "extui", element)

    def bits_as(self, element: Attribute) -> Value:
        """The same bits in as many lanes of `element` as they fill; one lane makes a scalar."""
        if element == self.element:
            return self
        lanes = (self.lanes or 1) * det.BITS[self.element] // det.BITS[element]
        keeps_vector = lanes > 1 or self.lanes == 1
        return self.bitcast(det.with_lanes(element, lanes if keeps_vector else None))

    def bitcast(self, target: Attribute) -> Value:
        return self if target == self.type else self.builder.pure(det.BitcastOp, [self], target)

    def spread(self, lanes: int | None) -> Value:
        """A scalar in each of `lanes` lanes; a vector stays as it is."""
        if lanes is None or self.lanes is not None:
            return self
        target = det.with_lanes(self.type, lanes)
        if isinstance(constant := self.ssa.owner, det.ConstantOp):
            return self.builder.pure(det.ConstantOp, [], target, data=constant.data)
        return self.builder.pure(det.BroadcastOp, [self], target)

    def lane(self, position: int) -> Value:
        return self.builder.pure(det.ExtractOp, [self], self.element, lane=IntAttr(position))

    def shuffle(self, picks: Iterable[int], second: Value | None = None) -> Value:
        chosen = list(picks)
        if chosen == list(range(self.lanes or 0)):
            return self
        target = det.with_lanes(self.element, len(chosen))
        picked = DenseArrayBase.from_list(i32, chosen)
        return self.builder.pure(det.ShuffleOp, [self, second or self], target, picks=picked)

    def joined(self, high: Value) -> Value:
        """These lanes, then those of another vector of the same type."""
        return self.shuffle(range(2 * (self.lanes or 0)), high)

    def reduce(self, kind: str) -> Value:
        order = StringAttr("tree")
        return self.builder.pure(
            det.ReduceOp, [self], self.element, kind=StringAttr(kind), order=order
        )

    def pair_dot(self, other: Value) -> Value:
        target = det.PairDotOp.result_type_for(self.type)
        return self.builder.pure(det.PairDotOp, [self, other], target)

    def quad_dot(self, other: Value, start: Value, kind: str) -> Value:
        operands = [self, other, start]
        return self.builder.pure(det.QuadDotOp, operands, self.type, kind=StringAttr(kind))

    def lookup(self, table: Iterable[int]) -> Value:
        entries = DenseArrayBase.from_list(i8, [(entry + 128) % 256 - 128 for entry in table])
        return self.builder.pure(det.LookupOp, [self], self.type, table=entries)

    def __invert__(self) -> Value:
        return self ^ (1 if self.element == i1 else -1)


Operand = Value | float
