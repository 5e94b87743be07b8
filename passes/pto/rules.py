"""The lowering of each tile op, by mnemonic.

A FIFO's push or pop is `transfer`: the region of tile `a` goes to tile `d`, one of them in the
row-major staging area. A push converts on the way. It has `relu`, a plain bool, and may have `fp`
or `quant`, an f32 factor.
"""

from . import (
    fills,
    gathers,
    indexed,
    masks,
    matmul,
    moves,
    partials,
    pointwise,
    quantize,
    rearrange,
    reductions,
    sorts,
)

_MOVES_AND_PRODUCTS = (indexed, matmul, moves, rearrange)
_VECTOR_OPS = (fills, gathers, masks, partials, pointwise, quantize, reductions, sorts)

RULES = {
    mnemonic: rule
    for group in (*_MOVES_AND_PRODUCTS, *_VECTOR_OPS)
    for mnemonic, rule in group.RULES.items()
}
