"""Tiles, views, pointers, scalar storage and handles."""

import re
from abc import abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..pto_machine.layouts import Layout
from .attributes import ENUMS
from .elements import BYTE_FLOATS, element_bytes, element_spelled, is_element, opaque_type
from .scanning import BRACKETED, resume

MEMORIES = ("vec", "mat", "left", "right", "acc", "bias", "scaling")

_Fields = TypeVar("_Fields")

_BODY = re.compile(BRACKETED)
_IGNORED = re.compile(r'//.*|[\s"]')
_SHAPED = re.compile(r"((?:(?:\d+|\?)x)*)(.*)")


class _TextType(Data[_Fields], TypeAttribute):
    """Read from its text, since MLIR's lexer takes the `0x8` of `valid=0x8` for a number."""

    @classmethod
    @abstractmethod
    def read(cls, parts: list[str]) -> _Fields:
        """`parts` is what the commas separate."""

    @abstractmethod
    def spell(self) -> str: ...

    @cached_property
    def _spelling(self) -> str:
        return f"<{self.spell()}>"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _Fields:
        start = parser.pos
        if not (body := _BODY.match(parser.lexer.input.content, start)):
            parser.raise_error(f"expected the fields of !{cls.name}, between < and >")
        text = body[0][1:-1]
        for alias, meaning in parser.attribute_aliases.items():
            text = re.sub(rf"{re.escape(alias)}(?![\w.$])", str(meaning), text)
        try:
            fields = cls.read(_IGNORED.sub("", text).split(","))
        except ValueError as error:
            parser.raise_error(f"!{cls.name}: {error}", start)
        resume(parser, body.end())
        return fields

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self._spelling)


def _require(holds: object, expected: str, found: object) -> None:
    if not holds:
        raise ValueError(f"expected {expected}, found '{found}'")


def _among(what: str, choices: Collection[str], found: str) -> str:
    _require(found in choices, f"{what} among {', '.join(choices)}", found)
    return found


def _number(what: str, text: str, least: int, most: int = (1 << 63) - 1) -> int:
    bounds = f"from {least} to {most}" if most < 1 << 62 else f"of at least {least}"
    _require(text.isdecimal() and least <= int(text) <= most, f"{what} {bounds}", text)
    return int(text)


def _shaped(text: str) -> tuple[list[str], Attribute]:
    parts = _SHAPED.fullmatch(text)
    assert parts
    return parts[1].split("x")[:-1], element_spelled(parts[2])


def _spell_shape(shape: Sequence[int | None]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape)


class TileFields(NamedTuple):
    loc: str
    element: Attribute
    shape: tuple[int, int]
    valid: tuple[int | None, int | None]
    blayout: str = "row_major"
    slayout: str = "none_box"
    fractal: int = 512
    pad: int = 0
    compact: int = 0


_KEYED = ["loc", "dtype", "rows", "cols", "v_row", "v_col", "blayout", "slayout", "fractal", "pad"]
_CHOICES = {
    "blayout": ("row_major", "col_major"),
    "slayout": ("none_box", "row_major", "col_major"),
    "fractal": ("32", "512", "1024"),
    "pad": ("0", "1", "2", "3"),
    "compact": ("0", "1", "2"),
}


def _compacted(parts: list[str]) -> list[str]:
    """From the keyed spelling of a tile to the compact one."""
    keys = [part.partition("=")[0] for part in parts]
    _require(keys in (_KEYED, [*_KEYED, "compact"]), ", ".join(_KEYED), ", ".join(keys))
    loc, element, rows, cols, *valid = (part.partition("=")[2] for part in parts[:6])
    extents = "x".join("?" if size == "-1" else size for size in valid)
    return [loc, f"{rows}x{cols}x{element}", f"valid={extents}", *parts[6:]]


class TileType(_TextType[TileFields]):
    """A rectangle of elements in one of a core's memories. Ops cover its top-left valid region.

    `pad` is 0 for none, 1 for zero, 2 for the largest value and 3 for the smallest. The keyed
    spelling, `loc=vec, dtype=f32, rows=8, …`, denotes the same type.

    ```mlir
    !pto.tile_buf<vec, 8x64xf32, valid=?x40, blayout=row_major, slayout=none_box, fractal=512>
    ```
    """

    name = "pto.tile_buf"

    @property
    def loc(self) -> str:
        return self.data.loc

    @property
    def element(self) -> Attribute:
        return self.data.element

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def valid(self) -> tuple[int | None, int | None]:
        return self.data.valid

    @property
    def pad(self) -> int:
        return self.data.pad

    @property
    def compact(self) -> int:
        return self.data.compact

    @cached_property
    def layout(self) -> Layout:
        """As written. For a left tile, ptoas puts the target's `blayout` in place of this one."""
        tile = self.data
        size = element_bytes(tile.element)
        return Layout(*tile.shape, size, tile.blayout, tile.slayout, tile.fractal)

    @classmethod
    def read(cls, parts: list[str]) -> TileFields:
        _require(len(parts) > 1, "a memory and a shape", parts[0])
        loc, shaped, *rest = _compacted(parts) if "=" in parts[0] else parts
        sizes, element = _shaped(shaped)
        _require(len(sizes) == 2, "rows, columns and an element type", shaped)
        rows, cols = (_number("a size", size, 1) for size in sizes)
        given = dict(part.partition("=")[::2] for part in rest)
        _require(len(given) == len(rest), "each field once", ",".join(rest))
        extents = given.pop("valid", f"{rows}x{cols}").split("x")
        _require(len(extents) == 2, "valid rows and columns", "x".join(extents))
        valid_rows, valid_cols = (
            None if extent == "?" else _number("a valid extent", extent, 0, size)
            for extent, size in zip(extents, (rows, cols), strict=True)
        )
        for key, value in given.items():
            _among(key, _CHOICES[_among("a field", _CHOICES, key)], value)
        return TileFields(
            _among("a memory", MEMORIES, loc), element, (rows, cols), (valid_rows, valid_cols)
        )._replace(
            **{key: int(value) if value.isdigit() else value for key, value in given.items()}
        )

    def spell(self) -> str:
        tile = self.data
        parts = [tile.loc, f"{_spell_shape(tile.shape)}x{tile.element}"]
        if tile.valid != tile.shape:
            parts.append(f"valid={_spell_shape(tile.valid)}")
        for key, default in TileFields._field_defaults.items():
            if (value := getattr(tile, key)) != default:
                parts.append(f"{key}={value}")
        return ", ".join(parts)


class MultiTileType(_TextType[tuple[TileType, int]]):
    """From 2 to 16 equal tiles, one after the other.

    ```mlir
    !pto.multi_tile_buf<vec, 16x16xf16, count=2>
    ```
    """

    name = "pto.multi_tile_buf"

    @property
    def tile(self) -> TileType:
        return self.data[0]

    @property
    def count(self) -> int:
        return self.data[1]

    @classmethod
    def read(cls, parts: list[str]) -> tuple[TileType, int]:
        _require(parts[-1].startswith("count="), "the count last", parts[-1])
        tile = ",".join(parts[:-1]).removeprefix("!pto.tile_buf<").removesuffix(">")
        count = _number("a count", parts[-1].removeprefix("count="), 2, 16)
        return TileType(TileType.read(tile.split(","))), count

    def spell(self) -> str:
        return f"{self.tile}, count={self.count}"


class PointerType(_TextType[Attribute]):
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
        _require(space == "gm", "gm, since other pointers belong to low-level VPTO code", space)
        return element_spelled(parts[0])

    def spell(self) -> str:
        return f"{self.element}, gm"


class ViewFields(NamedTuple):
    element: Attribute
    shape: tuple[int | None, ...]
    layout: str | None = None


class ViewType(_TextType[ViewFields]):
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
        sizes, element = _shaped(parts[0])
        _require(1 <= len(sizes) <= 5, "a rank from 1 to 5", parts[0])
        shape = tuple(None if size == "?" else _number("a size", size, 0) for size in sizes)
        if len(parts) == 1:
            return ViewFields(element, shape)
        layout = ",".join(parts[1:]).removeprefix("#pto.layout<").removesuffix(">")
        return ViewFields(element, shape, _among("a layout", ENUMS["layout"].values, layout))

    def spell(self) -> str:
        layout = f", #pto.layout<{self.layout}>" if self.layout else ""
        return f"{_spell_shape(self.shape)}x{self.element}{layout}"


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


class LocalArrayType(_TextType[tuple[Attribute, tuple[int, ...]]]):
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
        sizes, element = _shaped(",".join(parts))
        _require(sizes, "a rank of at least 1", parts[0])
        return element, tuple(_number("a size", size, 1) for size in sizes)

    def spell(self) -> str:
        return f"{_spell_shape(self.shape)}x{self.element}"


class EventArrayType(_TextType[int]):
    """An array of flag ids.

    ```mlir
    !pto.eventid_array<4>
    ```
    """

    name = "pto.eventid_array"

    @property
    def size(self) -> int:
        return self.data

    @classmethod
    def read(cls, parts: list[str]) -> int:
        return _number("a size", ",".join(parts), 1)

    def spell(self) -> str:
        return str(self.size)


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
