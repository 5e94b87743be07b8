"""The loops that every move is made of: by lines, by transposed squares, and by elements."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1

from ..builder import Builder, Index
from ..shuffles import interleaved
from ..value import Value
from .environment import most
from .matrices import Matrix, Side, known, plain, plus, times
from .operands import TileBuffer, scratch_tile

Combine = Callable[..., Value]

_MOST_BYTES = 128
_LEAST_BYTES = 32
"""A shorter line that would divide the width does not pay for the loop that it saves."""
_BAND = 16
_SQUARE = 8
_SPACINGS = (1, 2)
"""A source whose elements lie so far apart is read by lines, gaps and all."""


class _Plan(NamedTuple):
    """The blocks to work in."""

    height: int
    width: int
    transposes: bool = False


def _unchanged(elements: Value) -> Value:
    return elements


def copy(
    target: Matrix,
    sources: Sequence[Matrix],
    region: Sequence[Index],
    combine: Combine = _unchanged,
) -> None:
    """`target[r, c] = combine(source[r, c], …)`, as if in row-major order.

    `combine` must work lane by lane, on scalars and vectors alike. A source must not overlap the
    target, unless it is that very object, or has the same elements and is copied unchanged.
    """
    b, matrices, (rows, cols) = target.buffer.builder, [target, *sources], map(plain, region)
    if 0 in (known(rows), known(cols)):
        return
    flipped = [each.transposed for each in matrices]
    across, down = _plan(matrices, rows, cols), _plan(flipped, cols, rows)
    if down.width > across.width:
        done = _by_blocks(b, flipped, (cols, rows), down, combine)[::-1]
    else:
        done = _by_blocks(b, matrices, (rows, cols), across, combine)
    _by_elements(b, matrices, (rows, cols), done, combine)


def _spacing(matrix: Matrix) -> int:
    """How many elements apart those of a row lie, or 0 if that is not among `_SPACINGS`."""
    stride, size = known(matrix.cols.stride), matrix.element_bytes
    return next((each for each in _SPACINGS if stride == each * size), 0)


def _runs(matrix: Matrix) -> bool:
    """Whether the elements of a row lie side by side."""
    return _spacing(matrix) == 1


def _within(longest: int, sides: Sequence[Side]) -> int:
    """The largest part of `longest` over which each side keeps one stride."""
    return math.gcd(longest, *(side.period for side in sides))


def _plan(matrices: Sequence[Matrix], rows: Index, cols: Index) -> _Plan:
    target, *sources = matrices
    downs, acrosses = [each.rows for each in matrices], [each.cols for each in matrices]
    if _runs(target) and all(map(_spacing, sources)):
        size = max(each.element_bytes * _spacing(each) for each in matrices)
        width = _line(_within(_MOST_BYTES // size, acrosses), _LEAST_BYTES // size, known(cols))
        # Boxes fill up a band at a time, since a row's lines in them all share a set of the cache.
        is_boxed = any(side.period for side in acrosses)
        return _Plan(math.gcd(_within(_BAND, downs), known(rows) or 1) if is_boxed else 1, width)
    if len(sources) == 1 and _runs(target) and _runs(sources[0].transposed):
        side = _within(_SQUARE, [*downs, *acrosses])
        if all((known(extent) or side) >= side for extent in (rows, cols)):
            return _Plan(side, side, transposes=True)
    return _Plan(1, 1)


def _line(longest: int, least: int, cols: int | None) -> int:
    """A power of two of lanes, which divides the columns if that is worth it."""
    if cols is None:
        return min(longest, least)
    return min(longest, max(cols & -cols, least), 1 << cols.bit_length() - 1)


class _Block:
    """The lines of one block of a matrix. Where their stride is static, one check serves all."""

    def __init__(self, matrix: Matrix, place: Sequence[Value], plan: _Plan) -> None:
        self._matrix, self._lanes, self._b = matrix, plan.width, matrix.buffer.builder
        self._offset = matrix.offset_of(*place, steps=plan[:2])
        stride = 0 if plan.height == 1 else known(matrix.rows.stride)
        self._step, self._window, self._spacing = 0, None, _spacing(matrix)
        self._span = (plan.width - 1) * self._spacing + 1
        if stride is not None and stride >= 0:
            self._step = stride // matrix.element_bytes
            self._window = matrix.window(self._offset, (plan.height - 1) * self._step + self._span)

    def _place(self, line: Index) -> tuple[Value, Index]:
        if self._window is not None:
            return self._window, times(line, self._step)
        offset = plus(self._offset, times(line, self._matrix.rows.stride))
        return self._matrix.window(offset, self._span), 0

    def load(self, line: Index) -> Value:
        (window, start), lanes = self._place(line), self._lanes
        if self._spacing == 1:
            return self._b.load(window, start, lanes=lanes)
        # The halves overlap, since the gap after the last element may lie outside the buffer.
        half, overlap = lanes * self._spacing // 2, self._spacing - 1
        low, high = (self._b.load(window, start + at, lanes=half) for at in (0, half - overlap))
        places = range(0, self._span, self._spacing)
        return low.shuffle((at if at < half else at + overlap for at in places), high)

    def store(self, elements: Value, line: Index) -> None:
        self._b.store(elements.bits_as(self._matrix.type).spread(self._lanes), *self._place(line))


def _by_blocks(
    b: Builder, matrices: Sequence[Matrix], region: Sequence[Index], plan: _Plan, combine: Combine
) -> list[Index]:
    """Gives the rows and columns that it covered."""
    if plan.width == 1 or (is_safe := _allows_blocks(b, matrices, region, plan)).known == 0:
        return [0, 0]
    bands, count = region[0] // plan.height, region[1] // plan.width
    if isinstance(cols := region[1], Value) and (limit := most(cols)) is not None:
        # A loop that is known to be short does not poll for cancellation.
        count = b.index(count).min(limit // plan.width)
    if is_safe.known is None:
        bands = is_safe.select(b.index(bands), 0)
    is_boxed = any(each.cols.period for each in matrices)
    if plan.transposes or is_boxed or not all(map(_runs, matrices)):
        with b.loop(bands) as band, b.loop(count) as number:
            _move_block(b, matrices, (band, number), plan, combine)
    else:
        with b.loop(bands) as row:
            target, *sources = (
                each.window(each.offset_of(row, 0), count, plan.width) for each in matrices
            )
            with b.loop(count) as number:
                lines = (
                    b.load(window, number, 0, lanes=plan.width, stream=each.is_global)
                    for window, each in zip(sources, matrices[1:], strict=True)
                )
                b.store(
                    combine(*lines).bits_as(target.element).spread(plan.width), target, number, 0
                )
    rows, covered = times(bands, plan.height), b.index(times(count, plan.width))
    is_ragged = b.index(cols) % plan.width > 0
    if is_boxed or is_ragged.known == 0 or any(each is matrices[0] for each in matrices[1:]):
        return [rows, covered]

    def finish_rows() -> None:
        """With a block that overlaps the one before it."""
        ends = [each.from_(0, cols - plan.width) for each in matrices]
        with b.loop(bands) as band:
            _move_block(b, ends, (band, b.index(0)), plan, combine)

    if (has_blocks := covered > 0).known:
        finish_rows()
        return [rows, cols]
    b.branch(has_blocks & is_ragged, finish_rows)
    return [rows, has_blocks.select(b.index(cols), 0)]


def _move_block(
    b: Builder, matrices: Sequence[Matrix], place: Sequence[Value], plan: _Plan, combine: Combine
) -> None:
    target, sources = _Block(matrices[0], place, plan), matrices[1:]
    if plan.transposes:
        source, side = _Block(sources[0].transposed, place[::-1], plan), plan.width
        square = combine(interleaved([source.load(line) for line in range(side)]))
        for line in range(side):
            target.store(square.shuffle(range(line * side, (line + 1) * side)), line)
        return
    blocks = [_Block(source, place, plan) for source in sources]

    def move(line: Value) -> list[Value]:
        target.store(combine(*(block.load(line) for block in blocks)), line)
        return []

    # With fewer instructions to a load, more misses of the cache overlap.
    b.fold(plan.height, [], move, unroll=any(each.is_global for each in sources))


def _allows_blocks(
    b: Builder, matrices: Sequence[Matrix], region: Sequence[Index], plan: _Plan
) -> Value:
    """Whether no block straddles two boxes, and the order of the writes cannot show."""
    conditions = [
        (b.index(side.first) % step).eq(0)
        for each in matrices
        for side, step in ((each.rows, plan.height), (each.cols, plan.width))
        if side.period and step > 1 and known(side.first) != 0
    ]
    if matrices[0].is_global:
        conditions += _keeps_elements_apart(b, matrices[0], region)
    if any(condition.known == 0 for condition in conditions):
        return b.constant(0, i1)
    first, *others = [each for each in conditions if each.known is None] or [b.constant(1, i1)]
    for condition in others:
        first = first & condition
    return first


def _keeps_elements_apart(b: Builder, matrix: Matrix, region: Sequence[Index]) -> list[Value]:
    """Conditions under which each axis steps past all that the finer ones reach."""
    axes: list[tuple[Index, Index]] = []
    for side, extent in ((matrix.cols, region[1]), (matrix.rows, region[0])):
        for size, stride in reversed(side.axes):
            used = b.index(extent).min(size) if side.period else extent
            axes += [] if known(used) == 1 else [(used, stride)]
    if all(isinstance(stride, int) for _, stride in axes):
        axes.sort(key=lambda axis: abs(known(axis[1]) or 0))
    conditions: list[Value] = []
    reach: Index = matrix.element_bytes
    for size, stride in axes:
        distance = abs(stride) if isinstance(stride, int) else stride.max(0 - stride)
        conditions.append(b.index(reach) <= distance)
        reach = times(size, distance)
    return conditions


def _by_elements(
    b: Builder,
    matrices: Sequence[Matrix],
    region: Sequence[Index],
    done: Sequence[Index],
    combine: Combine,
) -> None:
    """All but the corner that is done."""
    (target, *sources), (rows, cols) = matrices, region
    has_all_rows, has_all_cols = (
        b.index(part).eq(whole).known == 1 for part, whole in zip(done, region, strict=True)
    )
    if has_all_rows and has_all_cols:
        return
    first_row = done[0] if has_all_cols else 0
    with b.loop(b.index(rows) - first_row) as number:
        row = plus(first_row, number)
        if has_all_cols or known(done[0]) == 0:
            first_col = 0
        else:
            first_col = (
                done[1] if has_all_rows else (b.index(row) < done[0]).select(b.index(done[1]), 0)
            )
        with b.loop(b.index(cols) - first_col) as step:
            col = plus(first_col, step)
            target.store(combine(*(source.load(row, col) for source in sources)), row, col)


def fill(target: Matrix, region: Sequence[Index], element: Value) -> None:
    copy(target, [], region, lambda: element)


def copied(tile: TileBuffer, shape: Sequence[int], region: Sequence[Index]) -> TileBuffer:
    """A row-major tile of this shape, with zeros past the region."""
    result = scratch_tile(tile.chip.builder, tile.element, shape)
    copy(Matrix.of(result), [Matrix.of(tile)], region)
    return result


def padded_tile(tile: TileBuffer, shape: Sequence[int]) -> TileBuffer:
    """A tile that can be read as far as this shape goes, with zeros past its own."""
    shared = [min(pair) for pair in zip(tile.shape, shape, strict=True)]
    return tile if shared == list(shape) else copied(tile, shape, shared)


def padded(tile: TileBuffer, shape: Sequence[int]) -> Matrix:
    return Matrix.of(padded_tile(tile, shape))
