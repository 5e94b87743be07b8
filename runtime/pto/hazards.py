"""Which earlier tasks a task must follow, given the bytes that each reads and writes."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...interpreter.pto.machine.footprints import Footprint, overlap
from ..signature import Parameter
from .launch import Launch

_MAX_USES = 128
"""Past this many in a range, a write follows and replaces them all, to bound the search."""


class Use(NamedTuple):
    task: int
    is_write: bool
    bytes: Footprint


def uses_of(
    task: int, launch: Launch, parameters: Sequence[Parameter], values: Sequence[Any]
) -> Iterator[Use]:
    """All of each array, unless the launch knows better."""
    touched = launch.touched()
    for number, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
        if not (parameter.is_pointer and value.nbytes):
            continue
        address: int = value.ctypes.data
        if touched is None or not parameter.is_written:
            yield Use(task, parameter.is_written, Footprint(address, value.nbytes))
            continue
        for is_write in (False, True):
            if part := touched.get((number, is_write)):
                yield Use(task, is_write, part._replace(start=address + part.start))


class _Range(NamedTuple):
    """The uses that reach into a range of addresses, and that no later write stands for."""

    reads: list[Use]
    writes: list[Use]


class Hazards:
    def __init__(self) -> None:
        self._starts = [0]
        self._ranges = [_Range([], [])]

    def add(self, uses: Iterable[Use]) -> set[int]:
        """Takes one task's, and gives the tasks that it must follow."""
        tasks, own = set[int](), set[int]()
        for use in uses:
            own.add(use.task)
            first, end = self._cut(use.bytes.start), self._cut(use.bytes.end)
            is_dense = not (use.bytes.pitch or use.bytes.holes)
            for reads, writes in self._ranges[first:end]:
                earlier = reads + writes if use.is_write else writes
                replaces = use.is_write and (is_dense or len(earlier) > _MAX_USES)
                tasks.update(
                    each.task
                    for each in earlier
                    if each.task not in tasks
                    and ((replaces and not is_dense) or overlap(each.bytes, use.bytes))
                )
                if replaces:
                    reads.clear()
                    writes[:] = [use if is_dense else _widened(use)]
                else:
                    (writes if use.is_write else reads).append(use)
        return tasks - own

    def _cut(self, address: int) -> int:
        """The number of the range that starts there."""
        number = bisect_left(self._starts, address)
        if self._starts[number : number + 1] != [address]:
            reads, writes = self._ranges[number - 1]
            self._starts.insert(number, address)
            self._ranges.insert(number, _Range(reads.copy(), writes.copy()))
        return number


def _widened(use: Use) -> Use:
    return use._replace(bytes=Footprint(use.bytes.start, use.bytes.end - use.bytes.start))
