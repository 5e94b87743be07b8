"""The register-blocked kernel of ACE instructions that multiplies panels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product

from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Attribute

from ...dialects import ace, det
from ...dialects.ace_isa import SCALE_GROUPS, TILE_REGISTERS, TILE_SIZE, OuterProduct
from ..builder import Builder, Index
from ..value import Value
from .epilogue import Place
from .panels import BLOCK_OPERANDS, OPERAND_BYTES, strip_offset


def issue(b: Builder, mnemonic: str, *operands: Value, **options: str | int) -> Value:
    """One instruction. It is never shared with an equal one, so each tile has its own register."""
    op_type = ace.INSTRUCTION_OPS[mnemonic]
    result_type = ace.type_of(op_type.INSTRUCTION.result)
    return b.emit(op_type, operands, [result_type], (), **op_type.option_attributes(**options))[0]


@dataclass(frozen=True)
class Side:
    panels: Value
    """[batch, panel, byte]"""
    lanes: Value
    """Rows of the left side, or columns of the right."""
    is_shared: bool


class _Panel:
    """One panel of a side. Past the last, the last one stands in, and its sums are dropped."""

    def __init__(self, side: Side, batch: Value, number: Value) -> None:
        self._b = b = side.panels.builder
        last = b.dim(side.panels, 1) - 1
        self._place = side.panels, b.index(0) if side.is_shared else batch, number.min(last)

    def operand(self, number: Value, element: Attribute) -> Value:
        offset = number * OPERAND_BYTES
        return self._b.load(*self._place, offset, lanes=OPERAND_BYTES).bits_as(element)

    def scales(self, offset: Value) -> Value:
        return self._b.load(*self._place, offset, lanes=TILE_SIZE)


@dataclass(frozen=True)
class Kernel:
    b: Builder
    instruction: OuterProduct
    profile: str
    lhs: Side
    rhs: Side
    depth: Value
    """Blocks along K for a scaled instruction, and otherwise operands."""

    def run(self, accumulator: Attribute, store: Callable[[Value, Place], None]) -> None:
        """Sums each block of tiles over all of K, and then gives their rows to `store`."""
        b, (height, width) = self.b, self._tiles()
        down = self.lhs.lanes.ceil_div(height * TILE_SIZE)
        across = self.rhs.lanes.ceil_div(width * TILE_SIZE)
        # Going down first keeps the right side's panels, of which there are more, in the cache.
        with b.parallel(b.dim(self.lhs.panels, 0), across, down) as (batch, right, left):
            rows = [left * height + number for number in range(height)]
            columns = [right * width + number for number in range(width)]
            tiles = self._sum(
                [_Panel(self.lhs, batch, number) for number in rows],
                [_Panel(self.rhs, batch, number) for number in columns],
            )
            with b.loop(TILE_SIZE) as line:
                index = line.cast("index_cast", i32)
                for tile, (row, column) in zip(tiles, product(rows, columns), strict=True):
                    sums = issue(b, "tilemovrow_read", tile, index).bits_as(accumulator)
                    store(sums, Place(batch, row * TILE_SIZE + line, column * TILE_SIZE, TILE_SIZE))

    def _tiles(self) -> tuple[int, int]:
        """Two by four fills the registers, and takes six loads for eight outer products.

        A side that is known to be short takes no more panels than it has, and leaves the other
        side more. Each panel needs a scale group of its own.
        """

        def at_most(side: Side, most: int) -> int:
            known = side.lanes.ceil_div(TILE_SIZE).known
            return min(known or most, most, SCALE_GROUPS)

        width = at_most(self.rhs, TILE_REGISTERS)
        return at_most(self.lhs, TILE_REGISTERS // width), width

    def _sum(self, rows: Sequence[_Panel], columns: Sequence[_Panel]) -> list[Value]:
        """The tiles of these panels, in row-major order."""
        b, instruction = self.b, self.instruction
        element = det.element_of(ace.type_of(instruction.operands["a"]))

        def add_products(
            bsr: Sequence[Value], first: Index, step: Value, *tiles: Value
        ) -> list[Value]:
            lhs = [panel.operand(first + step, element) for panel in rows]
            rhs = [panel.operand(first + step, element) for panel in columns]
            groups = product(range(len(rows)), range(len(columns)))
            return [
                issue(b, instruction.mnemonic, tile, lhs[i], rhs[j], *bsr, **self._options(i, j))
                for tile, (i, j) in zip(tiles, groups, strict=True)
            ]

        def add_block(block: Value, *tiles: Value) -> list[Value]:
            offset = strip_offset(self.depth, block)
            bsr = issue(b, "bsrmovf", _scale_groups(rows, offset), _scale_groups(columns, offset))
            return b.fold(
                BLOCK_OPERANDS, tiles, partial(add_products, [bsr], block * BLOCK_OPERANDS)
            )

        zeros = [issue(b, "tilezero") for _ in product(rows, columns)]
        step = add_block if instruction.is_scaled else partial(add_products, [], 0)
        return b.fold(self.depth, zeros, step)

    def _options(self, a_group: int, b_group: int) -> dict[str, str | int]:
        options = {"a_group": a_group, "b_group": b_group, "profile": self.profile}
        return {name: options[name] for name in self.instruction.options}


def _scale_groups(panels: Sequence[_Panel], offset: Value) -> Value:
    """Half a BSR, with panel g's strip in group g: byte g of each dword."""
    strips = (panel.scales(offset).resize(i32) << 8 * group for group, panel in enumerate(panels))
    return reduce(Value.__or__, strips).bits_as(i8)
