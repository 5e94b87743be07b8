"""`pto-check-sync`: races and faults of flags, for all trip counts and both arms of branches."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from ...dialects.diagnostics import KernelWarning, ProgramError
from ...dialects.locations import position_of
from ...dialects.pto.program import Program, pto_ops
from ...dialects.pto_machine.actions import WaitFlag
from . import findings
from .aliasing import ASSUMPTION, Aliasing
from .events import Conflict, Events
from .ordering import Ordering
from .paths import Paths, TooManyPaths
from .statements import Statement, Trace, walk
from .tracing import called_functions, defined_functions, trace_of, traces

MEMORIES = (12, 3, 0)
"""How many tests a path remembers: the first of these that keeps the graph small enough."""
_COPIES, _SPARE_NODES = 12, 20_000


class Verdict(NamedTuple):
    errors: list[ProgramError]
    assumed: list[Conflict]
    """Pairs that nothing orders, and that are apart only under `ASSUMPTION`."""
    keeps_program_order: bool

    @property
    def is_proof(self) -> bool:
        return self.keeps_program_order and not (self.errors or self.assumed)


def unfold(body: list[Statement], memory: int | None) -> Paths | None:
    try:
        return Paths(body, memory, sum(_COPIES for _ in walk(body)) + _SPARE_NODES)
    except TooManyPaths:
        return None


def check(trace: Trace) -> Verdict:
    """Most kernels need nothing known about their conditions, so that is tried first."""
    if not trace.has_flags:
        return Verdict([], [], True)
    aliasing = Aliasing(trace)
    if not (paths := (rough := unfold(trace.body, 0)) or unfold(trace.body, None)):
        return Verdict([findings.too_many_paths(trace)], [], False)
    verdict = _judge(trace, paths, aliasing)
    if verdict.is_proof:
        return verdict
    for memory in MEMORIES[:-1] if rough else ():
        if paths := unfold(trace.body, memory):
            verdict = _judge(trace, paths, aliasing)
            if memory == MEMORIES[0]:
                return verdict
            break
    if verdict.errors:
        verdict.errors.append(findings.too_many_paths(trace))
    return verdict


def _judge(trace: Trace, paths: Paths, aliasing: Aliasing) -> Verdict:
    events = Events(trace, paths.nodes, aliasing)
    ordering, assumed = Ordering(paths.nodes, events), list[Conflict]()
    faults = {
        (fault.kind, fault.culprits[:1] or fault.at): fault for fault in reversed(paths.faults)
    }
    errors = [findings.flag_fault(fault) for fault in faults.values()]
    used = {node.action.flag for node in paths.nodes if isinstance(node.action, WaitFlag)}
    for at in range(len(paths.nodes)):
        for bit, conflict in _races(ordering, at, assumed):
            skipped = next(ordering.skipped_loops(at, bit), None)
            errors.append(findings.race(conflict, skipped, used, trace))
    return Verdict(errors, assumed, paths.keeps_program_order)


def _races(ordering: Ordering, at: int, assumed: list[Conflict]) -> Iterator[tuple[int, Conflict]]:
    """With the latest op of each pipe, since the flag that orders it orders the others."""
    events, unordered = ordering.events, ordering.unordered(at)
    if (later := ordering.event_at[at]) is None or not unordered:
        return
    for groups in events.by_pipe_and_level(later, unordered):
        for bit, strict in (each for _, bits in groups for each in events.conflicts(later, bits)):
            if conflict := events.conflict(later, bit, trusting=True):
                yield bit, conflict
                break
            assumed.append(strict)


def proves(function: FuncOp, program: Program) -> bool:
    """Whether one core, alone, is free of races and of faults of flags, whatever its arguments.

    Program order then gives the machine's result. Distinct pointer arguments count as apart.
    """
    if not program.has_flags(function):
        return True
    # What a peer does decides when a FIFO's slots may be used.
    if any(op.family == "fifo" for op in pto_ops(function)):
        return False
    return check(trace_of(function, program)).is_proof


class PtoCheckSync(ModulePass):
    """Reports each race, hang and misused flag that some arguments would lead to in one core.

    It covers all trip counts, zero included, and both arms of each branch, and changes nothing.
    An error for a race names both ops, their pipes, the bytes, and the missing flag or barrier.
    A flag is misused if it is left set, set twice, or given an id above 7.

    A function is checked together with those that it calls. One without flags or buffer tokens
    runs in program order, and passes. Distinct pointer arguments count as distinct arrays. Races
    and hangs between cores or blocks, and uses of a tile after its `tfree`, are left to a run.

    What it cannot decide is an error that says so. It warns, and passes, where global accesses are
    apart only if integer arguments are from 0 to 2^31 - 1 and windows lie within their views.
    """

    name = "pto-check-sync"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions, errors = defined_functions(op), list[ProgramError]()
        called = called_functions(functions)
        for trace in (each for one in functions if one not in called for each in traces(one)):
            verdict = check(trace)
            errors += verdict.errors
            for conflict in verdict.assumed[:1]:
                message = f"{findings.pair(conflict)} touch different bytes only if {ASSUMPTION}"
                place = position_of(conflict.later.step.op)
                warnings.warn(KernelWarning(message, place), stacklevel=1)
        if errors:
            raise findings.all_of(errors)
