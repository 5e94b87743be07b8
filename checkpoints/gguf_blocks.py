"""GGUF's MXFP4 and NVFP4 blocks, which hold their scales and then their codes.

Byte j of a group of n codes has element j in its low half and element j + n/2 in its high half.
Packed FP4 pairs neighbours instead. ggml has no NaN scales, and no sign on NVFP4's.
"""

import numpy as np

from ..dialects.formats import BLOCK_FORMATS, E4M3, E8M0
from .entries import Bytes
from .errors import Unfit

SCALES_PER_BLOCK = {"mxfp4": 1, "nvfp4": 4}


def split_blocks(data: Bytes, format: str) -> tuple[Bytes, Bytes]:
    """The packed codes and the scales."""
    count, size = SCALES_PER_BLOCK[format], BLOCK_FORMATS[format].block_bytes
    blocks = data.reshape(-1, count * (1 + size))
    scales, groups = blocks[:, :count].flatten(), blocks[:, count:].reshape(-1, size)
    even, odd = groups[:, 0::2], groups[:, 1::2]
    codes = np.hstack([(even & 0x0F) | (odd << 4), (even >> 4) | (odd & 0xF0)])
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
    return codes.view(np.uint8), scales


def join_blocks(codes: Bytes, scales: Bytes, format: str) -> Bytes:
    count, size = SCALES_PER_BLOCK[format], BLOCK_FORMATS[format].block_bytes
    if (scales >= (E4M3.magnitude_mask if format == "nvfp4" else E8M0.nan_code)).any():
        raise Unfit("scales that GGUF has, which are neither NaN nor negative")
    first, second = np.hsplit(codes.reshape(-1, size), 2)
    groups = np.stack([(first & 0x0F) | (second << 4), (first >> 4) | (second & 0xF0)], axis=-1)
    return np.hstack([scales.reshape(-1, count), groups.reshape(-1, count * size)], dtype=np.uint8)
