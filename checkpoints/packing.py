"""How an `MXArray` lies in the entries of a file, whatever convention named them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..dialects.diagnostics import Fault
from ..dialects.formats import BLOCK_FORMATS
from ..runtime.float_mode import default_float_mode
from ..runtime.mxarray import MXArray
from .entries import Bytes, Entry, Shape
from .errors import CheckpointError, Unfit
from .gguf_blocks import join_blocks, split_blocks
from .swizzling import swizzle, swizzled_shape, unswizzle


@dataclass(frozen=True)
class Packing:
    """Codes and scales have the block axis last, and lines padded to whole blocks."""

    format: str
    shape: Shape
    axis: int
    codes: str
    scales: str | None = None
    """GGUF keeps them among the codes."""
    tensor_scale: str | None = None
    swizzled: bool = False
    divides: bool = False
    """Whether the file holds the tensor scale's reciprocal."""
    multiplier: float | None = None
    """What that is the reciprocal of, since inverting twice can change the last bit."""

    @property
    def names(self) -> list[str]:
        return [name for name in (self.codes, self.scales, self.tensor_scale) if name is not None]

    @property
    def scales_shape(self) -> Shape:
        blocks = BLOCK_FORMATS[self.format].block_count(self.shape[self.axis])
        return (*self.shape[: self.axis], *self.shape[self.axis + 1 :], blocks)

    @property
    def stored_scales_shape(self) -> Shape:
        return swizzled_shape(self.scales_shape) if self.swizzled else self.scales_shape

    @property
    def codes_bytes(self) -> int:
        return math.prod(self.scales_shape) * BLOCK_FORMATS[self.format].block_bytes

    def takes_tensor_scale(self, entry: Entry) -> bool:
        """There is one number, or one for each expert along the first axis."""
        is_stack = len(self.shape) > 2 and self.axis > 0 and 0 not in self.shape
        experts = self.shape[:1] if is_stack else ()
        return entry.type == "F32" and math.prod(entry.shape) in (1, *experts)

    def pack(self, array: MXArray) -> list[Bytes]:
        """The bytes for each of `names`."""
        codes, scales = array.to_packed()
        if self.scales is None:
            parts = [join_blocks(codes, scales, self.format)]
        else:
            parts = [codes, swizzle(scales.reshape(self.scales_shape)) if self.swizzled else scales]
        if (scale := array.tensor_scale) is not None and self.tensor_scale is not None:
            stored = _reciprocal(scale) if self.divides else scale
            # llama.cpp wants one for each expert.
            count = math.prod(self.shape[:-2]) if self.scales is None else 1
            parts.append(np.full(count, stored).view(np.uint8))
        return parts

    def unpack(self, entries: Mapping[str, Entry]) -> MXArray:
        codes, scale = entries[self.codes].read(), None
        if self.tensor_scale is not None:
            scale = self._multiplier(entries[self.tensor_scale].read().view(np.float32)[0])
        try:
            if self.scales is None:
                codes, scales = split_blocks(codes, self.format)
            else:
                scales = entries[self.scales].read()
                scales = unswizzle(scales, self.scales_shape) if self.swizzled else scales
            return MXArray.from_packed(
                codes, scales, self.format, self.shape, self.axis, tensor_scale=scale
            )
        except Unfit as need:
            raise entries[self.codes].error(str(need), "others") from None
        except Fault as fault:
            message = f"{fault.message}, in {self.codes!r}"
            raise CheckpointError(entries[self.codes].path, message) from None

    def _multiplier(self, stored: np.float32) -> float:
        if self.multiplier is not None and _reciprocal(self.multiplier) == stored:
            return self.multiplier
        return float(_reciprocal(stored) if self.divides else stored)


def _reciprocal(number: float | np.float32) -> np.float32:
    with default_float_mode(), np.errstate(all="ignore"):
        return np.reciprocal(np.float32(number))
