"""Contraction of a few rows with a few columns, straight from the operands into registers."""

from xdsl.dialects.builtin import DYNAMIC_INDEX, f32, i16, i32

from ...dialects import det
from ...dialects.storage import shape_of
from ..builder import Builder
from ..machine import Machine
from ..shuffles import interleaved
from ..value import Value
from .arithmetic import settled

_MAX_ROWS = 64
_MAX_COLUMNS = 32
_MAX_HEIGHT = 8


def is_small(op: det.ContractOp) -> bool:
    """Whether it is one product of plain matrices, of which only the depth may be dynamic."""
    batches, rows, columns = shape_of(op.result)
    return (
        op.step.data in _STEPS
        and op.rhs.is_plain
        and batches == 1
        and 0 < rows <= _MAX_ROWS
        and 1 < columns <= _MAX_COLUMNS
        and shape_of(op.rhs.codes)[0] != DYNAMIC_INDEX
    )


def contract_small(op: det.ContractOp, machine: Machine) -> Value:
    b, (_, rows, columns) = Builder(op), shape_of(op.result)
    lhs, rhs = b.wrap([op.lhs.codes, op.rhs.codes])
    depth = b.dim(rhs, 1)
    b.require_shape("a left side", [1, rows, depth], b.shape(lhs))
    result = b.alloc_as(op.result.type, [1, rows, columns])
    height, (group, step) = _height(rows, columns, machine), _STEPS[op.step.data]
    with b.loop(rows // height) as strip:
        first = strip * height
        tile = [first + row for row in range(height)]
        if op.start is None:
            starts = [b.constant(0, det.with_lanes(result.element, columns))] * height
        else:
            starts = [b.load(Value(b, op.start), 0, row, 0, lanes=columns) for row in tile]

        def take_group(number: Value, *sums: Value) -> list[Value]:
            return step(op, number * group, dict(zip(tile, sums, strict=True)))

        sums = b.fold(depth.ceil_div(group), starts, take_group)
        for row, total in zip(tile, sums, strict=True):
            b.store(settled(total), result, 0, row, 0)
    return result


def _height(rows: int, columns: int, machine: Machine) -> int:
    """The most rows that divide the matrix and leave a quarter of the registers for operands."""
    fitting = machine.registers * 3 // 4 // -(-columns * 32 // machine.vector_bits)
    return max(
        height for height in range(1, min(max(fitting, 1), _MAX_HEIGHT) + 1) if rows % height == 0
    )


def _fuse(op: det.ContractOp, k: Value, sums: dict[Value, Value]) -> list[Value]:
    b, columns = k.builder, shape_of(op.result)[2]
    lhs, rhs = b.wrap([op.lhs.codes, op.rhs.codes])
    line = b.load(rhs, 0, k, 0, lanes=columns).cast("extf", f32)
    return [
        b.load(lhs, 0, row, k).cast("extf", f32).apply("fma", line, total)
        for row, total in sums.items()
    ]


def _wrap(op: det.ContractOp, k: Value, sums: dict[Value, Value]) -> list[Value]:
    """Two steps of K at once, of which the second may lie past the end."""
    b, columns = k.builder, shape_of(op.result)[2]

    def read(side: det.Factor, row: Value, column: Value | int, lanes: int) -> Value:
        codes = b.load(Value(b, side.codes), 0, row, column, lanes=lanes, clip=True)
        return codes.cast("extui" if side.element.name == "u8" else "extsi", i16)

    lines = interleaved([read(op.rhs, k + line, 0, columns) for line in range(2)])
    return [
        total + lines.pair_dot(read(op.lhs, row, k, 2).bits_as(i32).spread(columns).bits_as(i16))
        for row, total in sums.items()
    ]


_STEPS = {"fuse": (1, _fuse), "wrap": (2, _wrap)}
