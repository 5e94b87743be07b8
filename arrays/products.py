"""Matrix products."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..dialects.diagnostics import Fault
from ..dialects.formats import ACCUMULATIONS, BLOCK_FORMATS, pairing_conflict
from ..dialects.values import Stored
from ..runtime.engine import Engine, thread_count
from ..runtime.mxarray import MXArray, expect_mxarray
from ..runtime.programs import load_program, mx_type, tensor_type
from .inputs import check_choice


@cache
def _matmul(backend: str, lhs_format: str, rhs_format: str, rank: int, accumulate: str) -> Engine:
    check_choice("an accumulation", ACCUMULATIONS, accumulate)
    if needed := pairing_conflict(BLOCK_FORMATS[lhs_format], BLOCK_FORMATS[rhs_format], accumulate):
        raise Fault("shape", f"expected {needed}, found {lhs_format} and {rhs_format}")
    lhs, rhs = mx_type(rank, lhs_format, rank - 1), mx_type(rank, rhs_format, rank - 2)
    result = tensor_type(rank, "f32")
    line = f'%c = mx.matmul %a, %b {{accumulate = "{accumulate}"}} : {lhs}, {rhs} -> {result}'
    return load_program(backend, {"a": lhs, "b": rhs}, [line], {"c": result})


def matmul(
    a: MXArray,
    b: MXArray,
    accumulate: str = "block",
    *,
    backend: str = "cpu",
    threads: int | None = None,
) -> NDArray[np.float32]:
    """[..., M, K] times [K, N] or [..., K, N], both blocked along K, as `mx.matmul` defines.

    As in NumPy, a 1-D `a` is a row and a 1-D `b` a column. For a weight stored as [N, K], pass
    `weight.T`.
    """
    expect_mxarray(a, "a")
    expect_mxarray(b, "b")
    (a_shape, a_parts), (b_shape, b_parts) = a.stored, b.stored
    batch, depth, columns = b_shape[:-2], a_shape[-1], b_shape[1:][-1:]
    b_axis = max(len(b_shape) - 2, 0)
    if a.axis != len(a_shape) - 1 or b.axis != b_axis:
        wanted = f"a blocked on axis {len(a_shape) - 1} and b on axis {b_axis}, along K"
        raise Fault("shape", f"expected {wanted}, found axes {a.axis} and {b.axis}")
    if b_shape[b_axis] != depth or (batch and batch != a_shape[:-2]):
        found = f"{list(a_shape)} and {list(b_shape)}"
        raise Fault("shape", f"expected [..., M, K] and [K, N] or [..., K, N], found {found}")
    if batch:
        lhs, rhs = (math.prod(batch), *a_shape[-2:]), (math.prod(batch), *b_shape[-2:])
    else:
        lhs, rhs = (math.prod(a_shape[:-1]), depth), (depth, math.prod(columns))
    engine = _matmul(backend, a.format, b.format, len(lhs), accumulate)
    (product,) = engine.run([Stored(lhs, a_parts), Stored(rhs, b_parts)], thread_count(threads))
    return product.parts[0].reshape(a_shape[:-1] + columns)
