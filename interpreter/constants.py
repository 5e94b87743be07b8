"""Constants, taken from their bits."""

import math
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    TensorType,
    i1,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from ..dialects import det
from ..dialects.diagnostics import ProgramError
from ..dialects.storage import held_as, shape_of
from ..dialects.values import Stored
from .buffers import allocate
from .engine import Binder, Kernel
from .lanewise import dtype_of


def _element(value_type: Attribute) -> Attribute:
    element = det.element_of(value_type)
    return held_as(element) if isinstance(value_type, TensorType) else element


def _constant(raw: bytes, value_type: Attribute) -> Kernel:
    """`raw` holds every element, or one that fills them all."""
    element, shape = _element(value_type), shape_of(value_type)
    # xDSL may hold a true i1 as 0xFF.
    given = (
        np.frombuffer(raw, np.int8) != 0 if element == i1 else np.frombuffer(raw, dtype_of(element))
    )
    if len(given) not in (1, count := math.prod(shape)):
        raise ProgramError(f"expected 1 or {count} elements, found {len(given)}")

    def filled() -> Any:
        elements = allocate(shape, given.dtype)
        elements[:] = given
        return elements.reshape(shape)

    if isinstance(value_type, TensorType):
        return lambda: Stored(shape, (filled(),))
    value = filled()[()]
    return lambda: value


def _bind_det(op: det.ConstantOp) -> Kernel:
    return _constant(op.data.data, op.result.type)


def _bind_arith(op: arith.ConstantOp) -> Kernel:
    value, value_type = op.value, op.result.type
    element = _element(value_type)
    is_tensor = isa(value_type, TensorType) and value_type.has_static_shape()
    if det.is_lane_type(element if is_tensor else value_type):
        if isa(value, DenseIntOrFPElementsAttr):
            return _constant(value.data.data, value_type)
        if isa(value, IntegerAttr | FloatAttr):
            bits = det.number_to_bits(value.value.data, element)
            return _constant(det.pack_bits([bits], element).data, value_type)
    raise ProgramError(f"expected a constant of a type that can run, found {value_type}")


BINDERS: dict[str, Binder] = {det.ConstantOp.name: _bind_det, arith.ConstantOp.name: _bind_arith}
