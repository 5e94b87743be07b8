"""The panels that feed a chain of outer products."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...dialects.diagnostics import Fault
from ...dialects.formats import ACE_PROFILES, BLOCK_FORMATS, E4M3, E8M0, NARROW_FORMATS
from ...dialects.values import Stored
from ...runtime.arguments import as_numpy
from ...runtime.dtypes import stands_for
from ...runtime.engine import Engine, thread_count
from ...runtime.mxarray import MXArray, block_axis
from ...runtime.programs import load_program, mx_type, tensor_type
from ..inputs import as_stored, check_choice

_BYTES = tensor_type(3, "i8")
_WITH_SCALES = f"scales(%scales : {_BYTES})"
_UNDER_A_BYTE = {number.dtype for number in NARROW_FORMATS.values() if number.bits < 8}


def _pack_line(source: str, scales: str, axis: int) -> str:
    return f"%panels = ace.pack %codes {scales} {{axis = {axis}}} : {source} -> {_BYTES}"


@cache
def _pack_codes(backend: str, element: str, axis: int, is_scaled: bool) -> Engine:
    source = tensor_type(3, element)
    arguments = {"codes": source} | ({"scales": _BYTES} if is_scaled else {})
    line = _pack_line(source, _WITH_SCALES if is_scaled else "", axis)
    return load_program(backend, arguments, [line], {"panels": _BYTES})


@cache
def _pack_blocks(backend: str, format: str, axis: int) -> Engine:
    block = BLOCK_FORMATS[format]
    if block.scale is not E8M0:
        raise Fault("value", f"expected a format with E8M0 scales, found {format}")
    source, codes = mx_type(3, format, axis), tensor_type(3, block.element.mlir_type)
    split = f"mx.to_codes %q : {source} -> {codes}, {_BYTES}"
    if block.element.bits == 8:
        body = [f"%codes, %scales = {split}"]
    else:
        narrow, wide, codes = codes, tensor_type(3, "f32"), tensor_type(3, E4M3.mlir_type)
        body = [
            f"%narrow, %scales = {split}",
            f"%wide = mx.cast %narrow : {narrow} to {wide}",
            f"%codes = mx.cast %wide : {wide} to {codes}",
        ]
    body.append(_pack_line(codes, _WITH_SCALES, axis))
    return load_program(backend, {"q": source}, body, {"panels": _BYTES})


def pack(
    x: ArrayLike | MXArray,
    axis: int | None = None,
    *,
    scales: ArrayLike | None = None,
    profile: str = "spec",
    backend: str = "cpu",
    threads: int | None = None,
) -> NDArray[np.uint8]:
    """Lays matrices out as [..., panels, bytes], as `ace.pack` defines. Profiles do not differ.

    K runs along `axis`: −1, the default, for a left side, and −2 for a right one. Bytes give
    tract's `PackedI8K4`, and bfloat16 its `PackedAceBf16K2`. Bytes with `scales` give its
    `PackedAceScaledBlock`, and so does an MXArray, along its own axis and with FP4 and FP6 widened
    to E4M3.
    """
    check_choice("a profile", ACE_PROFILES, profile)
    x = x if isinstance(x, MXArray) else as_numpy(x, "x")
    own_axis = x.axis if isinstance(x, MXArray) else -1
    axis = block_axis(own_axis if axis is None else axis, x.ndim)
    if not 0 <= x.ndim - 2 <= axis:
        found = f"axis {axis} of {list(x.shape)}"
        raise Fault("shape", f"expected K along an axis of a matrix, found {found}")
    batch, folded_axis = x.shape[:-2], axis - x.ndim + 3
    if isinstance(x, MXArray):
        if scales is not None or axis != own_axis:
            raise ValueError("expected an MXArray to be packed with its own scales and axis")
        engine = _pack_blocks(backend, x.format, folded_axis)
        values = [Stored((math.prod(batch), *x.shape[-2:]), x.stored.parts)]
    else:
        element = "bf16" if scales is None and stands_for(x.dtype, "bf16") else "i8"
        values = [_as_matrices(x, "x", element, batch)]
        if scales is not None:
            values.append(_as_matrices(as_numpy(scales, "scales"), "scales", "i8", batch))
        engine = _pack_codes(backend, element, folded_axis, scales is not None)
    (panels,) = engine.run(values, thread_count(threads))
    return panels.parts[0].view(np.uint8).reshape(*batch, *panels.shape[1:])


def _as_matrices(array: NDArray[Any], name: str, element: str, batch: tuple[int, ...]) -> Stored:
    if array.ndim < 2 or array.shape[:-2] != batch:
        wanted = f"matrices in a batch of {list(batch)} for '{name}'"
        raise Fault("shape", f"expected {wanted}, found the shape {list(array.shape)}")
    if element == "i8":
        if array.itemsize != 1:
            wanted = "bytes, or bfloat16 without scales,"
            raise Fault("value", f"expected {wanted} for '{name}', found {array.dtype}")
        if array.dtype.type.__name__ in _UNDER_A_BYTE:
            wanted = "FP4 and FP6 in an MXArray, or widened to E4M3,"
            raise Fault("value", f"expected {wanted} for '{name}', found {array.dtype}")
        array = array.view(np.int8)
    return as_stored(array, element, (math.prod(batch), *array.shape[-2:]))
