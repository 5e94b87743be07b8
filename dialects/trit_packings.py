"""How trits lie in bytes, and the words of their faults. This module does not import xDSL."""

from dataclasses import dataclass
from typing import Any

MAX_DEPTH = (1 << 24) - 1
"""The most products of an int8 and a trit whose sum always fits an i32."""

BAD_LENGTH = "expected a length of 0 or more, found {}"
BAD_WIDTH = "expected rows of {} bytes for {} trits in %s, found {}"
BAD_TRIT = "expected a trit of -1, 0 or 1 at element {}, found {}"
BAD_BYTE = "expected %s at byte {} of %s, found {}"
BAD_PADDING = "expected zero trits after the end of row {} of %s, found the byte {}"
TOO_DEEP = f"expected at most {MAX_DEPTH} products in a sum, found {{}}"
OVERFLOW = "expected a sum that fits {} trits in row {}, found a carry of {}"


@dataclass(frozen=True)
class Packing:
    """A byte is a number whose digits, lowest first, stand for trits."""

    name: str
    radix: int
    per_byte: int
    digits: tuple[int, int, int]
    """Those of −1, 0 and +1."""
    valid_byte: str
    """What a fault says that it expected."""

    @property
    def zero_byte(self) -> int:
        return sum(self.digits[1] * self.radix**place for place in range(self.per_byte))

    def byte_count(self, length: Any) -> Any:
        """For this many trits, an integer or an index value in the IR."""
        return (length + (self.per_byte - 1)) // self.per_byte


CANONICAL = Packing("canonical", 4, 4, (0b11, 0b00, 0b01), "no pair of bits 10")
BASE243 = Packing("base243", 3, 5, (0, 1, 2), "a number below 243")
PACKINGS = {packing.name: packing for packing in (CANONICAL, BASE243)}


def operand_names(count: int) -> tuple[str, ...]:
    return ("the operand",) if count == 1 else ("the left operand", "the right operand")
