"""`det-tile-and-pack`: the choice of a loop nest for each contraction, by its shape."""

from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, f32
from xdsl.ir import SSAValue

from ...dialects import det
from ...dialects.storage import shape_of
from ..builder import Builder, replace
from ..exact import flushed
from ..keeping import keepable_origin, keeps_only_frozen
from ..machine import Machine
from ..machine_pass import MachinePass
from ..overwriting import overwritten
from ..proportions import is_tall
from ..value import Value
from .arithmetic import settled
from .choice import arithmetic_for
from .floats import DoubleSums
from .packing import checked_sizes, grid_of
from .residues import SplitSums
from .sampling import has_dense_residues
from .small import contract_small, is_small
from .thin import FEW_LINES, contract_few_columns, contract_few_rows, has_few_columns
from .tiling import Nest


class DetTileAndPack(MachinePass):
    """Replaces each `det.contract` by loops over packed operands.

    The right side is interleaved into panels once. The left side is decoded a slab at a time,
    which bounds the scratch memory. Independent tasks each own a tile of the result; a task
    decodes a stretch of one panel into the first-level cache, and runs every strip of rows past
    it. With very few rows, it decodes in registers instead. The innermost parallel loop is the
    register tile, for `det-vectorize-loops`. Blocks are taken in ascending order throughout.

    `i32x2` gets a second nest in f64, for operands in which a sample finds many residues.

    Without scales, a tall product of at most eight columns reads its left side once, where it
    lies. One of at most eight rows does the same with a plain right side that is not kept. With
    scales, a product is computed as its transpose if its type has at most 12 columns and at least
    64 rows, or at most three columns and a dynamic number of rows.

    A `fuse` or `wrap` whose result is one static matrix of at most 64 by 32 needs none of this,
    and becomes a register tile that reads the operands where they lie.
    """

    name = "det-tile-and-pack"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in [each for each in op.walk() if isinstance(each, det.ContractOp)]:
            if is_small(each):
                replace(each, [contract_small(each, self.machine)])
            elif each.rhs.scale and each.start is None and is_tall(*_static_sizes(each)):
                replace(each, [_contract_transposed(each, self.machine)])
            else:
                replace(each, [_contract(each, self.machine, keepable_origin(each))])


def _static_sizes(op: det.ContractOp) -> list[int | None]:
    return [None if size == DYNAMIC_INDEX else size for size in shape_of(op.result)[1:]]


def _contract_transposed(op: det.ContractOp, machine: Machine) -> Value:
    b = Builder(op)
    batches, rows, columns, _ = checked_sizes(b, op, op.lhs.block_size)
    formats = {"lhs_format": op.rhs_format, "rhs_format": op.lhs_format}
    operands = b.wrap([*op.inputs[2:], *op.inputs[:2]])
    declared = shape_of(op.result)
    result_type = b.buffer_type(f32, [declared[0], declared[2], declared[1]])
    (swapped,) = b.emit(det.ContractOp, operands, [result_type], (), **op.properties | formats)
    result = overwritten(b.alloc_as(op.result.type, (batches, rows, columns)))
    with b.parallel(batches, rows, columns) as (batch, row, column):
        b.store(b.load(swapped, batch, column, row), result, batch, row, column)
    transposed = swapped.ssa.owner
    assert isinstance(transposed, det.ContractOp)
    # Its right side is no weight, so only a launcher that knows it to be frozen may keep it.
    origin = keepable_origin(transposed) if keeps_only_frozen(op) else None
    replace(transposed, [_contract(transposed, machine, origin)])
    return result


def _contract(op: det.ContractOp, machine: Machine, origin: SSAValue | None) -> Value:
    b, arithmetic = Builder(op), arithmetic_for(op, machine)
    batches, columns, blocks = grid_of(b, arithmetic)
    rows = checked_sizes(b, op, arithmetic.block_size)[1]
    result = overwritten(b.alloc_as(op.result.type, (batches, rows, columns)))
    pack = partial(Nest, op, arithmetic, rows, result, origin)
    # A `det.keep` may not stand in a branch. A plain matrix without one may need no packing.
    packed = None if op.rhs.is_plain and origin is None else pack()

    def in_tiles() -> None:
        (packed or pack()).build()

    def in_doubles() -> None:
        Nest(op, DoubleSums(op, machine), rows, result, None).build()

    def by_columns() -> None:
        few_columns = partial(contract_few_columns, op, machine, result)
        b.branch(has_few_columns(op, rows, columns), few_columns, in_tiles)

    # An empty result may have 2⁴⁰ rows.
    with b.loop(batches.min(rows).min(columns).min(1)):
        if op.start is not None:
            _copy_start(op, result, blocks)
        if packed is None:
            few_rows = partial(contract_few_rows, op, machine, result)
            b.branch(rows <= FEW_LINES, few_rows, by_columns)
        elif op.rhs.scale is None:
            by_columns()
        elif isinstance(arithmetic, SplitSums):
            b.branch(has_dense_residues(b, op), in_doubles, in_tiles)
        else:
            in_tiles()
    return result


def _copy_start(op: det.ContractOp, result: Value, blocks: Value) -> None:
    b = result.builder
    assert op.start is not None
    with b.parallel(*b.shape(result)) as place:
        start = b.load(Value(b, op.start), *place)
        if op.step.data in ("flush", "pair"):
            # The first step would do this, but its fast path does not.
            start = (blocks > 0).select(flushed(start), start)
        b.store(settled(start), result, *place)
