"""Pointers, views, scalar storage and handles."""

from typing import NamedTuple

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from .attributes import ENUMS
from .elements import BYTE_FLOATS, element_spelled, is_element, opaque_type
from .tile_types import MultiTileType, TileType
from .type_text import TextType, read_choice, read_number, read_shaped, require, spell_shape


class PointerType(TextType[Attribute]):
    """An address in global memory. `!pto.ptr<f32>` is the same type.

    ```mlir
    !pto.ptr<f32, gm>
    ```
    """

    name = "pto.ptr"

    @property
    def element(self) -> Attribute:
        return self.data

    @classmethod
    def read(cls, parts: list[str]) -> Attribute:
        space = ",".join(parts[1:]) or "gm"
        require(space == "gm", "gm, since other pointers belong to low-level VPTO code", space)
        return element_spelled(parts[0])

    def spell(self) -> str:
        return f"{self.element}, gm"


class ViewFields(NamedTuple):
    element: Attribute
    shape: tuple[int | None, ...]
    layout: str | None = None


class ViewType(TextType[ViewFields]):
    @property
    def element(self) -> Attribute:
        return self.data.element

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self.data.shape

    @property
    def layout(self) -> str | None:
        """Rarely given: the layout is usually an option of `make_tensor_view`, or inferred."""
        return self.data.layout

    @classmethod
    def read(cls, parts: list[str]) -> ViewFields:
        sizes, element = read_shaped(parts[0])
        require(1 <= len(sizes) <= 5, "a rank from 1 to 5", parts[0])
        shape = tuple(None if size == "?" else read_number("a size", size, 0) for size in sizes)
        if len(parts) == 1:
            return ViewFields(element, shape)
        layout = ",".join(parts[1:]).removeprefix("#pto.layout<").removesuffix(">")
        return ViewFields(element, shape, read_choice("a layout", ENUMS["layout"].values, layout))

    def spell(self) -> str:
        layout = f", #pto.layout<{self.layout}>" if self.layout else ""
        return f"{spell_shape(self.shape)}x{self.element}{layout}"


class TensorViewType(ViewType):
    """A pointer with a shape and strides.

    ```mlir
    !pto.tensor_view<?x64xf32>
    ```
    """

    name = "pto.tensor_view"


class PartitionViewType(ViewType):
    """A window on a tensor view, which is what tiles are loaded from and stored to.

    ```mlir
    !pto.partition_tensor_view<16x?xf32>
    ```
    """

    name = "pto.partition_tensor_view"


class LocalArrayType(TextType[tuple[Attribute, tuple[int, ...]]]):
    """An array of scalars that belongs to one core.

    ```mlir
    !pto.local_array<4x2xi32>
    ```
    """

    name = "pto.local_array"

    @property
    def element(self) -> Attribute:
        return self.data[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data[1]

    @classmethod
    def read(cls, parts: list[str]) -> tuple[Attribute, tuple[int, ...]]:
        sizes, element = read_shaped(",".join(parts))
        require(sizes, "a rank of at least 1", parts[0])
        return element, tuple(read_number("a size", size, 1) for size in sizes)

    def spell(self) -> str:
        return f"{spell_shape(self.shape)}x{self.element}"


class EventArrayType(TextType[int]):
    """An array of flag ids.

    ```mlir
    !pto.eventid_array<4>
    ```
    """

    name = "pto.eventid_array"

    @property
    def shape(self) -> tuple[int]:
        return (self.data,)

    @classmethod
    def read(cls, parts: list[str]) -> int:
        return read_number("a size", ",".join(parts), 1)

    def spell(self) -> str:
        return str(self.data)


class StructType(Data[tuple[Attribute, ...]], TypeAttribute):
    """A record of scalars and other records that belongs to one core.

    ```mlir
    !pto.struct<f32, !pto.struct<i32, i32>>
    ```
    """

    name = "pto.struct"

    @property
    def fields(self) -> tuple[Attribute, ...]:
        return self.data

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Attribute, ...]:
        start = parser.pos
        fields = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_type)
        for field in fields or ["no field"]:
            if isinstance(field, str) or not (isinstance(field, StructType) or is_element(field)):
                parser.raise_error(f"expected a scalar or a struct, found {field}", start)
        return tuple(fields)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(map(str, self.fields))}>")


HANDLES = {
    name: opaque_type(name)
    for name in ("pipe", "async_session", "async_event", "prefetch_async_context")
}

TYPES: list[type[Attribute]] = [
    TileType,
    MultiTileType,
    PointerType,
    TensorViewType,
    PartitionViewType,
    LocalArrayType,
    EventArrayType,
    StructType,
    *map(type, (*HANDLES.values(), *BYTE_FLOATS.values())),
]
