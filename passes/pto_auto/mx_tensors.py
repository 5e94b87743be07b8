"""How the tensors of an `mx` program lie in a kernel's global memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.hints import isa

from ...dialects import mx, pto
from ...dialects.formats import BlockFormat
from ...dialects.locations import refuse_at
from ...dialects.pto.elements import element_spelled, is_element
from ...dialects.source.names import set_argument_name
from ...dialects.storage import shape_of
from .builder import INDEX, Dynamic, Index, KernelBuilder, round_up

SCALE = element_spelled("!pto.f8E8M0")
CODES = {
    "mxfp8_e4m3": element_spelled("f8E4M3FN"),
    "mxfp8_e5m2": element_spelled("f8E5M2"),
    "mxfp4": element_spelled("!pto.f4E2M1x2"),
}
BLOCK = 32
SCALES_TO_A_BOX = 2


def count(sizes: Sequence[Index]) -> Index:
    return math.prod(sizes)


class Dense(NamedTuple):
    """In row-major order."""

    pointer: SSAValue
    shape: Sequence[Index]

    @property
    def element(self) -> Attribute:
        assert isinstance(self.pointer.type, pto.PointerType)
        return self.pointer.type.element


class Blocked(NamedTuple):
    """One line after another, each a run of whole blocks along `axis`."""

    codes: SSAValue
    scales: SSAValue
    format: BlockFormat
    shape: Sequence[Index]
    axis: int

    @property
    def lines(self) -> Index:
        return count([*self.shape[: self.axis], *self.shape[self.axis + 1 :]])

    @property
    def blocks(self) -> Index:
        return self.format.block_count(self.shape[self.axis])

    @property
    def line_bytes(self) -> Index:
        return self.blocks * self.format.block_bytes

    @property
    def line_scales(self) -> Index:
        """The hardware moves scales in pairs."""
        return round_up(self.blocks, SCALES_TO_A_BOX)

    @property
    def transposed(self) -> Blocked:
        *batch, rows, columns = self.shape
        axis = 2 * len(self.shape) - 3 - self.axis
        return self._replace(shape=[*batch, columns, rows], axis=axis)


class Signature:
    """Adds a kernel's arguments, in order."""

    def __init__(self, b: KernelBuilder, body: Block, function: Operation) -> None:
        self._b, self._body, self._function = b, body, function

    def scalar(self, name: str, scalar: Attribute) -> SSAValue:
        argument = self._body.insert_arg(scalar, len(self._body.args))
        set_argument_name(argument, name)
        argument.name_hint = argument.extract_valid_name_hint(name)
        return argument

    def output(self, name: str, tensor: Attribute, shape: Sequence[Index]) -> Dense | Blocked:
        if isinstance(tensor, mx.MXTensorType) and tensor.format.name in CODES:
            codes = self.scalar(f"{name}_codes", pto.PointerType(CODES[tensor.format.name]))
            scales = self.scalar(f"{name}_scales", pto.PointerType(SCALE))
            return Blocked(codes, scales, tensor.format, shape, tensor.axis)
        if isa(tensor, TensorType) and is_element(tensor.element_type):
            return Dense(self.scalar(name, pto.PointerType(tensor.element_type)), shape)
        refuse_at(self._function, f"a tensor that a5 has a type for as '{name}'", tensor)

    def input(self, name: str, tensor: Attribute) -> Dense | Blocked:
        """Each dynamic size follows the pointers."""
        pointers = self.output(name, tensor, ())
        shape = [
            Dynamic(self._b, self.scalar(f"{name}_dim{dim}", INDEX))
            if size == DYNAMIC_INDEX
            else size
            for dim, size in enumerate(shape_of(tensor))
        ]
        return pointers._replace(shape=shape)
