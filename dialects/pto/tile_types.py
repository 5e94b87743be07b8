"""Tiles and multi-buffers."""

from functools import cached_property
from typing import Any, NamedTuple

from xdsl.ir import Attribute

from ..pto_machine.layouts import Layout
from .elements import element_bytes
from .type_text import TextType, read_choice, read_number, read_shaped, require, spell_shape

MEMORIES = ("vec", "mat", "left", "right", "acc", "bias", "scaling")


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
    require(keys in (_KEYED, [*_KEYED, "compact"]), ", ".join(_KEYED), ", ".join(keys))
    loc, element, rows, cols, *valid = (part.partition("=")[2] for part in parts[:6])
    extents = "x".join("?" if size == "-1" else size for size in valid)
    return [loc, f"{rows}x{cols}x{element}", f"valid={extents}", *parts[6:]]


class TileType(TextType[TileFields]):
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
        require(len(parts) > 1, "a memory and a shape", parts[0])
        loc, shaped, *rest = _compacted(parts) if "=" in parts[0] else parts
        sizes, element = read_shaped(shaped)
        require(len(sizes) == 2, "rows, columns and an element type", shaped)
        rows, cols = (read_number("a size", size, 1) for size in sizes)
        given = {key: value for key, _, value in (part.partition("=") for part in rest)}
        require(len(given) == len(rest), "each field once", ",".join(rest))
        extents = given.pop("valid", f"{rows}x{cols}").split("x")
        require(len(extents) == 2, "valid rows and columns", "x".join(extents))
        valid_rows, valid_cols = (
            None if extent == "?" else read_number("a valid extent", extent, 0, size)
            for extent, size in zip(extents, (rows, cols), strict=True)
        )
        for key, value in given.items():
            read_choice(key, _CHOICES[read_choice("a field", _CHOICES, key)], value)
        options: dict[str, Any] = {
            key: int(value) if value.isdigit() else value for key, value in given.items()
        }
        memory = read_choice("a memory", MEMORIES, loc)
        return TileFields(memory, element, (rows, cols), (valid_rows, valid_cols), **options)

    def spell(self) -> str:
        tile = self.data
        parts = [tile.loc, f"{spell_shape(tile.shape)}x{tile.element}"]
        if tile.valid != tile.shape:
            parts.append(f"valid={spell_shape(tile.valid)}")
        for key, default in TileFields._field_defaults.items():
            if (value := getattr(tile, key)) != default:
                parts.append(f"{key}={value}")
        return ", ".join(parts)


class MultiTileType(TextType[tuple[TileType, int]]):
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
        require(parts[-1].startswith("count="), "the count last", parts[-1])
        tile = ",".join(parts[:-1]).removeprefix("!pto.tile_buf<").removesuffix(">")
        count = read_number("a count", parts[-1].removeprefix("count="), 2, 16)
        return TileType(TileType.read(tile.split(","))), count

    def spell(self) -> str:
        return f"{self.tile}, count={self.count}"
