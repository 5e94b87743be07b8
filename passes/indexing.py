"""Proofs from index arithmetic that sizes are equal and accesses in bounds."""

import math
from collections.abc import Mapping

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import BlockArgument, Operation, SSAValue

from ..dialects import det
from ..dialects.storage import part_shapes, shape_of
from .intervals import ANY, Interval, quotient_of, result_of, unless_wrapped
from .polynomials import Atom, Dimension, Polynomial, Quotient

# Past these limits a value counts as opaque, which keeps analysis quick.
_MAX_DEPTH = 24
_MAX_TERMS = 12
_MAX_DEGREE = 12
_MAX_QUOTIENTS = 24
_MAX_COEFFICIENT = 1 << 32


def count_of(variable: Atom) -> SSAValue | None:
    """The count of the loop whose variable this is."""
    if not isinstance(variable, BlockArgument):
        return None
    loop = variable.block.parent_op()
    if isinstance(loop, det.ParallelOp | det.LaunchOp | det.GroupForOp):
        is_variable = variable.type == det.index
    else:
        is_variable = isinstance(loop, det.ForOp) and variable.index == 0
    return loop.operands[variable.index] if loop and is_variable else None


class Indexing:
    """Answers questions about index values. It remembers, so make a new one after a rewrite."""

    def __init__(self, same: Mapping[SSAValue, SSAValue] | None = None) -> None:
        """`same` maps values to others that they are to be taken for."""
        self._known = {value: Polynomial.of(other) for value, other in (same or {}).items()}
        self._intervals: dict[Atom, Interval] = {}

    def polynomial(self, value: SSAValue | int, depth: int = 0) -> Polynomial:
        if isinstance(value, int):
            return Polynomial.of(value)
        if value not in self._known:
            found = self._expand(value, depth + 1) if depth < _MAX_DEPTH else None
            is_tame = (
                found is not None
                and len(found.terms) <= _MAX_TERMS
                and found.quotients <= _MAX_QUOTIENTS
                and all(len(monomial) <= _MAX_DEGREE for monomial in found.terms)
                and all(abs(factor) < _MAX_COEFFICIENT for factor in found.terms.values())
            )
            self._known[value] = found if found is not None and is_tame else Polynomial.of(value)
        return self._known[value]

    def _expand(self, value: SSAValue, depth: int) -> Polynomial | None:
        op = value.owner
        if (number := det.constant_integer(value)) is not None:
            return Polynomial.of(number)
        if isinstance(op, det.DimOp):
            return self.size(op.source, op.dim.data, depth)
        if not isinstance(op, det.ArithmeticOp):
            return None
        right = det.constant_integer(op.inputs[-1]) or 0
        if op.mnemonic == "divui" and right > 0:
            return self.polynomial(op.inputs[0], depth) // right
        if op.mnemonic in ("shli", "shrui") and 0 < right < 32:
            shifted = self.polynomial(op.inputs[0], depth)
            return shifted * 2**right if op.mnemonic == "shli" else shifted // 2**right
        if op.mnemonic not in ("addi", "subi", "muli"):
            return None
        first, second = (self.polynomial(operand, depth) for operand in op.inputs)
        if op.mnemonic == "muli":
            return first * second
        return first + second if op.mnemonic == "addi" else first - second

    def size(self, source: SSAValue, dim: int, depth: int = 0) -> Polynomial:
        if isinstance(maker := source.owner, det.SizedOp):
            return self.polynomial(maker.size(dim), depth)
        declared = shape_of(source)[dim]
        if declared != DYNAMIC_INDEX or depth >= _MAX_DEPTH:
            return Polynomial.of(Dimension(source, dim) if declared == DYNAMIC_INDEX else declared)
        if isinstance(maker, det.OpenOp):
            shapes = part_shapes(maker.value.type, self.shape(maker.value, depth + 1))
            return Polynomial.of(shapes[maker.parts.index(source)][dim])
        if isinstance(maker, det.TransferOp):
            return self.size(maker.source, dim, depth + 1)
        if isinstance(maker, det.KeepOp):
            return self.size(maker.yielded[maker.kept.index(source)], dim, depth + 1)
        if isinstance(maker, det.ContractOp):
            side, dim = (maker.rhs, maker.columns_dim) if dim == 2 else (maker.lhs, dim)
            return self.size(side.codes, dim, depth + 1)
        return Polynomial.of(Dimension(source, dim))

    def shape(self, source: SSAValue, depth: int = 0) -> list[Polynomial]:
        return [self.size(source, dim, depth) for dim in range(len(shape_of(source)))]

    def _limits(self, count: Atom) -> list[Polynomial]:
        """What a value is the least of."""
        op = count.owner if isinstance(count, SSAValue) else None
        if isinstance(op, det.ArithmeticOp) and op.mnemonic == "minsi":
            return [self.polynomial(operand) for operand in op.inputs]
        return []

    def most(self, count: SSAValue) -> int | None:
        """A number that the count does not exceed."""
        numbers = (limit.number for limit in (self.polynomial(count), *self._limits(count)))
        return min((number for number in numbers if number is not None), default=None)

    def extent(self, index: Polynomial, depth: int = 0) -> Interval | None:
        """The least and greatest value of a sum of atoms that constants limit."""
        least = greatest = index.terms.get((), 0)
        for monomial, factor in index.terms.items():
            if monomial:
                ends = self._interval(monomial[0], depth) if len(monomial) == 1 else ANY
                if ends == ANY:
                    return None
                low, high = sorted(factor * end for end in ends)
                least, greatest = least + low, greatest + high
        return least, greatest

    def _interval(self, atom: Atom, depth: int) -> Interval:
        if atom not in self._intervals:
            self._intervals[atom] = self._bound(atom, depth + 1) if depth < _MAX_DEPTH else ANY
        return self._intervals[atom]

    def _bound(self, atom: Atom, depth: int) -> Interval:
        def of(index: Polynomial) -> Interval:
            return unless_wrapped(self.extent(index, depth))

        if (count := count_of(atom)) is not None:
            return ANY if (most := self.most(count)) is None else (0, max(most - 1, 0))
        if isinstance(atom, Quotient):
            return quotient_of(of(atom.dividend), atom.divisor)
        if isinstance(atom, Dimension) or not isinstance(op := atom.owner, det.LanewiseOp):
            return ANY
        indices = (operand for operand in op.operands if operand.type == det.index)
        return result_of(op.mnemonic, (of(self.polynomial(operand)) for operand in indices))

    def in_bounds(self, access: det.AccessOp, dim: int) -> bool:
        return self.fits(access.indices[dim], lanes_along(access, dim), access.buffer, dim)

    def fits(self, start: SSAValue, length: int, buffer: SSAValue, dim: int) -> bool:
        """Whether a run of elements lies within a dimension."""
        index, size = self.polynomial(start), self.size(buffer, dim)
        return (
            (size.number is not None and self._is_within(index, length, size.number))
            or self._is_in_whole_tile(index, length, size)
            or (length == 1 and self._tiles(index, size, is_positive=False))
        )

    def _is_within(self, index: Polynomial, length: int, size: int) -> bool:
        extent = self.extent(index)
        return extent is not None and extent[0] >= 0 and extent[1] + length <= size

    def _is_in_whole_tile(self, index: Polynomial, length: int, size: Polynomial) -> bool:
        """For tiles that number n // stride, where the size is n, or n rounded down to tiles."""
        for monomial, stride in index.terms.items():
            count = count_of(monomial[0]) if len(monomial) == 1 else None
            tiles = self.polynomial(count).atom if count else None
            if (
                isinstance(tiles, Quotient)
                and tiles.divisor == stride
                and size in (tiles.dividend, Polynomial.of(tiles) * stride)
                and self._is_within(index - Polynomial({monomial: stride}), length, stride)
            ):
                return True
        return False

    def _tiles(self, index: Polynomial, room: Polynomial, *, is_positive: bool) -> bool:
        """Whether the index sums loop variables that cut `room` into ever smaller tiles.

        Each step leaves a room that is positive and no larger, so nothing can wrap.
        """
        if not index.terms:
            return is_positive
        for monomial, stride in index.terms.items():
            count = count_of(monomial[0]) if len(monomial) == 1 and stride > 0 else None
            for tiles in [self.polynomial(count), *self._limits(count)] if count else ():
                if (covered := self._covered(tiles, stride, room)) is not None:
                    step = Polynomial({monomial: stride})
                    return self._tiles(index - step, covered - step, is_positive=True)
        return False

    def _covered(self, tiles: Polynomial, stride: int, room: Polynomial) -> Polynomial | None:
        """The room, or a part of it that a constant caps, that takes just so many tiles."""
        if tiles == (room if stride == 1 else (room + (stride - 1)) // stride):
            return room
        part = tiles
        if stride > 1:
            if not isinstance(quotient := tiles.atom, Quotient) or quotient.divisor != stride:
                return None
            part = quotient.dividend - (stride - 1)
        limits = self._limits(part.atom) if part.atom else []
        is_capped = any((limit.number or 0) > 0 for limit in limits)
        return part if is_capped and room in limits else None

    def _bytes(self, buffer: SSAValue) -> int | None:
        total = det.element_bytes(buffer.type)
        for size in self.shape(buffer):
            if (number := size.number) is None or number < 0:
                return None
            total *= number
        return total

    def span(self, window: det.WindowOp) -> range | None:
        """The bytes of its buffer that a window can cover, if constants limit them."""
        offsets, size = self.extent(self.polynomial(window.offset)), self._bytes(window.result)
        return None if offsets is None or size is None else range(offsets[0], offsets[1] + size)

    def may_fault(self, op: Operation) -> bool:
        """Whether the op itself can fault, other than by asking for too large a buffer."""
        if not isinstance(op, det.DetOp):
            return op.name not in ("scf.if", "scf.yield")
        if not op.may_fault():
            return False
        if isinstance(op, det.AccessOp):
            return not all(self.in_bounds(op, dim) for dim in range(len(op.indices)))
        if isinstance(op, det.GroupCopyOp):
            box = enumerate(zip(op.outer_indices, op.box, strict=True))
            return not (
                all(self.fits(start, length, op.outer, dim) for dim, (start, length) in box)
                and all(self.fits(at, 1, op.tile, dim) for dim, at in enumerate(op.tile_indices))
            )
        if not isinstance(op, det.SizedOp):
            return True
        if isinstance(op, det.WindowOp):
            span, room = self.span(op), self._bytes(op.buffer)
            return span is None or room is None or span.start < 0 or span.stop > room
        shape = self.shape(op.result)
        if not all(size.is_size() for size in shape):
            return True
        if isinstance(op, det.ViewOp):
            # Beside a size of 0, another can wrap to a negative one and leave the product right.
            may_be_zero = [size for size in shape if not size.number]
            if len(may_be_zero) > 1 and not all(size.cannot_wrap for size in shape):
                return True
            # A size that has wrapped holds fewer elements than its polynomial says.
            return not any(
                all(size.cannot_wrap for size in whole) and math.prod(shape) == math.prod(whole)
                for whole in (self.shape(op.buffer), self.shape(_before_views(op.buffer)))
            )
        if isinstance(op, det.SealOp):
            wanted = [list(each) for each in part_shapes(op.result.type, shape)]
            found = [self.shape(part) for part in op.parts]
            return wanted != found or not all(
                size.cannot_wrap or any(size in part for part in found) for size in shape
            )
        return not all(size.cannot_wrap for size in shape)


def _before_views(buffer: SSAValue) -> SSAValue:
    """The first buffer that held just these elements."""
    while isinstance(view := buffer.owner, det.ViewOp):
        buffer = view.buffer
    return buffer


def lanes_along(access: det.AccessOp, dim: int) -> int:
    return (det.lanes_of(access.value_type) or 1) if dim == len(access.indices) - 1 else 1
