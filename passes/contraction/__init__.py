"""From `det.contract` to loops: which arithmetic is exact, and how the work is laid out."""

from .choice import DetChooseArithmetic
from .lowering import DetTileAndPack

__all__ = ["DetChooseArithmetic", "DetTileAndPack"]
