"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), the source of stochastic rounding's bits."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_WORD = 0xFFFFFFFF
_NUMBERS_PER_COUNTER = 8


def philox(
    counter: Sequence[ArrayLike], key: tuple[int, int], rounds: int = 10
) -> NDArray[np.uint32]:
    """Four words of output, along a new last axis, for four words of counter."""
    c0, c1, c2, c3 = (np.asarray(word, np.uint64) for word in counter)
    k0, k1 = key
    for _ in range(rounds):
        p0, p1 = c0 * _MULTIPLIERS[0], c2 * _MULTIPLIERS[1]
        c0, c1, c2, c3 = (p1 >> 32) ^ c1 ^ k0, p1 & _WORD, (p0 >> 32) ^ c3 ^ k1, p0 & _WORD
        k0, k1 = (k0 + _KEY_STEPS[0]) & _WORD, (k1 + _KEY_STEPS[1]) & _WORD
    return np.stack((c0, c1, c2, c3), axis=-1).astype(np.uint32)


def random_stream(seed: int, count: int) -> NDArray[np.uint16]:
    """The first 16-bit numbers of the stream that a 64-bit seed keys, lowest bits first."""
    counter = np.arange(-(-count // _NUMBERS_PER_COUNTER), dtype=np.uint64)
    words = philox((counter & _WORD, counter >> 32, 0, 0), (seed & _WORD, seed >> 32 & _WORD))
    return np.stack((words & 0xFFFF, words >> 16), axis=-1).astype(np.uint16).reshape(-1)[:count]
