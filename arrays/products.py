"""Matrix products."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..dialects.diagnostics import Fault
from ..dialects.formats import ACCUMULATIONS, ACE_PROFILES, BLOCK_FORMATS, pairing_conflict
from ..dialects.values import Stored
from ..passes.proportions import is_tall
from ..runtime.arguments import as_numpy
from ..runtime.cuda.array import is_on_device
from ..runtime.engine import Engine, thread_count
from ..runtime.mxarray import MXArray, block_format, expect_mxarray
from ..runtime.programs import load_program, mx_type, tensor_type
from .inputs import as_stored, check_choice, check_scale_rule, wide_float

Shape = tuple[int, ...]


class Product(NamedTuple):
    """The line of a program that defines `%c`, and the types of `%a` and `%b`."""

    line: str
    arguments: dict[str, str]


def _expect_pairing(formats: tuple[str, str], accumulate: str) -> None:
    if needed := pairing_conflict(BLOCK_FORMATS[formats[0]], BLOCK_FORMATS[formats[1]], accumulate):
        raise Fault("shape", f"expected {needed}, found {' and '.join(formats)}")


def mx_product(
    formats: tuple[str, str], ranks: tuple[int, int], accumulate: str, profile: str | None
) -> Product:
    check_choice("an accumulation", ACCUMULATIONS, accumulate)
    options = f'accumulate = "{accumulate}"'
    if profile is not None:
        check_choice("a profile", ACE_PROFILES, profile)
        check_choice("an accumulation with profiles", ["ace"], accumulate)
        options += f', profile = "{profile}"'
    _expect_pairing(formats, accumulate)
    lhs = mx_type(ranks[0], formats[0], ranks[0] - 1)
    rhs = mx_type(ranks[1], formats[1], ranks[1] - 2)
    line = f"%c = mx.matmul %a, %b {{{options}}} : {lhs}, {rhs} -> {tensor_type(ranks[0], 'f32')}"
    return Product(line, {"a": lhs, "b": rhs})


def expect_blocked_along_k(a: MXArray, b: MXArray) -> None:
    expect_mxarray(a, "a")
    expect_mxarray(b, "b")
    a_axis, b_axis = a.ndim - 1, max(b.ndim - 2, 0)
    if a.axis != a_axis or b.axis != b_axis:
        wanted = f"a blocked on axis {a_axis} and b on axis {b_axis}, along K"
        raise Fault("shape", f"expected {wanted}, found axes {a.axis} and {b.axis}")


def folded_shapes(a: Shape, b: Shape) -> tuple[Shape, Shape, Shape]:
    """Both sides as matrices or as one batch of them, and the shape that the user gets back."""
    batch, columns = b[:-2], b[1:][-1:]
    if not a or b[len(batch) :][:1] != a[-1:] or (batch and batch != a[:-2]):
        found = f"{list(a)} and {list(b)}"
        raise Fault("shape", f"expected [..., M, K] and [K, N] or [..., K, N], found {found}")
    if batch:
        return (math.prod(batch), *a[-2:]), (math.prod(batch), *b[-2:]), a[:-1] + columns
    return (math.prod(a[:-1]), a[-1]), (a[-1], math.prod(columns)), a[:-1] + columns


@cache
def _matmul(
    backend: str, formats: tuple[str, str], rank: int, accumulate: str, profile: str | None
) -> Engine:
    line, arguments = mx_product(formats, (rank, rank), accumulate, profile)
    return load_program(backend, arguments, [line], {"c": tensor_type(rank, "f32")})


def matmul(
    a: MXArray,
    b: MXArray,
    accumulate: str = "block",
    *,
    profile: str | None = None,
    backend: str = "cpu",
    threads: int | None = None,
) -> NDArray[np.float32]:
    """[..., M, K] times [K, N] or [..., K, N], both blocked along K, as `mx.matmul` defines.

    As in NumPy, a 1-D `a` is a row and a 1-D `b` a column. For a weight stored as [N, K], pass
    `weight.T`. The accumulation `ace` takes a `profile`: `spec`, the default, or `sde`.
    """
    expect_blocked_along_k(a, b)
    (a_shape, a_parts), (b_shape, b_parts) = a.stored, b.stored
    lhs, rhs, shape = folded_shapes(a_shape, b_shape)
    transposes = len(rhs) == 2 and is_tall(lhs[0], rhs[1]) and profile != "sde"
    if transposes and not (is_on_device(a.stored) or is_on_device(b.stored)):
        _expect_pairing((a.format, b.format), accumulate)
        engine = _matmul(backend, (b.format, a.format), 2, accumulate, profile)
        sides = [Stored(rhs[::-1], b_parts), Stored(lhs[::-1], a_parts)]
        (product,) = engine.run(sides, thread_count(threads))
        return np.ascontiguousarray(product.parts[0].T).reshape(shape)
    engine = _matmul(backend, (a.format, b.format), len(lhs), accumulate, profile)
    (product,) = engine.run([Stored(lhs, a_parts), Stored(rhs, b_parts)], thread_count(threads))
    return product.parts[0].reshape(shape)


@cache
def _linear(
    backend: str, element: str, formats: tuple[str, str], scale_rule: str, accumulate: str
) -> Engine:
    check_scale_rule(block_format(formats[0]), scale_rule)
    product, types = mx_product(formats, (2, 2), accumulate, None)
    source = tensor_type(2, element)
    quantize = f'%a = mx.quantize %x {{scale_rule = "{scale_rule}"}} : {source} -> {types["a"]}'
    arguments = {"x": source, "b": types["b"]}
    return load_program(backend, arguments, [quantize, product], {"c": tensor_type(2, "f32")})


def linear(
    x: ArrayLike,
    weight: MXArray,
    format: str | None = None,
    *,
    scale_rule: str = "floor",
    accumulate: str = "block",
    backend: str = "cpu",
    threads: int | None = None,
) -> NDArray[np.float32]:
    """`matmul(quantize(x, format), weight.T)` as one program, which saves a launch.

    `x` is [..., K] and `weight` [N, K], blocked along K. `format` is by default the weight's.
    """
    expect_mxarray(weight, "weight")
    array, (shape, parts) = as_numpy(x, "x"), weight.stored
    if weight.axis != 1 or array.shape[-1:] != shape[1:]:
        wanted = "[..., K] and a weight of [N, K] blocked on axis 1"
        raise Fault("shape", f"expected {wanted}, found {list(array.shape)} and {weight!r}")
    element, (*rows, depth) = wide_float(array.dtype), array.shape
    formats = weight.format if format is None else format, weight.format
    engine = _linear(backend, element, formats, scale_rule, accumulate)
    values = [as_stored(array, element, (math.prod(rows), depth)), Stored(shape[::-1], parts)]
    (product,) = engine.run(values, thread_count(threads))
    return product.parts[0].reshape(*rows, shape[0])
