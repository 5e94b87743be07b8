"""The conventions for naming and typing the parts of an MX tensor: planned, and recognized."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..dialects.formats import BLOCK_FORMATS, BlockFormat
from .entries import TYPE_NAMES, TYPES, Entry, Shape, Slot, slot_of
from .errors import Unfit
from .gguf_blocks import SCALES_PER_BLOCK
from .packing import Packing
from .swizzling import swizzled_shape, tile_counts


class Layout(NamedTuple):
    formats: Collection[str]
    codes: str = ""
    """This and `scales` are appended to the tensor's name."""
    scales: str = "_scale"
    splits_blocks: bool = False
    """Whether codes are [..., blocks, bytes] and not [..., bytes]."""


LAYOUTS = {
    "native": Layout(tuple(BLOCK_FORMATS)),
    "compressed-tensors": Layout(("mxfp8_e4m3", "mxfp6_e2m3", "mxfp4", "nvfp4"), "_packed"),
    "modelopt": Layout(("nvfp4",)),
    "gpt-oss": Layout(("mxfp4",), "_blocks", "_scales", splits_blocks=True),
    "gpt-oss-original": Layout(("mxfp4",), ".blocks", ".scales", splits_blocks=True),
    "gguf": Layout(tuple(SCALES_PER_BLOCK)),
}
_MULTIPLIER, _DIVISOR = "_scale_2", "_global_scale"


class Plan(NamedTuple):
    packing: Packing
    slots: list[Slot]


def check_layout(layout: str, format: str, *, swizzled: bool) -> None:
    if layout not in LAYOUTS:
        raise ValueError(f"expected a layout among {', '.join(LAYOUTS)}, found {layout!r}")
    if format not in (formats := LAYOUTS[layout].formats):
        raise Unfit(f"a format that the layout {layout} has ({', '.join(formats)})")
    if swizzled and layout not in ("native", "modelopt"):
        raise Unfit("the layout native or modelopt for swizzled scales")


def plan(
    name: str,
    format: str,
    shape: Shape,
    axis: int,
    layout: str,
    *,
    swizzled: bool = False,
    tensor_scale: float | None = None,
) -> Plan:
    """Raises `Unfit` if the layout cannot hold the tensor."""
    check_layout(layout, format, swizzled=swizzled)
    block, packing = BLOCK_FORMATS[format], Packing(format, shape, axis, name, swizzled=swizzled)
    unit = block.block_size * (SCALES_PER_BLOCK[format] if layout == "gguf" else 1)
    if layout != "native" and (axis != len(shape) - 1 or shape[axis] % unit):
        raise Unfit(f"blocks along a last axis that is a multiple of {unit}")
    if swizzled and len(shape) < 2:
        raise Unfit("at least 2 dimensions to swizzle")
    if layout == "gguf":
        return _plan_gguf(packing)
    if layout == "compressed-tensors" and len(shape) != 2:
        raise Unfit("a matrix")
    codes = _codes_slot(name, block, packing.scales_shape, layout)
    is_typed = layout == "native" or block.has_tensor_scale
    scale_type = TYPE_NAMES[block.scale.dtype] if is_typed else "U8"
    scales = slot_of(name + LAYOUTS[layout].scales, scale_type, packing.stored_scales_shape)
    packing = replace(packing, codes=codes.name, scales=scales.name)
    if not block.has_tensor_scale:
        return Plan(packing, [codes, scales])
    if layout == "compressed-tensors":
        scale = slot_of(name + _DIVISOR, "F32", [1])
        packing = replace(packing, divides=True, multiplier=tensor_scale)
    else:
        scale = slot_of(name + _MULTIPLIER, "F32", [])
    return Plan(replace(packing, tensor_scale=scale.name), [codes, scales, scale])


def _codes_slot(name: str, block: BlockFormat, scales_shape: Shape, layout: str) -> Slot:
    (*lines, blocks), bits = scales_shape, block.element.bits
    # PyTorch has no FP6 types, and would refuse a file that names them.
    own_type = TYPE_NAMES.get(block.element.dtype)
    if own_type and (bits == 8 or (bits == 4 and layout == "native")):
        return slot_of(name, own_type, [*lines, blocks * block.block_size])
    convention, size = LAYOUTS[layout], block.block_bytes
    line = [blocks, size] if convention.splits_blocks else [blocks * size]
    return slot_of(name + convention.codes, "U8", [*lines, *line])


def _plan_gguf(packing: Packing) -> Plan:
    name, shape = packing.codes, packing.shape
    size = packing.codes_bytes + math.prod(packing.scales_shape)
    blocks = Slot(name, packing.format.upper(), shape, size)
    if not BLOCK_FORMATS[packing.format].has_tensor_scale:
        return Plan(packing, [blocks])
    if len(shape) > 3 or 0 in shape[:-2]:
        raise Unfit("a matrix or one stack of them")
    scale = slot_of(_gguf_scale_name(name), "F32", [math.prod(shape[:-2])])
    return Plan(replace(packing, tensor_scale=scale.name), [blocks, scale])


def _gguf_scale_name(name: str) -> str:
    return name.removesuffix(".weight") + ".scale"


def recognize(entries: Mapping[str, Entry], *, swizzled: bool) -> dict[str, Packing]:
    """The MX tensors among entries that came without a manifest, by names, types and shapes."""
    found: dict[str, Packing] = {}
    for codes in entries.values():
        for name, packing in _readings(codes, entries, swizzled):
            found.setdefault(name, _with_tensor_scale(name, packing, entries))
    return found


def _readings(
    codes: Entry, entries: Mapping[str, Entry], swizzled: bool
) -> Iterator[tuple[str, Packing]]:
    if (format := codes.type.lower()) in SCALES_PER_BLOCK:
        yield codes.name, Packing(format, codes.shape, len(codes.shape) - 1, codes.name)
    for layout in LAYOUTS.values():
        name = codes.name.removesuffix(layout.codes)
        scales = entries.get(name + layout.scales)
        if scales is None or (layout.codes and name in entries):
            continue
        for format in layout.formats:
            block = BLOCK_FORMATS[format]
            shape = _shape_as(codes, block, layout)
            if shape is None or not _may_be_scales(scales, block):
                continue
            packing = Packing(format, shape, len(shape) - 1, codes.name, scales.name)
            if scales.shape == packing.scales_shape and not swizzled:
                yield name, packing
            elif _is_swizzled(scales.shape, packing.scales_shape, swizzled):
                yield name, replace(packing, swizzled=True)


def _shape_as(codes: Entry, block: BlockFormat, layout: Layout) -> Shape | None:
    """The tensor's shape, if these can be its codes in this format."""
    # Bare bytes cannot tell one 6-bit or 8-bit format from another, unless the layout has just one.
    may_be_bytes = block.element.bits == 4 or (block.element.bits == 6 and layout.codes)
    types = [TYPE_NAMES.get(block.element.dtype), *(["U8"] if may_be_bytes else [])]
    line_rank = 2 if layout.splits_blocks else 1
    if codes.type not in types or len(codes.shape) < line_rank:
        return None
    line_bits = math.prod(codes.shape[-line_rank:]) * TYPES[codes.type].bits
    blocks, rest = divmod(line_bits, 8 * block.block_bytes)
    return None if rest else (*codes.shape[:-line_rank], blocks * block.block_size)


def _may_be_scales(scales: Entry, block: BlockFormat) -> bool:
    is_typed = scales.type == TYPE_NAMES[block.scale.dtype]
    return is_typed or (scales.type == "U8" and not block.has_tensor_scale)


def _is_swizzled(stored: Shape, plain: Shape, is_claimed: bool) -> bool:
    """Only a flat run, or torchao's rows of 16 bytes for each tile, shows it by its shape."""
    if len(plain) < 2:
        return False
    if is_claimed:
        return math.prod(stored) == math.prod(swizzled_shape(plain))
    down, across = tile_counts(plain)
    return stored in (swizzled_shape(plain), (*plain[:-2], 32 * down, 16 * across))


def _with_tensor_scale(name: str, packing: Packing, entries: Mapping[str, Entry]) -> Packing:
    if not BLOCK_FORMATS[packing.format].has_tensor_scale:
        return packing
    for candidate in (name + _MULTIPLIER, name + _DIVISOR, _gguf_scale_name(name), f"{name}.scale"):
        if entry := entries.get(candidate):
            if not packing.takes_tensor_scale(entry):
                found = f"{entry.type} of shape {list(entry.shape)}"
                raise entry.error("one F32, or one for each expert,", found)
            return replace(packing, tensor_scale=candidate, divides=candidate == name + _DIVISOR)
    return packing
