"""The `ace` ops on whole matrices."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects import ace
from ...dialects.ace_isa import TILE_SIZE
from ...dialects.formats import BF16, E8M0, I8, U8
from ...dialects.values import Stored
from ..buffers import as_tensor, expect_shape
from ..contraction import Side, product_sizes
from ..engine import Binder
from .epilogues import epilogue
from .products import chain

Array = NDArray[Any]

_BLOCK_SIZE = 32
_REGISTER_BYTES = 64
_ELEMENTS = {number.mlir_type: number for number in (I8, U8, BF16)}


def _matmul(op: ace.MatmulOp, lhs: Stored, rhs: Stored) -> Stored:
    shape, matrices, rows, columns = product_sizes(lhs.shape, rhs.shape)
    depth = lhs.shape[-1]
    a = lhs.parts[0].reshape(matrices, rows, depth)
    b = rhs.parts[0].reshape(matrices, depth, columns).swapaxes(1, 2)
    a_element, b_element = (_ELEMENTS[ace.element_name(side)] for side in op.operands)
    return as_tensor(chain(Side(a_element, a), Side(b_element, b), op.profile.data).reshape(shape))


def _pack(op: ace.PackOp, matrix: Stored, scales: Stored | None = None) -> Stored:
    axis = op.axis.value.data
    lanes = np.ascontiguousarray(np.moveaxis(matrix.parts[0], axis, -1)).view(np.int8)
    if scales is None:
        return as_tensor(_interleave(_padded(lanes, 4), run=4))
    blocks = list(matrix.shape)
    blocks[axis] = -(-blocks[axis] // _BLOCK_SIZE)
    expect_shape("scales", blocks, scales.shape)
    elements = _interleave(_padded(lanes, _BLOCK_SIZE), run=4)
    strips = _interleave(np.moveaxis(scales.parts[0], axis, -1), run=1, missing=E8M0.bias)
    return as_tensor(_padded(np.concatenate((elements, strips), axis=-1), _REGISTER_BYTES))


def _padded(x: Array, multiple: int, axis: int = -1, fill: int = 0) -> Array:
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, -x.shape[axis] % multiple)
    return np.pad(x, widths, constant_values=fill)


def _interleave(lanes: Array, run: int, missing: int = 0) -> Array:
    """[..., lanes, bytes] as [..., panels, bytes], where 16 lanes take turns of `run` bytes."""
    *batch, count, length = (whole := _padded(lanes, TILE_SIZE, axis=-2, fill=missing)).shape
    runs = whole.reshape(*batch, count // TILE_SIZE, TILE_SIZE, length // run, run)
    return runs.swapaxes(-3, -2).reshape(*batch, count // TILE_SIZE, TILE_SIZE * length)


BINDERS: dict[str, Binder] = {
    ace.MatmulOp.name: lambda op: partial(_matmul, op),
    ace.PackOp.name: lambda op: partial(_pack, op),
    ace.EpilogueOp.name: lambda op: partial(epilogue, op),
}
