"""Checks that the iterations of `det.parallel` are independent.

Iterations run one after another, and accesses are numbered as they happen. An earlier access is
*concurrent* with the present one if it falls in a finished iteration of a loop that is still
running. Each element remembers just two numbers, however deep the nest: its last write, and one
read, which a later read replaces only if the two are not concurrent. That is enough to find the
first race (as in Feng and Leiserson's SP-bags), at a constant cost for each element accessed.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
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
            self._numbers = np.zeros((2, self.byte_count // self.cell_bytes), np.uint32)
        return self._numbers[:, start // self.cell_bytes : stop // self.cell_bytes]

    def place(self, first_byte: int, element_bytes: int) -> "Place":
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

    def window(self, offset: int, element_bytes: int) -> "Place":
        return self.history.place(self.first_byte + offset, element_bytes)


class _Stretch(NamedTuple):
    """The addresses that some overlapping arguments cover together."""

    addresses: range
    history: _History


@dataclass
class _Loop:
    op: Operation
    counts: Sequence[int]
    iteration_starts: list[int] = field(default_factory=list[int])

    def point(self, iteration: int) -> list[int]:
        """The loop variables in the given iteration of row-major order."""
        point: list[int] = []
        for count in reversed(self.counts):
            iteration, variable = divmod(iteration, count)
            point.insert(0, variable)
        return point


def _address(array: NDArray[Any]) -> int:
    return array.ctypes.data


class RaceDetector:
    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []
        self._accesses: list[Operation | None] = [None]
        self._loops: list[_Loop] = []
        # Two entries for each running loop: where it began, and where its present iteration did.
        self._bounds: NDArray[np.uint32] = np.zeros(0, np.uint32)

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

    def iterations(self, op: Operation, counts: Sequence[int]) -> Iterator[list[int]]:
        """The points of a parallel loop, in row-major order."""
        loop, outer_bounds, began = _Loop(op, counts), self._bounds, len(self._accesses)
        self._loops.append(loop)
        self._bounds = np.array([*outer_bounds, began, began], np.uint32)
        for iteration in range(math.prod(max(count, 0) for count in counts)):
            loop.iteration_starts.append(len(self._accesses))
            self._bounds[-1] = len(self._accesses)
            yield loop.point(iteration)
        self._loops.pop()
        self._bounds = outer_bounds

    def record(
        self, op: Operation, place: Place | None, start: int, stop: int, writes: bool
    ) -> None:
        """Notes an access to a run of a buffer's elements, and faults if it makes a race."""
        if place is None or place.history.depth == len(self._loops):
            return
        history, first, width = place
        numbers = history.writes_and_reads(first + start * width, first + stop * width)
        last_writes, kept_reads = numbers[0], numbers[1]
        number = len(self._accesses)
        self._accesses.append(op)
        self._expect_none_concurrent(last_writes, "written", op, writes)
        if writes:
            self._expect_none_concurrent(kept_reads, "read", op, writes)
            last_writes[:] = number
        else:
            kept_reads[:] = np.where(self._are_concurrent(kept_reads), kept_reads, number)

    def _are_concurrent(self, numbers: NDArray[np.uint32]) -> NDArray[np.intp]:
        return self._bounds.searchsorted(numbers, "right") & 1

    def _expect_none_concurrent(
        self, numbers: NDArray[np.uint32], earlier_action: str, op: Operation, writes: bool
    ) -> None:
        concurrent = self._are_concurrent(numbers)
        if not np.count_nonzero(concurrent):
            return
        number = int(numbers[concurrent.argmax()])
        loop = self._loops[bisect_right(self._bounds.tolist(), number) // 2]

        def describe(action: str, access: Operation | None, iteration: int) -> str:
            where = position_of(access) or "an unknown position"
            return f"{action} at {where} in iteration {loop.point(iteration)}"

        starts = loop.iteration_starts
        earlier = describe(earlier_action, self._accesses[number], bisect_right(starts, number) - 1)
        later = describe("written" if writes else "read", op, len(starts) - 1)
        message = f"expected independent iterations, found an element {earlier} and {later}"
        raise Fault("race", message, position_of(loop.op))
