"""The operations that tile ops are made of. Each rounds or wraps to the element type."""

from collections.abc import Callable
from functools import cache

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
    if name in _COMPOSITES:
        arithmetic = _Arithmetic(element)
        return lambda *operands: _COMPOSITES[name](arithmetic, *operands)
    dtype = dtype_of(element)
    if is_integer(element):
        if name in _ON_INTEGERS:
            return _ON_INTEGERS[name]
        held = IntegerType(8 * dtype.itemsize)
        kernel = row_kernel(_ROWS[name][2 if is_unsigned(element) else 1], held, held)
        return lambda *operands: kernel(*operands).view(dtype)
    if name == "fmod":
        # Exact, as C's is.
        return lambda a, b: elements_of(
            np.fmod(numbers_of(a, element), numbers_of(b, element)), element
        )
    if element in _FLOAT_TYPES:
        return row_kernel(_ROWS[name][0], _FLOAT_TYPES[element], _FLOAT_TYPES[element])
    wide = operation(name, "f32")
    return lambda *operands: convert(
        wide(*(convert(x, element, "f32") for x in operands)), "f32", element
    )


class _Arithmetic:
    def __init__(self, element: str) -> None:
        self.element = element

    def __call__(self, name: str, *operands: Array) -> Array:
        return operation(name, self.element)(*operands)

    def constant(self, number: int) -> Array:
        return elements_of(np.array([[number]]), self.element)

    def numbers(self, values: Array) -> Array:
        return numbers_of(values, self.element)


def _remainder(do: _Arithmetic, a: Array, b: Array) -> Array:
    """`fmod`, plus b where their signs differ. Even a zero has the sign of b, as in Python."""
    rest = do("fmod", a, b)
    x, y = do.numbers(rest), do.numbers(b)
    rest = np.where((x < 0) != (y < 0), do("add", rest, b), rest)
    return np.where(x == 0, elements_of(np.copysign(0.0, y), do.element), rest)


_COMPOSITES: dict[str, Callable[..., Array]] = {
    "rem": _remainder,
    "recip": lambda do, a: do("div", do.constant(1), a),
    "relu": lambda do, a: do("max", a, do.constant(0)),
    "prelu": lambda do, a, b: np.where(do.numbers(a) > 0, a, do("mul", a, b)),
    "addrelu": lambda do, a, b: do("relu", do("add", a, b)),
    "addc": lambda do, a, b, c: do("add", do("add", a, b), c),
    "subc": lambda do, a, b, c: do("add", do("sub", a, b), c),
    "expdif": lambda do, a, b: do("exp", do("sub", a, b)),
}
