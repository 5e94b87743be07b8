"""Expansion of the ops that a processor lacks into those that every one has."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, bf16, f16, f32, i8, i16, i32
from xdsl.ir import Operation

from ..dialects import det
from ..dialects.diagnostics import NEGATIVE_SIZE
from ..dialects.formats import BF16, F16, F32
from ..dialects.storage import part_shapes, shape_of
from ..dialects.walks import ops_in
from .builder import Builder, replace
from .codes import F32_INF, F32_SIGN, exponent_bits, with_any_nan
from .elementary import expand_elementary
from .indexing import Indexing
from .machine import Machine
from .machine_pass import MachinePass
from .tensors import alloc_parts
from .value import Value

_MAX_SPELLED_OUT = 1 << 16


@dataclass(frozen=True)
class DetExpandOps(MachinePass):
    """Spells out in simpler ops what the machine has no instruction for.

    That is always `det.exp`, `det.log`, `det.rsqrt`, `det.pow`, bf16 conversions, float reductions
    and the shape checks of `det.seal`; without `half`, f16 conversions; and without `byte_ops`,
    `det.pair_dot` and `det.lookup`; and a `det.quad_dot` of another kind than the machine's. A
    large constant that repeats one number becomes a loop, which keeps it out of the object code.
    `keep_lookups` is for a GPU, which lacks only the dots.
    """

    name = "det-expand-ops"

    keep_lookups: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        machine, indexing = self.machine, Indexing()
        for each in ops_in(op):
            if isinstance(each, det.ArithmeticOp) and each.mnemonic in det.ELEMENTARY:
                operands = Builder(each).wrap(each.inputs)
                replace(each, [expand_elementary(each.mnemonic, operands, machine)])
        for each in ops_in(op):
            if isinstance(each, det.SealOp) and indexing.may_fault(each):
                _check_parts(Builder(each), each)
            elif self.keep_lookups and isinstance(each, det.LookupOp):
                continue
            elif (expanded := _expand(each, machine)) is not None:
                replace(each, [expanded])


def _expand(op: Operation, machine: Machine) -> Value | None:
    if isinstance(op, det.ConstantOp):
        is_large = math.prod(shape_of(op.result)) > _MAX_SPELLED_OUT
        return (
            _fill(op) if is_large and len(op.data.data) == det.element_bytes(op.element) else None
        )
    if isinstance(op, det.QuadDotOp):
        return None if op.kind.data == machine.quad_dot else _quad_dot(op)
    if not isinstance(op, det.CastOp | det.ReduceOp | det.PairDotOp | det.LookupOp):
        return None
    first, *others = Builder(op).wrap(op.operands)
    if isinstance(op, det.ReduceOp):
        return _reduce(first, op) if first.element in det.FLOAT_BITS else None
    if isinstance(op, det.PairDotOp):
        return None if machine.byte_ops else _pair_dot(first, *others)
    if isinstance(op, det.LookupOp):
        return None if machine.byte_ops or machine.quad_dot != "none" else _lookup(first, op)
    missing = (bf16,) if machine.half else (bf16, f16)
    if op.mnemonic == "extf" and first.element in missing:
        return _widen(first)
    if op.mnemonic == "truncf" and (target := det.element_of(op.result.type)) in missing:
        bits = _narrow_to_bf16(first) if target == bf16 else _narrow_to_f16(first)
        return bits.resize(i16).bits_as(target)
    return None


def _fill(op: det.ConstantOp) -> Value:
    b, shape = Builder(op), shape_of(op.result)
    (buffer,) = alloc_parts(b, op.result.type, shape)
    number = b.pure(det.ConstantOp, [], op.element, data=op.data)
    with b.parallel(*shape) as place:
        b.store(number, buffer, *place)
    return b.seal([buffer], op.result.type, shape)


def _check_parts(b: Builder, seal: det.SealOp) -> None:
    for size in b.wrap(seal.sizes):
        b.require(size > -1, "shape", NEGATIVE_SIZE, size)
    shape = b.shape(Value(b, seal.result))
    for part, wanted in zip(b.wrap(seal.parts), part_shapes(seal.result.type, shape), strict=True):
        b.require_shape("a buffer", wanted, b.shape(part))


def _reduce(vector: Value, op: det.ReduceOp) -> Value:
    kind, lanes = op.kind.data, vector.lanes or 0
    if op.order.data == "ascending":
        total = vector.lane(0)
        for lane in range(1, lanes):
            total = total.apply(kind, vector.lane(lane))
        return total
    while lanes > 1:
        pairs = lanes // 2
        combined = vector.shuffle(range(0, 2 * pairs, 2)).apply(
            kind, vector.shuffle(range(1, 2 * pairs, 2))
        )
        if lanes % 2:
            combined = combined.shuffle(range(pairs + 1), vector.shuffle([lanes - 1] * pairs))
        vector, lanes = combined, lanes - pairs
    return vector.lane(0)


def _pair_dot(lhs: Value, rhs: Value) -> Value:
    is_bytes = lhs.element == i8
    products = lhs.cast("extui" if is_bytes else "extsi", i32) * rhs.cast("extsi", i32)
    lanes = lhs.lanes or 0
    sums = products.shuffle(range(0, lanes, 2)) + products.shuffle(range(1, lanes, 2))
    return sums.max(-(1 << 15)).min((1 << 15) - 1).resize(i16) if is_bytes else sums


def _quad_dot(op: det.QuadDotOp) -> Value:
    lhs, rhs, total = Builder(op).wrap(op.operands)
    widen = "shrsi" if op.kind.data == "signed" else "shrui"
    for shift in (0, 8, 16, 24):
        total += (lhs << shift).apply(widen, 24) * (rhs << shift).apply("shrsi", 24)
    return total


def _lookup(keys: Value, op: det.LookupOp) -> Value:
    entries = [keys.builder.constant(entry, keys.type) for entry in op.table.get_values()]
    for bit in range(4):
        is_clear = (keys & (1 << bit)).eq(0)
        entries = [is_clear.select(*pair) for pair in zip(entries[::2], entries[1::2], strict=True)]
    return entries[0]


def _widen(halves: Value) -> Value:
    if halves.element == bf16:
        # Multiplying by one makes it arithmetic, which gives the one NaN.
        return with_any_nan(halves) * 1.0
    bits = halves.bits_as(i16).resize(i32) << 16
    moved = bits.apply("shrsi", F32.exponent_bits - F16.exponent_bits) & (F32_SIGN | 0x0FFFE000)
    is_special = (moved & 0x0F800000).eq(0x0F800000)
    return is_special.select(moved | F32_INF, moved).bits_as(f32) * 2.0 ** (F32.bias - F16.bias)


def _narrow_to_bf16(numbers: Value) -> Value:
    bits = numbers.bits_as(i32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return numbers.ne(numbers).select(BF16.nan_code or 0, rounded)


def _narrow_to_f16(numbers: Value) -> Value:
    bits, shift = numbers.bits_as(i32), F32.fraction_bits - F16.fraction_bits
    magnitude = (bits & F32.magnitude_mask).min(exponent_bits(F16.emax + 1))
    binade = (magnitude & F32_INF).max(exponent_bits(F16.emin))
    rounder = binade + (shift << F32.fraction_bits)
    steps = (magnitude.bits_as(f32) + rounder.bits_as(f32)).bits_as(i32) - rounder
    code = steps + ((binade - exponent_bits(F16.emin)) >> shift)
    return numbers.ne(numbers).select(F16.nan_code or 0, code | ((bits >> 16) & 0x8000))
