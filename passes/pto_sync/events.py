"""Numbers a graph's work, so that sets of them are integers, and finds which conflict.

An event has a bit for its run in the current trip of each loop around it, and one for each of
those loops that stands for all its runs in earlier trips.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from ...dialects.pto_machine.actions import TilePart, Work
from ...dialects.pto_machine.targets import CHAINED_BYTES
from .aliasing import EVERYWHERE, Across, Aliasing, dense_bytes, is_empty, span_of
from .neighbours import FREED
from .paths import Node
from .statements import Loop, Step, Touch, Trace, touches_of


class Event(NamedTuple):
    step: Step
    work: Work


class Conflict(NamedTuple):
    earlier: Touch
    later: Touch
    across: Across | None


_Span = tuple[str, int, int]


class _Marked(NamedTuple):
    touch: Touch
    span: _Span
    """In global memory, it counts arguments."""
    dense: range


class Events:
    """Those of a graph. It serves as well for another graph that has no further work."""

    def __init__(self, trace: Trace, nodes: Sequence[Node], aliasing: Aliasing) -> None:
        self._trace, self._aliasing = trace, aliasing
        self._works: dict[Step, list[Work]] = {step: [] for step in trace.steps}
        for node in nodes:
            if node.step and isinstance(work := node.action, Work):
                works = self._works[node.step]
                works += [] if work in works else [work]
        self.all = [Event(step, work) for step, works in self._works.items() for work in works]
        counts = accumulate(map(len, self._works.values()), initial=0)
        self._firsts = dict(zip(self._works, counts, strict=False))
        self._confirmed: dict[tuple[int, int], Conflict] = {}
        self.count = len(self.all)
        self.depth = max((len(event.step.loops) for event in self.all), default=0)
        self._repeat = sum(1 << self.count * level for level in range(self.depth + 1))

        self.on_pipe: dict[str, int] = {}
        self.in_loop: dict[Loop, int] = {}
        for at, (step, work) in enumerate(self.all):
            self.on_pipe[work.pipe] = self.on_pipe.get(work.pipe, 0) | 1 << at
            for loop in step.loops:
                self.in_loop[loop] = self.in_loop.get(loop, 0) | 1 << at
        self.on_pipe = {pipe: bits * self._repeat for pipe, bits in self.on_pipe.items()}
        self._touches = [
            [self._marked(each) for each in touches_of(*event) if not is_empty(each.access.part)]
            for event in self.all
        ]
        self.suspects = self._find_suspects()
        """For each event, the bits that it may conflict with. `conflicts` thins these out."""

    def of_node(self, node: Node) -> int | None:
        if node.step and isinstance(node.action, Work):
            return self._firsts[node.step] + self._works[node.step].index(node.action)
        return None

    def _marked(self, touch: Touch) -> _Marked:
        if isinstance(part := touch.access.part, TilePart):
            return _Marked(touch, (part.memory, *span_of(part)), dense_bytes(part))
        is_apart = isinstance(part.argument, int) and not self._trace.arguments_may_overlap
        start, stop = (part.argument, part.argument + 1) if is_apart else EVERYWHERE
        return _Marked(touch, ("gm", start, stop), range(0))

    def _find_suspects(self) -> list[int]:
        spans = [[(span, touch.access) for touch, span, _ in each] for each in self._touches]
        users: dict[_Span, list[int]] = {}
        for at, each in enumerate(spans):
            for span, access in each:
                bits = users.setdefault(span, [0, 0])
                bits[access.mode != "read"] |= (access.role != FREED) << at
        near = {span: list(bits) for span, bits in users.items()}
        open_spans: list[_Span] = []
        for span in sorted(users):
            open_spans = [each for each in open_spans if each[0] == span[0] and each[2] > span[1]]
            for other in open_spans:
                for mode in (0, 1):
                    near[span][mode] |= users[other][mode]
                    near[other][mode] |= users[span][mode]
            open_spans.append(span)
        suspects: list[int] = []
        for (_, work), each in zip(self.all, spans, strict=True):
            found = 0
            for span, access in each:
                reads, writes = near[span]
                found |= writes if access.mode == "read" else writes | reads
            is_ordered = work.pipe in self._trace.target.ordered_pipes
            if is_ordered or any(access.role == FREED for _, access in each):
                found &= ~self.on_pipe[work.pipe]
            suspects.append(found * self._repeat)
        return suspects

    def by_pipe_and_level(self, later: int, bits: int) -> Iterator[list[tuple[int, int]]]:
        """Each pipe's bits: of this trip, then of earlier ones from the innermost loop out."""
        loops, whole = self.all[later].step.loops, (1 << self.count) - 1
        levels, before = list[tuple[int, int]](), bits & whole
        for level in range(self.depth, 0, -1):
            found = bits >> self.count * level & whole
            carried = found & self.in_loop[loops[level - 1]] if level <= len(loops) else 0
            levels += [(level, carried << self.count * level)] if carried else []
            before |= found ^ carried
        for own in self.on_pipe.values():
            yield [
                (level, mine) for level, group in [(0, before), *levels] if (mine := group & own)
            ]

    def conflicts(
        self, later: int, bits: int, *, on_chip: bool = False
    ) -> Iterator[tuple[int, Conflict]]:
        """Those among some of an event's suspects, from the highest bit down."""
        while bits:
            bits ^= 1 << (bit := bits.bit_length() - 1)
            bit = bit if self._across(later, bit) else bit % self.count
            known = self._confirmed.get((later, bit))
            if conflict := known or self.conflict(later, bit, on_chip=on_chip):
                self._confirmed[later, bit] = conflict
                yield bit, conflict
            elif not on_chip:
                self.clear(later, bit)

    def clear(self, later: int, bit: int) -> None:
        """A bit of this trip goes together with those of the loops that have ended since."""
        is_carried = bit >= self.count
        for each in [bit] if is_carried else range(bit, self.count * (self.depth + 1), self.count):
            if is_carried or not self._across(later, each):
                self.suspects[later] &= ~(1 << each)

    def conflict(
        self, later: int, bit: int, *, on_chip: bool = False, trusting: bool = False
    ) -> Conflict | None:
        earlier, across = bit % self.count, self._across(later, bit)
        for a, b in product(self._touches[earlier], self._touches[later]):
            (memory, start, stop), (other, other_start, other_stop) = a.span, b.span
            if memory != other or stop <= other_start or other_stop <= start:
                continue
            modes = a.touch.access.mode, b.touch.access.mode
            if (
                modes not in (("read", "read"), ("atomic", "atomic"))
                and a.touch.access.role != FREED
                and not (on_chip and memory == "gm")
                and not _is_exempt(a, b, self._touches[later])
                and (
                    (a.dense and b.dense)
                    or self._aliasing.may_overlap(a.touch, b.touch, across, trusting=trusting)
                )
            ):
                return Conflict(a.touch, b.touch, across)
        return None

    def _across(self, later: int, bit: int) -> Across | None:
        level, earlier = divmod(bit, self.count)
        loops = self.all[earlier].step.loops[:level]
        return Across(loops[-1]) if loops and loops[-1] in self.all[later].step.loops else None

    def at_all_levels(self, bit: int) -> int:
        return self._repeat << bit % self.count

    def aged(self, bits: int, loop: Loop, depth: int) -> int:
        """The same runs, once the next trip of a loop at this depth has begun."""
        inside, moved = self.in_loop.get(loop, 0), 0
        for level in (0, *range(depth + 1, self.depth + 1)):
            found = bits >> self.count * level & inside
            moved, bits = moved | found, bits ^ found << self.count * level
        return bits | moved << self.count * depth


def _is_exempt(earlier: _Marked, later: _Marked, all_later: Sequence[_Marked]) -> bool:
    """The two hazards within a pipe that ptoas leaves without a barrier."""
    (first, pipe, written), (second, other_pipe, access) = earlier.touch, later.touch
    if pipe != other_pipe or written.mode != "write" or later.span[0] == "gm":
        return False
    if first.op.name == second.op.name == "pto.tload":
        return True
    alike = (each.touch.access for each in all_later if each.dense == earlier.dense)
    return (
        pipe == "V"
        and "tmp" not in (written.role, access.role)
        and len(earlier.dense) > CHAINED_BYTES
        and later.dense == earlier.dense
        and any(each.mode == "read" and each.role != "tmp" for each in alike)
    )
