"""The values of a core as `det` computes them."""

from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i8
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import det
from ...dialects.pto import PTOOp, element_bytes, element_name
from ...dialects.pto.descriptors import REBINDERS, Tile, within
from ...dialects.pto.program import Program, pto_ops
from ...dialects.pto_machine.targets import Target
from ...dialects.pto_machine.templates import Hole, fill, leaves, map_leaves
from ..builder import Builder, Index
from ..value import Value
from .operands import held_type
from .storage import CoreWords

_BINDERS = (*REBINDERS, "tpop", "talloc")


def scalar_type(written: Attribute) -> Attribute:
    """The type in which `det` holds one of PTO's scalars."""
    if written in det.BITS:
        return written
    return held_type(element_name(written), element_bytes(written))


def most(value: Value) -> int | None:
    """A number that an index does not exceed, by the minimums that it comes from."""
    op = value.ssa.owner
    if isinstance(op, det.ArithmeticOp) and op.mnemonic == "minsi":
        limits = (most(each) for each in value.builder.wrap(op.operands))
        return min((limit for limit in limits if limit is not None), default=None)
    return value.known


def parted(tree: Any) -> tuple[Any, list[Value]]:
    """A template with a hole for each value, and those values."""
    template = map_leaves(tree, lambda leaf: Hole() if isinstance(leaf, Value) else leaf)
    return template, [leaf for leaf in leaves(tree) if isinstance(leaf, Value)]


class Values:
    """An `Environment` whose numbers are `index` values, and whose checks are `det.assert`."""

    def __init__(
        self,
        b: Builder,
        program: Program,
        function: Operation,
        arrays: Mapping[int, Value],
        words: CoreWords,
    ) -> None:
        self.b, self._program, self._arrays, self._words = b, program, arrays, words
        self._bound: dict[SSAValue, Any] = {}
        self._slots: dict[SSAValue, int] = {}
        # A descriptor that changes under a branch or in a loop has to live in memory.
        self._changing = {
            op.operands[0]
            for op in pto_ops(function)
            if op.mnemonic in _BINDERS and op.parent is not _home(op.operands[0])
        }

    @property
    def target(self) -> Target:
        return self._program.target

    def bind(self, value: SSAValue, bound: Any) -> None:
        if value in self._changing:
            bound, numbers = parted(bound)
            if value not in self._slots:
                self._slots[value] = self._words.reserve(len(numbers))
            for slot, number in enumerate(numbers, self._slots[value]):
                self._words.write(slot, number)
        self._bound[value] = bound

    def __getitem__(self, value: SSAValue, /) -> Any:
        bound = self._bound[value]
        if value in self._changing:
            bound = fill(bound, map(self._words.read, count(self._slots[value])))
        if isinstance(bound, Tile):
            # This tells the proofs of later passes what the descriptor's checks have shown.
            rows, cols = map(self.min, (bound.rows, bound.cols), bound.shape, strict=True)
            return bound._replace(rows=rows, cols=cols)
        return bound

    def number(self, value: SSAValue | int, /) -> Value:
        if isinstance(value, int):
            return self.b.index(value)
        scalar: Value = self[value]
        known = scalar.known
        return scalar.cast("index_cast", det.index) if known is None else self.b.index(known)

    def min(self, first: Index, second: Index, /) -> Value:
        first, second = self.b.index(first), self.b.index(second)
        for one, other in ((first, second), (second, first)):
            if (
                (limit := most(one)) is not None
                and other.known is not None
                and limit <= other.known
            ):
                return one
        return first.min(second)

    def max(self, first: Index, second: Index, /) -> Value:
        return self.b.index(first).max(self.b.index(second))

    def wrapped(self, number: Value, /) -> Value:
        return number

    def require_within(self, number: Index, low: Index, high: Index, what: str, /) -> None:
        number, low, high = map(self.b.index, (number, low, high))
        conditions = [each for each in (low <= number, number <= high) if each.known != 1]
        if conditions:
            holds = conditions[0] & conditions[1] if conditions[1:] else conditions[0]
            self.b.require(holds, "bounds", within(what), low, high, number)

    def array(self, argument: Value) -> Value:
        """The bytes of a pointer argument."""
        if argument.known in self._arrays:
            return self._arrays[argument.known or 0]
        chosen = self.b.alloc_as(MemRefType(i8, [DYNAMIC_INDEX]), [0])
        for number, array in self._arrays.items():
            (chosen,) = self.b.branch(
                argument.eq(number), partial(list[Value], [array]), partial(list[Value], [chosen])
            )
        return chosen

    def argument_bytes(self, argument: Value, /) -> Value:
        return self.b.dim(self.array(argument), 0)

    def argument_name(self, argument: Value, /) -> str | None:
        return dict[int | None, str](enumerate(self._program.parameters)).get(argument.known)

    def private_address(self, op: PTOOp, /) -> int:
        return self._program.private_addresses[op]


def _home(value: SSAValue) -> object:
    return value.owner.parent if isinstance(value.owner, Operation) else value.owner
