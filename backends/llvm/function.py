"""The state of one LLVM function under construction: values, faults and references."""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import det
from ...dialects.locations import position_of
from ..checks import NOT_CANCELLED, Check
from ..emitter import Emitter
from ..frame import Context, Site
from .parts import CutBlock
from .support import stack_slot, word
from .untyped import IRBuilder, IRType, IRValue, ir
from .values import I1, I64, NULL, POINTER, Flat, owners, split

if TYPE_CHECKING:
    from .module import ModuleEmitter

Rule = Callable[["FunctionEmitter", Any], None]


class FunctionEmitter(Emitter[IRValue]):
    """Its function takes the context first, and returns whether it faulted."""

    def __init__(self, module: ModuleEmitter, function: IRValue) -> None:
        super().__init__()
        self.module = module
        self.context: IRValue = function.args[0]
        self._entry = ir.IRBuilder(function.append_basic_block())
        self._start = function.append_basic_block()
        self.b = ir.IRBuilder(self._start)
        self._depths: dict[SSAValue, int] = {}
        self._outer_blocks: list[IRValue] = []
        self._known: list[dict[Hashable, IRValue]] = [{}]
        self._owner_slots: dict[SSAValue, list[IRValue]] = {}
        self._passing_slots: dict[str, IRValue] = {}
        self._unwind = function.append_basic_block()
        self._report = ir.IRBuilder(function.append_basic_block())
        self._record = [self._report.phi(I64) for _ in range(1 + det.MAX_ASSERT_VALUES)]

    def __contains__(self, value: SSAValue) -> bool:
        return value in self._values

    def __setitem__(self, value: SSAValue, emitted: IRValue) -> None:
        self._values[value], self._depths[value] = [emitted], len(self._outer_blocks)

    def bind(self, values: Sequence[SSAValue], flat: Sequence[IRValue]) -> None:
        types = [value.type for value in values]
        self._values.update(zip(values, split(types, flat), strict=True))
        self._depths.update(dict.fromkeys(values, len(self._outer_blocks)))

    def own(self, values: Sequence[SSAValue], flat: Sequence[IRValue]) -> None:
        """Binds values that come with a reference, to be given up after their last use."""
        self.bind(values, flat)
        for value in values:
            for owner in owners(value.type, self._values[value]):
                slot = self.stack_slot(POINTER)
                self._entry.store(NULL, slot)
                self.b.store(owner, slot)
                self._owner_slots.setdefault(value, []).append(slot)

    def share(self, values: Sequence[SSAValue]) -> Flat:
        """The values, each with a new reference."""
        for value in values:
            for owner in owners(value.type, self._values[value]):
                self.b.call(self.module.support.change_references, [owner, I64(1)])
        return self.flat(*values)

    def _release(self, value: SSAValue) -> None:
        for slot in self._owner_slots.get(value, ()):
            self.b.call(self.module.support.release, [slot])

    def give_references(self, value: SSAValue, places: Sequence[IRValue]) -> None:
        """Moves any that the value came with to memory that outlasts this function."""
        for slot, place in zip(self._owner_slots.get(value, ()), places, strict=False):
            self.b.store(self.b.load(slot, typ=POINTER), place)
            self.b.store(NULL, slot)

    def take_references(self, value: SSAValue, places: list[IRValue]) -> None:
        self._owner_slots[value] = places

    def stack_slot(self, slot_type: IRType) -> IRValue:
        return stack_slot(self._entry, slot_type)

    def passing_slot(self, slot_type: IRType) -> IRValue:
        """For one op's use. Ops share it, so that the frame does not grow with their number."""
        if (key := str(slot_type)) not in self._passing_slots:
            self._passing_slots[key] = self.stack_slot(slot_type)
        return self._passing_slots[key]

    def require(self, holds: IRValue, op: Operation, check: Check, *values: IRValue) -> None:
        site = self.module.site_number(Site(*check, position_of(op)))
        padding = [I64(0)] * (det.MAX_ASSERT_VALUES - len(values))
        for field, value in zip(self._record, (I64(site), *values, *padding), strict=True):
            field.add_incoming(value, self.b.block)
        self._continue_if(holds, self._report.block)

    def pass_on(self, faulted: IRValue) -> None:
        """Leaves with a fault that a callee has already recorded."""
        self._continue_if(self.b.not_(faulted), self._unwind)

    def _continue_if(self, holds: IRValue, otherwise: IRValue) -> None:
        onward = self.b.append_basic_block()
        self.b.cbranch(holds, onward, otherwise).set_weights([1 << 20, 1])
        self.b.position_at_end(onward)

    @contextmanager
    def nested(self, outer_block: IRValue) -> Generator[None]:
        """A loop body or an arm of a branch, which is entered from `outer_block`."""
        self._outer_blocks.append(outer_block)
        self._known.append({})
        yield
        self._known.pop()
        self._outer_blocks.pop()

    def depth(self, value: SSAValue) -> int:
        return self._depths[value]

    def hoisted(self, depth: int, key: Hashable, build: Callable[[], IRValue]) -> IRValue:
        """Builds a pure value once, outside all but `depth` levels of nesting."""
        if key not in (known := self._known[depth]):
            with self.b.goto_block([*self._outer_blocks, self.b.block][depth]):
                known[key] = build()
        return known[key]

    def is_new_check(self, key: Hashable) -> bool:
        """Whether no check with this key lies on every path to here. From now on, one does."""
        is_new = not any(key in known for known in self._known)
        self._known[-1][key] = None
        return is_new

    def poll(self, op: Operation) -> None:
        # Another thread may change the address, to stop this one alone.
        place = word(self.b, self.context, Context.CANCEL_ADDRESS)
        address = self.b.load_atomic(place, "monotonic", 8, typ=POINTER)
        flag = self.b.load_atomic(address, "monotonic", 8, typ=I64)
        self.require(self.b.icmp_unsigned("==", flag, I64(0)), op, NOT_CANCELLED)

    def emit_block(self, block: Block) -> Flat:
        parts = self.module.cuts.get(block)
        return CutBlock(block, parts).emit(self) if parts else super().emit_block(block)

    def _emit(self, op: Operation) -> None:
        self.module.rule_for(op)(self, op)

    def _write_fault(self, b: IRBuilder) -> None:
        for number, field in enumerate(self._record):
            b.store(field, word(b, self.context, Context.SITE + number))

    def _return(self, *, faulted: bool) -> None:
        self.b.ret(I1(int(faulted)))

    def finish(self) -> None:
        self._return(faulted=False)
        if self._record[0].incomings:
            self._write_fault(self._report)
            self._report.branch(self._unwind)
        else:
            self.b.function.blocks.remove(self._report.block)
        self.b.position_at_end(self._unwind)
        for value in self._owner_slots:
            self._release(value)
        self._return(faulted=True)
        self._entry.branch(self._start)
