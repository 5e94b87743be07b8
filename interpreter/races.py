"""Checks that the iterations of `det.parallel`, and the groups and items of a launch, do not race.

Iterations run one after another, and accesses are numbered as they happen. An earlier access is
*concurrent* with the present one if it falls in a finished iteration of a loop that is still
running. Each element remembers just two numbers, however deep the nest: its last write, and one
read, which a later read replaces only if the two are not concurrent. That is enough to find the
first race (as in Feng and Leiserson's SP-bags), at a constant cost for each element accessed.

The items of a group take several turns between two barriers, so the item whose read is kept may
come back and write. For that case an element also remembers a read by another item.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from ..dialects.diagnostics import Fault
from ..dialects.locations import position_of


@dataclass
class _History:
    """The remembered accesses to one stretch of memory, cell by cell, where 0 stands for none."""

    byte_count: int
    cell_bytes: int
    depth: int
    """How many parallel loops were running when it was allocated. It cannot escape from those."""
    _numbers: NDArray[np.uint32] | None = None

    def writes_and_reads(self, start: int, stop: int) -> NDArray[np.uint32]:
        """Of a run of bytes."""
        if self._numbers is None:
            self._numbers = np.zeros((3, self.byte_count // self.cell_bytes), np.uint32)
        return self._numbers[:, start // self.cell_bytes : stop // self.cell_bytes]

    def place(self, first_byte: int, element_bytes: int) -> Place:
        """Splits the cells, if need be, until each of these elements is made of whole ones."""
        finer = math.gcd(self.cell_bytes, first_byte, element_bytes)
        if self._numbers is not None and finer < self.cell_bytes:
            self._numbers = self._numbers.repeat(self.cell_bytes // finer, axis=1)
        self.cell_bytes = finer
        return Place(self, first_byte, element_bytes)


class Place(NamedTuple):
    """Where a buffer lies in a history."""

    history: _History
    first_byte: int
    element_bytes: int

    def window(self, offset: int, element_bytes: int) -> Place:
        return self.history.place(self.first_byte + offset, element_bytes)


class _Stretch(NamedTuple):
    """The addresses that some overlapping arguments cover together."""

    addresses: range
    history: _History


def point_of(iteration: int, counts: Sequence[int]) -> list[int]:
    """The loop variables in the given iteration of row-major order."""
    point: list[int] = []
    for count in reversed(counts):
        iteration, variable = divmod(iteration, count)
        point.insert(0, variable)
    return point


@dataclass
class _Loop:
    """A parallel loop, whose turns are its iterations, or the items of a group."""

    op: Operation
    claim: str
    name_turn: Callable[[int], str]
    began: int
    turn_starts: list[int] = field(default_factory=list[int])


@dataclass
class _Present:
    accesses: list[Operation | None]
    """By their numbers."""
    bounds: NDArray[np.uint32]
    """Where the runs of numbers that are concurrent with the next access start and stop."""
    turn_start: int = 0
    """That of the item that is running, if any."""


class Turns:
    """Says who runs in a group. Since the last barrier, all turns of others are concurrent."""

    def __init__(self, op: Operation, shape: Sequence[int], present: _Present) -> None:
        self.size, self.item = math.prod(shape), 0
        self._shape, self._present, self._outer_bounds = shape, present, present.bounds
        self._actors: list[int | str] = []
        claim = "a barrier between the accesses of a group"
        self.loop = _Loop(op, claim, self._name_turn, len(present.accesses))
        self.pass_barrier()

    def pass_barrier(self) -> None:
        self._all_turns = self._until_now(self._outer_bounds)
        # An open run, of the turns since its own last one, ends each item's bounds.
        self._waiting = [self._all_turns] * self.size
        self._is_running = False

    def give(self, item: int) -> None:
        self._pause()
        self.item, self._is_running = item, True
        self._begin(item, self._waiting[item])

    @contextmanager
    def apart(self, name: str) -> Generator[None]:
        """For work of the whole group, which is no item's own."""
        self._pause()
        self._begin(name, self._all_turns)
        yield
        self.give(self.item)

    def _pause(self) -> None:
        if self._is_running:
            self._waiting[self.item] = self._until_now(self._present.bounds)
        self._is_running = False

    def _begin(self, actor: int | str, bounds: NDArray[np.uint32]) -> None:
        present = self._present
        present.bounds, present.turn_start = self._until_now(bounds), len(present.accesses)
        self.loop.turn_starts.append(present.turn_start)
        self._actors.append(actor)

    def _until_now(self, bounds: NDArray[np.uint32]) -> NDArray[np.uint32]:
        return np.concatenate((bounds, np.array([len(self._present.accesses)], np.uint32)))

    def _name_turn(self, turn: int) -> str:
        actor = self._actors[turn]
        return actor if isinstance(actor, str) else f"item {point_of(actor, self._shape)}"


def _address(array: NDArray[Any]) -> int:
    return array.ctypes.data


class RaceDetector:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._stretches: list[_Stretch] = []
        self._loops: list[_Loop] = []
        self._present = _Present([None], np.zeros(0, np.uint32))

    def watch_arguments(
        self, writable: Sequence[NDArray[Any]], others: Sequence[NDArray[Any]]
    ) -> None:
        """Gives one history to each set of overlapping arguments of which any can be written."""
        groups: list[list[NDArray[Any]]] = []
        end = 0
        for array in sorted((array for array in (*writable, *others) if array.size), key=_address):
            if _address(array) >= end:
                groups.append([])
            groups[-1].append(array)
            end = max(end, _address(array) + array.nbytes)
        for group in groups:
            if any(array is other for array in group for other in writable):
                start = _address(group[0])
                stop = max(_address(array) + array.nbytes for array in group)
                cell = math.gcd(*(math.gcd(a.itemsize, _address(a) - start) for a in group))
                history = _History(stop - start, cell, depth=0)
                self._stretches.append(_Stretch(range(start, stop), history))

    def find_place(self, array: NDArray[Any]) -> Place | None:
        """The place of an array that lies in the memory of writable arguments."""
        address = _address(array)
        for addresses, history in self._stretches:
            if address in addresses:
                return history.place(address - addresses.start, array.itemsize)
        return None

    def new_place(self, array: NDArray[Any]) -> Place:
        history = _History(array.nbytes, array.itemsize, depth=len(self._loops))
        return Place(history, 0, array.itemsize)

    def iterations(
        self, op: Operation, counts: Sequence[int], noun: str = "iteration"
    ) -> Iterator[list[int]]:
        """The points of a parallel loop, in row-major order."""
        present = self._present
        outer_bounds, began = present.bounds, len(present.accesses)
        loop = _Loop(op, f"independent {noun}s", lambda n: f"{noun} {point_of(n, counts)}", began)
        self._loops.append(loop)
        present.bounds = np.concatenate((outer_bounds, np.array([began, began], np.uint32)))
        for iteration in range(math.prod(max(count, 0) for count in counts)):
            loop.turn_starts.append(len(present.accesses))
            present.bounds[-1] = len(present.accesses)
            yield point_of(iteration, counts)
        self._loops.pop()
        present.bounds = outer_bounds

    @contextmanager
    def turns(self, op: Operation, shape: Sequence[int]) -> Generator[Turns]:
        """For the run of one group, whose items have this shape."""
        outer_bounds, turns = self._present.bounds, Turns(op, shape, self._present)
        self._loops.append(turns.loop)
        yield turns
        self._loops.pop()
        self._present.bounds, self._present.turn_start = outer_bounds, 0

    def record(
        self, op: Operation, place: Place | None, start: int, stop: int, writes: bool
    ) -> None:
        """Notes an access to a run of a buffer's elements, and faults if it makes a race."""
        if place is None or place.history.depth == len(self._loops):
            return
        history, first, width = place
        numbers = history.writes_and_reads(first + start * width, first + stop * width)
        last_writes, kept_reads, present = numbers[0], numbers[1], self._present
        number = len(present.accesses)
        present.accesses.append(op)
        self._expect_none_concurrent(last_writes, "written", op, writes)
        if writes:
            self._expect_none_concurrent(kept_reads, "read", op, writes)
            if present.turn_start:
                self._expect_none_concurrent(numbers[2], "read", op, writes)
            last_writes[:] = number
            return
        concurrent = self._are_concurrent(kept_reads)
        if not np.count_nonzero(concurrent):
            kept_reads[:] = number
            return
        if present.turn_start:
            numbers[2][np.logical_and(concurrent, kept_reads < present.turn_start)] = number
        kept_reads[:] = np.where(concurrent, kept_reads, number)

    def _are_concurrent(self, numbers: NDArray[np.uint32]) -> NDArray[np.intp]:
        return self._present.bounds.searchsorted(numbers, "right") & 1

    def _expect_none_concurrent(
        self, numbers: NDArray[np.uint32], earlier_action: str, op: Operation, writes: bool
    ) -> None:
        concurrent = self._are_concurrent(numbers)
        if not np.count_nonzero(concurrent):
            return
        number = int(numbers[concurrent.argmax()])
        loop = next(loop for loop in reversed(self._loops) if loop.began <= number)

        def describe(action: str, access: Operation | None, turn: int) -> str:
            where = position_of(access) or "an unknown position"
            return f"{action} at {where} in {loop.name_turn(turn)}"

        starts, access = loop.turn_starts, self._present.accesses[number]
        earlier = describe(earlier_action, access, bisect_right(starts, number) - 1)
        later = describe("written" if writes else "read", op, len(starts) - 1)
        message = f"expected {loop.claim}, found an element {earlier} and {later}"
        raise Fault("race", message, position_of(loop.op))
