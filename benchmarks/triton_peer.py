"""An MXFP4 product by Triton's `dot_scaled`, for sizes that its tiles divide."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import triton
import triton.language as tl

_TILINGS = ((128, 256, 128, 8), (128, 128, 128, 4), (256, 128, 64, 8), (128, 256, 64, 8))


@triton.jit
def _product(
    a,
    a_scales,
    b,
    b_scales,
    c,
    n,
    k,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(k // DEPTH):
        pairs = step * (DEPTH // 2) + tl.arange(0, DEPTH // 2)
        blocks = step * (DEPTH // 32) + tl.arange(0, DEPTH // 32)
        total = tl.dot_scaled(
            tl.load(a + rows[:, None] * (k // 2) + pairs[None, :]),
            tl.load(a_scales + rows[:, None] * (k // 32) + blocks[None, :]),
            "e2m1",
            tl.load(b + columns[None, :] * (k // 2) + pairs[:, None]),
            tl.load(b_scales + columns[:, None] * (k // 32) + blocks[None, :]),
            "e2m1",
            total,
        )
    tl.store(c + rows[:, None] * n + columns[None, :], total)


def mxfp4_products(
    a: torch.Tensor, a_scales: torch.Tensor, b: torch.Tensor, b_scales: torch.Tensor
) -> Iterator[Callable[[], object]]:
    """A call for each tiling. Both sides have a row of packed codes for each line."""
    m, n, k = len(a), len(b), 32 * a_scales.shape[1]
    c = torch.empty((m, n), device="cuda")
    for *tile, warps in _TILINGS:
        kernel = _product[m // tile[0], n // tile[1]]
        yield partial(kernel, a, a_scales, b, b_scales, c, n, k, *tile, num_warps=warps)
