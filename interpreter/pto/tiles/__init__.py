"""What each tile op does to bytes.

Unless it says otherwise, an op covers its region, reads its sources there whatever their valid
shapes, and leaves all other bytes alone, those of a `tmp` tile too. It reads all that it needs
before it writes. Moves keep bits, and arithmetic gives the one NaN.
"""

import numpy as np

from ....dialects.pto import PTOOp
from ....dialects.pto.effects import WITHOUT_EFFECT
from ..memories import Memories
from . import (
    elementwise,
    fills,
    gathers,
    lookups,
    masks,
    matmul,
    moves,
    quantize,
    rearrange,
    reduce,
    sorts,
)
from .fixpipe import leave_acc
from .operands import Meaning, Operands, Outcome, Run

__all__ = ["MEANINGS", "Operands", "Outcome", "execute", "leave_acc"]

_GROUPS = (
    elementwise,
    fills,
    gathers,
    lookups,
    masks,
    matmul,
    moves,
    quantize,
    rearrange,
    reduce,
    sorts,
)
MEANINGS: dict[str, Meaning] = {
    mnemonic: meaning for group in _GROUPS for mnemonic, meaning in group.MEANINGS.items()
}


@np.errstate(all="ignore")
def execute(op: PTOOp, operands: Operands, memories: Memories) -> Outcome:
    """Raises a `Fault` without a position. An empty region leaves nothing to do, but to pad."""
    is_idle = 0 in operands.region and op.mnemonic not in ("tfillpad", "tgetval", "tsetval")
    if is_idle or op.mnemonic in WITHOUT_EFFECT:
        return Outcome()
    return MEANINGS[op.mnemonic](Run(op, operands, memories)) or Outcome()
