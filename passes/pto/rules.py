"""The lowering of each tile op, by mnemonic.

A FIFO's push or pop is `transfer`: the region of tile `a` goes to tile `d`, one of them in the
row-major staging area. A push converts on the way. It has `relu`, a plain bool, and may have `fp`
or `quant`, an f32 factor.
"""

from . import indexed, matmul, moves, rearrange

RULES = indexed.RULES | matmul.RULES | moves.RULES | rearrange.RULES
