"""Contraction without scales, of few rows or few columns.

Packing the large side would cost more than the product. So a few blocks of it at a time go through
the first-level cache, and meet every line of the small side there.
"""

from collections.abc import Callable
from functools import partial

from xdsl.dialects.builtin import StringAttr, i1, i32

from ...dialects import det
from ...dialects.formats import I2, I8
from ..builder import Index
from ..machine import Machine
from ..overwriting import overwritten
from ..shuffles import interleaved
from ..value import Value
from .arithmetic import Arithmetic, RhsReader, Site, settled
from .choice import arithmetic_for
from .packing import pack_lhs
from .words import words_of_lines, words_of_rows

FEW_LINES = 8
_TASK_COLUMNS = 1024
_STAGE_WORDS = 4096
"""Long lines can share a set of the cache, so each is read for some way before the next ones."""
_ROWS_FOR_A_COLUMN = 3
_TERNARY_ROWS = 32
_RUN_BYTES = 16


def has_few_columns(op: det.ContractOp, rows: Value, columns: Value) -> Value:
    """The columns are first copied into rows, which only enough rows repay."""
    are_few = columns <= FEW_LINES
    least = _TERNARY_ROWS if op.rhs.element is I2 else FEW_LINES + 1
    repays = rows >= (columns * _ROWS_FOR_A_COLUMN).max(least)
    # `&` does not fold, and a static shape should get only the loops that it takes.
    if are_few.known is None:
        return are_few & repays
    return repays if are_few.known else are_few


def contract_few_rows(op: det.ContractOp, machine: Machine, result: Value) -> None:
    _sweep(arithmetic_for(op, machine), result, op.start is not None, is_transposed=False)


def contract_few_columns(op: det.ContractOp, machine: Machine, result: Value) -> None:
    """As the transposed product, which has the same bits and fills its vectors."""
    columns = _columns_as_rows(op, result)
    formats = {
        "lhs_format": StringAttr(I8.name) if op.rhs.element is I2 else op.rhs_format,
        "rhs_format": op.lhs_format,
    }
    properties = {"step": op.step, "group": op.group, **formats}
    swapped = det.ContractOp.create(operands=[columns.ssa, op.lhs.codes], properties=properties)
    arithmetic = arithmetic_for(swapped, machine)
    swapped.erase()
    _sweep(arithmetic, result, op.start is not None, is_transposed=True)


def _columns_as_rows(op: det.ContractOp, result: Value) -> Value:
    b = result.builder
    (batches, _, columns), rhs = b.shape(result), Value(b, op.rhs.codes)
    depth = b.dim(Value(b, op.lhs.codes), 2)
    rows = b.alloc(rhs.element, [batches, columns, depth])
    with b.loop(batches) as batch, b.loop(columns) as column:
        if op.rhs.element is I2:
            with b.loop(depth.ceil_div(4 * _RUN_BYTES)) as run:
                start = run * _RUN_BYTES
                packed = b.load(rhs, batch, column, start, lanes=_RUN_BYTES, clip=True)
                elements = [(packed << above).apply("shrsi", 6) for above in (6, 4, 2, 0)]
                b.store(interleaved(elements), rows, batch, column, start * 4, clip=True)
        else:
            with b.loop(depth) as k:
                b.store(b.load(rhs, batch, k, column), rows, batch, column, k)
    return rows


def _sweep(arithmetic: Arithmetic, result: Value, resumes: bool, *, is_transposed: bool) -> None:
    b, width = result.builder, arithmetic.machine.vector_bits // 8
    batches, rows, depth = b.shape(Value(b, arithmetic.lhs.codes))
    columns, blocks = b.dim(result, 2 - is_transposed), depth.ceil_div(arithmetic.block_size)
    # A task reads the large side in the order in which it lies.
    task_columns = width if is_transposed else _TASK_COLUMNS
    run_blocks = _STAGE_WORDS // (arithmetic.words * width) if is_transposed else 1
    with b.parallel(batches) as (batch,):
        lhs = pack_lhs(b, arithmetic, (1, 1), (batch, b.index(0), b.index(0)), rows, blocks)
        with b.parallel(columns.ceil_div(task_columns)) as (task,):
            first = task * task_columns
            count = (columns - first).min(task_columns)
            panels = b.index(1) if is_transposed else count.ceil_div(width)
            sums = b.alloc(result.element, [rows, panels * width])
            stage = overwritten(b.alloc(i32, [panels * run_blocks, arithmetic.words, width]))

            def each_output(visit: Callable[[tuple[Value, ...], tuple[Value, ...]], None]) -> None:
                with b.loop(rows) as row, b.parallel(count) as (column,):
                    place = row, first + column
                    visit((row, column), (batch, *(place[::-1] if is_transposed else place)))

            def store(words: Value, *place: Index) -> None:
                b.store(words, stage, *place)

            if resumes:
                each_output(lambda own, place: b.store(b.load(result, *place), sums, *own))
            fill = words_of_lines if is_transposed else words_of_rows
            with b.loop(blocks.ceil_div(run_blocks)) as run:
                start = run * run_blocks
                pieces = (blocks - start).min(run_blocks) if is_transposed else panels
                corner = batch, start, first
                demand = fill(arithmetic, corner, width, store, b.constant(0, i32), pieces)
                with b.loop(rows) as row, b.loop(pieces) as piece:
                    block, panel = (start + piece, 0) if is_transposed else (start, piece)
                    is_fast = b.constant(1, i1)
                    if arithmetic.supply is not None:
                        is_fast = b.load(lhs.demands, row, block) + demand <= arithmetic.supply
                    with b.parallel(width) as (lane,):
                        slot = partial(b.load, lhs.slots, block, row, 0, 0)
                        site = Site(b, slot, _reader(arithmetic, stage, piece, lane), is_fast)
                        output = sums, row, b.index(panel) * width + lane
                        b.store(arithmetic.fold_block(site, partial(b.load, *output)), *output)
            each_output(lambda own, place: b.store(settled(b.load(sums, *own)), result, *place))


def _reader(arithmetic: Arithmetic, stage: Value, piece: Value, lane: Value) -> RhsReader:
    def operands(word: Value) -> list[Value]:
        return arithmetic.rhs_operands(stage.builder.load(stage, piece, word, lane))

    return RhsReader(operands, arithmetic.operands_per_word, None, None)
