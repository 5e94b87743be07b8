"""The liveness of on-chip bytes, as webs: writes, joined with the reads that can see them.

A web can move to any place that no rival takes, and every read then gives the bytes that it gave
before. That holds for stale bytes too, whose writer is in the web, and for bytes that were never
written, which keep the web alive from the kernel's start.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations

from ...dialects.pto_machine.actions import TilePart
from ...dialects.pto_machine.layouts import Number
from ..pto_sync import Branch, Loop, Statement, Step, Trace, walk
from ..pto_sync.proofs import is_nonnegative
from ..pto_sync.symbols import Substitution, atoms_of, bounds
from .cells import cells_of
from .tile_uses import TileUses, Use

_MAX_FIRST_TRIPS = 2
"""How many nested loops at once have their first trip told from the others."""


@dataclass(eq=False)
class Web:
    memory: str
    uses: list[Use]
    """In program order."""
    home: range
    """The bytes of all its allocations, which keep their relative places."""
    is_pinned: bool
    loops: tuple[Loop, ...]
    """It lies within one trip of each, so each trip could have a buffer of its own."""
    rivals: set[Web] = field(default_factory=set["Web"], repr=False)
    """One is written while the other is live, or by an op that also uses the other."""


def find_webs(uses: TileUses) -> list[Web]:
    """In the order of their first uses. Operands of one op that overlap go on doing so."""
    return _Liveness(uses.trace, uses.of).webs(uses.reserved)


def pending_reads(trace: Trace, uses: Mapping[Step, list[Use]]) -> dict[Step, set[Use]]:
    """After each step that writes, the later reads of bytes that will not be filled before."""
    return _Liveness(trace, uses).live_after


_Reserved = list[tuple[str, range]]
_Live = dict[tuple[int, TilePart | None], Use]
"""Later reads, each under the cells that no write in between has filled, and its part if symbolic.

Reads with equal keys see the same writes, so they are joined and one stands for all.
"""


class _Liveness:
    def __init__(self, trace: Trace, uses: Mapping[Step, list[Use]]) -> None:
        self._uses = {step: [use for use in each if use.allocation] for step, each in uses.items()}
        self._cells = cells_of(use for each in self._uses.values() for use in each)
        self._leaders = {use: use for use in self._cells}
        self.live_after: dict[Step, set[Use]] = {}
        self._carried: dict[Loop, _Live] = {}
        self._at_first_trips, self._covers = cache(_at_first_trips), cache(_covers)
        self._flow(trace.body, {}, ())

    def _leader(self, use: Use) -> Use:
        leaders = self._leaders
        while (above := leaders[use]) is not use:
            leaders[use] = use = leaders[above]
        return use

    def _join(self, first: Use, second: Use) -> None:
        self._leaders[self._leader(first)] = self._leader(second)

    def _add(self, live: _Live, reads: Iterable[tuple[tuple[int, TilePart | None], Use]]) -> _Live:
        for key, read in reads:
            if key[0] and (known := live.setdefault(key, read)) is not read:
                self._join(known, read)
        return live

    def _flow(self, block: list[Statement], after: _Live, firsts: tuple[Loop, ...]) -> _Live:
        """What is live before a block, in the first trip of each of `firsts`."""
        live = dict(after)
        for statement in reversed(block):
            if isinstance(statement, Step):
                self._step(statement, live)
            elif isinstance(statement, Loop):
                live = self._loop(statement, live, firsts)
            elif isinstance(statement, Branch):
                chosen, other = (self._flow(arm, live, firsts) for arm in statement.blocks)
                holds = self._at_first_trips(firsts)(statement.condition)
                live = (
                    chosen
                    if holds == 1
                    else other
                    if holds == 0
                    else self._add(chosen, other.items())
                )
            else:
                live = self._flow(statement.blocks[0], live, firsts)
        return live

    def _loop(self, loop: Loop, after: _Live, firsts: tuple[Loop, ...]) -> _Live:
        """A read that survives a whole trip was live at its end, so one more pass finds all."""
        at_end, inside = dict(after), (*firsts, loop)
        if loop.trip.high:
            if loop not in self._carried:
                self._carried[loop] = self._flow(loop.body, {}, ())
            reads = self._carried[loop].items()
            self._add(at_end, (((cells, _steady(part, loop)), use) for (cells, part), use in reads))
        before = self._flow(loop.body, at_end, firsts)
        at_first = self._at_first_trips(inside)
        conditions = (each.condition for each in walk(loop.body) if isinstance(each, Branch))
        if len(firsts) < _MAX_FIRST_TRIPS and any(
            isinstance(at_first(each), int) and loop in _loops_of(each) for each in conditions
        ):
            before = self._flow(loop.body, at_end, inside)
        return before if bounds(at_first(loop.room))[0] >= 0 else self._add(before, after.items())

    def _step(self, step: Step, live: _Live) -> None:
        uses = self._uses[step]
        writes = [use for use in uses if use.effect != "read"]
        if writes:
            self.live_after.setdefault(step, set()).update(live.values())
        for write in (use for use in writes if use.effect != "spoil"):
            possible, certain = self._cells[write]
            for cells, part in [key for key in live if key[0] & possible]:
                self._join(write, read := live[cells, part])
                if write.effect == "fill":
                    del live[cells, part]
                    if not (part and self._covers(write, part)):
                        self._add(live, [((cells & ~certain, part), read)])
        for read in (use for use in uses if use.effect == "read"):
            possible, certain = self._cells[read]
            self._add(live, [((possible, None if possible == certain else read.part), read)])

    def webs(self, reserved: _Reserved) -> list[Web]:
        pairs = [
            (first, second)
            for uses in self._uses.values()
            for first, second in combinations(uses, 2)
            if not first.effect == second.effect == "read"
        ]
        for first, second in pairs:
            overlap = self._cells[first].possible & self._cells[second].possible
            if overlap or first.operand == second.operand:
                self._join(first, second)
        groups: dict[Use, list[Use]] = {}
        for use in self._cells:
            groups.setdefault(self._leader(use), []).append(use)
        carried = {
            loop: set(map(self._leader, live.values())) for loop, live in self._carried.items()
        }
        webs = [self._web(leader, uses, carried, reserved) for leader, uses in groups.items()]
        web_of = {use: web for web in webs for use in web.uses}
        for step, live in self.live_after.items():
            for write in (use for use in self._uses[step] if use.effect != "read"):
                web = web_of[write]
                for other in {web_of[use] for use in (*live, *self._uses[step])}:
                    if other.memory == web.memory and other is not web:
                        web.rivals.add(other)
                        other.rivals.add(web)
        return webs

    def _web(
        self, leader: Use, uses: list[Use], carried: dict[Loop, set[Use]], reserved: _Reserved
    ) -> Web:
        memory = leader.part.memory
        home = range(min(use.home.start for use in uses), max(use.home.stop for use in uses))
        is_pinned = any(name == memory and overlap(home, taken) for name, taken in reserved)
        around = (loop for loop in uses[0].step.loops if loop in uses[-1].step.loops)
        loops = tuple(loop for loop in around if leader not in carried.get(loop, ()))
        return Web(memory, uses, home, is_pinned, loops)


def overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


def _at_first_trips(loops: tuple[Loop, ...]) -> Substitution:
    return Substitution({loop.trip: 0 for loop in loops}.get)


def _loops_of(*numbers: Number) -> set[object]:
    return {loop for number in numbers for atom in atoms_of(number) for loop in atom.loops}


def _steady(part: TilePart | None, loop: Loop) -> TilePart | None:
    """None if its symbols may mean other numbers in the loop's previous trip."""
    return part if part and loop not in _loops_of(*part[2:]) else None


def _covers(write: Use, read: TilePart) -> bool:
    written, facts = write.part, write.step.facts
    if written == read:
        return True
    if written[2:5] != read[2:5]:
        return False
    if written.layout == read.layout:
        margins = written.rows - read.rows, written.cols - read.cols
        return all(is_nonnegative(margin, facts) for margin in margins)
    have, need = _leading_bytes(written), _leading_bytes(read)
    return have is not None and need is not None and is_nonnegative(have - need, facts)


def _leading_bytes(part: TilePart) -> Number | None:
    """How many it holds, if they are the first of its tile."""
    layout = part.layout
    sides = (part.cols, layout.cols), (part.rows, layout.rows)
    (length, whole), (_, lines) = sides if layout.blayout == "row_major" else reversed(sides)
    is_dense = not layout.is_boxed and part[3:5] == (0, 0) and (length == whole or lines == 1)
    return part.rows * part.cols * layout.element_bytes if is_dense else None
