"""A guess, from a few blocks, at whether E4M3's residues would cost more than sums in f64.

Both ways give the same bits, so a wrong guess only costs time.
"""

from xdsl.dialects.builtin import i8, i32

from ...dialects import det
from ...dialects.formats import E4M3
from ..builder import Builder
from ..value import Value
from .residues import needs_split

_SAMPLES = 32
_LEAST_LINES = 32
"""With fewer rows or columns, packing anew for f64 would take longer than the residues."""
_FAR_BELOW = 11 << E4M3.fraction_bits
"""An element that is so many codes below its block's largest is likely to have a residue."""
_WEIGHTS = 1, 3
"""A register tile has about three times as many columns as rows."""
_BREAK_EVEN = 40
_STRIDES = 7919, 104729
"""Primes, so that the samples fall in no pattern of the matrix."""


def has_dense_residues(b: Builder, op: det.ContractOp) -> Value:
    batches, rows, blocks, _ = b.shape(Value(b, op.lhs.codes))
    columns = b.dim(Value(b, op.rhs.codes), 1)

    def take_sample(number: Value, total: Value) -> list[Value]:
        for side, lines, weight in zip((op.lhs, op.rhs), (rows, columns), _WEIGHTS, strict=True):
            if needs_split(side):
                place = (
                    number % batches,
                    number * _STRIDES[0] % lines,
                    number * _STRIDES[1] % blocks,
                )
                codes = b.load(Value(b, side.codes), *place, 0, lanes=side.block_size)
                magnitudes = codes & E4M3.magnitude_mask
                is_tiny = magnitudes.ne(0) & (magnitudes < magnitudes.reduce("maxsi") - _FAR_BELOW)
                total += is_tiny.resize(i8).reduce("addi").resize(i32) * weight
        return [total]

    is_large = (rows.min(columns) > _LEAST_LINES - 1) & (batches.min(blocks) > 0)
    count = is_large.select(b.index(_SAMPLES), 0)
    return b.fold(count, [b.constant(0, i32)], take_sample)[0] > _BREAK_EVEN
