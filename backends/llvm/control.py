"""Loops, branches, calls and faults."""

from collections.abc import Callable, Sequence

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation

from ...dialects import det
from ..checks import Check, may_run_long
from ..emitter import captures_of
from .function import FunctionEmitter, Rule
from .lanes import emit_constant, everywhere
from .support import RANGE_FUNCTION, load_word, overloaded, saturated_product, word
from .untyped import IRBuilder, IRType, IRValue, ir
from .values import I64, POINTER, Flat, flat_types

_MAX_UNROLL = 64


def _merge(b: IRBuilder, types: Sequence[IRType], arrivals: Sequence[tuple[Flat, IRValue]]) -> Flat:
    phis = [b.phi(each) for each in types]
    for values, block in arrivals:
        _arrive(phis, values, block)
    return phis


def _arrive(phis: Flat, values: Flat, block: IRValue) -> None:
    for phi, value in zip(phis, values, strict=True):
        phi.add_incoming(value, block)


def either(
    f: FunctionEmitter, condition: IRValue, types: Sequence[IRType], *arms: Callable[[], Flat]
) -> Flat:
    arrivals: list[tuple[Flat, IRValue]] = []
    b, before = f.b, f.b.block
    with b.if_else(condition) as branches:
        for branch, arm in zip(branches, arms, strict=True):
            with branch, f.nested(before):
                arrivals.append((arm(), b.block))
    return _merge(b, types, arrivals)


def _count(
    f: FunctionEmitter,
    bounds: tuple[IRValue, IRValue],
    initial: Flat,
    body: Callable[[IRValue, Flat], Flat],
    *,
    unroll: bool = False,
) -> Flat:
    """A loop that tests at the bottom, behind a test for none at all."""
    b, (start, stop), types = f.b, bounds, [value.type for value in initial]
    before, top, done = b.block, b.append_basic_block(), b.append_basic_block()
    b.cbranch(b.icmp_signed("<", start, stop), top, done)
    b.position_at_end(top)
    counter, *carried = phis = _merge(b, [I64, *types], [([start, *initial], before)])
    with f.nested(before):
        yielded = body(counter, carried)
    following, bottom = b.add(counter, I64(1), flags=["nsw"]), b.block
    _arrive(phis, [following, *yielded], bottom)
    latch = b.cbranch(b.icmp_signed("<", following, stop), top, done)
    latch.set_metadata("llvm.loop", f.module.loop_hint(unroll=unroll))
    b.position_at_end(done)
    return _merge(b, types, [(initial, before), (yielded, bottom)])


def _poll_if_long(f: FunctionEmitter, loop: Operation) -> None:
    if may_run_long(loop, f.module.indexing):
        f.poll(loop)


def _emit_for(f: FunctionEmitter, op: det.ForOp) -> None:
    variable, *carried = op.body.block.args

    def iterate(counter: IRValue, values: Flat) -> Flat:
        f[variable] = counter
        f.own(carried, values)
        _poll_if_long(f, op)
        return f.emit_block(op.body.block)

    unroll = op.unroll is not None and 0 < (det.constant_integer(op.count) or 0) <= _MAX_UNROLL
    f.own(op.results, _count(f, (I64(0), f[op.count]), f.share(op.initial), iterate, unroll=unroll))


def _run_dimensions(
    f: FunctionEmitter, op: det.ParallelOp, dim: int, bounds: tuple[IRValue, IRValue] | None = None
) -> Flat:
    if dim == len(op.counts):
        return f.emit_block(op.body.block)

    def iterate(counter: IRValue, _: Flat) -> Flat:
        f[op.body.block.args[dim]] = counter
        _poll_if_long(f, op)
        return _run_dimensions(f, op, dim + 1)

    return _count(f, bounds or (I64(0), f[op.counts[dim]]), [], iterate)


def _emit_parallel(f: FunctionEmitter, op: det.ParallelOp) -> None:
    if op.work is None:
        _run_dimensions(f, op, 0)
        return
    constants, captured = captures_of(op)

    inner = f.module.new_function("range", RANGE_FUNCTION)
    _, record, first, end = inner.b.function.args
    inner.bind(captured, _unpack(inner.b, record, flat_types(*(each.type for each in captured))))
    for constant in constants:
        emit_constant(inner, constant)
    _run_range(inner, op, first, end)
    inner.finish()

    b, counts = f.b, [overloaded(f.b, "smax", f[count], I64(0)) for count in op.counts]
    body, record = b.bitcast(inner.b.function, POINTER), _pack(f, f.flat(*captured))
    arguments = [f.context, body, record, saturated_product(b, counts), f[op.work]]
    f.pass_on(b.call(f.module.support.fork, arguments))


def _run_range(f: FunctionEmitter, op: det.ParallelOp, first: IRValue, end: IRValue) -> None:
    """Iterations `first` to `end` of the grid in row-major order, one row's share at a time."""
    b, (*outer, row_length) = f.b, f.flat(*op.counts)

    def run_row(row: IRValue, _: Flat) -> Flat:
        row_start = b.mul(row, row_length)
        for dim, count in reversed(list(enumerate(outer))):
            f[op.body.block.args[dim]] = b.urem(row, count) if dim else row
            row = b.udiv(row, count)
        f.poll(op)
        start = overloaded(b, "smax", b.sub(first, row_start), I64(0))
        stop = overloaded(b, "smin", b.sub(end, row_start), row_length)
        return _run_dimensions(f, op, len(outer), (start, stop))

    with b.if_then(b.icmp_signed("<", first, end)):
        last_row = b.udiv(b.sub(end, I64(1)), row_length)
        _count(f, (b.udiv(first, row_length), b.add(last_row, I64(1))), [], run_row)


def _pack(f: FunctionEmitter, values: Flat) -> IRValue:
    record = f.passing_slot(ir.LiteralStructType([value.type for value in values]))
    store_record(f.b, record, values)
    return record


def _field(b: IRBuilder, record: IRValue, types: Sequence[IRType], number: int) -> IRValue:
    indices = [I64(0), ir.IntType(32)(number)]
    return b.gep(record, indices, source_etype=ir.LiteralStructType(types))


def store_record(b: IRBuilder, record: IRValue, values: Flat) -> None:
    types = [value.type for value in values]
    for number, value in enumerate(values):
        b.store(value, _field(b, record, types, number))


def _unpack(b: IRBuilder, record: IRValue, types: Sequence[IRType]) -> Flat:
    return [b.load(_field(b, record, types, number), typ=each) for number, each in enumerate(types)]


def call_function(f: FunctionEmitter, callee: func.FuncOp, arguments: Flat) -> tuple[IRValue, Flat]:
    """Gives whether it faulted, and the results."""
    types = flat_types(*callee.function_type.outputs)
    record = f.passing_slot(ir.LiteralStructType(types))
    faulted = f.b.call(f.module.function_for(callee), [f.context, record, *arguments])
    return faulted, _unpack(f.b, record, types)


def _emit_call(f: FunctionEmitter, op: func.CallOp) -> None:
    callee = f.module.functions[op.callee.string_value()]
    faulted, results = call_function(f, callee, f.flat(*op.arguments))
    f.pass_on(faulted)
    f.own(op.results, results)


def _emit_if(f: FunctionEmitter, op: scf.IfOp) -> None:
    def arm(block: Block | None) -> Callable[[], Flat]:
        return lambda: [] if block is None else f.emit_block(block)

    arms = (arm(region.blocks.first) for region in op.regions)
    f.own(op.results, either(f, f[op.cond], flat_types(*op.result_types), *arms))


def _emit_while(f: FunctionEmitter, op: scf.WhileOp) -> None:
    b, before, after = f.b, op.before_region.block, op.after_region.block
    initial = f.share(op.arguments)
    entry, top, onward, done = b.block, *(b.append_basic_block() for _ in range(3))
    b.branch(top)
    b.position_at_end(top)
    phis = _merge(b, [value.type for value in initial], [(initial, entry)])
    with f.nested(entry):
        f.own(before.args, phis)
        f.poll(op)
        condition, *forwarded = f.emit_block(before)
        b.cbranch(condition, onward, done)
        b.position_at_end(onward)
        f.own(after.args, forwarded)
        yielded = f.emit_block(after)
    _arrive(phis, yielded, b.block)
    b.branch(top)
    b.position_at_end(done)
    f.own(op.results, forwarded)


def _emit_keep(f: FunctionEmitter, op: det.KeepOp) -> None:
    b, types, slot = f.b, flat_types(*op.result_types), f.module.keep_slots.get(op)
    if slot is None:
        f.own(op.results, f.emit_block(op.body.block))
        return

    def read() -> Flat:
        return [load_word(b, f.context, slot + 1 + at, each) for at, each in enumerate(types)]

    def fill() -> Flat:
        made = f.emit_block(op.body.block)
        for at, value in enumerate((I64(1), *made)):
            b.store(value, word(b, f.context, slot + at))
        return made

    is_filled = b.icmp_unsigned("!=", load_word(b, f.context, slot), I64(0))
    # The slot holds the reference, and the launcher takes it over.
    f.bind(op.results, either(f, is_filled, types, read, fill))


def _emit_assert(f: FunctionEmitter, op: det.AssertOp) -> None:
    holds = everywhere(f.b, f[op.condition])
    f.require(holds, op, Check(op.kind.data, op.message.data), *f.flat(*op.values))


RULES: dict[type, Rule] = {
    det.ForOp: _emit_for,
    det.ParallelOp: _emit_parallel,
    det.KeepOp: _emit_keep,
    det.AssertOp: _emit_assert,
    func.CallOp: _emit_call,
    scf.IfOp: _emit_if,
    scf.WhileOp: _emit_while,
}
