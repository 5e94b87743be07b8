"""Makes a program log a digest of what each of its ops gives, as `dialects/steps.py` lays out."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FunctionType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    Signedness,
    TensorType,
    i8,
    i32,
    i64,
)
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import det
from ...dialects.source.names import set_argument_name
from ...dialects.steps import LOG_ARGUMENT, ORDINAL_KEY, STEP_WORDS, mix, term
from ...dialects.storage import is_stored
from ...dialects.walks import ops_in
from ..builder import Builder
from ..tensors import product
from ..value import Value
from ..words import to_word
from .reach import Reach

_LOG_TYPE = MemRefType(i64, [DYNAMIC_INDEX])
_APPEND = "t81.append_step"
_WORDS_AT_ONCE = 32


@dataclass(frozen=True)
class DetDigestOps(ModulePass):
    """Adds a last argument, in which the program logs a digest of what each op gives as it runs.

    The digests are computed in `det`, so every back end can run the result, and parallel loops
    become ordered ones. In a PTO kernel it marks the tile ops and prints each scalar, and the
    oracle and `convert-pto-to-det` log what is marked. `t81-run --trace-ops` relies on this pass.
    """

    name = "det-digest-ops"

    entry: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        reach = Reach(op, self.entry)
        if reach.is_pto:
            _mark_kernel(op, reach)
            return
        for each in list(op.ops):
            if each not in reach.functions:
                each.detach()
                each.erase(safe_erase=False)
        # A keep may be skipped, and a launch's items would race for the log. Each is one step.
        wholes = {*ops_in(op, det.KeepOp), *ops_in(op, det.LaunchOp)}
        hidden = {inner for whole in wholes for inner in ops_in(whole)[1:]}
        logs = {function: _add_log(function, _LOG_TYPE) for function in reach.functions}
        for function, log in logs.items():
            for call in ops_in(function, CallOp):
                own = Builder(call).alloc_as(_LOG_TYPE, [1]).ssa if call in hidden else log
                call.set_operands([*call.operands, own])
        log = None
        for ordinal, each in enumerate(reach.ops):
            log = logs[each] if isinstance(each, FuncOp) else log
            is_control = isinstance(each, CallOp) or (each.regions and each not in wholes)
            if log and not is_control and each not in hidden:
                _log_step(each, ordinal, log)
        for loop in ops_in(op, det.ParallelOp):
            if loop not in hidden:
                _put_in_order(loop)
        op.body.block.add_op(_append_function())


def _add_log(function: FuncOp, log_type: Attribute) -> SSAValue:
    block = function.body.block
    set_argument_name(log := block.insert_arg(log_type, len(block.args)), LOG_ARGUMENT)
    function.function_type = FunctionType.from_lists(
        block.arg_types, function.function_type.outputs.data
    )
    function.arg_attrs = None
    return log


def _mark_kernel(module: ModuleOp, reach: Reach) -> None:
    from ...dialects.pto import PointerType, TileOp, create

    for call in ops_in(module, CallOp):
        # Only a function that never runs can call an entry.
        if any(call.callee.string_value() == each.sym_name.data for each in reach.entries):
            Rewriter.erase_op(call)
    for entry in reach.entries:
        _add_log(entry, PointerType(i64))
    for ordinal, op in enumerate(reach.ops):
        marked: list[Operation] = [op] if isinstance(op, TileOp) else []
        if not (op.regions or isinstance(op, CallOp) or op.name.endswith("constant")):
            scalars = (each for each in op.results if each.type in det.BITS)
            prints = [create("print", {"s": each}, {"format": "%d"}) for each in scalars]
            for each in prints:
                each.location = op.location
            Rewriter.insert_op(prints, InsertPoint.after(op))
            marked += prints
        for each in marked:
            each.attributes[ORDINAL_KEY] = IntegerAttr(ordinal, i64)


def _log_step(op: Operation, ordinal: int, log: SSAValue) -> None:
    if op.next_op is None or not (op.results or isinstance(op, det.StoreOp | det.LaunchOp)):
        return
    b = Builder(op.next_op)
    b.location, given = op.location, b.wrap(op.results)
    if isinstance(op, det.StoreOp):
        *place, stored = b.wrap(op.operands)
        given = [b.load(*place, lanes=stored.lanes, clip=True)]
    elif isinstance(op, det.LaunchOp):
        used = dict.fromkeys(each for inner in ops_in(op) for each in inner.operands)
        outer = (each for each in used if not op.is_ancestor(each.owner))
        given = b.wrap([each for each in outer if det.is_buffer_type(each.type)])
    # These write no element, and a loop may well run them on a large buffer.
    is_shape_only = isinstance(op, (*det.VIEWS, det.AllocOp, det.OpenOp))
    digest = b.constant(0, i64)
    for value in given:
        for part in b.shape(value) if is_shape_only else _parts(b, value):
            own = _buffer_digest(b, part) if det.is_buffer_type(part.type) else _lanes_digest(part)
            digest = own if digest.known == 0 else mix(digest) + own
    b.place(call := CallOp(_APPEND, [log, b.constant(ordinal, i64).ssa, digest.ssa], []))
    call.location = op.location


def _parts(b: Builder, value: Value) -> Sequence[Value]:
    """Scalars, vectors and buffers that hold all of a value, and none of its padding."""
    if value.type.name in ("ace.tile", "ace.bsr"):
        return _register_parts(b, value)
    if value.type.name == "mx.tensor":
        from ...dialects import mx

        tensor = value.type
        assert isinstance(tensor, mx.MXTensorType)
        shapes = tensor.get_shape(), tensor.scales_shape()
        types = [TensorType(IntegerType(8, Signedness.UNSIGNED), shape) for shape in shapes]
        unpacked = [b.open(each)[0] for each in b.emit(mx.ToCodesOp, [value], types)]
        return [*b.shape(value), *unpacked, *b.open(value)[2:]]
    return b.open(value) if is_stored(value.type) else [value]


def _register_parts(b: Builder, register: Value) -> Sequence[Value]:
    from ...dialects.ace.instructions import INSTRUCTION_OPS, ROW_TYPES, type_of
    from ...dialects.ace_isa import TILE_SIZE

    if register.type.name == "ace.bsr":
        reads = INSTRUCTION_OPS["bsrmovl_read"], INSTRUCTION_OPS["bsrmovh_read"]
        return [b.emit(each, [register], [type_of(each.INSTRUCTION.result)])[0] for each in reads]

    def take_in(row: Value, digest: Value) -> list[Value]:
        operands = [register, row.cast("index_cast", i32)]
        (dwords,) = b.emit(INSTRUCTION_OPS["tilemovrow_read"], operands, ROW_TYPES[:1])
        return [mix(digest) + _lanes_digest(dwords)]

    return b.fold(TILE_SIZE, [b.constant(0, i64)], take_in)


def _lanes_digest(value: Value, first: Value | int = 0) -> Value:
    """A scalar stands for itself."""
    words = to_word(value)
    if value.lanes is None:
        return words
    places = value.builder.constant(range(value.lanes), words.type)
    return term(words, places + first).reduce("addi")


def _buffer_digest(b: Builder, buffer: Value) -> Value:
    size = product(b, b.shape(buffer)) * det.element_bytes(buffer.type)
    data, stride = b.window(buffer, 0, i8, [size]), 8 * _WORDS_AT_ONCE

    def take_in(step: Value, digest: Value) -> list[Value]:
        words = b.load(data, step * stride, lanes=stride, clip=True).bits_as(i64)
        return [digest + _lanes_digest(words, to_word(step * _WORDS_AT_ONCE))]

    return b.fold(size.ceil_div(stride), [to_word(size)], take_in)[0]


def _append_function() -> FuncOp:
    block = Block([end := ReturnOp()], arg_types=[_LOG_TYPE, i64, i64])
    b = Builder(end)
    log, *words = b.wrap(block.args)
    count = b.load(log, 0)
    b.store(count + 1, log, 0)
    for offset, word in enumerate(words, 1):
        b.store(word, log, count.cast("index_cast", det.index) * STEP_WORDS + offset, clip=True)
    return FuncOp(_APPEND, (block.arg_types, []), Region(block), "private")


def _put_in_order(loop: det.ParallelOp) -> None:
    b, body = Builder(loop), loop.body.block

    def nest(counts: Sequence[Value], variables: Sequence[Value]) -> None:
        if counts:
            with b.loop(counts[0]) as variable:
                nest(counts[1:], [*variables, variable])
            return
        for argument, variable in zip(body.args, variables, strict=True):
            argument.replace_all_uses_with(variable.ssa)
        for op in list(body.ops)[:-1]:
            b.place(body.detach_op(op))

    nest(b.wrap(loop.counts), [])
    loop.detach()
    loop.erase()
