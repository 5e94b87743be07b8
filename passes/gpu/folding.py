"""Lines whose blocks can all take one scale, because their bytes have room for the difference.

The product of two such lines is one integer sum. It equals the fold over blocks if every partial
sum is exact in f32, and the lines' norms bound those.
"""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, f32, i32

from ...dialects.det import SUBGROUP_SIZE
from ...dialects.formats import E2M1, E8M0, F32, INT8
from ..codes import F32_INF
from ..value import Value
from .limbs import SAFE_SCALES
from .operands import Side

LINES_EACH = 8
"""A group of the survey has a subgroup for each."""
GATHERED = MemRefType(i32, [3, LINES_EACH, SUBGROUP_SIZE])

_ROOM = 2 ** int(math.log2(INT8.max_units / E2M1.max_units))
# The norm is itself summed in f32, so it leaves a margin for up to 2^21 roundings.
_MAX_SQUARED_NORM = 0.875 * 2.0 ** (F32.fraction_bits + 1)


def can_fold(side: Side) -> bool:
    """Wider elements leave too little room for the scales of real data."""
    return side.element is E2M1 and side.factor.scale is E8M0


def survey_line(side: Side, batch: Value, line: Value, blocks: Value, lane: Value) -> list[Value]:
    """Of every 32nd block, as bits: the least scale, the greatest, and the squared norm."""
    b = side.b

    def visit(stretch: Value, least: Value, greatest: Value, norm: Value) -> Sequence[Value]:
        place = batch, line, stretch * SUBGROUP_SIZE + lane
        units = side.keys(*place).lookup(map(E2M1.units, [*range(8)] * 2)).cast("extsi", i32)
        squares, scale = (units * units).reduce("addi"), side.scale(*place)
        assert scale is not None
        scale *= 2.0**E2M1.unit_exponent
        # A block of zeros may have any scale but NaN.
        counts = squares.ne(0) | scale.ne(scale)
        return [
            counts.select(least.min(scale.bits_as(i32)), least),
            counts.select(greatest.max(scale.bits_as(i32)), greatest),
            norm + squares.cast("sitofp", f32) * scale * scale,
        ]

    starts = b.constant(F32_INF, i32), b.constant(0, i32), b.constant(0.0, f32)
    return [each.bits_as(i32) for each in b.fold(blocks.ceil_div(SUBGROUP_SIZE), starts, visit)]


def common_scale(leasts: Value, greatests: Value, norms: Value) -> Value:
    """From a subgroup's surveys: the least scale of its line, or NaN if the line cannot take it."""
    least, greatest = leasts.reduce("minsi").bits_as(f32), greatests.reduce("maxsi").bits_as(f32)
    least = greatest.eq(0.0).select(1.0, least)
    is_safe = least.compare("oge", SAFE_SCALES[0]) & (greatest <= SAFE_SCALES[1])
    is_exact = norms.bits_as(f32).reduce("addf") <= least * least * _MAX_SQUARED_NORM
    return (is_safe & is_exact & (greatest <= least * _ROOM)).select(least, math.nan)
