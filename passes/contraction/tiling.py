"""The loop nest of a contraction, from slabs that bound memory down to register tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from ...dialects import det
from ..builder import Index
from ..value import Value
from .arithmetic import Arithmetic, RhsReader, Site, settled
from .packing import Stage, Strips, grid_of, pack_lhs, pack_rhs, stretch_blocks

_SLAB_DEPTH = 4096
_SLAB_BYTES = 12 << 20
_TASK_ROWS = 192
_TASK_COLUMNS = 128
_MAX_HEIGHT = 12
_FEW_ROWS = 3


@dataclass(frozen=True)
class _Slab:
    batch: Value
    first_row: Value
    rows: Value
    first_block: Value
    blocks: Value
    strips: Strips


@dataclass(frozen=True)
class _Task:
    slab: _Slab
    first_strip: Value
    strips: Value
    first_panel: Value
    panels: Value
    sums: Value
    """[panel, strip, row, column]"""


class Nest:
    def __init__(
        self,
        op: det.ContractOp,
        arithmetic: Arithmetic,
        rows: Value,
        result: Value,
        kept_for: SSAValue | None,
    ) -> None:
        self.op, self.b, self.rows, self.result = op, result.builder, rows, result
        self.arithmetic, machine = arithmetic, arithmetic.machine
        slot_bytes = det.element_bytes(arithmetic.slot_type)
        # A tile is two vectors wide, and as high as the registers allow.
        self.width = 2 * machine.vector_bits // (8 * slot_bytes)
        # A single row has registers for twice that.
        self.panel_width = 2 * self.width
        self.height = min(max(machine.registers - arithmetic.spare_registers, 2) // 2, _MAX_HEIGHT)
        self.stretch = stretch_blocks(arithmetic, self.width)
        self.slab_blocks = _SLAB_DEPTH // (arithmetic.block_size * self.stretch) * self.stretch
        self.task_strips = _TASK_ROWS // self.height
        task_bytes = _TASK_ROWS * self.slab_blocks * arithmetic.slots * slot_bytes
        self.slab_rows = max(_SLAB_BYTES // task_bytes, 1) * self.task_strips * self.height

        self.batches, self.columns, self.blocks = grid_of(self.b, arithmetic)
        self.panels = pack_rhs(self.b, arithmetic, (self.stretch, self.panel_width), kept_for)
        # Few rows never get here with a plain matrix that is not kept.
        self.streams = kept_for is not None or not op.rhs.is_plain

    def build(self) -> None:
        b = self.b
        with (
            b.parallel(self.batches) as (batch,),
            b.loop(self.rows.ceil_div(self.slab_rows)) as down,
            # Even a product of no depth has a slab, which writes its zeros.
            b.loop(self.blocks.ceil_div(self.slab_blocks).max(1)) as deep,
        ):
            first_row, first_block = down * self.slab_rows, deep * self.slab_blocks
            rows = (self.rows - first_row).min(self.slab_rows)
            blocks = (self.blocks - first_block).min(self.slab_blocks)
            origin = batch, first_row, first_block
            strips = pack_lhs(b, self.arithmetic, (self.stretch, self.height), origin, rows, blocks)
            self._run_tasks(_Slab(batch, first_row, rows, first_block, blocks, strips))

    def _run_tasks(self, slab: _Slab) -> None:
        b, task_panels = self.b, _TASK_COLUMNS // self.panel_width
        all_strips = slab.rows.ceil_div(self.height)
        all_panels = self.columns.ceil_div(self.panel_width)
        # Tasks that follow one another share their panels, which are then still in a cache.
        grid = all_panels.ceil_div(task_panels), all_strips.ceil_div(self.task_strips)
        with b.parallel(*grid) as (across, down):
            first_strip, first_panel = down * self.task_strips, across * task_panels
            strips = (all_strips - first_strip).min(self.task_strips)
            panels = (all_panels - first_panel).min(task_panels)
            sums = b.alloc(self.result.element, [panels, strips, self.height, self.panel_width])
            task = _Task(slab, first_strip, strips, first_panel, panels, sums)
            resumes = b.constant(1, i1) if self.op.start is not None else slab.first_block > 0
            b.branch(resumes, partial(self._copy_sums, task, inward=True))
            if self.streams:
                has_few_rows = self.rows <= min(_FEW_ROWS, self.height)
                b.branch(has_few_rows, partial(self._stream, task), partial(self._stage, task))
            else:
                self._stage(task)
            self._copy_sums(task, inward=False)

    def _copy_sums(self, task: _Task, *, inward: bool) -> None:
        b, slab = self.b, task.slab
        with b.loop(task.strips) as strip:
            first_row = (task.first_strip + strip) * self.height
            with (
                b.loop((slab.rows - first_row).min(self.height)) as row,
                b.loop(task.panels) as panel,
            ):
                column = (task.first_panel + panel) * self.panel_width
                outside = self.result, slab.batch, slab.first_row + first_row + row, column
                inside = task.sums, panel, strip, row, 0
                if inward:
                    b.store(b.load(*outside, lanes=self.panel_width, clip=True), *inside)
                else:
                    b.store(settled(b.load(*inside, lanes=self.panel_width)), *outside, clip=True)

    def _rhs_reader(self, task: _Task, panel: Value, block: Value, column: Value) -> RhsReader:
        """Decodes straight from the panel."""
        b, slab, arithmetic = self.b, task.slab, self.arithmetic
        place = slab.batch, task.first_panel + panel, slab.first_block + block

        def word(number: Value) -> Value:
            return b.load(self.panels.words, *place, number, column, stream=True)

        scale, residues = partial(self.panels.scale, *place, column), self.panels.residues
        return RhsReader(
            lambda number: arithmetic.rhs_operands(word(number)),
            arithmetic.operands_per_word,
            scale,
            lambda: arithmetic.rhs_factor(scale()),
            word,
            residues and (lambda number: b.load(residues, *place, number, column)),
        )

    def _stream(self, task: _Task) -> None:
        """Each row in turn runs along each panel."""
        b, slab, strip = self.b, task.slab, self.b.index(0)
        with (
            b.loop(task.panels) as panel,
            b.loop(slab.rows.min(_FEW_ROWS)) as row,
            b.loop(slab.blocks.ceil_div(self.stretch)) as stretch,
        ):
            is_fast = self._guard(task, panel, strip, stretch)
            with (
                b.loop(self._blocks_in(slab, stretch)) as block,
                b.parallel(self.panel_width) as (column,),
            ):
                rhs = self._rhs_reader(task, panel, stretch * self.stretch + block, column)
                self._fold_block(
                    task, (panel, strip, row, column), (stretch, block), rhs, is_fast, [0, 1]
                )

    def _blocks_in(self, slab: _Slab, stretch: Value) -> Value:
        return (slab.blocks - stretch * self.stretch).min(self.stretch)

    def _stage(self, task: _Task) -> None:
        """Each stretch of a panel is decoded once, and every strip runs along it."""
        b, slab = self.b, task.slab
        stage = Stage(b, self.arithmetic, self.width)
        stretches = slab.blocks.ceil_div(self.stretch)
        with (
            b.loop(stretches) as stretch,
            b.loop(task.panels) as panel,
            b.loop(
                (self.columns.ceil_div(self.width) - (task.first_panel + panel) * 2).min(2)
            ) as half,
        ):
            first, blocks = stretch * self.stretch, self._blocks_in(slab, stretch)

            def reader(block: Value, lane: Value) -> RhsReader:
                return self._rhs_reader(task, panel, first + block, half * self.width + lane)

            with b.loop(blocks) as block, b.parallel(self.width) as (lane,):
                stage.fill(block, lane, reader(block, lane))
            with b.loop(task.strips) as strip:
                is_fast = self._guard(task, panel, strip, stretch)
                with b.loop(blocks) as block, b.parallel(self.height, self.width) as (row, lane):
                    rhs = stage.reader(block, lane, reader(block, lane))
                    output = panel, strip, row, half * self.width + lane
                    self._fold_block(task, output, (stretch, block), rhs, is_fast, [half])

    def _guard(self, task: _Task, panel: Value, strip: Value, stretch: Value) -> Value:
        b, slab = self.b, task.slab
        if self.arithmetic.supply is None:
            return b.constant(1, i1)
        lhs_demand = b.load(slab.strips.demands, task.first_strip + strip, stretch)
        place = slab.batch, task.first_panel + panel, slab.first_block // self.stretch + stretch
        return lhs_demand + b.load(self.panels.demands, *place) <= self.arithmetic.supply

    def _fold_block(
        self,
        task: _Task,
        output: tuple[Value, Value, Value, Value],
        depth: tuple[Value, Value],
        rhs: RhsReader,
        is_fast: Value,
        halves: Sequence[Index],
    ) -> None:
        b, slab, arithmetic = self.b, task.slab, self.arithmetic
        (panel, strip, row, _), (stretch, block) = output, depth
        slot = partial(b.load, slab.strips.slots, stretch, task.first_strip + strip, block, row)
        marks: list[Value] = []
        if slab.strips.marks is not None and self.panels.marks is not None:
            place = task.first_panel + panel, slab.first_block + (stretch * self.stretch + block)
            columns = (b.load(self.panels.marks, slab.batch, *place, half) for half in halves)
            rows = b.load(slab.strips.marks, stretch, task.first_strip + strip, block)
            marks = [rows, reduce(Value.__or__, columns)]
        site, load = Site(b, slot, rhs, is_fast, marks=marks), partial(b.load, task.sums, *output)
        b.store(arithmetic.fold_block(site, load), task.sums, *output)
