"""Rearrangements of several vectors at once."""

from collections.abc import Sequence

from .value import Value


def interleaved(vectors: Sequence[Value]) -> Value:
    """Lane 0 of each vector, then lane 1 of each, and so on, for a power of two of vectors."""
    if len(vectors) == 1:
        return vectors[0]
    even, odd = interleaved(vectors[::2]), interleaved(vectors[1::2])
    lanes = even.lanes or 0
    return even.shuffle((lane + side for lane in range(lanes) for side in (0, lanes)), odd)


def concatenated(parts: Sequence[Value]) -> Value:
    """A power of two of scalars, or of vectors of one type, end to end."""
    if len(parts) == 1:
        return parts[0].spread(1)
    half = len(parts) // 2
    return concatenated(parts[:half]).joined(concatenated(parts[half:]))


def transposed(rows: Sequence[Value]) -> list[Value]:
    """Swaps the off-diagonal quarters of a square, then those of each quarter, and so on."""
    square, size = list(rows), len(rows)
    half = size // 2
    while half:
        upper = [size + lane - half if lane & half else lane for lane in range(size)]
        lower = [size + lane if lane & half else lane + half for lane in range(size)]
        for row in range(size):
            if not row & half:
                top, bottom = square[row], square[row + half]
                square[row], square[row + half] = (
                    top.shuffle(upper, bottom),
                    top.shuffle(lower, bottom),
                )
        half //= 2
    return square
