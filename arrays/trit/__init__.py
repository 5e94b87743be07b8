"""Balanced ternary on NumPy arrays. Each function builds a program of `trit` ops and runs it.

All take `backend` and `threads`, as those of `t81.arrays` do. Logic and arithmetic take either
packing, and give the canonical one.
"""

from .arithmetic import add, add_with_carry, and_, dot, matmul, multiply, not_, or_, subtract, xor
from .packed import TritArray, pack, repack, unpack

__all__ = [
    "TritArray",
    "add",
    "add_with_carry",
    "and_",
    "dot",
    "matmul",
    "multiply",
    "not_",
    "or_",
    "pack",
    "repack",
    "subtract",
    "unpack",
    "xor",
]
