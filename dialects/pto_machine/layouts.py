"""Where each element of a tile lies."""

import math
from typing import Any, NamedTuple

Number = Any
"""An integer in the form that its user computes with: a Python or NumPy integer in the oracle, an
`index` value in a lowering, a symbolic expression in an analysis."""

_BOX_LINES = 16
_BOX_LINE_BYTES = 32


class Layout(NamedTuple):
    """A grid of boxes in the order of `blayout`, each with elements in the order of `slayout`."""

    rows: int
    cols: int
    element_bytes: int
    blayout: str = "row_major"
    slayout: str = "none_box"
    fractal: int = 512

    @property
    def is_boxed(self) -> bool:
        return self.slayout != "none_box"

    @property
    def size(self) -> int:
        """In bytes."""
        return self.rows * self.cols * self.element_bytes

    @property
    def box(self) -> tuple[int, int]:
        """The height and width that `fractal` names. Without boxes, each element is one."""
        if not self.is_boxed:
            return 1, 1
        line = {32: 2, 1024: 16}.get(self.fractal, _BOX_LINE_BYTES // self.element_bytes)
        return (_BOX_LINES, line) if self.slayout == "row_major" else (line, _BOX_LINES)

    @property
    def cell(self) -> tuple[int, int]:
        """The box as it is stored, which is smaller if the tile is not a whole number of them."""
        height, width = self.box
        return math.gcd(height, self.rows), math.gcd(width, self.cols)

    @property
    def strides(self) -> tuple[int, int, int, int]:
        """In elements: to the next cell down and across, then the same within a cell."""
        height, width = self.cell
        if self.blayout == "row_major":
            outer = height * self.cols, height * width
        else:
            outer = height * width, width * self.rows
        return (*outer, 1, height) if self.slayout == "col_major" else (*outer, width, 1)

    def offset(self, row: Number, col: Number) -> Number:
        """In elements."""
        (height, width), (down, across, inner_down, inner_across) = self.cell, self.strides
        if not self.is_boxed:
            return row * down + col * across
        outer = row // height * down + col // width * across
        return outer + row % height * inner_down + col % width * inner_across

    def span(self, rows: int, cols: int) -> int:
        """The bytes from the first element to the last of a corner of this shape."""
        return (self.offset(rows - 1, cols - 1) + 1) * self.element_bytes
