"""The values of one core, as symbols, and how they merge where control flow meets."""

from collections.abc import Iterator
from typing import Any

from xdsl.ir import Attribute, SSAValue

from ...dialects.pto import (
    MultiTileType,
    PointerType,
    PTOOp,
    TileType,
    ViewType,
    element_bytes,
    element_name,
)
from ...dialects.pto.descriptors import MAX_EXTENT, Pointer, Tile, View, tile_at
from ...dialects.pto.fifos import Fifo
from ...dialects.pto_machine.layouts import Number
from ...dialects.pto_machine.targets import Target
from .proofs import Facts, with_facts
from .scalars import bits_of
from .statements import PRIVATE_SPACING, Loop
from .symbols import Atom, Kind, at_least_zero, maximum, minimum, signed_range, wrapped

Queues = dict[Fifo, tuple[Number, ...] | None]
"""Where the entries lie that are popped and not yet freed, oldest first. None if that varies."""


class SymbolicEnvironment:
    """An `Environment` that learns from each check, since a run goes on only if it holds."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.values: dict[SSAValue, Any] = {}
        self.facts: Facts = {}
        self.loops: tuple[Loop, ...] = ()
        self.private: dict[PTOOp, int] = {}
        self.queues: Queues = {}

    def __getitem__(self, value: SSAValue) -> Any:
        return self.values[value]

    def number(self, value: SSAValue | int) -> Number:
        if isinstance(value, int):
            return value
        return -self.values[value] if bits_of(value.type) == 1 else self.values[value]

    min, max, wrapped = staticmethod(minimum), staticmethod(maximum), staticmethod(wrapped)

    def require_within(self, number: Number, low: Number, high: Number, what: str) -> None:
        # That an access lies within an array of unknown size proves nothing of use.
        if not isinstance(number, int) and high != signed_range(64)[1]:
            self.learn(number - low, high - number)

    def argument_bytes(self, argument: Number) -> Number:
        return signed_range(64)[1]

    def argument_name(self, argument: Number) -> None:
        return None

    def private_address(self, op: PTOOp) -> int:
        return self.private.setdefault(op, (len(self.private) + 1) * PRIVATE_SPACING)

    def learn(self, *nonnegative: Number) -> None:
        self.facts = with_facts(self.facts, nonnegative)

    def fresh(self, kind: Kind, limits: tuple[int, int] = signed_range(64)) -> Number:
        """A number that may differ each time that this point is reached."""
        return Atom(kind, *limits, loops=self.loops).number

    def unknown(self, value_type: Attribute, kind: Kind = "unknown") -> Any:
        """Any value of a type. None for the types that say nothing about bytes."""
        if (bits := bits_of(value_type)) == 1:
            return at_least_zero(self.fresh("unknown"))
        if bits:
            return self.fresh(kind, signed_range(bits))
        if isinstance(value_type, PointerType):
            return Pointer(self.fresh("anywhere"), 0)
        if isinstance(value_type, TileType | MultiTileType):
            tile = value_type if isinstance(value_type, TileType) else value_type.tile
            return tile_at(self, tile, self.fresh("anywhere"))
        if not isinstance(value_type, ViewType):
            return None
        element, pointer = value_type.element, Pointer(self.fresh("anywhere"), 0)
        sizes, strides = (
            tuple(self.fresh("unknown", (0, MAX_EXTENT)) for _ in value_type.shape) for _ in "ab"
        )
        return View(element_name(element), element_bytes(element), "nd", pointer, sizes, strides)


def merge_queues(first: Queues, second: Queues) -> Queues:
    return {
        fifo: queue if (queue := first.get(fifo, ())) == second.get(fifo, ()) else None
        for fifo in {*first, *second}
    }


def numbers_in(value: Any) -> list[Number]:
    """All that can differ between two values of one `outline`."""
    match value:
        case None:
            return []
        case Tile():
            return [value.address, value.rows, value.cols]
        case Pointer():
            return list(value)
        case View():
            return [*value.pointer, *value.sizes, *value.strides]
        case _:
            return [value]


def with_numbers(value: Any, numbers: Iterator[Number]) -> Any:
    """The reverse of `numbers_in`. It takes as many as it needs."""
    match value:
        case None:
            return None
        case Tile():
            return value._replace(address=next(numbers), rows=next(numbers), cols=next(numbers))
        case Pointer():
            return Pointer(next(numbers), next(numbers))
        case View():
            pointer = with_numbers(value.pointer, numbers)
            sizes, strides = (tuple(next(numbers) for _ in value.sizes) for _ in "ab")
            return value._replace(pointer=pointer, sizes=sizes, strides=strides)
        case _:
            return next(numbers)


def outline(value: Any) -> Any:
    return with_numbers(value, iter(int, 1))
