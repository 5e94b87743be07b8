"""Logs the ops that `det-digest-ops` has marked, as `dialects/steps.py` lays out."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import i64

from ...dialects.pto import PTOOp, TileOp
from ...dialects.pto.steps import digested_parts, ordinal_of
from ...dialects.pto_machine.actions import Access, TilePart, Work
from ...dialects.steps import STEP_WORDS, mix, term
from ..value import Value
from ..words import to_word
from .operands import INTEGERS_BY_BYTES, stored_layout

if TYPE_CHECKING:
    from .core import Core


class LoggedStep:
    """Its place in the log is taken when the op is issued."""

    def __init__(self, core: Core, op: PTOOp) -> None:
        self._core, self._op = core, op
        b, program = core.env.b, core.calls.program
        log = core.env.array(b.index(len(program.parameters) - 1))
        share = b.dim(log, 0) // (core.seat.blocks * program.block.size)
        self._log = b.window(log, core.seat.number * share, i64, [share // 8])
        count = core.words.increment(core.slot_of("steps", 1))
        b.store(to_word(count), self._log, 0)
        self._start = (count - 1) * STEP_WORDS + 1
        self._write(0, b.constant(ordinal_of(op) or 0, i64))

    def _write(self, offset: int, word: Value) -> None:
        word.builder.store(word, self._log, self._start + offset, clip=True)

    def give(self, scalar: Value) -> None:
        self._write(1, to_word(scalar))

    def around(self, op: TileOp, work: Work, run: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        read, written = digested_parts(op, work)
        self._write(2, self._digest(read))
        results = run()
        self._write(1, self._digest(written))
        return results

    def _digest(self, accesses: Sequence[Access]) -> Value:
        digest = self._core.env.b.constant(0, i64)
        for access in accesses:
            digest = mix(digest) + self._part_digest(access)
        return digest

    def _part_digest(self, access: Access) -> Value:
        env, calls, part = self._core.env, self._core.calls, access.part
        b = env.b
        if isinstance(part, TilePart):
            tile = env[self._op.roles[access.role]]
            memory, size = calls.chip, part.layout.element_bytes
            start = calls.chip_map.locate(tile, calls.sub_block)
            layout = (
                stored_layout(calls.program, tile) if tile.layout == part.layout else part.layout
            )

            def offset_of(row: Value, col: Value) -> Value:
                return start + layout.offset(row + part.row, col + part.col) * size
        else:
            memory, size, offset_of = env.array(part.argument), part.element_bytes, part.offset_of

        def take_in(place: Value, digest: Value) -> list[Value]:
            offset = offset_of(place // part.cols, place % part.cols)
            bits = b.load(b.window(memory, offset, INTEGERS_BY_BYTES[size], []))
            return [digest + term(to_word(bits), to_word(place))]

        return b.fold(b.index(part.rows) * part.cols, [b.constant(0, i64)], take_in)[0]
