"""Constants, lane-wise ops and the ops across lanes."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import f16, f32, f64

from ...dialects import det
from ..checks import DIVISOR_NOT_ZERO, QUOTIENT_FITS, shift_below
from ..nans import cannot_be_nan
from .function import FunctionEmitter, Rule
from .memory import emit_tensor_constant
from .support import call, overloaded
from .untyped import IRBuilder, IRType, IRValue, ir
from .values import I1, I8, I32, Flat, lane_type, lanes_in, literal, shaped, splat, suffix

_INSTRUCTIONS = {
    **{"addi": "add", "subi": "sub", "muli": "mul", "andi": "and_", "ori": "or_", "xori": "xor"},
    **{"divsi": "sdiv", "divui": "udiv", "remsi": "srem", "remui": "urem"},
    **{"shli": "shl", "shrui": "lshr", "shrsi": "ashr"},
    **{"addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv", "negf": "fneg"},
    **{"extsi": "sext", "extui": "zext", "trunci": "trunc", "extf": "fpext", "truncf": "fptrunc"},
    **{"sitofp": "sitofp", "uitofp": "uitofp", "bitcast": "bitcast"},
}
_INTRINSICS = {
    **{"minsi": "smin", "maxsi": "smax", "minui": "umin", "maxui": "umax"},
    **{"fma": "fma", "sqrt": "sqrt", "absf": "fabs", "minimumf": "minimum", "maximumf": "maximum"},
}
_X86_BYTE_OPS = {
    "pair_dot.i8": {
        128: "ssse3.pmadd.ub.sw.128",
        256: "avx2.pmadd.ub.sw",
        512: "avx512.pmaddubs.w.512",
    },
    "pair_dot.i16": {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"},
    "lookup": {128: "ssse3.pshuf.b.128", 256: "avx2.pshuf.b", 512: "avx512.pshuf.b.512"},
}


def emit_constant(f: FunctionEmitter, op: det.ConstantOp) -> None:
    if not det.is_lane_type(op.result.type):
        emit_tensor_constant(f, op)
        return
    lanes, patterns = det.lanes_of(op.result.type), op.patterns()
    as_integers = shaped(ir.IntType(det.BITS[op.element]), lanes)
    bits = splat(as_integers, patterns[0]) if len(patterns) == 1 else as_integers(patterns)
    if op.element in (f32, f64):
        as_floats = lane_type(op.result.type)
        bits = literal(as_floats, f"bitcast ({bits.type} {bits.get_reference()} to {as_floats})")
    f[op.result] = bits


def _define(f: FunctionEmitter, op: det.LanewiseOp, value: IRValue) -> None:
    """Binds the result of arithmetic, with the one NaN wherever its bits can show."""
    is_float = det.element_of(op.result.type) in det.FLOAT_BITS
    if is_float and op.result in f.module.exposed and not cannot_be_nan(op):
        is_nan = f.b.fcmp_unordered("uno", value, value)
        value = f.b.select(is_nan, f.module.one_nan(f.b, value.type), value)
    f[op.result] = f.b.bitcast(value, lane_type(op.result.type))


def everywhere(b: IRBuilder, mask: IRValue) -> IRValue:
    is_scalar = lanes_in(mask) is None
    return mask if is_scalar else call(b, f"llvm.vector.reduce.and.{suffix(mask.type)}", I1, mask)


def _check_operands(
    f: FunctionEmitter, op: det.ArithmeticOp, left: IRValue, right: IRValue
) -> None:
    b, width = f.b, det.BITS[det.element_of(op.result.type)]

    def differs(value: IRValue, number: int) -> IRValue:
        return b.icmp_unsigned("!=", value, splat(value.type, number))

    if op.mnemonic in det.SHIFTS:
        fits = everywhere(b, b.icmp_unsigned("<", right, splat(right.type, width)))
        f.require(fits, op, shift_below(width))
        return
    f.require(everywhere(b, differs(right, 0)), op, DIVISOR_NOT_ZERO)
    if op.mnemonic.endswith("si"):
        fits = everywhere(b, b.or_(differs(left, -(1 << (width - 1))), differs(right, -1)))
        f.require(fits, op, QUOTIENT_FITS)


def _emit_arithmetic(f: FunctionEmitter, op: det.ArithmeticOp) -> None:
    operands = f.flat(*op.inputs)
    if op.may_fault():
        _check_operands(f, op, *operands)
    if op.mnemonic in _INTRINSICS:
        _define(f, op, overloaded(f.b, _INTRINSICS[op.mnemonic], *operands))
    else:
        _define(f, op, getattr(f.b, _INSTRUCTIONS[op.mnemonic])(*operands))
    if op.mnemonic == "addi" and any(isinstance(each.owner, det.PairDotOp) for each in op.inputs):
        f[op.result] = _pinned(f, f[op.result])


def _emit_cast(f: FunctionEmitter, op: det.CastOp) -> None:
    b, value, target = f.b, f[op.input], lane_type(op.result.type)
    source_element, target_element = det.element_of(op.input.type), det.element_of(op.result.type)
    halves = shaped(ir.HalfType(), lanes_in(value))
    if op.mnemonic == "bitcast":
        f[op.result] = b.bitcast(value, target)
    elif op.mnemonic == "index_cast":
        narrows = det.BITS[target_element] < det.BITS[source_element]
        f[op.result] = b.trunc(value, target) if narrows else b.sext(value, target)
    elif op.mnemonic in ("fptosi", "fptoui"):
        f[op.result] = _saturating(b, value, target, det.BITS[target_element], op.mnemonic)
    else:
        value = b.bitcast(value, halves) if source_element == f16 else value
        convert = getattr(b, _INSTRUCTIONS[op.mnemonic])
        _define(f, op, convert(value, halves if target_element == f16 else target))


def _saturating(b: IRBuilder, value: IRValue, target: IRType, width: int, kind: str) -> IRValue:
    """LLVM's saturating intrinsics take vectors apart on x86; these selects do not."""
    least, end = (-(1 << (width - 1)), 1 << (width - 1)) if kind == "fptosi" else (0, 1 << width)
    # LLVM's PTX back end gets a conversion to i1 wrong.
    result = b.trunc(
        getattr(b, kind)(value, shaped(ir.IntType(max(width, 8)), lanes_in(value))), target
    )
    for predicate, bound, instead in (("<=", least, least), (">=", end, end - 1)):
        beyond = b.fcmp_ordered(predicate, value, splat(value.type, float(bound)))
        result = b.select(beyond, splat(target, instead), result)
    return b.select(b.fcmp_unordered("uno", value, value), splat(target, 0), result)


def _emit_compare(f: FunctionEmitter, op: det.CompareOp) -> None:
    instruction = ir.FCMPInstr if isinstance(op, det.CmpfOp) else ir.ICMPInstr
    # The builder's own methods know only some of the predicates.
    f[op.result] = comparison = instruction(f.b.block, op.predicate.data, f[op.lhs], f[op.rhs])
    f.b._insert(comparison)


def _emit_select(f: FunctionEmitter, op: det.SelectOp) -> None:
    f[op.result] = f.b.select(*f.flat(*op.operands))


def shuffle(b: IRBuilder, first: IRValue, second: IRValue, picks: Sequence[int]) -> IRValue:
    if list(picks) == list(range(first.type.count)):
        return first
    return b.shuffle_vector(first, second, ir.VectorType(I32, len(picks))(list(picks)))


def broadcast(b: IRBuilder, scalar: IRValue, lanes: int | None) -> IRValue:
    single = b.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))
    return b.shuffle_vector(single, single, ir.VectorType(I32, lanes)(None))


def _emit_broadcast(f: FunctionEmitter, op: det.BroadcastOp) -> None:
    f[op.result] = broadcast(f.b, f[op.scalar], det.lanes_of(op.result.type))


def _emit_extract(f: FunctionEmitter, op: det.ExtractOp) -> None:
    f[op.result] = f.b.extract_element(f[op.vector], I32(op.lane.data))


def _emit_shuffle(f: FunctionEmitter, op: det.ShuffleOp) -> None:
    f[op.result] = shuffle(f.b, f[op.first], f[op.second], op.picks.get_values())


def _emit_reduce(f: FunctionEmitter, op: det.ReduceOp) -> None:
    """Only integer reductions get here, and for those every order gives the same bits."""
    vector, kind = f[op.vector], op.kind.data
    name = _INTRINSICS.get(kind) or _INSTRUCTIONS[kind].rstrip("_")
    result_type = lane_type(op.result.type)
    f[op.result] = call(
        f.b, f"llvm.vector.reduce.{name}.{suffix(vector.type)}", result_type, vector
    )


def _in_registers(
    f: FunctionEmitter,
    operands: Sequence[IRValue],
    result_type: IRType,
    instruction: Callable[[IRType, Flat], IRValue],
) -> IRValue:
    """Applies an instruction to operands of any length, one register's worth at a time."""
    b, lanes, width = f.b, operands[0].type.count, operands[0].type.element.width
    bits = max(128, min(f.module.machine.vector_bits, 1 << (lanes * width - 1).bit_length()))
    piece_type = ir.VectorType(result_type.element, bits // result_type.element.width)
    pieces: list[IRValue] = []
    for start in range(0, lanes, bits // width):
        wanted = range(start, start + bits // width)
        arguments = [
            shuffle(b, each, each.type(None), [min(lane, each.type.count) for lane in wanted])
            for each in operands
        ]
        pieces.append(instruction(piece_type, arguments))
    while len(pieces) > 1:
        pairs = zip(pieces[::2], [*pieces[1::2], pieces[-1]], strict=False)
        pieces = [shuffle(b, low, high, range(2 * low.type.count)) for low, high in pairs]
    return shuffle(b, pieces[0], pieces[0], range(result_type.count))


def _x86(f: FunctionEmitter, family: str, operands: Flat, result_type: IRType) -> IRValue:
    def instruction(piece_type: IRType, arguments: Flat) -> IRValue:
        name = _X86_BYTE_OPS[family][piece_type.count * piece_type.element.width]
        return call(f.b, f"llvm.x86.{name}", piece_type, *arguments)

    return _in_registers(f, operands, result_type, instruction)


def _pinned(f: FunctionEmitter, vector: IRValue) -> IRValue:
    """The same vector, behind an empty assembly statement that LLVM cannot see through.

    It would otherwise regroup an unrolled chain of sums into a tree, and spill a register tile.
    """
    constraints = "=v,0" if f.module.target.is_x86 else "=w,0"

    def instruction(piece_type: IRType, arguments: Flat) -> IRValue:
        signature = ir.FunctionType(piece_type, [piece_type])
        return f.b.asm(signature, "", constraints, arguments, side_effect=True)

    return _in_registers(f, [vector], vector.type, instruction)


def _emit_pair_dot(f: FunctionEmitter, op: det.PairDotOp) -> None:
    family = f"pair_dot.{det.element_of(op.lhs.type)}"
    f[op.result] = _x86(f, family, f.flat(*op.operands), lane_type(op.result.type))


def _emit_quad_dot(f: FunctionEmitter, op: det.QuadDotOp) -> None:
    b, is_scalar = f.b, det.lanes_of(op.result.type) is None
    words = ir.VectorType(I32, det.lanes_of(op.result.type) or 1)

    def instruction(piece_type: IRType, arguments: Flat) -> IRValue:
        x86_name = f"x86.avx512.vpdpbusd.{32 * piece_type.count}"
        name = x86_name if f.module.target.is_x86 else "aarch64.neon.sdot.v4i32.v16i8"
        sides = (b.bitcast(each, ir.VectorType(I8, 4 * piece_type.count)) for each in arguments[1:])
        return call(b, f"llvm.{name}", piece_type, arguments[0], *sides)

    operands = [b.bitcast(each, words) for each in f.flat(op.start, op.lhs, op.rhs)]
    sums = _in_registers(f, operands, words, instruction)
    f[op.result] = b.bitcast(sums, I32) if is_scalar else sums


def _emit_lookup(f: FunctionEmitter, op: det.LookupOp) -> None:
    keys, entries = f[op.keys], op.table.get_values()
    lanes = -(-keys.type.count // 16) * 16
    table = ir.VectorType(I8, lanes)([entries[lane % 16] for lane in range(lanes)])
    keys = f.b.and_(keys, splat(keys.type, 15))

    def on_arm(piece_type: IRType, arguments: Flat) -> IRValue:
        return call(f.b, "llvm.aarch64.neon.tbl1.v16i8", piece_type, *arguments)

    if f.module.target.is_x86:
        f[op.result] = _x86(f, "lookup", [table, keys], keys.type)
    else:
        f[op.result] = _in_registers(f, [table, keys], keys.type, on_arm)


RULES: dict[type, Rule] = {
    det.ConstantOp: emit_constant,
    det.ArithmeticOp: _emit_arithmetic,
    det.CastOp: _emit_cast,
    det.CompareOp: _emit_compare,
    det.SelectOp: _emit_select,
    det.BroadcastOp: _emit_broadcast,
    det.ExtractOp: _emit_extract,
    det.ShuffleOp: _emit_shuffle,
    det.ReduceOp: _emit_reduce,
    det.PairDotOp: _emit_pair_dot,
    det.QuadDotOp: _emit_quad_dot,
    det.LookupOp: _emit_lookup,
}
