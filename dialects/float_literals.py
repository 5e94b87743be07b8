"""What a number in the source means as a float, in attributes and in `det.constant` alike."""

import math
import sys

from xdsl.dialects.builtin import AnyFloat


def float_literal_bits(number: float, spelling: str, float_type: AnyFloat) -> int:
    """Hexadecimal is a bit pattern. Decimal is read as an f64, as MLIR does, and then rounded.

    A number beyond the type's range is a `ValueError`, where xDSL would give Inf or NaN or clamp.
    """
    width = float_type.bitwidth
    if width > 64:
        raise ValueError(f"expected a float of at most 64 bits, found {float_type}")
    if spelling in ("true", "false"):
        raise ValueError(f"expected a number, found {spelling}")
    is_negative = spelling.startswith("-")
    if "0x" in spelling:
        if is_negative or number >= 1 << width:
            raise ValueError(f"expected a pattern of {width} bits with no sign, found {spelling}")
        return int(number)
    magnitude = float(abs(number)) if abs(number) <= sys.float_info.max else math.inf
    rounded = float_type.round(magnitude)
    is_clamped = 0 < rounded < magnitude and float_type.round(2 * magnitude) == rounded
    if is_clamped or not math.isfinite(rounded) or math.isinf(magnitude):
        raise ValueError(f"expected a number in the range of {float_type}, found {spelling}")
    return int.from_bytes(float_type.pack([-rounded if is_negative else rounded]), "little")
