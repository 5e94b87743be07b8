"""Visiting a tensor block by block, whichever axis the blocks run along."""

from collections.abc import Callable, Sequence
from functools import partial

from ...dialects import det
from ...dialects.mx import MXTensorType
from ..builder import Builder, Index
from ..codes import unpack_codes
from ..shuffles import concatenated, transposed
from ..tensors import product
from ..value import Value

_SQUARE = 8
_TILE_LENGTH = 64
_TILE_LINES = 128
_FEW_LINES = 24
"""With fewer side by side, most of a tile would be its ragged edge."""
_ITEM_BYTES = 32
"""A GPU writes fastest if its items' stores lie about this far apart."""

Place = Sequence[Value]
"""The indices of a block: those of its line, then its number within the line."""


class ItemBuilder(Builder):
    """For loops whose iterations will be work-items, which have no room for tiles."""


class BlockWalk:
    """A tensor seen as [outer, length] or, unless blocked on its last axis, [outer, length, inner].

    Dense buffers have the tensor's row-major order. Stored parts have the block axis innermost.
    """

    def __init__(self, b: Builder, tensor: MXTensorType, shape: Sequence[Value]) -> None:
        self._b = b
        self._format = tensor.format
        self._outer, self._length = product(b, shape[: tensor.axis]), shape[tensor.axis]
        inner = product(b, shape[tensor.axis + 1 :])
        self._inner = [] if inner.known == 1 else [inner]
        if not self._inner and self._length.known is None and not isinstance(b, ItemBuilder):
            # Lines of whole blocks are as good as one long line, and short ones would be slow.
            is_whole = (self._length % tensor.format.block_size).eq(0)
            self._length = is_whole.select(self._outer * self._length, self._length)
            self._outer = is_whole.select(1, self._outer)
        self.blocks: Value = tensor.format.block_count(self._length)

    def stored(self, parts: Sequence[Value]) -> tuple[Value, Value]:
        """Views of the codes and scales, to be indexed by a `Place`."""
        grid = [self._outer, *self._inner, self.blocks]
        codes = self._b.view(parts[0], [*grid, self._format.block_bytes])
        return codes, self._b.view(parts[1], grid)

    def dense_scales(self, buffer: Value) -> Value:
        return self._b.view(buffer, [self._outer, self.blocks, *self._inner])

    @staticmethod
    def in_dense_scales(place: Place) -> list[Value]:
        outer, *inner, block = place
        return [outer, block, *inner]

    def run(
        self,
        sources: Sequence[Value],
        targets: Sequence[Value],
        visit: Callable[..., Sequence[Value]],
    ) -> None:
        """Calls `visit(place, *vectors)` with a block of each dense source, padded with zeros.

        It returns a block for each dense target.
        """
        b, size = self._b, self._format.block_size
        shape = [self._outer, self._length, *self._inner]
        sources = [b.view(buffer, shape) for buffer in sources]
        targets = [b.view(buffer, shape) for buffer in targets]
        if self._inner and isinstance(b, ItemBuilder):
            self._run_by_lane(sources, targets, visit)
            return
        if self._inner:
            ways = (self._run_by_lane, self._run_in_tiles)
            b.branch(
                self._inner[0] < _FEW_LINES,
                *(partial(way, sources, targets, visit) for way in ways),
            )
            return
        with b.parallel(self._outer, self.blocks) as (line, block):
            blocks = [
                b.load(each, line, block * size, lanes=size, clip=True, stream=True)
                for each in sources
            ]
            for vector, target in zip(visit((line, block), *blocks), targets, strict=True):
                b.store(vector, target, line, block * size, clip=True)

    def unpack(self, packed: Value, target: Value, visit: Callable[[Place, Value], Value]) -> None:
        """Fills a dense target with `visit(place, codes)`, for a block or a part of one."""
        b, bits, size = self._b, self._format.element.bits, self._format.block_size

        def visit_part(place: Place, first: Index, count: int) -> Sequence[Value]:
            own = b.load(
                packed, *place, b.index(first) * (count * bits // 8), lanes=count * bits // 8
            )
            return [visit(place, unpack_codes(own, bits))]

        if self._inner or not isinstance(b, ItemBuilder):
            self.run([], [target], partial(visit_part, first=0, count=size))
            return
        count = min(_ITEM_BYTES // det.element_bytes(target.type), size)
        dense, parts = b.view(target, [self._outer, self._length]), size // count
        with b.parallel(self._outer, self._length.ceil_div(count)) as (line, part):
            (vector,) = visit_part((line, part // parts), part % parts, count)
            b.store(vector, dense, line, part * count, clip=True)

    def _run_by_lane(
        self,
        sources: Sequence[Value],
        targets: Sequence[Value],
        visit: Callable[..., Sequence[Value]],
    ) -> None:
        """An element at a time. Neighbouring iterations touch neighbours, as a GPU's should."""
        b, size = self._b, self._format.block_size
        with b.parallel(self._outer, self.blocks, *self._inner) as (outer, block, line):
            places = [(outer, block * size + lane, line) for lane in range(size)]
            blocks = [
                concatenated([b.load(dense, *place, clip=True) for place in places])
                for dense in sources
            ]
            for vector, dense in zip(visit((outer, line, block), *blocks), targets, strict=True):
                for lane, place in enumerate(places):
                    b.store(vector.lane(lane), dense, *place, clip=True)

    def _run_in_tiles(
        self,
        sources: Sequence[Value],
        targets: Sequence[Value],
        visit: Callable[..., Sequence[Value]],
    ) -> None:
        """Transposes a tile at a time through scratch, where each block is one vector."""
        b, size, (inner,) = self._b, self._format.block_size, self._inner
        per_tile = _TILE_LENGTH // size
        tiles = self.blocks.ceil_div(per_tile), inner.ceil_div(_TILE_LINES)
        with b.parallel(self._outer, *tiles) as (outer, along, across):
            start, first_line = along * _TILE_LENGTH, across * _TILE_LINES
            lines = (inner - first_line).min(_TILE_LINES)
            squares = [
                (self._length - start).ceil_div(_SQUARE).min(_TILE_LENGTH // _SQUARE),
                (inner - first_line).ceil_div(_SQUARE).min(_TILE_LINES // _SQUARE),
            ]

            def copy(dense: Value, scratch: Value, *, inward: bool) -> None:
                with b.parallel(*squares) as (square_along, square_across):
                    at, line = square_along * _SQUARE, square_across * _SQUARE
                    steps = range(_SQUARE)
                    ends = [
                        [(dense, outer, start + at + step, first_line + line) for step in steps],
                        [(scratch, line + step, at) for step in steps],
                    ]
                    origins, goals = ends if inward else ends[::-1]
                    rows = [b.load(*origin, lanes=_SQUARE, clip=inward) for origin in origins]
                    for row, goal in zip(transposed(rows), goals, strict=True):
                        b.store(row, *goal, clip=not inward)

            tile = [_TILE_LINES, _TILE_LENGTH]
            inputs = [b.alloc(dense.element, tile) for dense in sources]
            outputs = [b.alloc(dense.element, tile) for dense in targets]
            for dense, scratch in zip(sources, inputs, strict=True):
                copy(dense, scratch, inward=True)
            count = (self.blocks - along * per_tile).min(per_tile)
            with b.parallel(count, lines) as (block, line):
                place = (outer, first_line + line, along * per_tile + block)
                blocks = [b.load(scratch, line, block * size, lanes=size) for scratch in inputs]
                for vector, scratch in zip(visit(place, *blocks), outputs, strict=True):
                    b.store(vector, scratch, line, block * size)
            for dense, scratch in zip(targets, outputs, strict=True):
                copy(dense, scratch, inward=False)
