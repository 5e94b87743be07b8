"""What a path through a function knows about the numbers that steer it.

It keeps a range for each form that a later test looks at, and the value of each remainder and
carried choice. Ranges that move with a loop are widened to the nearest thresholds, so they repeat.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from ...dialects.pto_machine.actions import GetToken, ReleaseToken, SetFlag, TilePart, WaitFlag
from ...dialects.pto_machine.layouts import Number
from .cases import next_to_settle, settled, values_of
from .statements import Branch, Carried, Loop, Statement, Step
from .symbols import (
    Atom,
    Substitution,
    Symbolic,
    all_atoms,
    at_least_zero,
    atoms_of,
    bounds,
    divide,
    normal_form,
)

Known = frozenset[tuple[Symbolic, tuple[int, int]]]
_Ranges = dict[Symbolic, tuple[int, int]]

_EXACT_TRIPS = 8
"""Thresholds at most this many trips apart have every trip between them counted."""


def _ids(step: Step) -> Iterator[Number]:
    for action in step.actions:
        if isinstance(action, SetFlag | WaitFlag):
            yield action.flag.id
        elif isinstance(action, GetToken | ReleaseToken):
            yield action.id


def _addresses(step: Step) -> Iterator[Number]:
    parts = (touch.access.part for touch in step.touches)
    return (part.address for part in parts if isinstance(part, TilePart))


class Conditions:
    """A path remembers the outcomes of at most `memory` tests. With `None`, only what ids need."""

    def __init__(self, body: list[Statement], memory: int | None) -> None:
        self._memory, self.is_coarse = memory or 0, memory is None
        self._ends: dict[Statement, int] = {}
        self._users: dict[Symbolic, list[Statement]] = {}
        self._thresholds: dict[Symbolic, set[int]] = {}
        self._moving: dict[Loop, dict[Symbolic, None]] = {}
        self._settled, self._next = cache(settled), cache(next_to_settle)
        self._goes_on = cache(self._condition_of_trip)
        self._substitutions: dict[tuple[Loop, bool], Substitution] = {}
        self._survey(body, ())
        self._last_use = {
            key: max(self._ends[user] for user in users) for key, users in self._users.items()
        }
        self._cuts = {key: self._filled(key) for key in self._thresholds}

    def _survey(self, block: list[Statement], loops: tuple[Loop, ...]) -> None:
        for statement in block:
            if isinstance(statement, Step):
                for number in (
                    *_ids(statement),
                    *(() if self.is_coarse else _addresses(statement)),
                ):
                    if not isinstance(number, int) and self._next(number):
                        self._note(number, statement, loops)
            elif isinstance(statement, Loop):
                self._survey_loop(statement, loops)
            else:
                if isinstance(statement, Branch) and not self.is_coarse:
                    self._note(statement.condition, statement, loops)
                for inner in statement.blocks:
                    self._survey(inner, loops)
            self._ends[statement] = len(self._ends)

    def _survey_loop(self, loop: Loop, outer: tuple[Loop, ...]) -> None:
        moving, inside, trip = self._moving.setdefault(loop, {}), (*outer, loop), loop.trip.number
        self._survey(loop.body, inside)
        for carried in self._followed(loop):
            self._note(carried.atom.number + carried.following, loop, inside)
        if self.is_coarse:
            return
        self._note(loop.repeats, loop, inside)
        if moving and (loop.trip.high < _EXACT_TRIPS or trip in moving):
            self._note(at_least_zero(trip - 1), loop, inside)
        if any(key in self._thresholds for key in moving):
            self._note(at_least_zero(loop.room), loop, inside)
            self._note(at_least_zero(self._at(loop, False)(loop.room)), loop, inside)
        self._note(at_least_zero(self._at(loop, True)(loop.room)), loop, outer)
        for key in list(moving):
            first = self._at(loop, True)(key)
            for threshold in self._thresholds.get(key, [None]):
                start = first if threshold is None else at_least_zero(first - threshold)
                self._note(start, loop, outer)

    def _followed(self, loop: Loop) -> list[Carried]:
        moving = self._moving[loop]
        return [each for each in loop.carried if not self.is_coarse or each.atom.number in moving]

    def _note(self, number: Number, user: Statement, loops: tuple[Loop, ...]) -> None:
        for atom in all_atoms(number):
            if atom.kind == "test" and self._memory:
                key, _, shift = normal_form(atom.operands[0])
                self._thresholds.setdefault(key, set()).add(-shift)
            elif atom.kind != "test" and values_of(atom):
                key = atom.number
            else:
                continue
            depth = max((at + 1 for at, loop in enumerate(loops) if loop in atom.loops), default=0)
            if depth and all(_follows(each, loops[depth - 1]) for each in all_atoms(key)):
                self._moving[loops[depth - 1]][key] = None
                depth -= 1
            # A later trip of the loops in which it is known may ask again.
            self._users.setdefault(key, []).append((*loops, user)[depth])

    def _filled(self, key: Symbolic) -> list[int]:
        cuts = {*self._thresholds[key], bounds(key)[0], bounds(key)[1] + 1}
        slopes = (abs(factor) for atoms, factor in key.terms.items() if atoms[-1].kind == "counter")
        for slope in slopes:
            for low, high in pairwise(sorted(cuts)):
                cuts.update(range(low, high, slope) if high - low <= _EXACT_TRIPS * slope else ())
        return sorted(cuts)

    def _at(self, loop: Loop, is_first: bool) -> Substitution:
        """To the loop's first trip, or to its next."""
        if (loop, is_first) not in self._substitutions:
            changes = {
                each.atom: each.first if is_first else each.following for each in loop.carried
            }
            changes[loop.trip] = 0 if is_first else loop.trip.number + 1

            self._substitutions[loop, is_first] = Substitution(changes.get)
        return self._substitutions[loop, is_first]

    def cases(self, number: Number, known: Known) -> list[tuple[Number, Known]]:
        """Its values, each with what is then known. It stays symbolic if they are too many."""
        if isinstance(number, int) or (atom := self._next(number)) is None:
            return [(number, known)]
        ranges, outcomes = dict(known), list[tuple[int, Symbolic, int, int]]()
        if atom.kind == "test":
            key, _, shift = normal_form(atom.operands[0])
            low, high = _range(key, ranges)
            outcomes += [(1, key, max(low, -shift), high), (0, key, low, min(high, -shift - 1))]
        else:
            low, high = _range(key := atom.number, ranges)
            outcomes += [(at, key, max(low, at), min(high, at)) for at in values_of(atom) or ()]
        return [
            case
            for value, key, low, high in outcomes
            if low <= high
            for case in self.cases(
                self._settled(number, atom, value), frozenset({**ranges, key: (low, high)}.items())
            )
        ]

    def outcomes(self, condition: Number, known: Known) -> list[tuple[int, Known]]:
        return [
            (outcome, learnt)
            for value, learnt in (
                [(condition, known)] if self.is_coarse else self.cases(condition, known)
            )
            for outcome in ([value] if isinstance(value, int) else (1, 0))
        ]

    def after(self, statement: Statement, known: Known) -> Known:
        """Without what nothing later asks about."""
        now = self._ends[statement]
        return self._limited([item for item in known if self._last_use.get(item[0], 0) > now])

    def _limited(self, items: list[tuple[Symbolic, tuple[int, int]]]) -> Known:
        tests = [item for item in items if item[0] in self._thresholds]
        if len(tests) > self._memory:
            # Those of the latest atoms stay, which belong to the innermost loops.
            tests.sort(key=lambda item: sorted(item[0].terms.items(), reverse=True), reverse=True)
        return frozenset(items).difference(tests[self._memory :])

    def turn(self, loop: Loop, known: Known, *, is_first: bool) -> Iterator[tuple[bool, Known]]:
        """Whether a trip starts, at the loop's entry or at the end of a trip."""
        change = self._at(loop, is_first)
        for starts, learnt in self.outcomes(self._goes_on(loop, is_first), known):
            if starts:
                yield from ((True, each) for each in self._start(loop, change, learnt))
            else:
                for each in [learnt] if is_first else self._finish(loop, learnt):
                    yield from ((False, last) for last in self._leave(loop, each, is_first))

    def _condition_of_trip(self, loop: Loop, is_first: bool) -> Number:
        has_room = at_least_zero(self._at(loop, is_first)(loop.room))
        return has_room if is_first else has_room * (loop.repeats if loop.trip.high else 0)

    def _start(self, loop: Loop, change: Substitution, known: Known) -> Iterator[Known]:
        states: list[tuple[Known, _Ranges]] = [(known, {})]
        for key in self._moving[loop]:
            if key in self._thresholds:
                for old, new in states:
                    new[key] = self._widened(key, *_range(change(key), dict(old)))
            else:
                states = [
                    (learnt, {**new, key: (value, value)} if isinstance(value, int) else new)
                    for old, new in states
                    for value, learnt in self.cases(change(key), old)
                ]
        for old, new in states:
            steady = [
                item for item in old if item[0] in self._last_use and _is_outside(item[0], loop)
            ]
            if all(low <= high for low, high in new.values()):
                yield self._limited(
                    steady + [each for each in new.items() if each[1] != bounds(each[0])]
                )

    def _widened(self, key: Symbolic, low: int, high: int) -> tuple[int, int]:
        cuts = self._cuts[key]
        low, high = max(low, cuts[0]), min(high, cuts[-1] - 1)
        if low > high:
            return low, high
        return cuts[bisect_right(cuts, low) - 1], cuts[bisect_right(cuts, high)] - 1

    def _finish(self, loop: Loop, known: Known) -> list[Known]:
        """What the last trip's number says about the loop's bounds."""
        ranges, trip = dict(known), loop.trip.number
        slope, span = divide(loop.room, 1, (loop.trip,))
        if not isinstance(slope, int) or slope >= 0:
            return [known]
        (low, high), (first, last) = _range(loop.room, ranges), _range(trip, ranges)
        if not isinstance(span, int):
            form, scale, shift = normal_form(span)
            ends = low - slope * first - shift, high - slope * last - shift
            least, most = ends if scale > 0 else (-ends[1], -ends[0])
            low, high = _range(form, ranges)
            ranges[form] = max(low, -(-least // abs(scale))), min(high, most // abs(scale))
        paths = [frozenset(ranges.items())] if all(a <= b for a, b in ranges.values()) else []
        at_last = Substitution(lambda atom: span // -slope if atom is loop.trip else None)
        for key in self._moving[loop]:
            if key in ranges and key not in self._thresholds and (then := at_last(key)) != key:
                cases = (case for path in paths for case in self.cases(then, path))
                paths = [
                    path for at, path in cases if at == ranges[key][0] or not isinstance(at, int)
                ]
        return paths

    def _leave(self, loop: Loop, known: Known, is_first: bool) -> list[Known]:
        paths = [known]
        for _, first, following, result in self._followed(loop):
            paths = [
                learnt | {(result.number, (value, value))} if isinstance(value, int) else learnt
                for path in paths
                for value, learnt in self.cases(first if is_first else following, path)
            ]
        outside = (frozenset(item for item in path if _is_outside(item[0], loop)) for path in paths)
        return [self.after(loop, path) for path in outside]


def _follows(atom: Atom, loop: Loop) -> bool:
    """Whether its value in one trip tells its value in the next."""
    is_carried = atom is loop.trip or any(atom is each.atom for each in loop.carried)
    return is_carried or atom.is_derived or loop not in atom.loops


def _is_outside(key: Symbolic, loop: Loop) -> bool:
    return all(loop not in atom.loops for atom in atoms_of(key))


def _range(number: Number, ranges: _Ranges) -> tuple[int, int]:
    if isinstance(number, int):
        return number, number
    form, scale, shift = normal_form(number)
    low, high = (end * scale + shift for end in ranges.get(form) or bounds(form))
    return min(low, high), max(low, high)
