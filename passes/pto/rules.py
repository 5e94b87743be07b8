"""The lowering of each tile op, by mnemonic.

A FIFO's push or pop is `transfer`: the region of tile `a` goes to tile `d`, one of them in the
row-major staging area. A push with an epilogue converts on the way, and may have `fp` or `quant`.
"""

from .operands import Rule

RULES: dict[str, Rule] = {}
