"""The element types of tiles: how NumPy holds them, and which numbers their bits stand for.

A byte of `i4` or of an `x2` type holds two numbers, the first in its low bits. Shapes count bytes.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.formats import BF16, E2M1, E4M3, E5M2, E8M0, F16, F32, F64, FloatFormat
from ...dialects.pto.regions import PAIRS
from ...dialects.values import DTYPES
from ..codes import Numbers, decode, unpack

type Array = NDArray[Any]

FLOAT_FORMATS: dict[str, FloatFormat] = {
    "f64": F64,
    "f32": F32,
    "f16": F16,
    "bf16": BF16,
    "f8E4M3FN": E4M3,
    "f8E4M3": E4M3,
    "f8E5M2": E5M2,
    "f4E2M1x2": E2M1,
}

_HIF8_PREFIXES = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
"""What follows the sign says how wide the exponent field is. The fraction has the rest."""
_HIF8_INF, _HIF8_NAN = 0x6F, 0x80

NAN_CODES = {"hif8": _HIF8_NAN} | {
    element: number.nan_code for element, number in FLOAT_FORMATS.items() if number.nan_code
}


def is_integer(element: str) -> bool:
    return element.startswith(("i", "ui"))


def is_unsigned(element: str) -> bool:
    return element.startswith("ui")


def integer_range(element: str) -> tuple[int, int]:
    """The least and the greatest."""
    count = 1 << int(element.lstrip("ui"))
    return (0, count - 1) if is_unsigned(element) else (-count // 2, count // 2 - 1)


@cache
def dtype_of(element: str) -> np.dtype[Any]:
    """bf16 and the types of one byte or less are held as unsigned codes."""
    if is_integer(element) and (size := int(element.lstrip("ui")) // 8):
        return np.dtype(f"{element[0]}{size}")
    return np.dtype(np.uint8) if is_integer(element) else DTYPES.get(element, np.dtype(np.uint8))


def _hif8(code: int) -> float:
    """HiFloat8, whose fraction narrows as its exponent leaves zero. It has one zero and one NaN."""
    sign, bits = (-1.0) ** (code >> 7), f"{code & 0x7F:07b}"
    if code & 0x7F == _HIF8_INF:
        return sign * np.inf
    for prefix, width in _HIF8_PREFIXES.items():
        if bits.startswith(prefix):
            field, fraction = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            # The field is a sign, and then a magnitude without its leading one.
            exponent = (-1) ** int(field[0]) * int("1" + field[1:], 2) if field else 0
            return sign * int("1" + fraction, 2) * 2.0 ** (exponent - len(fraction))
    if code & 0x7F:
        return sign * 2.0 ** (int(bits, 2) - 23)
    return np.nan if code == _HIF8_NAN else 0.0


@cache
def code_values(element: str) -> Numbers:
    """The value of each code of a float of one byte or less."""
    if element == "hif8":
        return np.array([_hif8(code) for code in range(256)])
    if element == "f4E1M2x2":
        quarters = np.arange(8) / 4
        return np.concatenate((quarters, -quarters))
    number = E8M0 if element == "f8E8M0" else FLOAT_FORMATS[element]
    return decode(np.arange(1 << number.bits, dtype=np.uint8), number)


def numbers_of(values: Array, element: str) -> Array:
    """Floats as f64, and integers as integers. `PAIRS` give twice as many columns."""
    if element in PAIRS:
        values = unpack(values, 4)
    if element == "i4":
        return (values << 4).view(np.int8) >> 4
    if is_integer(element):
        return values
    if values.itemsize == 1:
        return code_values(element)[values]
    return decode(values, FLOAT_FORMATS[element])


def ranks_of(values: Array, element: str) -> NDArray[np.int64]:
    """The order of sorts and arg-reductions: NaNs tie above +Inf, and −0 ties with +0."""
    x = numbers_of(values, element)
    if is_integer(element):
        return x.astype(np.int64)
    magnitude = np.abs(x).view(np.int64)
    return np.where(np.isnan(x), np.iinfo(np.int64).max, np.where(x < 0, -magnitude, magnitude))
