"""Whole products by ACE's rules."""

from collections.abc import Iterable
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...dialects.diagnostics import Fault, ProgramError
from ...dialects.formats import ACE_PROFILES, BF16, BLOCK_FORMATS, I8, U8
from ...dialects.values import Stored
from ...runtime.arguments import as_numpy, row_major
from ...runtime.cuda.array import is_on_device
from ...runtime.dtypes import public_dtype, stands_for
from ...runtime.engine import Engine, thread_count
from ...runtime.mxarray import MXArray
from ...runtime.programs import load_program, tensor_type
from .. import products
from ..inputs import as_stored, check_choice
from ..products import Product, expect_blocked_along_k, folded_shapes, mx_product
from .epilogues import Form, Step, as_steps, epilogue_of

_PLAIN = {number.dtype: number.mlir_type for number in (I8, U8, BF16)}


@cache
def _plain_element(dtype: np.dtype[Any]) -> str:
    """bfloat16 may come as its bits."""
    element = "bf16" if stands_for(dtype, "bf16") else _PLAIN.get(dtype.name)
    if element is None:
        raise Fault("value", f"expected {', '.join(_PLAIN)} or an MXArray, found {dtype}")
    return element


def _accumulator(format: str) -> str:
    return "i32" if format in (I8.mlir_type, U8.mlir_type) else "f32"


def _plain_formats(a: NDArray[Any], b: NDArray[Any]) -> tuple[str, str]:
    formats = _plain_element(a.dtype), _plain_element(b.dtype)
    if _accumulator(formats[0]) != _accumulator(formats[1]):
        raise Fault("value", f"expected bytes or bf16 on both sides, found {' and '.join(formats)}")
    return formats


def _plain_product(formats: tuple[str, str], ranks: tuple[int, int], profile: str) -> Product:
    lhs, rhs = map(tensor_type, ranks, formats, strict=True)
    types = f"{lhs}, {rhs} -> {tensor_type(ranks[0], _accumulator(formats[0]))}"
    return Product(
        f'%c = ace.matmul %a, %b {{profile = "{profile}"}} : {types}', {"a": lhs, "b": rhs}
    )


@cache
def _matmul(
    backend: str,
    formats: tuple[str, str],
    ranks: tuple[int, int],
    profile: str,
    forms: tuple[Form, ...],
) -> Engine:
    if formats[0] in BLOCK_FORMATS:
        line, arguments = mx_product(formats, ranks, "ace", profile)
    else:
        line, arguments = _plain_product(formats, ranks, profile)
    steps = epilogue_of(forms, ranks[0], _accumulator(formats[0]))
    try:
        return load_program(
            backend, arguments | steps.arguments, [line, *steps.lines], steps.results
        )
    except ProgramError as error:
        # The verifier knows what each step takes, but its position means nothing to the caller.
        raise ValueError(error.message) from None


def matmul(
    a: ArrayLike | MXArray,
    b: ArrayLike | MXArray,
    profile: str = "spec",
    *,
    epilogue: Iterable[Step] = (),
    backend: str = "cpu",
    threads: int | None = None,
) -> NDArray[Any]:
    """[..., M, K] times [K, N] or [..., K, N], with the bits of a chain of outer products.

    Sides of int8 or uint8 give int32. Two of bfloat16, which may come as uint16, give float32, and
    so do two MXArrays blocked along K. The steps of `epilogue` follow in order. Without any, a 1-D
    `a` is a row and a 1-D `b` a column, as in NumPy.
    """
    check_choice("a profile", ACE_PROFILES, profile)
    steps = as_steps(epilogue)
    if isinstance(a, MXArray) and isinstance(b, MXArray):
        if not steps:
            return products.matmul(a, b, "ace", profile=profile, backend=backend, threads=threads)
        expect_blocked_along_k(a, b)
        formats = a.format, b.format
    elif isinstance(a, MXArray) or isinstance(b, MXArray):
        raise Fault("value", "expected an MXArray on both sides or on neither, found one")
    else:
        a, b = as_numpy(a, "a"), as_numpy(b, "b")
        formats = _plain_formats(a, b)
        if not steps and profile == "spec" and _copies_less_transposed(a, b):
            return row_major(matmul(b.T, a.T, backend=backend, threads=threads).T)
    a_shape, b_shape, shape = folded_shapes(a.shape, b.shape)
    forms: tuple[Form, ...] = ()
    if steps:
        if min(a.ndim, b.ndim) < 2:
            raise Fault("shape", "expected matrices before an epilogue, found a vector")
        # Steps tell rows from batches, so only a bare product shares its program across ranks.
        a_shape, b_shape, forms = a.shape, b.shape, tuple(step.form for step in steps)
    engine = _matmul(backend, formats, (len(a_shape), len(b_shape)), profile, forms)
    values = [_side(a, formats[0], a_shape), _side(b, formats[1], b_shape)]
    for step in steps:
        values += step.arguments(_accumulator(formats[0]))
    (product,) = engine.run(values, thread_count(threads))
    result = product.parts[0].view(public_dtype(engine.signature.results[0].element))
    return result if steps else result.reshape(shape)


def _copies_less_transposed(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """As for a few rows times `weight.T`. Kernels read rows, and the order of factors is free."""
    if is_on_device(a) or is_on_device(b) or not 0 < a.ndim <= 2 or not 0 < b.ndim <= 2:
        return False
    as_given = sum(side.size for side in (a, b) if not side.flags.c_contiguous)
    transposed = sum(side.size for side in (a, b) if not side.flags.f_contiguous)
    return a.shape[-1] == len(b) and transposed + prod(a.shape[:-1] + b.shape[1:]) < as_given


def _side(x: NDArray[Any] | MXArray, format: str, shape: tuple[int, ...]) -> Stored:
    """The parts of a block format do not depend on how its lines are arranged."""
    return Stored(shape, x.stored.parts) if isinstance(x, MXArray) else as_stored(x, format, shape)
