"""MX tensors in safetensors and GGUF files. Their arithmetic is left to `t81.arrays`."""

from .conversion import Converted, convert
from .errors import CheckpointError
from .reading import Checkpoint, load
from .selection import Selection
from .survey import Report, measure
from .swizzling import swizzle, unswizzle
from .weights import Loss, Recipe
from .writing import save

__all__ = [
    "Checkpoint",
    "CheckpointError",
    "Converted",
    "Loss",
    "Recipe",
    "Report",
    "Selection",
    "convert",
    "load",
    "measure",
    "save",
    "swizzle",
    "unswizzle",
]
