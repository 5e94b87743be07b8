"""The ops that all the items of a group run together."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, UnitAttr, VectorType, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ..storage import format_shape, shape_of
from ..verification import expect, refuse
from .base import element_of, expect_buffer_type, index, parse_colon_type, parse_indices, show
from .control import BodyOp, parse_ranges, show_ranges
from .launch import CollectiveOp, constant_counts
from .memory import root_of
from .suspension import values_taken_by
from .transfers import CopyingReaderOp, WriterOp

SUBGROUP_SIZE = 32
MAX_DEALT_ITERATIONS = 1 << 20


@irdl_op_definition
class BarrierOp(CollectiveOp):
    """Waits for all the items of the group, and for the copies and loops that they share.

    What any of them wrote before it, all can read after it.

    ```mlir
    det.barrier
    ```
    """

    name = "det.barrier"

    def verify_(self) -> None:
        _ = self.launch

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        return cls.create()

    def print_form(self, printer: Printer) -> None:
        pass


@irdl_op_definition
class GroupForOp(CollectiveOp, BodyOp):
    """Deals the iterations of a constant grid out to the items: a way to fill a tile together.

    With n items, item i takes iterations i, i + n, … of row-major order. The body uses nothing
    that depends on the item, and each iteration races with all others and with every item
    between the same barriers, just as a group load does. `det-group-copies` may therefore make it
    one. The grid has 2^20 points at most.

    ```mlir
    det.group_for %row < %c18, %column < %c32 {
      %i = det.addi %top, %row : index
      %sample = det.load %image[%i, %column] clip : memref<?x?xi32>
      det.store %sample, %tile[%row, %column] : memref<18x32xi32>
    }
    ```
    """

    name = "det.group_for"
    counts = var_operand_def(index)

    @property
    def shape(self) -> tuple[int, ...]:
        return constant_counts(self.counts, "iterations")

    def uniform_values(self) -> Sequence[SSAValue]:
        return list(values_taken_by(self))

    def verify_(self) -> None:
        _ = self.launch
        expect(len(self.counts) > 0, "at least one loop variable", "none")
        total = math.prod(self.shape)
        expect(total <= MAX_DEALT_ITERATIONS, f"at most {MAX_DEALT_ITERATIONS} iterations", total)
        self.verify_body([index] * len(self.counts))

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        ranges = parse_ranges(parser)
        body = cls.parse_body(parser, [variable for variable, _ in ranges])
        return cls.create(operands=[count for _, count in ranges], regions=[body])

    def print_form(self, printer: Printer) -> None:
        show_ranges(printer, " ", self.body.block.args, self.counts)
        self.print_body(printer)


def is_contiguous(box: Sequence[int], shape: Sequence[int]) -> bool:
    """Whether a box over the trailing dimensions of a shape is one run of elements."""
    outermost = next((dim for dim, size in enumerate(box) if size != 1), len(box))
    inner = list(box[outermost + 1 :])
    return inner == list(shape[len(shape) - len(inner) :])


def share_of_items(elements: int, items: int) -> str:
    """As in `576/256 = 2.25`."""
    return f"{elements}/{items} = {elements / items:.6g}"


class GroupCopyOp(CollectiveOp):
    """A copy between a work-group's tile and a box of an outer buffer."""

    DIRECTION: ClassVar[str]

    outer = operand_def()
    tile = operand_def()
    indices = var_operand_def(index)

    @property
    def outer_indices(self) -> Sequence[SSAValue]:
        return self.indices[: len(shape_of(self.outer))]

    @property
    def tile_indices(self) -> Sequence[SSAValue]:
        return self.indices[len(shape_of(self.outer)) :]

    @property
    def tile_shape(self) -> tuple[int, ...]:
        return shape_of(self.tile)[len(self.tile_indices) :]

    @property
    def box(self) -> tuple[int, ...]:
        """How many elements it covers in each dimension of the outer buffer."""
        return (1,) * (len(self.outer_indices) - len(self.tile_shape)) + self.tile_shape

    def may_fault(self) -> bool:
        return True

    def uniform_values(self) -> Sequence[SSAValue]:
        return self.operands

    def verify_(self) -> None:
        launch, outer, tile = self.launch, self.outer.type, self.tile.type
        expect_buffer_type(outer)
        expect_buffer_type(tile)
        expect(root_of(self.tile) in launch.shared, "a tile in a shared buffer", "another buffer")
        is_outer = not launch.is_ancestor(root_of(self.outer).owner)
        expect(is_outer, "a buffer from outside the launch", "one from inside")
        expect(element_of(outer) == element_of(tile), f"a tile of {element_of(outer)}", tile)
        expect(DYNAMIC_INDEX not in shape_of(tile), "a tile of a static shape", tile)
        rank, shape = len(shape_of(outer)), self.tile_shape
        expect(len(self.outer_indices) == rank, f"{rank} indices", len(self.outer_indices))
        expect(0 < len(shape) <= rank, f"a tile of 1 to {rank} dimensions", len(shape))
        elements, items = math.prod(shape), launch.group_size
        if not elements or elements % items:
            refuse("a whole number of elements for each item", share_of_items(elements, items))
        if not is_contiguous(shape, shape_of(outer)):
            refuse("a contiguous box", f"{format_shape(shape)} with strided rows in {outer}")

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        start, outer_name = parser.pos, parser.parse_unresolved_operand()
        outer_indices = parse_indices(parser, Parser.Delimiter.SQUARE)
        parser.parse_keyword(cls.DIRECTION)
        tile_name = parser.parse_unresolved_operand()
        tile_indices = parse_indices(parser, Parser.Delimiter.SQUARE)
        outer = parser.resolve_operand(outer_name, parse_colon_type(parser))
        parser.parse_punctuation(",")
        tile = parser.resolve_operand(tile_name, parser.parse_type())
        if (rank := len(shape_of(outer))) != len(outer_indices):
            parser.raise_error(f"expected {rank} indices, found {len(outer_indices)}", start)
        return cls.create(operands=[outer, tile, *outer_indices, *tile_indices])

    def print_form(self, printer: Printer) -> None:
        show(printer, " ", self.outer, "[", self.outer_indices, f"] {self.DIRECTION} ")
        show(printer, self.tile, "[", self.tile_indices, "] : ", [self.outer.type, self.tile.type])


@irdl_op_definition
class GroupLoadOp(GroupCopyOp, CopyingReaderOp):
    """Copies a box of a buffer to a tile of shared memory, with all the items of the group.

    The tile is the part of a shared buffer at some leading indices, or the whole of it. The box
    has the tile's shape, over the buffer's trailing dimensions, and starts at the given indices.
    The tile must hold a whole multiple of the group's size, and static shapes must show the box
    to be contiguous. No operand may depend on the item.

    An element outside either buffer is a `bounds` fault of item 0. The copy races with every item
    and every other copy from the last barrier to the next, or to the end of the group.

    ```mlir
    det.group_load %source[%i, %j, %k] to %tiles[%stage] : memref<?x?x512xi32>, memref<2x512xi32>
    ```
    """

    name = "det.group_load"
    DIRECTION: ClassVar = "to"


@irdl_op_definition
class GroupStoreOp(GroupCopyOp, WriterOp):
    """Copies a tile of shared memory to a box of a buffer, under the rules of `det.group_load`.

    ```mlir
    det.group_store %target[%i, %j] from %tile[] : memref<?x32xi32>, memref<16x32xi32>
    ```
    """

    name = "det.group_store"
    DIRECTION: ClassVar = "from"


_TWO_WORDS, _FOUR_WORDS = VectorType(i32, [2]), VectorType(i32, [4])


@irdl_op_definition
class SubgroupDotOp(CollectiveOp):
    """Each run of 32 items computes D = A·B + C, wrapping in i32, from parts that its items hold.

    A is 16×32 bytes and B is 32×8, four to a little-endian word. The group's size must be a
    multiple of 32. The op orders no memory. With g = l / 4 and t = l % 4, item l of a run holds:

    | Value | Type | Lanes |
    |---|---|---|
    | a | `vector<4xi32>` | A[g, 4t…], A[g + 8, 4t…], A[g, 16 + 4t…], A[g + 8, 16 + 4t…] |
    | b | `vector<2xi32>` | B[4t…, g], B[16 + 4t…, g] |
    | c, d | `vector<4xi32>` | [g, 2t], [g, 2t + 1], [g + 8, 2t], [g + 8, 2t + 1] |

    ```mlir
    %d = det.subgroup_dot signed %a, unsigned %b, %c
    ```
    """

    name = "det.subgroup_dot"
    lhs_unsigned = opt_prop_def(UnitAttr)
    rhs_unsigned = opt_prop_def(UnitAttr)
    lhs = operand_def(_FOUR_WORDS)
    rhs = operand_def(_TWO_WORDS)
    start = operand_def(_FOUR_WORDS)
    result = result_def(_FOUR_WORDS)

    @property
    def unsigned(self) -> tuple[bool, bool]:
        return self.lhs_unsigned is not None, self.rhs_unsigned is not None

    def verify_(self) -> None:
        size = self.launch.group_size
        expect(size % SUBGROUP_SIZE == 0, f"a multiple of {SUBGROUP_SIZE} items", size)

    @classmethod
    def parse_form(cls, parser: Parser) -> Self:
        operands: list[SSAValue] = []
        properties: dict[str, Attribute] = {}
        for flag, words in (("lhs_unsigned", _FOUR_WORDS), ("rhs_unsigned", _TWO_WORDS)):
            if parser.parse_optional_keyword("unsigned"):
                properties[flag] = UnitAttr()
            else:
                parser.parse_keyword("signed")
            operands.append(parser.parse_operand(words))
            parser.parse_punctuation(",")
        operands.append(parser.parse_operand(_FOUR_WORDS))
        return cls.create(operands=operands, result_types=[_FOUR_WORDS], properties=properties)

    def print_form(self, printer: Printer) -> None:
        for side, is_unsigned in zip((self.lhs, self.rhs), self.unsigned, strict=True):
            show(printer, " unsigned " if is_unsigned else " signed ", side, ",")
        show(printer, " ", self.start)
