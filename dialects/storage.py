"""How immutable values are held in buffers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerType,
    MemRefElementTypeInterface,
    MemRefType,
    ShapedType,
    TensorType,
    i8,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from .formats import NARROW_FORMATS, NumberFormat

_NARROW_BY_TYPE = {number.mlir_type: number for number in NARROW_FORMATS.values()}


class StoredType(ShapedType, ABC):
    """A tensor-like type of another dialect, which `det` knows only by its parts."""

    @abstractmethod
    def part_types(self) -> tuple[MemRefType, ...]: ...

    @abstractmethod
    def part_shapes(self, shape: Sequence[Any]) -> Sequence[Sequence[Any]]:
        """The parts' shapes for a value of this shape, in integers or in index values."""


def narrow_format(element_type: Attribute) -> NumberFormat | None:
    """The format of an MX element or scale type, where `i8` stands for INT8."""
    return _NARROW_BY_TYPE.get(str(element_type))


def memref_of(element: Attribute, shape: Iterable[int]) -> MemRefType:
    """The type's own verifier refuses an element that no buffer can hold."""
    return MemRefType(cast(MemRefElementTypeInterface, element), shape)


def held_as(element_type: Attribute) -> Attribute:
    """A tensor's element type inside a buffer: signless, with narrow floats as bytes."""
    if isa(element_type, IntegerType):
        return IntegerType(element_type.bitwidth)
    return i8 if narrow_format(element_type) else element_type


def is_stored(value_type: Attribute) -> bool:
    return isinstance(value_type, TensorType | StoredType)


def part_types(value_type: Attribute) -> tuple[MemRefType, ...]:
    if isinstance(value_type, StoredType):
        return value_type.part_types()
    assert isa(value_type, TensorType)
    return (memref_of(held_as(value_type.element_type), value_type.get_shape()),)


def part_shapes(value_type: Attribute, shape: Sequence[Any]) -> Sequence[Sequence[Any]]:
    return value_type.part_shapes(shape) if isinstance(value_type, StoredType) else [shape]


def shape_of(value: SSAValue | Attribute) -> tuple[int, ...]:
    """The declared shape, with `DYNAMIC_INDEX` for `?`; empty for a scalar."""
    value_type = value.type if isinstance(value, SSAValue) else value
    return value_type.get_shape() if isinstance(value_type, ShapedType) else ()


def may_equal(shape: Sequence[int], other: Sequence[int]) -> bool:
    """Whether two declared shapes can be the same at run time."""
    return len(shape) == len(other) and all(
        size == other_size or DYNAMIC_INDEX in (size, other_size)
        for size, other_size in zip(shape, other, strict=True)
    )


def format_shape(shape: Sequence[int]) -> str:
    return "[" + ", ".join("?" if size == DYNAMIC_INDEX else str(size) for size in shape) + "]"
