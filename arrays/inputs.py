"""The inputs that `quantize` and `encode` share: floats, and how to round them."""

import operator
from collections.abc import Collection
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..dialects.diagnostics import Fault
from ..dialects.formats import BF16, F16, F32, ROUNDINGS, SCALE_RULES, BlockFormat
from ..dialects.values import Stored
from ..runtime.arguments import as_held, as_numpy, check_shape
from ..runtime.programs import tensor_type
from ..runtime.signature import Parameter

_WIDE_FLOATS = {number.dtype: number.mlir_type for number in (F32, BF16, F16)}


def check_choice(what: str, choices: Collection[str], found: str) -> None:
    if found not in choices:
        raise ValueError(f"expected {what} among {', '.join(choices)}, found {found!r}")


def check_scale_rule(block: BlockFormat, rule: str) -> None:
    check_choice("a scale rule", SCALE_RULES[:1] if block.has_tensor_scale else SCALE_RULES, rule)


def wide_float(dtype: DTypeLike) -> str:
    """The MLIR type. float64 is refused, since going through f32 would round twice."""
    is_named = isinstance(dtype, str) and dtype == "bfloat16"
    name = "bfloat16" if is_named else _name_of(cast(np.dtype[Any], np.dtype(dtype)))
    if name not in _WIDE_FLOATS:
        raise Fault("value", f"expected a type among {', '.join(_WIDE_FLOATS)}, found {name}")
    return _WIDE_FLOATS[name]


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes longer to spell it than a kernel takes to quantize a row."""
    return dtype.name


@cache
def _parameter(element: str) -> Parameter:
    return Parameter("x", "tensor", element)


def as_stored(array: NDArray[Any], element: str, shape: tuple[int, ...]) -> Stored:
    return Stored(shape, (as_held(array, _parameter(element)).reshape(shape),))


def randomness(
    rounding: str,
    seed: int | None,
    random_bits: ArrayLike | None,
    x: NDArray[Any],
    shape: tuple[int, ...],
) -> tuple[str | None, list[Any]]:
    """Which of `seed` and `random_bits` is in use, and its value for a program over `shape`."""
    check_choice("a rounding", ROUNDINGS, rounding)
    given = (seed is not None) + (random_bits is not None)
    if given != (rounding == "stochastic"):
        wanted = "one" if rounding == "stochastic" else "neither"
        raise ValueError(f"expected {wanted} of seed and random_bits with rounding {rounding!r}")
    if seed is not None:
        if not -(1 << 63) <= (number := operator.index(seed)) < 1 << 64:
            raise ValueError(f"expected a seed of 64 bits, found {seed}")
        return "seed", [np.uint64(number % (1 << 64)).astype(np.int64)]
    if random_bits is not None:
        bits = as_numpy(random_bits, "random_bits")
        parameter = Parameter("random_bits", "tensor", "ui16", x.shape)
        check_shape(parameter, bits.shape)
        return "random_bits", [as_stored(as_held(bits, parameter), "ui16", shape)]
    return None, []


def random_operand(source: str | None, rank: int) -> tuple[dict[str, str], str]:
    """The program's argument for that source, and the op's clause that names it."""
    if source == "seed":
        return {"seed": "i64"}, "seed %seed"
    bits = tensor_type(rank, "ui16")
    return ({"bits": bits}, f"random_bits(%bits : {bits})") if source else ({}, "")
