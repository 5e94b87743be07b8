"""Lines whose blocks can all take one scale, because their bytes have room for the difference.

The product of two such lines is one integer sum. It equals the fold over blocks if every partial
sum is exact in f32, and the lines' norms bound those.
"""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, f32, f64, i32

from ...dialects.det import SUBGROUP_SIZE
from ...dialects.formats import E2M1, E8M0, F32, INT8
from ..overwriting import overwritten
from ..value import Value
from .limbs import Limbs
from .operands import Side

_ROOM = 2 ** int(math.log2(INT8.max_units / E2M1.max_units))
_MAX_SQUARED_NORM = 2.0 ** (F32.fraction_bits + 1)
_LINES = 4
_KINDS = "minimumf", "maximumf", "addf"


def can_fold(side: Side) -> bool:
    """Wider elements leave too little room for the scales of real data."""
    return side.element is E2M1 and side.factor.scale is E8M0


def common_scales(limbs: Limbs, batches: Value, lines: Value, blocks: Value) -> Value:
    """[batches, lines]: the least scale of each line, or NaN if the line cannot take it."""
    b = limbs.side.b
    found = overwritten(b.alloc(f32, [batches, lines]))
    shared = [MemRefType(f64, [_LINES, SUBGROUP_SIZE])] * len(_KINDS)
    groups, items = [batches, lines.ceil_div(_LINES)], [_LINES, SUBGROUP_SIZE]
    with b.launch(groups, items, shared) as ((batch, group), (y, x), gathered):
        line, starts = group * _LINES + y, [b.constant(each, f64) for each in (math.inf, 0.0, 0.0)]

        def visit(stretch: Value, *so_far: Value) -> Sequence[Value]:
            (units,), scale = limbs.read(batch, line, stretch * SUBGROUP_SIZE + x)
            assert scale is not None
            units, scale = units.cast("extsi", i32), scale.cast("extf", f64)
            squares = (units * units).reduce("addi")
            own = (
                squares.eq(0).select(starts[0], scale),
                squares.eq(0).select(starts[1], scale),
                squares.cast("sitofp", f64) * scale * scale,
            )
            return list(map(Value.apply, so_far, _KINDS, own, strict=True))

        def decide() -> None:
            least, greatest, norm = (
                b.load(buffer, y, 0, lanes=SUBGROUP_SIZE).reduce(kind)
                for buffer, kind in zip(gathered, _KINDS, strict=True)
            )
            least = norm.eq(0.0).select(1.0, least)
            fits = (greatest <= least * _ROOM) & (norm <= least * least * _MAX_SQUARED_NORM)
            b.store(fits.select(least, math.nan).cast("truncf", f32), found, batch, line, clip=True)

        shares = b.fold(blocks.ceil_div(SUBGROUP_SIZE), starts, visit)
        for share, buffer in zip(shares, gathered, strict=True):
            b.store(share, buffer, y, x)
        b.barrier()
        b.branch(x.eq(0), decide)
    return found
