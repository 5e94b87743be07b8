"""What the `ace` ops mean."""

from . import instructions, matrices
from .instructions import execute

BINDERS = instructions.BINDERS | matrices.BINDERS

__all__ = ["BINDERS", "execute"]
