"""Who last touched which bytes of one address space."""

from collections.abc import Iterable

from .clocks import Event, Lane
from .footprints import Footprint, overlap


class Cell:
    """The accesses to one footprint since its last write. A lane's latest stands for the rest."""

    __slots__ = ("atomics", "footprint", "neighbours", "reads", "write")

    def __init__(self, footprint: Footprint) -> None:
        self.footprint = footprint
        self.neighbours: list[Cell] = []
        """The other cells that share a byte with it."""
        self.write: Event | None = None
        self.reads: dict[Lane, Event] = {}
        self.atomics: dict[Lane, Event] = {}

    def note(self, mode: str, event: Event) -> None:
        if mode == "write":
            self.write = event
            self.reads.clear()
            self.atomics.clear()
        else:
            (self.reads if mode == "read" else self.atomics)[event.lane] = event


class _Grid:
    """Cells of one pitch and of about one size, by where they lie in a plane of that width.

    Strips of columns are as far apart there as strips of rows, although their bytes interleave.
    """

    def __init__(self, pitch: int, height_bits: int, width_bits: int) -> None:
        self._pitch = pitch
        self._height_bits = height_bits
        self._width_bits = width_bits
        self._squares: dict[tuple[int, int], list[Cell]] = {}

    def add(self, cell: Cell) -> None:
        rows, cols = self._reach(cell.footprint)
        for row in rows:
            for col in cols:
                self._squares.setdefault((row, col), []).append(cell)

    def near(self, footprint: Footprint) -> Iterable[list[Cell]]:
        (rows, cols), squares = self._reach(footprint), self._squares
        if len(rows) * len(cols) > len(squares):
            return [cells for (row, col), cells in squares.items() if row in rows and col in cols]
        return [cells for row in rows for col in cols if (cells := squares.get((row, col)))]

    def _reach(self, footprint: Footprint) -> tuple[range, range]:
        pitch, left, right = self._pitch, footprint.start, footprint.end - 1
        top = bottom = 0
        if pitch:
            (top, left), bottom = divmod(left, pitch), right // pitch
            right = left + footprint.width - 1
            if footprint.pitch % pitch or right >= pitch:
                left, right = 0, pitch - 1
        down, across = self._height_bits, self._width_bits
        return range(top >> down, (bottom >> down) + 1), range(
            left >> across, (right >> across) + 1
        )


class Ledger:
    def __init__(self) -> None:
        self._cells: dict[Footprint, Cell] = {}
        self._grids: dict[tuple[int, int, int], _Grid] = {}

    def cell(self, footprint: Footprint) -> Cell:
        return self._cells.get(footprint) or self._add(footprint)

    def _add(self, footprint: Footprint) -> Cell:
        cell = self._cells[footprint] = Cell(footprint)
        near = {
            other: None
            for grid in self._grids.values()
            for cells in grid.near(footprint)
            for other in cells
        }
        for other in near:
            if overlap(footprint, other.footprint):
                cell.neighbours.append(other)
                other.neighbours.append(cell)
        _, width, pitch, lines, _ = footprint
        size = pitch, (lines - 1).bit_length(), (width - 1).bit_length()
        if size not in self._grids:
            self._grids[size] = _Grid(*size)
        self._grids[size].add(cell)
        return cell
