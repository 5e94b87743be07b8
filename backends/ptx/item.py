"""The code of one work-item: who it is, and how it reports a fault.

Any number of items may fault at once. Each has a rank that follows the launch's order, and only
one that outranks all so far writes the status.
"""

from xdsl.ir import Operation

from ..checks import NOT_CANCELLED
from ..llvm.function import FunctionEmitter
from ..llvm.module import ModuleEmitter
from ..llvm.support import call, load_word, overloaded, word
from ..llvm.untyped import IRBuilder, IRValue
from ..llvm.values import I32, I64, POINTER, VOID
from ..offload import ALARM, Parameter, Status
from .spaces import GLOBAL

_ITEM_BITS = 10
_STRETCH_BITS = 23
_POLL_EVERY = 1 << 10


def _register(b: IRBuilder, name: str) -> IRValue:
    return b.zext(call(b, f"llvm.nvvm.read.ptx.sreg.{name}.x", I32), I64)


class ItemEmitter(FunctionEmitter):
    """Its function's one argument holds the parameters."""

    def __init__(self, module: ModuleEmitter, function: IRValue) -> None:
        super().__init__(module, function)
        self.item, self._group = _register(self._entry, "tid"), _register(self._entry, "ctaid")
        self._stretch, self._polls = self.stack_slot(I32), self.stack_slot(I32)
        self._entry.store(I32(0), self._stretch)
        self._entry.store(I32(0), self._polls)

    @property
    def group(self) -> IRValue:
        return self.b.add(load_word(self.b, self.context, Parameter.FIRST_GROUP), self._group)

    def address_in(self, b: IRBuilder, parameter: int) -> IRValue:
        return b.addrspacecast(load_word(b, self.context, parameter, GLOBAL), POINTER)

    def _count(self, counter: IRValue) -> IRValue:
        self.b.store(count := self.b.add(self.b.load(counter, typ=I32), I32(1)), counter)
        return count

    def end_stretch(self) -> None:
        self._count(self._stretch)

    def synchronize(self) -> None:
        """An item that has faulted has ended, and is not waited for."""
        call(self.b, "llvm.nvvm.cp.async.wait.all", VOID)
        call(self.b, "llvm.nvvm.barrier.cta.sync.all", VOID, I32(0))

    def _rank(self, b: IRBuilder) -> IRValue:
        stretch = overloaded(b, "umin", b.load(self._stretch, typ=I32), I32(2**_STRETCH_BITS - 1))
        order = b.or_(b.shl(self._group, I64(_STRETCH_BITS)), b.zext(stretch, I64))
        return b.not_(b.or_(b.shl(order, I64(_ITEM_BITS)), self.item))

    def _status(self, b: IRBuilder, field: int) -> IRValue:
        return word(b, self.address_in(b, Parameter.STATUS), field)

    def _read(self, b: IRBuilder, field: Status) -> IRValue:
        return b.load_atomic(self._status(b, field), "monotonic", 8, typ=I64)

    def _follows_a_fault(self, b: IRBuilder) -> IRValue:
        """Whether an earlier launch has faulted."""
        faulted, own = self._read(b, Status.SERIAL), load_word(b, self.context, Parameter.SERIAL)
        return b.icmp_unsigned("<", b.sub(faulted, I64(1)), b.sub(own, I64(1)))

    def leave_after_a_fault(self) -> None:
        """The launch that faulted has left buffers unfilled. A call's first need not ask."""
        b = self.b
        is_later = b.icmp_unsigned(">", load_word(b, self.context, Parameter.SERIAL), I64(1))
        with b.if_then(is_later), b.if_then(self._follows_a_fault(b), likely=False):
            b.ret_void()

    def _still_counts(self, b: IRBuilder) -> IRValue:
        """Whether nothing that comes before this item has faulted."""
        is_first = b.icmp_unsigned("<=", self._read(b, Status.RANK), self._rank(b))
        return b.and_(is_first, b.not_(self._follows_a_fault(b)))

    def poll(self, op: Operation) -> None:
        b = self.b
        is_due = b.icmp_unsigned("==", b.urem(self._count(self._polls), I32(_POLL_EVERY)), I32(0))
        with b.if_then(is_due, likely=False):
            goes_on = b.icmp_unsigned("==", self._read(b, Status.CANCEL), I64(0))
            self.require(b.and_(goes_on, self._still_counts(b)), op, NOT_CANCELLED)

    def _write_fault(self, b: IRBuilder) -> None:
        with b.if_then(b.not_(self._still_counts(b))):
            b.branch(self._unwind)
        rank, lock = self._rank(b), self._status(b, Status.LOCK)
        highest = b.atomic_rmw("umax", self._status(b, Status.RANK), rank, "monotonic")
        wait, write = b.append_basic_block(), b.append_basic_block()
        b.cbranch(b.icmp_unsigned(">", rank, highest), wait, self._unwind)
        b.position_at_end(wait)
        b.cbranch(b.extract_value(b.cmpxchg(lock, I64(0), I64(1), "acquire"), 1), write, wait)
        b.position_at_end(write)
        with b.if_then(b.icmp_unsigned("==", self._read(b, Status.RANK), rank)):
            serial = load_word(b, self.context, Parameter.SERIAL)
            for field, value in enumerate((*self._record, serial), Status.SITE):
                b.store(value, self._status(b, field))
            b.store(I64(1), b.load(self._status(b, ALARM), typ=GLOBAL))
        b.atomic_rmw("xchg", lock, I64(0), "release")

    def _return(self, *, faulted: bool) -> None:
        self.b.ret_void()
