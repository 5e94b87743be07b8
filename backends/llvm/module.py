"""A whole LLVM module: the entry point, and the functions that it reaches."""

import hashlib
import math

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...dialects import det
from ...dialects.source.printer import print_module
from ...dialects.storage import shape_of
from ...dialects.walks import ops_in
from ...passes.indexing import Indexing
from ..checks import may_multiply_calls
from ..cuts import find_cuts
from ..frame import ENTRY_SYMBOL, Context, Keep, Site
from ..host import Target
from ..lifetimes import Stack
from ..nans import exposed_values
from ..rules import find_rule
from . import access, control, lanes, memory
from .function import FunctionEmitter, Rule
from .support import Support, call, load_word, word
from .untyped import IRBuilder, IRType, IRValue, ir
from .values import I1, I32, I64, POINTER, VOID, Flat, flat_types, splat, suffix

_RULES = access.RULES | control.RULES | lanes.RULES | memory.RULES
_DEFAULT_MXCSR = 0x1F80


class FunctionAttributes(ir.FunctionAttributes):
    """llvmlite's own set refuses attributes that have values."""

    def add(self, name: str) -> None:
        set[str].add(self, name)  # pyright: ignore[reportArgumentType]


class ModuleEmitter:
    def __init__(self, source: ModuleOp, target: Target) -> None:
        self.target, self.machine = target, target.machine
        self.module = ir.Module("t81")
        self.module.triple = target.triple
        self.support, self.indexing = Support(self.module, target), Indexing()
        self.functions = {op.sym_name.data: op for op in source.ops if isinstance(op, FuncOp)}
        self.exposed, self.cuts = exposed_values(source), find_cuts(source)
        self.sites: dict[Site, int] = {}
        self.keeps: list[Keep] = []
        self.keep_slots: dict[det.KeepOp, int] = {}
        self._declared: dict[FuncOp, FunctionEmitter] = {}
        self._pending: list[FuncOp] = []
        self.stack = Stack()

    def rule_for(self, op: Operation) -> Rule:
        return find_rule(_RULES, op)

    def one_nan(self, b: IRBuilder, value_type: IRType) -> IRValue:
        """Read from a variable, since LLVM drops a select that it sees swap two NaNs."""
        name = f"t81.nan.{suffix(value_type)}"
        if (variable := b.module.globals.get(name)) is None:
            variable = ir.GlobalVariable(b.module, value_type, name)
            variable.initializer, variable.linkage = splat(value_type, math.nan), "private"
        nan = b.load(variable)
        nan.set_metadata("invariant.load", b.module.add_metadata([]))
        return nan

    def site_number(self, site: Site) -> int:
        return self.sites.setdefault(site, len(self.sites))

    def loop_hint(self, *, unroll: bool) -> IRValue:
        hint = ir.MetaDataString(self.module, f"llvm.loop.unroll.{'full' if unroll else 'disable'}")
        operands = [self.module.add_metadata([hint])]
        node = ir.MDValue(self.module, operands, str(len(self.module.metadata)))
        # LLVM tells loops apart by a node that names itself.
        node.operands = (node, *operands)
        return node

    def new_function(self, name: str, signature: IRType) -> FunctionEmitter:
        function = ir.Function(self.module, signature, self.module.get_unique_name(name))
        function.linkage = "internal"
        function.attributes = FunctionAttributes(["noinline", f'"tune-cpu"="{self.target.tuning}"'])
        return FunctionEmitter(self, function)

    def function_for(self, op: FuncOp) -> IRValue:
        """(context, where to put the results, arguments…) → whether it faulted"""
        if op not in self._declared:
            parameters = [POINTER, POINTER, *flat_types(*op.function_type.inputs)]
            # The user's name stays out of the module, where it could shadow the C library's.
            self._declared[op] = self.new_function("function", ir.FunctionType(I1, parameters))
            self._pending.append(op)
        return self._declared[op].b.function

    def emit(self, entry: FuncOp) -> None:
        """Adds the entry point for this function, and everything that it calls."""
        self.emit_entry(entry)
        while self._pending:
            op = self._pending.pop()
            f = self._declared[op]
            _, results, *arguments = f.b.function.args
            f.bind(op.body.block.args, arguments)
            if may_multiply_calls(op):
                f.poll(op)
            control.store_record(f.b, results, f.emit_block(op.body.block))
            f.finish()

    def place_keeps(self, entry: FuncOp, position: int) -> int:
        """Gives each a slot in the frame from this word on, and returns the first word left."""
        for op in entry.body.block.ops:
            if isinstance(op, det.KeepOp):
                assert isinstance(op.source, BlockArgument)
                ranks = tuple(len(shape_of(kept)) for kept in op.kept)
                self.keeps.append(Keep(op.source.index, _fingerprint(op), ranks))
                self.keep_slots[op] = position
                position += self.keeps[-1].size
        return position

    def emit_entry(self, entry: FuncOp) -> None:
        position = self.place_keeps(entry, int(Context.SIZE))
        name = self.module.get_unique_name(ENTRY_SYMBOL)
        f = FunctionEmitter(self, ir.Function(self.module, ir.FunctionType(I1, [POINTER]), name))
        f.b.function.return_value.add_attribute("zeroext")
        b, frame, types = f.b, f.context, flat_types(*entry.function_type.inputs)
        b.store(word(b, frame, Context.CANCEL), word(b, frame, Context.CANCEL_ADDRESS))
        arguments = [load_word(b, frame, position + at, each) for at, each in enumerate(types)]
        for at, value in enumerate(self.run(f, entry, arguments), position + len(types)):
            b.store(value, word(b, frame, at))
        f.finish()

    def run(self, f: FunctionEmitter, entry: FuncOp, arguments: Flat) -> Flat:
        """Calls the function in IEEE's default mode, and gives its results."""
        callers_mode = self._swap_float_mode(f, None)
        faulted, results = control.call_function(f, entry, arguments)
        self._swap_float_mode(f, callers_mode)
        f.pass_on(faulted)
        return results

    def _swap_float_mode(self, f: FunctionEmitter, mode: IRValue | None) -> IRValue:
        """Sets rounding and flushing, to IEEE's default for `None`, and gives what they were.

        Threads inherit the mode of the thread that starts them.
        """
        b = f.b
        if not self.target.is_x86:
            previous = call(b, "llvm.aarch64.get.fpcr", I64)
            call(b, "llvm.aarch64.set.fpcr", VOID, I64(0) if mode is None else mode)
            return previous
        slot = f.stack_slot(I32)
        call(b, "llvm.x86.sse.stmxcsr", VOID, slot)
        previous = b.load(slot, typ=I32)
        b.store(I32(_DEFAULT_MXCSR) if mode is None else mode, slot)
        call(b, "llvm.x86.sse.ldmxcsr", VOID, slot)
        return previous


def _fingerprint(keep: det.KeepOp) -> str:
    """A digest of how the kept buffers follow from the argument, whatever the values' names."""
    digests: dict[SSAValue, str] = {keep.source: str(keep.source.type)}

    def digest(*parts: object) -> str:
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def of_value(value: SSAValue) -> str:
        if value not in digests:
            assert isinstance(value.owner, Operation)
            of_op(value.owner, "outside")
        return digests[value]

    def of_op(op: Operation, place: object) -> str:
        types = [str(each) for each in op.result_types]
        own = digest(place, op.name, op.properties, types, [of_value(each) for each in op.operands])
        inner: list[str] = []
        for number, block in enumerate(block for region in op.regions for block in region.blocks):
            digests.update((each, digest(own, number, each.index)) for each in block.args)
            inner += [of_op(each, (own, number, at)) for at, each in enumerate(block.ops)]
        digests.update((each, digest(own, each.index)) for each in op.results)
        return digest(own, inner)

    # Another program may have other functions of the same names.
    module = keep.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    return of_op(keep, print_module(module) if ops_in(keep, CallOp) else "keep")
