"""`ace.epilogue`. Its arithmetic is that of the lane-wise ops."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import SSAValue

from ...dialects import ace, det
from ...dialects.storage import held_as
from ...dialects.values import Stored
from ..buffers import as_tensor, expect_shape
from ..engine import Kernel
from ..floats import round_to
from ..lanewise import dtype_of, row_kernel

Array = NDArray[Any]

_ARITHMETIC = {
    i32: ("addi", "subi", "muli", "minsi", "maxsi"),
    f32: ("addf", "subf", "mulf", "minnumf", "maxnumf"),
}


def epilogue(op: ace.EpilogueOp, product: Stored, *operands: Any) -> Stored:
    (x,), shift = product.parts, op.shift.value.data if op.shift else 0
    v = [_spread(op, x, *each) for each in zip(op.roles, op.values, operands, strict=True)]
    accumulator = f32 if x.dtype == np.float32 else i32
    add, sub, mul, least, greatest = (
        row_kernel(key, accumulator, accumulator) for key in _ARITHMETIC[accumulator]
    )
    steps: dict[str, Kernel] = {
        "add": lambda: add(x, *v),
        "mul": lambda: mul(x, *v),
        "min": lambda: least(x, *v),
        "max": lambda: greatest(x, *v),
        "sub": lambda: sub(*v, x),
        "sub_f": lambda: sub(x, *v),
        "leaky_relu": lambda: np.where(x > 0, x, mul(x, *v)),
        "add_row_col_products": lambda: add(x, mul(*v)),
        "add_unicast": lambda: add(x, *v),
        "shift_left": lambda: x << shift,
        "rounding_shift_right": lambda: _rounded_shift(x.astype(np.int64), shift, op.tie_rule),
        "q_scale": lambda: _rounded_shift(x.astype(np.int64) * v[0], shift + 31, op.tie_rule),
        "store": lambda: _stored(op, x),
    }
    return as_tensor(np.ascontiguousarray(steps[op.step.data]()))


def _spread(op: ace.EpilogueOp, x: Array, role: str, value: SSAValue, operand: Any) -> Array:
    """An operand in the type and shape of x."""
    if role == "scalar":
        return np.broadcast_to(operand, x.shape)
    (v,) = operand.parts
    if role == "matrix":
        expect_shape("a matrix", _laid_out(op, x).shape[-v.ndim :], v.shape)
        if ace.element_name(value).startswith("u"):
            v = v.view(f"u{v.itemsize}")
        return np.broadcast_to(_laid_out(op, v).astype(x.dtype), x.shape)
    expect_shape("a vector", [x.shape[-2 if role == "per_row" else -1]], v.shape)
    return np.broadcast_to(v[:, None] if role == "per_row" else v, x.shape)


def _laid_out(op: ace.EpilogueOp, matrix: Array) -> Array:
    return matrix if op.transposed is None else matrix.swapaxes(-2, -1)


def _stored(op: ace.EpilogueOp, x: Array) -> Array:
    dtype = dtype_of(held_as(det.element_of(op.result.type)))
    return _laid_out(op, round_to(dtype, x) if dtype == np.float16 else x.astype(dtype))


def _rounded_shift(x: NDArray[np.int64], shift: int, ties: str) -> NDArray[np.int32]:
    below, twice_remainder = x >> shift, x % (1 << shift) * 2
    tie_goes_up = {
        "zero": x < 0,
        "away": x > 0,
        "minus_inf": False,
        "plus_inf": True,
        "even": below % 2 == 1,
        "odd": below % 2 == 0,
    }[ties]
    goes_up = np.where(twice_remainder == 1 << shift, tie_goes_up, twice_remainder > 1 << shift)
    return (below + goes_up).astype(np.int32)
