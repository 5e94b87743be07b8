"""Changes the order in which each pipe takes the ops of straight code, where that saves time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.pto import PTOOp, TileOp
from ...dialects.pto.descriptors import DESCRIBERS, REBINDERS
from ...dialects.pto_machine.actions import GlobalPart, Work
from ..pto_sync import Step, span_of
from .estimates import Estimates
from .liveness import Web, overlap
from .tile_uses import TileUses

_WINDOW = 48
"""The most tile ops that are ordered at once."""
_WORTHWHILE = 0.99
_TRIAL_TRIPS = 3


class _Job(NamedTuple):
    op: Operation
    pipe: str
    cycles: int
    spans: list[tuple[str, range, bool]]
    """With whether it writes there."""
    global_mode: str | None
    """`read` or `write`, if it touches global memory."""


def reorder(uses: TileUses, estimates: Estimates, places: Mapping[Web, int]) -> None:
    """As the tiles will lie once the webs are at these places."""
    shifts = {use: place - web.home.start for web, place in places.items() for use in web.uses}

    def job(step: Step) -> _Job:
        spans = [
            (use.part.memory, range(start + shift, stop + shift), use.effect != "read")
            for use in uses.of[step]
            for shift, (start, stop) in [(shifts.get(use, 0), span_of(use.part))]
        ]
        modes = {
            each.access.mode for each in step.touches if isinstance(each.access.part, GlobalPart)
        }
        mode = "write" if modes - {"read"} else "read" if modes else None
        return _Job(step.op, *estimates.jobs(step)[0], spans, mode)

    steps = {step.op: step for step in uses.of if _can_move(step)}
    for block in dict.fromkeys(op.parent for op in steps):
        assert block
        for ops in list(_stretches(block, steps)):
            these = [steps[op] for op in ops if op in steps]
            repeats = any(estimates.trips(loop) > 1 for loop in these[0].loops)
            if (
                len(these) > 2
                and uses.can_change(ops[0])
                and (order := _better_order(list(map(job, these)), repeats))
            ):
                _arrange(ops, order)


def _can_move(step: Step) -> bool:
    op, (first, *others) = step.op, step.actions
    is_plain = isinstance(op, TileOp) and not op.results and "counts" not in op.role_names
    return is_plain and not others and isinstance(first, Work)


def _only_computes(op: Operation) -> bool:
    if isinstance(op, PTOOp):
        return op.mnemonic in DESCRIBERS and op.mnemonic not in REBINDERS
    return op.name.startswith("arith.")


def _stretches(block: Block, steps: Mapping[Operation, Step]) -> Iterator[list[Operation]]:
    """Nothing crosses a loop, a branch, a scalar access or an op that deals with another core."""
    ops, count = list[Operation](), 0
    for op in block.ops:
        is_free = op in steps or _only_computes(op)
        if is_free:
            ops.append(op)
            count += op in steps
        if not is_free or count == _WINDOW or op.next_op is None:
            if count:
                yield ops
            ops, count = [], 0


def _better_order(jobs: Sequence[_Job], repeats: bool) -> list[Operation] | None:
    if len({job.pipe for job in jobs}) == 1:
        return None
    conflicts = [[at for at, other in enumerate(jobs) if _conflict(job, other)] for job in jobs]
    before = [{each for each in these if each < at} for at, these in enumerate(conflicts)]
    # Arguments may overlap, so a store keeps its place among all global accesses.
    kept = [
        {each for each in range(at) if _keeps_order(job.global_mode, jobs[each].global_mode)}
        for at, job in enumerate(jobs)
    ]
    order = _list_schedule(jobs, before, kept)
    old, new = (
        _cycles(jobs, conflicts, list(each) * (_TRIAL_TRIPS if repeats else 1))
        for each in (range(len(jobs)), order)
    )
    if new > old * _WORTHWHILE:
        return None
    # Only each pipe's own order matters, and staying near the given one keeps flags short-lived.
    for pipe in {job.pipe for job in jobs}:
        for earlier, later in pairwise(at for at in order if jobs[at].pipe == pipe):
            kept[later].add(earlier)
    done: dict[int, None] = {}

    def take(at: int) -> None:
        if at not in done:
            for each in sorted(before[at] | kept[at]):
                take(each)
            done[at] = None

    for at in range(len(jobs)):
        take(at)
    return [jobs[at].op for at in done]


def _conflict(first: _Job, second: _Job) -> bool:
    return any(
        memory == other_memory and (writes or other_writes) and overlap(span, other)
        for memory, span, writes in first.spans
        for other_memory, other, other_writes in second.spans
    )


def _keeps_order(first: str | None, second: str | None) -> bool:
    return bool(first and second and "write" in (first, second))


def _list_schedule(
    jobs: Sequence[_Job], before: Sequence[set[int]], kept: Sequence[set[int]]
) -> list[int]:
    """Next comes the op that can start first, and among those the one with the most after it.

    An op waits for the end of those `before` it, and only follows those `kept` before it.
    """
    tails = [job.cycles for job in jobs]
    for at in reversed(range(len(jobs))):
        for each in before[at]:
            tails[each] = max(tails[each], jobs[each].cycles + tails[at])
    ends, free = dict[int, int](), dict[str, int]()
    waiting = {at: before[at] | kept[at] for at in range(len(jobs))}
    ready: dict[int, int] = {}
    while waiting or ready:
        for at in [at for at, needs in waiting.items() if needs <= ends.keys()]:
            ready[at] = max((ends[each] for each in before[at]), default=0)
            del waiting[at]
        start, _, at = min(
            (max(ready[at], free.get(jobs[at].pipe, 0)), -tails[at], at) for at in ready
        )
        ends[at] = free[jobs[at].pipe] = start + jobs[at].cycles
        del ready[at]
    return list(ends)


def _cycles(jobs: Sequence[_Job], conflicts: Sequence[list[int]], order: Sequence[int]) -> int:
    ends, free = [0] * len(jobs), dict[str, int]()
    for at in order:
        start = max([free.get(jobs[at].pipe, 0), *(ends[each] for each in conflicts[at])])
        ends[at] = free[jobs[at].pipe] = start + jobs[at].cycles
    return max(ends)


def _arrange(ops: list[Operation], order: Sequence[Operation]) -> None:
    """Each tile op takes along the scalars and descriptors that it is the first to need."""
    block, following, left = ops[0].parent, ops[-1].next_op, {op: at for at, op in enumerate(ops)}
    assert block
    for last in (*order, *ops):
        needed = {last: left.pop(last)} if last in left else {}
        for op in (pending := list(needed)):
            for maker in (each.owner for each in op.operands):
                if isinstance(maker, Operation) and maker in left:
                    needed[maker] = left.pop(maker)
                    pending.append(maker)
        for op in sorted(needed, key=needed.__getitem__):
            op.detach()
            Rewriter.insert_op(op, InsertPoint(block, following))
