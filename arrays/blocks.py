"""To and from the block formats."""

from functools import cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..dialects.values import Stored
from ..runtime.arguments import as_numpy, as_scalar
from ..runtime.dtypes import public_dtype
from ..runtime.engine import Engine, thread_count
from ..runtime.mxarray import TENSOR_SCALE, MXArray, block_axis, block_format, expect_mxarray
from ..runtime.programs import around_axis, load_program, mx_type, tensor_type
from .inputs import as_stored, check_scale_rule, random_operand, randomness, wide_float


@cache
def _quantize(
    backend: str,
    element: str,
    rank: int,
    format: str,
    scale_rule: str,
    rounding: str,
    random_source: str | None,
    scale_source: str | None,
) -> Engine:
    source, result = tensor_type(rank, element), mx_type(rank, format)
    random_arguments, clauses = random_operand(random_source, rank)
    arguments, body = {"x": source, **random_arguments}, list[str]()
    if scale_source == "amax":
        body.append(f"%g = mx.amax_scale %x : {source}")
    elif scale_source == "given":
        arguments["g"] = "f32"
    clauses += " tensor_scale %g" if scale_source else ""
    options = f'{{scale_rule = "{scale_rule}", rounding = "{rounding}"}}'
    body.append(f"%q = mx.quantize %x {clauses} {options} : {source} -> {result}")
    return load_program(backend, arguments, body, {"q": result})


def quantize(
    x: ArrayLike,
    format: str,
    axis: int = -1,
    *,
    scale_rule: str = "floor",
    rounding: str = "even",
    seed: int | None = None,
    random_bits: ArrayLike | None = None,
    tensor_scale: float | Literal["amax"] | None = None,
    backend: str = "cpu",
    threads: int | None = None,
) -> MXArray:
    """Quantizes float32, bfloat16 or float16 in blocks along `axis`, as `mx.quantize` defines.

    Stochastic rounding takes a `seed`, or `random_bits` of uint16 in x's shape. NVFP4 takes a
    `tensor_scale`, and has no scale rules.
    """
    block, array = block_format(format), as_numpy(x, "x")
    element, shape, axis = wide_float(array.dtype), array.shape, block_axis(axis, array.ndim)
    check_scale_rule(block, scale_rule)
    folded = around_axis(shape, axis)
    if not array.flags.c_contiguous and rounding != "stochastic":
        array, folded = _without_copy(array, axis)
    random_source, values = randomness(rounding, seed, random_bits, array, folded)
    scale_source = None
    if tensor_scale is not None:
        if not block.has_tensor_scale:
            raise ValueError(f"expected no tensor scale for {format}, found {tensor_scale!r}")
        scale_source = (
            "amax" if isinstance(tensor_scale, str) and tensor_scale == "amax" else "given"
        )
        values += [as_scalar(tensor_scale, TENSOR_SCALE)] if scale_source == "given" else []
    engine = _quantize(
        backend, element, len(folded), format, scale_rule, rounding, random_source, scale_source
    )
    (stored,) = engine.run([as_stored(array, element, folded), *values], thread_count(threads))
    return MXArray(format, axis, Stored(shape, stored.parts))


def _without_copy(array: NDArray[Any], axis: int) -> tuple[NDArray[Any], tuple[int, ...]]:
    """Storage does not depend on where the block axis stands, so it may stand where it is."""
    for position in reversed(range(array.ndim)):
        if (moved := np.moveaxis(array, axis, position)).flags.c_contiguous:
            return moved, around_axis(moved.shape, position)
    return array, around_axis(array.shape, axis)


@cache
def _dequantize(backend: str, format: str, rank: int, element: str) -> Engine:
    source, result = mx_type(rank, format), tensor_type(rank, element)
    line = f"%y = mx.dequantize %q : {source} -> {result}"
    return load_program(backend, {"q": source}, [line], {"y": result})


def dequantize(
    q: MXArray, dtype: DTypeLike = np.float32, *, backend: str = "cpu", threads: int | None = None
) -> NDArray[Any]:
    """The values of `q` as float32, bfloat16 or float16, as `mx.dequantize` defines."""
    expect_mxarray(q, "q")
    element, folded = wide_float(dtype), around_axis(q.shape, q.axis)
    engine = _dequantize(backend, q.format, len(folded), element)
    (values,) = engine.run([Stored(folded, q.stored.parts)], thread_count(threads))
    return values.parts[0].view(public_dtype(element)).reshape(q.shape)
