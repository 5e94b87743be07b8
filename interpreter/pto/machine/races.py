"""Holds each op's accesses against the earlier ones that it is not known to follow."""

from collections.abc import Sequence
from typing import NamedTuple

from ....dialects.pto_machine.actions import Access, GlobalPart, TilePart
from ....dialects.pto_machine.targets import CHAINED_BYTES, Target
from ....dialects.pto_machine.wording import Site
from . import footprints
from .clocks import Clock, Event, Lane, knows
from .ledger import Cell, Ledger
from .steps import Argument


class Conflict(NamedTuple):
    earlier: Event
    earlier_mode: str
    later: Event
    access: Access
    """That of the later op."""
    bytes: tuple[int, int]
    """The first and last address that both touch."""


class _Arrays:
    """Arguments whose bytes overlap. Until one is written, reads are only kept in a list."""

    def __init__(self) -> None:
        self.ledger: Ledger | None = None
        self.reads: dict[tuple[GlobalPart, Lane], Event] = {}


class OnChip:
    """The memories of one core."""

    def __init__(self) -> None:
        self._ledgers: dict[str, Ledger] = {}
        self.cells: dict[TilePart, Cell] = {}

    def add(self, part: TilePart) -> Cell:
        if part.memory not in self._ledgers:
            self._ledgers[part.memory] = Ledger()
        cell = self.cells[part] = self._ledgers[part.memory].cell(footprints.of_tile(part))
        return cell


class Races:
    def __init__(self, target: Target, arguments: Sequence[Argument]) -> None:
        self._ordered_pipes = target.ordered_pipes
        self.arguments = arguments
        self.shares_atomics = False
        """Whether two blocks have made atomic updates to one byte."""
        self.out_of_order: Site | None = None
        """The first op to touch bytes before a conflicting op that its core issued earlier."""
        self.forget()

    def forget(self) -> None:
        """Starts afresh. Sound once every op to come follows every op so far."""
        self._arrays: dict[int, _Arrays] = {}
        group, end = _Arrays(), 0
        spans = ((address, size, index) for index, (_, address, size) in enumerate(self.arguments))
        for address, size, index in sorted(spans):
            group = self._arrays[index] = group if address < end else _Arrays()
            end = max(end, address + size)

    def note(
        self, event: Event, clock: Clock, on_chip: OnChip | None, was_held: bool
    ) -> Conflict | None:
        """`clock` is what the op knows as it starts, and `was_held` whether it had to queue."""
        touched: list[tuple[str, Cell]] = []
        for access in event.accesses:
            mode, part, _ = access
            if not (part.rows and part.cols):
                continue
            if isinstance(part, GlobalPart):
                cell = self._global_cell(mode, part, event)
            else:
                cell = on_chip and (on_chip.cells.get(part) or on_chip.add(part))
            if cell is None:
                continue
            for other in (cell, *cell.neighbours):
                if (
                    (write := other.write)
                    and (was_held or clock.get(write.lane, 0) < write.ticket)
                    and self._races(write, event, clock)
                    and not _is_exempt(write, event, access, other)
                ):
                    return _conflict(write, "write", other, event, access, cell)
                if mode != "read":
                    for lane, read in other.reads.items():
                        is_known = not was_held and clock.get(lane, 0) >= read.ticket
                        if not is_known and self._races(read, event, clock):
                            return _conflict(read, "read", other, event, access, cell)
                if other.atomics and (atomic := self._among_atomics(other, mode, event, clock)):
                    return _conflict(atomic, "atomic", other, event, access, cell)
            touched.append((mode, cell))
        for mode, cell in touched:
            if cell.write is not event:
                cell.note(mode, event)
        return None

    def _races(self, earlier: Event, later: Event, clock: Clock) -> bool:
        lane, own = earlier.lane, later.lane
        if lane is own and (own.pipe in self._ordered_pipes or earlier is later):
            return False
        self._note_order(earlier, later)
        return not knows(clock, lane, earlier.ticket)

    def _note_order(self, earlier: Event, later: Event) -> None:
        one, other = earlier.lane, later.lane
        if earlier.issue > later.issue and (one.block, one.core) == (other.block, other.core):
            self.out_of_order = self.out_of_order or earlier.site

    def _among_atomics(self, cell: Cell, mode: str, event: Event, clock: Clock) -> Event | None:
        atomics = cell.atomics.values()
        if mode != "atomic":
            return next((each for each in atomics if self._races(each, event, clock)), None)
        for each in atomics:
            if each.lane.block != event.lane.block:
                self.shares_atomics = True
                break
            self._note_order(each, event)
        return None

    def _global_cell(self, mode: str, part: GlobalPart, event: Event) -> Cell | None:
        arrays = self._arrays[part.argument]
        if arrays.ledger is None:
            if mode == "read":
                arrays.reads[part, event.lane] = event
                return None
            arrays.ledger = Ledger()
            for (earlier, _), read in arrays.reads.items():
                arrays.ledger.cell(self._footprint(earlier)).note("read", read)
            arrays.reads.clear()
        return arrays.ledger.cell(self._footprint(part))

    def _footprint(self, part: GlobalPart) -> footprints.Footprint:
        return footprints.of_array(part, self.arguments[int(part.argument)].address)


def _conflict(
    earlier: Event, mode: str, its_cell: Cell, later: Event, access: Access, cell: Cell
) -> Conflict:
    shared = footprints.common_range(its_cell.footprint, cell.footprint)
    assert shared
    return Conflict(earlier, mode, later, access, shared)


def _is_exempt(write: Event, later: Event, access: Access, written: Cell) -> bool:
    """The two hazards within a pipe that ptoas leaves without a barrier."""
    part, footprint = access.part, written.footprint
    if write.lane is not later.lane or not isinstance(part, TilePart):
        return False
    if write.site.mnemonic == later.site.mnemonic == "tload":
        return True

    def has_it(event: Event, mode: str) -> bool:
        return any(
            (each.mode, each.role == "tmp") == (mode, False)
            and isinstance(each.part, TilePart)
            and each.part.rows * each.part.cols
            and footprints.of_tile(each.part) == footprint
            for each in event.accesses
        )

    is_dense = not (footprint.pitch or footprint.holes)
    is_long = footprint.width > CHAINED_BYTES
    return (
        later.lane.pipe == "V"
        and is_dense
        and is_long
        and access.role != "tmp"
        and footprints.of_tile(part) == footprint
        and has_it(write, "write")
        and has_it(later, "read")
    )
