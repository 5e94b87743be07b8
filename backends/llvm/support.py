"""The few routines that compiled code needs beside its own: memory, and forking threads."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import cached_property

from ...dialects.diagnostics import MAX_BUFFER_BYTES
from ...passes.det_thread_loops import WORK_PER_THREAD
from ..frame import Context
from ..host import Target
from .untyped import IRBuilder, IRType, IRValue, ir
from .values import I1, I8, I32, I64, NULL, POINTER, VOID, suffix

ALIGNMENT = 64
RANGE_FUNCTION = ir.FunctionType(I1, [POINTER, POINTER, I64, I64])
"""(context, captured values, first iteration, end) → whether it faulted"""

_HUGE_PAGES_FROM = 4 << 20
_MADV_HUGEPAGE = 14
_PAGE = 4096
_MAX_THREADS = 256
_CHUNKS_PER_THREAD = 32
_MOST = (1 << 62) - 1

# Each worker has a record, and all share the job.
_JOB, _CONTEXT, _HELD, _FAULTED_AT, _THREAD, _STARTED, _RECORD_SIZE = range(7)
_NEXT, _END, _CHUNK, _BODY, _CAPTURED, _RECORDS, _WORKERS, _SHARE, _JOB_SIZE = range(9)


def call(builder: IRBuilder, name: str, result_type: IRType, *arguments: IRValue) -> IRValue:
    """Calls an intrinsic or a function of the C library, declaring it on first use."""
    function = builder.module.globals.get(name)
    if function is None:
        signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
        function = ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


def overloaded(builder: IRBuilder, name: str, *arguments: IRValue) -> IRValue:
    """Calls an intrinsic whose result has the type of its first argument."""
    return call(builder, f"llvm.{name}.{suffix(arguments[0].type)}", arguments[0].type, *arguments)


def word(builder: IRBuilder, base: IRValue, number: IRValue | int) -> IRValue:
    offset = I64(int(number)) if isinstance(number, int) else number
    return builder.gep(base, [offset], source_etype=I64)


def load_word(builder: IRBuilder, base: IRValue, number: int, as_type: IRType = I64) -> IRValue:
    return builder.load(word(builder, base, number), typ=as_type)


def stack_slot(builder: IRBuilder, slot_type: IRType, count: IRValue | None = None) -> IRValue:
    slot = builder.alloca(slot_type, count)
    slot.type = POINTER
    return slot


def saturated_product(builder: IRBuilder, sizes: Sequence[IRValue]) -> IRValue:
    """Of sizes that are not negative. It stops well short of overflow."""
    total, checked = sizes[0] if sizes else I64(1), ir.LiteralStructType([I64, I1])
    for size in sizes[1:]:
        pair = call(builder, "llvm.umul.with.overflow.i64", checked, total, size)
        total = builder.select(
            builder.extract_value(pair, 1), I64(-1), builder.extract_value(pair, 0)
        )
    return overloaded(builder, "umin", total, I64(_MOST))


@contextmanager
def counting(builder: IRBuilder, start: IRValue, stop: IRValue) -> Generator[IRValue]:
    before = builder.block
    head, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    counter = builder.phi(I64)
    counter.add_incoming(start, before)
    builder.cbranch(builder.icmp_signed("<", counter, stop), body, done)
    builder.position_at_end(body)
    yield counter
    counter.add_incoming(builder.add(counter, I64(1), flags=["nsw"]), builder.block)
    builder.branch(head)
    builder.position_at_end(done)


class Support:
    """Each routine is added to the module when it is first asked for."""

    def __init__(self, module: IRValue, target: Target) -> None:
        self._module, self._target = module, target

    def _define(self, name: str, result: IRType, *parameters: IRType) -> tuple[IRValue, IRBuilder]:
        function = ir.Function(self._module, ir.FunctionType(result, parameters), f"t81.{name}")
        function.linkage = "internal"
        function.attributes.add("noinline")
        return function, ir.IRBuilder(function.append_basic_block())

    @cached_property
    def allocate(self) -> IRValue:
        """(bytes, whether to clear them) → an owner or null. It starts with its reference count."""
        function, b = self._define("allocate", POINTER, I64, I1)
        size, clears = function.args
        with b.if_then(b.icmp_unsigned(">", size, I64(MAX_BUFFER_BYTES))):
            b.ret(NULL)
        total, slot = b.add(size, I64(ALIGNMENT)), stack_slot(b, POINTER)
        with b.if_else(clears) as (cleared, left):
            with cleared:
                b.store(call(b, "calloc", POINTER, total, I64(1)), slot)
            with left:
                b.store(call(b, "malloc", POINTER, total), slot)
        owner = b.load(slot, typ=POINTER)
        with b.if_then(b.icmp_unsigned("==", owner, NULL)):
            b.ret(NULL)
        if "linux" in self._target.triple:
            # Faulting in small pages would take longer than most kernels take to fill them.
            with b.if_then(b.icmp_unsigned(">=", size, I64(_HUGE_PAGES_FROM))):
                first_page = _next_multiple(b, owner, _PAGE)
                call(b, "madvise", I32, first_page, b.sub(size, I64(_PAGE)), I32(_MADV_HUGEPAGE))
        b.store(I64(1), owner)
        b.ret(owner)
        return function

    @staticmethod
    def data_of(builder: IRBuilder, owner: IRValue) -> IRValue:
        return _next_multiple(builder, owner, ALIGNMENT)

    @cached_property
    def change_references(self) -> IRValue:
        """(owner or null, +1 or −1). The last reference to go frees the owner."""
        function, b = self._define("change_references", VOID, POINTER, I64)
        owner, change = function.args
        with b.if_then(b.icmp_unsigned("!=", owner, NULL)):
            after = b.add(b.atomic_rmw("add", owner, change, "acq_rel"), change)
            with b.if_then(b.icmp_unsigned("==", after, I64(0))):
                self.free(b, owner)
        b.ret_void()
        return function

    def free(self, b: IRBuilder, owner: IRValue) -> None:
        call(b, "free", VOID, owner)

    @cached_property
    def release(self) -> IRValue:
        """Gives up the reference in a slot, and empties it.

        Taking the address keeps slots in memory. As values, each would be merged from every place
        that can fault, and compile time would grow with the square of the function's size.
        """
        function, b = self._define("release", VOID, POINTER)
        (slot,) = function.args
        b.call(self.change_references, [b.load(slot, typ=POINTER), I64(-1)])
        b.store(NULL, slot)
        b.ret_void()
        return function

    @cached_property
    def _worker(self) -> IRValue:
        """Claims chunks in ascending order until none is left or one faults."""
        function, b = self._define("worker", POINTER, POINTER)
        (record,) = function.args
        job, context = (load_word(b, record, each, POINTER) for each in (_JOB, _CONTEXT))
        body = load_word(b, job, _BODY, RANGE_FUNCTION.as_pointer())
        chunk, claim = load_word(b, job, _CHUNK), b.append_basic_block()
        b.branch(claim)
        b.position_at_end(claim)
        first = b.atomic_rmw("add", word(b, job, _NEXT), chunk, "monotonic")
        # In this order, a worker that faults sees this chunk, or this worker sees the fault.
        b.atomic_rmw("xchg", word(b, record, _HELD), first, "seq_cst")
        end = b.load_atomic(word(b, job, _END), "seq_cst", 8, typ=I64)
        with b.if_then(b.icmp_unsigned(">=", first, end)):
            b.ret(NULL)
        end = overloaded(b, "umin", b.add(first, chunk), end)
        with b.if_then(b.call(body, [context, load_word(b, job, _CAPTURED, POINTER), first, end])):
            b.store(first, word(b, record, _FAULTED_AT))
            _abandon_chunks_above(b, job, first)
            b.ret(NULL)
        b.branch(claim)
        return function

    @cached_property
    def fork(self) -> IRValue:
        """(context, range function, captured values, iterations, work) → whether it faulted.

        The calling thread works too, so a thread that cannot be started only costs time. Every
        chunk below one that faults was claimed before it and is finished, so the fault that is
        reported is that of the lowest iteration.
        """
        function, b = self._define(
            "fork", I1, POINTER, RANGE_FUNCTION.as_pointer(), POINTER, I64, I64
        )
        context, body, captured, total, work = function.args
        allowed = load_word(b, context, Context.THREADS)
        threads = workers = overloaded(b, "umin", allowed, I64(_MAX_THREADS))
        for limit in (total, b.udiv(work, I64(WORK_PER_THREAD))):
            workers = overloaded(b, "umin", workers, limit)
        with b.if_then(b.icmp_unsigned("<=", workers, I64(1))):
            b.ret(b.call(body, [context, captured, I64(0), total]))

        contexts, share = _contexts_for(b, context, threads), b.udiv(threads, workers)
        job = stack_slot(b, I64, I64(_JOB_SIZE))
        records = stack_slot(b, I64, b.mul(workers, I64(_RECORD_SIZE)))
        chunk = b.add(b.udiv(total, b.mul(workers, I64(_CHUNKS_PER_THREAD))), I64(1))
        _store_words(b, job, I64(0), total, chunk, body, captured, records, workers, share)
        with counting(b, I64(0), workers) as number:
            own = _item(b, contexts, b.mul(number, share), Context.SIZE)
            b.store(share, word(b, own, Context.THREADS))
            _store_words(b, _item(b, records, number, _RECORD_SIZE), job, own, I64(0), total)
        with counting(b, I64(1), workers) as number:
            record = _item(b, records, number, _RECORD_SIZE)
            start = b.bitcast(self._worker, POINTER)
            error = call(b, "pthread_create", I32, word(b, record, _THREAD), NULL, start, record)
            b.store(b.icmp_unsigned("==", error, I32(0)), word(b, record, _STARTED))
        b.call(self._worker, [records])
        with counting(b, I64(1), workers) as number:
            record = _item(b, records, number, _RECORD_SIZE)
            with b.if_then(load_word(b, record, _STARTED, I1)):
                call(b, "pthread_join", I32, load_word(b, record, _THREAD), NULL)
            faulted_at = load_word(b, record, _FAULTED_AT)
            with b.if_then(b.icmp_unsigned("<", faulted_at, load_word(b, records, _FAULTED_AT))):
                _copy_fault(b, load_word(b, record, _CONTEXT, POINTER), contexts)
                b.store(faulted_at, word(b, records, _FAULTED_AT))
        _copy_fault(b, contexts, context)
        b.store(allowed, word(b, context, Context.THREADS))
        b.ret(b.icmp_unsigned("<", load_word(b, records, _FAULTED_AT), total))
        return function


def _contexts_for(b: IRBuilder, context: IRValue, threads: IRValue) -> IRValue:
    """One for each thread. The outermost fork makes them, and inner ones divide their share."""
    is_inner = b.icmp_unsigned("!=", load_word(b, context, Context.IS_WORKER), I64(0))
    count = b.select(is_inner, I64(0), threads)
    made = stack_slot(b, I64, b.mul(count, I64(int(Context.SIZE))))
    with counting(b, I64(0), count) as number:
        own = _item(b, made, number, Context.SIZE)
        b.store(load_word(b, context, Context.CANCEL_ADDRESS), word(b, own, Context.CANCEL_ADDRESS))
        b.store(I64(1), word(b, own, Context.IS_WORKER))
    return b.select(is_inner, context, made)


def _abandon_chunks_above(b: IRBuilder, job: IRValue, first: IRValue) -> None:
    """They might never end. Their threads are made to poll a word that is always set."""
    b.atomic_rmw("umin", word(b, job, _END), first, "seq_cst")
    with counting(b, I64(0), load_word(b, job, _WORKERS)) as number:
        record = _item(b, load_word(b, job, _RECORDS, POINTER), number, _RECORD_SIZE)
        held = b.load_atomic(word(b, record, _HELD), "seq_cst", 8, typ=I64)
        with (
            b.if_then(b.icmp_unsigned(">", held, first)),
            counting(b, I64(0), load_word(b, job, _SHARE)) as thread,
        ):
            own = _item(b, load_word(b, record, _CONTEXT, POINTER), thread, Context.SIZE)
            always_set = b.ptrtoint(word(b, own, Context.IS_WORKER), I64)
            b.atomic_rmw("xchg", word(b, own, Context.CANCEL_ADDRESS), always_set, "monotonic")


def _item(builder: IRBuilder, first: IRValue, number: IRValue, words: int) -> IRValue:
    return word(builder, first, builder.mul(number, I64(int(words))))


def _store_words(builder: IRBuilder, base: IRValue, *values: IRValue) -> None:
    for number, value in enumerate(values):
        builder.store(value, word(builder, base, number))


def _next_multiple(builder: IRBuilder, pointer: IRValue, size: int) -> IRValue:
    past = builder.and_(builder.ptrtoint(pointer, I64), I64(size - 1))
    return builder.gep(pointer, [builder.sub(I64(size), past)], source_etype=I8)


def _copy_fault(builder: IRBuilder, source: IRValue, target: IRValue) -> None:
    for number in range(Context.SITE, Context.THREADS):
        builder.store(load_word(builder, source, number), word(builder, target, number))
