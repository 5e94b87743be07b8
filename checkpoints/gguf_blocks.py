"""GGUF's MXFP4 and NVFP4 blocks, which hold their scales and then their codes.

Byte j of a group of n codes has element j in its low half and element j + n/2 in its high half.
Packed FP4 pairs neighbours instead. ggml has no NaN scales, and no sign on NVFP4's.
"""

from collections.abc import Iterator

import numpy as np

from ..dialects.formats import BLOCK_FORMATS, E4M3, E8M0
from .entries import Bytes
from .errors import Unfit

SCALES_PER_BLOCK = {"mxfp4": 1, "nvfp4": 4}

_BLOCKS_PER_PIECE = 4096
"""Temporaries of a whole tensor would double the memory that it takes."""


def _pieces(blocks: Bytes) -> Iterator[slice]:
    return (slice(at, at + _BLOCKS_PER_PIECE) for at in range(0, len(blocks), _BLOCKS_PER_PIECE))


def split_blocks(data: Bytes, format: str) -> tuple[Bytes, Bytes]:
    """The packed codes and the scales."""
    count, size = SCALES_PER_BLOCK[format], BLOCK_FORMATS[format].block_bytes
    blocks = data.reshape(-1, count * (1 + size))
    scales, codes = blocks[:, :count].flatten(), blocks[:, count:].reshape(-1, count, size).copy()
    for piece in _pieces(codes):
        even, odd = codes[piece].reshape(-1, count, size // 2, 2).transpose(3, 0, 1, 2).copy()
        codes[piece] = np.dstack([(even & 0x0F) | (odd << 4), (even >> 4) | (odd & 0xF0)])
    if format == "nvfp4":
        if (scales == 0xFF).any():
            raise Unfit("scales within E4M3's range")
        scales &= E4M3.magnitude_mask
        scales[scales == E4M3.nan_code] = 0
    else:
        # ggml reads this byte as 2^128, and its encoder gives it to some blocks of zeros.
        is_huge = scales == E8M0.nan_code
        if (codes[is_huge] & 0x77).any():
            raise Unfit("scales below 2^128")
        scales[is_huge] = 0
    return codes, scales


def join_blocks(codes: Bytes, scales: Bytes, format: str) -> Bytes:
    count, size = SCALES_PER_BLOCK[format], BLOCK_FORMATS[format].block_bytes
    if (scales >= (E4M3.magnitude_mask if format == "nvfp4" else E8M0.nan_code)).any():
        raise Unfit("scales that GGUF has, which are neither NaN nor negative")
    blocks = np.hstack([scales.reshape(-1, count), codes.reshape(-1, count * size)])
    for piece in _pieces(blocks):
        first, second = blocks[piece, count:].reshape(-1, 2, size // 2).swapaxes(0, 1).copy()
        pairs = np.dstack([(first & 0x0F) | (second << 4), (first >> 4) | (second & 0xF0)])
        blocks[piece, count:] = pairs.reshape(-1, count * size)
    return blocks
