"""Whether two steps can touch the same bytes."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, cast

from ...dialects.pto_machine.actions import Axis, GlobalPart, TilePart
from ...dialects.pto_machine.layouts import Layout, Number
from ...dialects.pto_machine.templates import map_leaves
from .cases import joint_values
from .proofs import Facts, is_nonzero, with_facts
from .statements import Loop, Touch, Trace
from .symbols import (
    Atom,
    Substitution,
    Symbolic,
    bounds,
    is_anywhere,
    signed_range,
    terms_of,
    unwrapped,
)

ASSUMPTION = (
    "integer arguments and loaded integers are from 0 to 2^31 - 1, index arithmetic does not "
    "overflow, and each window lies within its view"
)
"""What `may_overlap` takes for granted if it is asked to trust the arguments."""

EVERYWHERE = signed_range(65)


class Across(NamedTuple):
    """The first access is in an earlier trip of this loop, and the same trip of those outside."""

    loop: Loop
    distance: int | None = None
    """In trips. None for any."""


class Aliasing:
    """Answers for the steps of one trace, and remembers."""

    def __init__(self, trace: Trace, *, always_trusts: bool = False) -> None:
        self._always_trusts = always_trusts
        self._arguments_may_overlap = trace.arguments_may_overlap
        self._earlier: dict[Across, Substitution] = {}
        self._same = Substitution(lambda atom: None)
        self._trusted = Substitution(self._trust)
        self._by_distance: dict[tuple[object, ...], bool] = {}

    def may_overlap(
        self, a: Touch, b: Touch, across: Across | None = None, *, trusting: bool = False
    ) -> bool:
        """Without `across`, both are in the same trip of every loop that is around both."""
        first, second = a.access.part, b.access.part
        if memory_of(first) != memory_of(second) or is_empty(first) or is_empty(second):
            return False
        if across and across.loop.trip.high < (across.distance or 1):
            return False
        then = self._renaming(across)
        places = then(_place(first)), _place(second)
        if any(map(is_anywhere, places)):
            return True
        entry, other_entry = _entry_of(first), _entry_of(second)
        if entry and other_entry and then(entry.number) != other_entry.number:
            return False
        if isinstance(first, TilePart) and isinstance(second, TilePart):
            (start, stop), (other_start, other_stop) = span_of(first), span_of(second)
            if stop <= other_start or other_stop <= start:
                return False
            corners = map(then, (first.address, first.row, first.col))
            if cases := joint_values(*corners, second.address, second.row, second.col):
                return any(shared_bytes(_at(first, *at[:3]), _at(second, *at[3:])) for at in cases)
        elif places[0] != places[1]:
            if self._arguments_may_overlap or (cases := joint_values(*places)) is None:
                return True
            if all(one != other for one, other in cases):
                return False
        return self._may_meet(a, b, then, trusting or self._always_trusts)

    def conflicts(
        self, a: Touch, b: Touch, across: Across | None = None, *, trusting: bool = False
    ) -> bool:
        """Whether their order can matter."""
        is_shared = a.access.mode == b.access.mode == "read"
        return not is_shared and self.may_overlap(a, b, across, trusting=trusting)

    def _may_meet(self, a: Touch, b: Touch, then: Substitution, trusting: bool) -> bool:
        first, second = a.access.part, b.access.part
        key = None
        if isinstance(first, GlobalPart) and isinstance(second, GlobalPart):
            key = unwrapped(then(first.offset) - second.offset), *first[2:], *second[2:]
            if not is_constant(key):
                key = None
            elif key in self._by_distance:
                return self._by_distance[key]
        known = [*map(then, _facts(a, trusting)), *_facts(b, trusting)]
        distance = _any_byte(first, then) - _any_byte(second, self._same)
        if trusting:
            distance, known = self._trusted(distance), list(map(self._trusted, known))
        low, high = bounds(distance := unwrapped(distance))
        facts: Facts = with_facts({}, known)
        may_wrap = not trusting and max(-low, high) >= 1 << 64
        found = may_wrap or not is_nonzero(distance, facts)
        if key:
            self._by_distance[key] = found
        return found

    def _renaming(self, across: Across | None) -> Substitution:
        """From the atoms of one trip to those of an earlier one."""
        if across is None:
            return self._same
        if across not in self._earlier:
            trip = across.loop.trip
            gap = across.distance or Atom("counter", 1, trip.high, (trip.number,)).number

            def earlier(atom: Atom) -> Number | None:
                if atom is trip:
                    return trip.number - gap
                if across.loop not in atom.loops or atom.is_derived:
                    return None
                return Atom(atom.kind, atom.low, atom.high, atom.operands, atom.loops).number

            self._earlier[across] = Substitution(earlier)
        return self._earlier[across]

    def _trust(self, atom: Atom) -> Number | None:
        if atom.kind == "wrap" and atom.operands[1] >= 32:
            return self._trusted(atom.operands[0])
        if atom.kind == "input":
            modest = Atom("unknown", 0, min(atom.high, signed_range(32)[1]))
            modest.serial = atom.serial
            return modest.number
        if atom.kind != "counter" or not atom.operands:
            return None
        return Atom("counter", atom.low, atom.high, tuple(map(self._trusted, atom.operands))).number


def memory_of(part: TilePart | GlobalPart) -> str:
    return part.memory if isinstance(part, TilePart) else "gm"


def is_empty(part: TilePart | GlobalPart) -> bool:
    return bounds(part.rows)[1] <= 0 or bounds(part.cols)[1] <= 0


def span_of(part: TilePart) -> tuple[int, int]:
    """From the first byte that it can hold to past the last."""
    if is_anywhere(part.address):
        return EVERYWHERE
    (low, high), layout = bounds(part.address), part.layout
    top, bottom = _lines(part.row, part.rows, layout.rows)
    left, right = _lines(part.col, part.cols, layout.cols)
    return low + layout.offset(top, left) * layout.element_bytes, high + layout.span(bottom, right)


def _lines(start: Number, count: Number, size: int) -> tuple[int, int]:
    first = min(max(bounds(start)[0], 0), size - 1)
    return first, max(min(bounds(start)[1] + bounds(count)[1], size), first + 1)


def shared_bytes(first: TilePart, second: TilePart) -> range:
    """From the first to the last that both can hold. Their addresses are constant."""
    base = min(first.address, second.address)
    (start, stop), (other_start, other_stop) = span_of(first), span_of(second)
    if stop <= other_start or other_stop <= start:
        return range(0)
    both = -1
    for part in (first, second):
        rows = _lines(part.row, part.rows, part.layout.rows)
        cols = _lines(part.col, part.cols, part.layout.cols)
        both &= _byte_mask(part.layout, *rows, *cols) << part.address - base
    return (
        range(base + (both & -both).bit_length() - 1, base + both.bit_length())
        if both
        else range(0)
    )


def is_constant(tree: object) -> bool:
    """Whether a part, or another nest of tuples, holds no symbol."""
    if isinstance(tree, tuple):
        return all(map(is_constant, cast(tuple[object, ...], tree)))
    return not isinstance(tree, Symbolic)


def dense_bytes(part: TilePart | GlobalPart) -> range:
    """Its bytes, if they are known and have no gaps. Otherwise none."""
    if not isinstance(part, TilePart) or not is_constant(part):
        return range(0)
    found = range(*span_of(part))
    return found if len(found) == part.rows * part.cols * part.layout.element_bytes else range(0)


@lru_cache(maxsize=1 << 10)
def _byte_mask(layout: Layout, top: int, bottom: int, left: int, right: int) -> int:
    """A bit for each byte of a rectangle. An offset is one for the row plus one for the column."""
    if (bottom - top, right - left) == (layout.rows, layout.cols):
        return (1 << layout.size) - 1
    size = layout.element_bytes
    row = sum(((1 << size) - 1) << layout.offset(0, col) * size for col in range(left, right))
    return sum(row << layout.offset(each, 0) * size for each in range(top, bottom))


def _at(part: TilePart, address: int, row: int, col: int) -> TilePart:
    return part._replace(address=address, row=row, col=col)


def _place(part: TilePart | GlobalPart) -> Number:
    return part.address if isinstance(part, TilePart) else part.argument


def _entry_of(part: TilePart | GlobalPart) -> Atom | None:
    """The FIFO entry that it certainly lies in."""
    start = terms_of(unwrapped(part.address if isinstance(part, TilePart) else part.offset))
    found = [each for each in start if any(atom.kind == "entry" for atom in each)]
    return found[0][0] if len(found) == 1 and len(found[0]) == start[found[0]] == 1 else None


def _facts(touch: Touch, trusting: bool) -> Iterator[Number]:
    for facts in touch.step.facts.values():
        yield from reversed(facts)
    yield from touch.step.expectations if trusting else ()


def _below(*limits: Number) -> Number:
    """Any index below all the limits."""
    high = min(bounds(limit)[1] for limit in limits) - 1
    symbolic = tuple(limit - 1 for limit in limits if not isinstance(limit, int))
    return Atom("counter", 0, max(high, 0), symbolic).number


def _any_byte(part: TilePart | GlobalPart, then: Substitution) -> Number:
    """Its place, in new atoms."""
    part = map_leaves(part, lambda leaf: then(leaf) if isinstance(leaf, Symbolic) else leaf)
    if isinstance(part, GlobalPart):
        lines = _along(part.row_axes, part.rows) + _along(part.col_axes, part.cols)
        return part.offset + lines + _below(part.element_bytes)
    layout = part.layout
    row, col = part.row + _below(part.rows, layout.rows), part.col + _below(part.cols, layout.cols)
    return (
        part.address + layout.offset(row, col) * layout.element_bytes + _below(layout.element_bytes)
    )


def _along(axes: tuple[Axis, ...], count: Number) -> Number:
    first, *inner = axes
    offset = 0
    for size, stride in reversed(inner):
        offset += _below(size, count) * stride
        count = (count + size - 1) // size if isinstance(size, int) else count
    return offset + _below(count, first.size) * first.stride
