"""`pto-insert-sync`: the flags and barriers that let a kernel's pipes overlap safely."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import pto
from ...dialects.pto.inlining import callee_of
from ...dialects.pto_machine.actions import Barrier, Flag, SetFlag
from ...dialects.pto_machine.targets import FLAG_IDS
from .cases import possible_values
from .plan import Gap, Part, Sync
from .planning import plan_sync
from .statements import Branch, Trace, is_flag
from .tracing import called_functions, defined_functions, traces

_KEPT_BY_THE_LIBRARY = (Flag("V", "S", FLAG_IDS - 1), Flag("S", "V", FLAG_IDS - 1))
_KEPT_BY_TRANSFERS = tuple(
    Flag(*pair, id) for pair in (("MTE2", "MTE3"), ("MTE3", "MTE2")) for id in (0, 1)
)


@dataclass(frozen=True)
class PtoInsertSync(ModulePass):
    """Orders each pair of conflicting ops with a flag or a barrier, unless others already do.

    A set comes right after the op that it stands for and a wait right before the op that needs
    it, each moved out of the loops and branches that the other is not in. A flag from one trip
    to the next is also set near the function's start and waited for at its end, so the result is
    right for any trip count. Where trips take turns at up to four buffers, they take turns at as
    many ids. A kernel ends with a `PIPE_ALL` barrier.

    When two pipes need more than their eight ids at once, neighbouring flags are merged. A
    `PIPE_ALL` barrier replaces a flag only if that is not enough.

    A function that has flags or buffer tokens is left alone, and may call or be called by
    functions that get theirs here. Existing barriers stay. Distinct pointer arguments of a kernel
    count as distinct arrays, and tiles without an address as distinct buffers, so this pass comes
    after `pto-plan-memory`. It orders one core's pipes: the program must order cores and blocks.
    A kernel that uses a FIFO needs its peer in the same module.

    With `trust_arguments`, the result need only be right if integer arguments and loaded integers
    are from 0 to 2^31 - 1, indices do not overflow, and windows lie within their views. That lets
    the trips of a loop overlap where it updates an array in place whose pitch is an argument.
    """

    name = "pto-insert-sync"

    trust_arguments: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = defined_functions(op)
        called = called_functions(functions)
        manual = [each for each in functions if any(map(is_flag, each.walk()))]
        callers = [each for each in manual if any(_callees(each, functions))]
        held_by_callers = {flag for one in callers for each in traces(one) for flag in _used(each)}
        for function in _callees_first(functions, functions, set()):
            if function not in manual:
                is_kernel = function not in called or "pto.kernel_kind" in function.attributes
                reserved = held_by_callers if function in called else ()
                _synchronize(function, reserved, is_kernel, self.trust_arguments)


def _callees(function: FuncOp, functions: Sequence[FuncOp]) -> Iterator[FuncOp]:
    ops = function.walk() if len(functions) > 1 else ()
    return (callee_of(op, functions) for op in ops if isinstance(op, CallOp))


def _callees_first(
    roots: Iterable[FuncOp], functions: Sequence[FuncOp], seen: set[FuncOp]
) -> Iterator[FuncOp]:
    for function in roots:
        if function not in seen:
            seen.add(function)
            yield from _callees_first(_callees(function, functions), functions, seen)
            yield function


def _used(trace: Trace) -> Iterator[Flag]:
    yield from _KEPT_BY_THE_LIBRARY
    for step in trace.steps:
        if step.op.name.startswith("pto.comm."):
            yield from _KEPT_BY_TRANSFERS
        for action in step.actions:
            if isinstance(action, SetFlag):
                ids = possible_values(action.flag.id) or range(FLAG_IDS)
                yield from (action.flag._replace(id=id) for id in ids)


def _synchronize(
    function: FuncOp, reserved: Iterable[Flag], is_kernel: bool, trusting: bool
) -> None:
    cores = traces(function)
    has_work = any(step.works for trace in cores for step in trace.steps)
    for trace in cores:
        for gap, parts in plan_sync(trace, {*reserved, *_used(trace)}, trusting=trusting).items():
            _emit(gap, parts, trace.kind if len(cores) > 1 else None)
    end = function.body.block.last_op
    assert end
    if is_kernel and has_work and not _drains_all(end.prev_op):
        _insert([pto.create("barrier", {}, {"pipe": "ALL"})], InsertPoint.before(end), end)


def _drains_all(op: Operation | None) -> bool:
    return isinstance(op, pto.PTOOp) and op.mnemonic == "barrier" and op.option("pipe") == "ALL"


def _emit(gap: Gap, parts: Sequence[Part], section: str | None) -> None:
    """`section` names this core's kind, if another kind runs the function too."""
    is_last = gap.at == len(gap.run.statements)
    early = [part for part in parts if is_last or (gap.at and isinstance(part.action, SetFlag))]
    for group, is_after in ((early, True), (parts[len(early) :], False)):
        for point, anchor in _points(gap, is_after) if group else ():
            ops = [op for part in group for op in _ops(part)]
            if section and not _is_in_section(point):
                wrapper = pto.create(f"section.{section}", {})
                wrapper.regions[0].block.add_ops(ops)
                ops = [wrapper]
            _insert(ops, point, anchor)


def _points(gap: Gap, is_after: bool) -> Iterator[tuple[InsertPoint, Operation]]:
    """Right after the statement before the gap, or right before the one after it."""
    statement = gap.run.statements[gap.at - is_after]
    if isinstance(statement, Branch) and isinstance(loop := statement.op, scf.WhileOp):
        last = (loop.after_region if is_after else loop.before_region).block.last_op
        assert last
        yield InsertPoint.before(last), loop
        if not is_after:
            return
    yield (InsertPoint.after if is_after else InsertPoint.before)(statement.op), statement.op


def _is_in_section(point: InsertPoint) -> bool:
    holder = point.block.parent_op()
    while holder and not holder.name.startswith("pto.section."):
        holder = holder.parent_op()
    return holder is not None


def _insert(ops: Sequence[Operation], point: InsertPoint, anchor: Operation) -> None:
    for op in ops:
        for each in op.walk():
            each.location = anchor.location
    Rewriter.insert_op(ops, point)


def _ops(part: Part) -> list[Operation]:
    if isinstance(action := part.action, Barrier):
        return [pto.create("barrier", {}, {"pipe": action.pipe})]
    mnemonic = "set_flag" if isinstance(action, SetFlag) else "wait_flag"
    pipes = {"src_pipe": action.flag.source, "dst_pipe": action.flag.destination}
    if isinstance(action.flag.id, int):
        return [pto.create(mnemonic, {}, {**pipes, "event_id": action.flag.id})]
    loop = part.gap.run.loops[-1].op
    assert isinstance(loop, scf.ForOp) and part.sync
    ops = _rotating_id(loop, part.sync)
    return [*ops, pto.create(f"{mnemonic}_dyn", {"event_id": ops[-1].results[0]}, pipes)]


def _rotating_id(loop: scf.ForOp, sync: Sync) -> list[Operation]:
    """The ops for `id + (variable - start) / step % depth`."""
    ops: list[Operation] = []
    variable: SSAValue = loop.body.block.args[0]

    def emit(op: Operation) -> SSAValue:
        ops.append(op)
        return op.results[0]

    def constant(number: int) -> SSAValue:
        return emit(arith.ConstantOp(IntegerAttr(number, IndexType())))

    trip = variable if pto.constant_of(loop.lb) == 0 else emit(arith.SubiOp(variable, loop.lb))
    trip = trip if pto.constant_of(loop.step) == 1 else emit(arith.DivSIOp(trip, loop.step))
    id = emit(arith.RemSIOp(trip, constant(sync.depth)))
    if sync.id:
        emit(arith.AddiOp(id, constant(sync.id)))
    return ops
