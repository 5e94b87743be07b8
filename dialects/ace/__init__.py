"""x86 ACE, the outer-product matrix extension, with tiles and block scales as SSA values.

Instructions are named by mnemonic, in their 512-bit forms, without write masks. Where the
published specification and Intel's emulator disagree, the option `profile` picks `spec`, the
default, or `sde`. Nothing here has been compared with ACE hardware.
"""

from xdsl.ir import Dialect

from .instructions import BSR, INSTRUCTION_OPS, TILE, BsrType, InstructionOp, TileType, type_of
from .matrices import EpilogueOp, MatmulOp, PackOp, element_name

ACE = Dialect("ace", [MatmulOp, PackOp, EpilogueOp, *INSTRUCTION_OPS.values()], [TileType, BsrType])

__all__ = [
    "ACE",
    "BSR",
    "INSTRUCTION_OPS",
    "TILE",
    "BsrType",
    "EpilogueOp",
    "InstructionOp",
    "MatmulOp",
    "PackOp",
    "TileType",
    "element_name",
    "type_of",
]
