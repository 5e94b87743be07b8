"""Matrix products. Each element folds over K in ascending order, from `c0`, the bias, or +0.

| inputs | one step |
|---|---|
| i8 | adds a product, wrapping in i32 |
| floats | one fused multiply-add in f32 |
| with scales | adds the exact sum of 32 products times both scales, itself rounded once to f32 |

M and K are the valid shape of `a`, and N is the valid width of `b`. FP4 is packed along K on both
sides, the even k in the low bits, and its types count numbers, as `Tile.packing` explains.
"""

import numpy as np

from ....dialects.formats import BF16, E4M3, F32, I8, U8
from ....dialects.pto.regions import PAIRS
from ...codes import split_binade
from ...contraction import Side, contract
from ..conversion import TO_INTEGRAL, convert
from ..elements import FLOAT_FORMATS, Array, is_integer, is_unsigned, numbers_of
from .marks import derived, lines
from .operands import Meaning, Run

_BLOCK = 32
_TF32_FRACTION_BITS = 10
_TF32_MODES = {"round_even": "RINT", "round_away": "ROUND"}


def _to_tf32(values: Array, mode: str) -> Array:
    """Keeps f32's range, with subnormals, and 10 of its fraction bits. Overflow gives Inf."""
    x = values.astype(np.float64)
    spacing = np.ldexp(1.0, np.maximum(split_binade(x)[1], F32.emin) - _TF32_FRACTION_BITS)
    return (TO_INTEGRAL[_TF32_MODES[mode]](x / spacing) * spacing).astype(np.float32)


def _plain_side(codes: Array, element: str, tf32_mode: str | None) -> Side:
    if is_integer(element):
        return Side(U8 if is_unsigned(element) else I8, codes[None])
    if codes.itemsize == 1:
        return Side(BF16, convert(codes, element, "bf16")[None])
    if element == "f32" and tf32_mode:
        codes = _to_tf32(codes, tf32_mode)
    return Side(FLOAT_FORMATS[element], codes[None])


def _scaled_side(codes: Array, element: str, scales: Array) -> Side:
    """Zeros fill the last block."""
    if element in PAIRS:
        # E4M3 holds every FP4 number.
        codes, number = convert(codes, element, "f8E4M3FN"), E4M3
    else:
        number = FLOAT_FORMATS[element]
    codes = np.pad(codes, [(0, 0), (0, -codes.shape[1] % _BLOCK)])
    return Side(number, codes[None], numbers_of(scales.astype(np.uint8), "f8E8M0")[None])


def _multiply(run: Run) -> None:
    left, right = run.tile("a").element, run.tile("b").element
    depth = min(run.tile("a").cols, run.tile("b").shape[0])
    a, b = run.read("a", cols=depth), run.read("b", rows=depth)
    sources = [lines(a, 1), lines(b, 0)]
    start = None
    for role in run.roles.keys() & {"c0", "bias"}:
        sources.append(first := run.read(role, rows=1 if role == "bias" else run.rows))
        start = np.broadcast_to(first.values, (1, run.rows, run.cols))
    if "sa" in run.roles:
        blocks = -(-depth * (2 if left in PAIRS else 1) // _BLOCK)
        sa, sb = run.read("sa", cols=blocks), run.read("sb", rows=blocks)
        sources += lines(sa, 1), lines(sb, 0)
        lhs = _scaled_side(a.values, left, sa.values)
        rhs = _scaled_side(b.values.T, right, sb.values.T)
        product = contract("round", _BLOCK, lhs, rhs, start)
    else:
        lhs = _plain_side(a.values, left, run.op.option("tf32_mode"))
        rhs = _plain_side(b.values.T, right, run.op.option("tf32_mode"))
        product = contract("wrap" if is_integer(left) else "fuse", max(depth, 1), lhs, rhs, start)
    run.write("d", derived(product[0], *sources))


MEANINGS: dict[str, Meaning] = {
    f"{stem}{scaled}{start}": _multiply
    for stem in ("tmatmul", "tgemv")
    for scaled in ("", ".mx")
    for start in ("", ".acc", ".bias")
}
