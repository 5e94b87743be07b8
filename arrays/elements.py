"""Casts of single elements, with no scale."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..dialects.formats import E8M0, NARROW_FORMATS
from ..dialects.values import Stored
from ..runtime.arguments import as_held, as_numpy
from ..runtime.dtypes import public_dtype
from ..runtime.engine import Engine, thread_count
from ..runtime.programs import load_program, tensor_type
from ..runtime.signature import Parameter
from .inputs import as_stored, check_choice, random_operand, randomness, wide_float


@cache
def _cast(backend: str, source: str, target: str, rounding: str, random: str | None) -> Engine:
    (arguments, clause), types = (
        random_operand(random, 1),
        [tensor_type(1, source), tensor_type(1, target)],
    )
    line = f'%y = mx.cast %x {clause} {{rounding = "{rounding}"}} : {types[0]} to {types[1]}'
    return load_program(backend, {"x": types[0], **arguments}, [line], {"y": types[1]})


def _mlir_type(element: str) -> str:
    check_choice("an element format", NARROW_FORMATS, element)
    return NARROW_FORMATS[element].mlir_type


def encode(
    x: ArrayLike,
    element: str,
    *,
    rounding: str = "even",
    seed: int | None = None,
    random_bits: ArrayLike | None = None,
    backend: str = "cpu",
    threads: int | None = None,
) -> NDArray[np.uint8]:
    """The saturated code of each number, as `mx.cast` defines.

    `element` is `e4m3`, `e5m2`, `e3m2`, `e2m3`, `e2m1`, `int8` or `e8m0`.
    """
    array, narrow = as_numpy(x, "x"), _mlir_type(element)
    if element == E8M0.name:
        check_choice("a rounding to e8m0", ("even", "zero"), rounding)
    wide, flat = wide_float(array.dtype), (array.size,)
    random_source, values = randomness(rounding, seed, random_bits, array, flat)
    engine = _cast(backend, wide, narrow, rounding, random_source)
    (codes,) = engine.run([as_stored(array, wide, flat), *values], thread_count(threads))
    return codes.parts[0].view(np.uint8).reshape(array.shape)


def decode(
    codes: ArrayLike,
    element: str,
    dtype: DTypeLike = np.float32,
    *,
    backend: str = "cpu",
    threads: int | None = None,
) -> NDArray[Any]:
    """The value of each code, as float32, bfloat16 or float16."""
    array, narrow, wide = as_numpy(codes, "codes"), _mlir_type(element), wide_float(dtype)
    array = as_held(array, Parameter("codes", "tensor", narrow, array.shape))
    engine = _cast(backend, narrow, wide, "even", None)
    (values,) = engine.run([Stored((array.size,), (array.ravel(),))], thread_count(threads))
    return values.parts[0].view(public_dtype(wide)).reshape(array.shape)
