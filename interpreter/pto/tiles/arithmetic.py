"""The operations that tile ops are made of. Each rounds or wraps to the element type."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerType, bf16, f16, f32, f64

from ...lanewise import row_kernel
from ..conversion import convert, elements_of
from ..elements import Array, dtype_of, is_integer, is_unsigned, numbers_of

Operation = Callable[..., Array]

_FLOAT_TYPES = {"f64": f64, "f32": f32, "f16": f16, "bf16": bf16}

# The rows of the lane-wise table for floats, and for signed and unsigned integers. That table
# makes a `division` fault of a zero divisor or the least integer over −1, and a `shift` fault of a
# count that is negative or not below the width.
_ROWS = {
    "add": ("addf", "addi", "addi"),
    "sub": ("subf", "subi", "subi"),
    "mul": ("mulf", "muli", "muli"),
    "div": ("divf", "divsi", "divui"),
    "max": ("maximumf", "maxsi", "maxui"),
    "min": ("minimumf", "minsi", "minui"),
    "fmod": ("", "remsi", "remui"),
    "and": ("", "andi", "andi"),
    "or": ("", "ori", "ori"),
    "xor": ("", "xori", "xori"),
    "shl": ("", "shli", "shli"),
    "shr": ("", "shrsi", "shrui"),
    "neg": ("negf", "", ""),
    "abs": ("absf", "", ""),
    **{name: (name, "", "") for name in ("exp", "log", "sqrt", "rsqrt", "pow")},
}


def _integer_power(base: Array, exponent: Array) -> Array:
    """Wraps. A negative exponent gives 0, unless the base is 1 or −1. 0 to the power 0 is 1."""
    is_unit = np.abs(base) == 1
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & ~is_unit, 0, power)


_ON_INTEGERS: dict[str, Operation] = {
    "neg": np.negative,
    "abs": np.abs,
    "not": np.invert,
    "pow": _integer_power,
}


@cache
def operation(name: str, element: str) -> Operation:
    """By the name of a row, or of one of the `_Composites`."""
    if composite := getattr(_Composites(element), name, None):
        return composite
    dtype = dtype_of(element)
    if is_integer(element):
        if name in _ON_INTEGERS:
            return _ON_INTEGERS[name]
        held = IntegerType(8 * dtype.itemsize)
        kernel = row_kernel(_ROWS[name][2 if is_unsigned(element) else 1], held, held)
        return partial(_viewed_as, dtype, kernel)
    if name == "fmod":
        return partial(_exact_fmod, element)
    if element in _FLOAT_TYPES:
        return row_kernel(_ROWS[name][0], _FLOAT_TYPES[element], _FLOAT_TYPES[element])
    return partial(_through_f32, operation(name, "f32"), element)


def _viewed_as(dtype: np.dtype[Any], kernel: Operation, *operands: Array) -> Array:
    return kernel(*operands).view(dtype)


def _exact_fmod(element: str, a: Array, b: Array) -> Array:
    return elements_of(np.fmod(numbers_of(a, element), numbers_of(b, element)), element)


def _through_f32(wide: Operation, element: str, *operands: Array) -> Array:
    return convert(wide(*(convert(x, element, "f32") for x in operands)), "f32", element)


class _Composites:
    """Operations of several steps, each of which rounds."""

    def __init__(self, element: str) -> None:
        self._element = element

    def _do(self, name: str, *operands: Array) -> Array:
        return operation(name, self._element)(*operands)

    def _constant(self, number: int) -> Array:
        return elements_of(np.array([[number]]), self._element)

    def recip(self, a: Array) -> Array:
        return self._do("div", self._constant(1), a)

    def relu(self, a: Array) -> Array:
        return self._do("max", a, self._constant(0))

    def prelu(self, a: Array, b: Array) -> Array:
        return np.where(numbers_of(a, self._element) > 0, a, self._do("mul", a, b))

    def addrelu(self, a: Array, b: Array) -> Array:
        return self.relu(self._do("add", a, b))

    def addc(self, a: Array, b: Array, c: Array) -> Array:
        return self._do("add", self._do("add", a, b), c)

    def subc(self, a: Array, b: Array, c: Array) -> Array:
        return self._do("add", self._do("sub", a, b), c)

    def expdif(self, a: Array, b: Array) -> Array:
        return self._do("exp", self._do("sub", a, b))

    def rem(self, a: Array, b: Array) -> Array:
        """`fmod`, plus b where their signs differ. Even a zero has the sign of b, as in Python."""
        rest = self._do("fmod", a, b)
        x, y = numbers_of(rest, self._element), numbers_of(b, self._element)
        rest = np.where((x < 0) != (y < 0), self._do("add", rest, b), rest)
        return np.where(x == 0, elements_of(np.copysign(0.0, y), self._element), rest)
