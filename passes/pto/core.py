"""The lowering of what one kind of core runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.pto import EventArrayType, LocalArrayType, PTOOp, StructType, TileOp
from ...dialects.pto.descriptors import DESCRIBERS, Tile, View, describe
from ...dialects.pto.effects import actions, stop_message
from ...dialects.pto.fifos import Transfer, Turn
from ...dialects.pto.handshakes import Handshakes, is_handshake
from ...dialects.pto.regions import region
from ...dialects.pto.steps import ordinal_of
from ...dialects.pto_machine.actions import (
    SIGNAL_IDS,
    Access,
    Action,
    Await,
    GlobalPart,
    Signal,
    Work,
)
from ...dialects.pto_machine.cores import spans_blocks
from ...dialects.pto_machine.layouts import Layout
from ..value import Value
from .environment import Values, scalar_type
from .operands import GlobalMatrix
from .recording import Recorder
from .step_log import LoggedStep
from .storage import CoreWords
from .tile_calls import TileCalls


class Seat(NamedTuple):
    """Which core this is."""

    block: Value
    blocks: Value
    sub_block: Value
    sub_blocks: int
    number: Value
    """In the launch."""
    first_peer: Value
    """The number, within its group of tasks, of its block's first core."""


@dataclass
class Core:
    env: Values
    seat: Seat
    words: CoreWords
    calls: TileCalls
    handshakes: Handshakes
    slot_of: Callable[[object, int], int]
    """The first of so many words that all cores keep for some purpose."""
    log: Value | None
    recorder: Recorder
    records_all: bool

    def lower(self, op: PTOOp) -> None:
        if op.mnemonic in DESCRIBERS:
            self._bind_all(describe(op, self.env))
        elif is_handshake(op):
            self._lower_handshake(op)
        elif op.family == "storage":
            self._lower_storage(op)
        elif op.family == "launch":
            self._bind_all([(op.results[0], self._launch_number(op))])
        elif op.mnemonic in ("trap", "assert"):
            b = self.env.b
            holds = self.env[op.operands[0]] if op.operands else b.constant(0, i1)
            b.require(holds, "value", stop_message(op))
        elif op.mnemonic != "print":
            self._lower_work(op)
        elif ordinal_of(op) is not None:
            LoggedStep(self, op).give(self.env[op.roles["s"]])

    def _bind_all(self, bindings: Sequence[tuple[Any, Any]]) -> None:
        for value, bound in bindings:
            is_number = isinstance(bound, Value) and bound.type == det.index
            self.env.bind(value, self._typed(bound, value.type) if is_number else bound)

    def _typed(self, number: Value, written: Attribute) -> Value:
        wanted, known = scalar_type(written), number.known
        return (
            number.cast("index_cast", wanted)
            if known is None
            else self.env.b.constant(known, wanted)
        )

    def _launch_number(self, op: PTOOp) -> Value:
        seat = self.seat
        return {
            "get_block_idx": seat.block,
            "get_block_num": seat.blocks,
            "get_subblock_idx": seat.sub_block,
            "get_subblock_num": self.env.number(seat.sub_blocks),
        }[op.mnemonic]

    def _record(self, op: PTOOp, taken: Sequence[Action]) -> bool:
        has_fifos = bool(self.handshakes.fifos)
        kept = taken if self.records_all else self.recorder.between_cores(taken, has_fifos)
        if self.log is None or not kept:
            return False
        self.recorder.write(self.log, self.seat.number, op, kept)
        return True

    def _lower_work(self, op: PTOOp) -> None:
        taken = actions(op, self.env)
        is_recorded = self._record(op, taken)
        for work in (each for each in taken if isinstance(each, Work)):
            if isinstance(op, TileOp):
                run = partial(self._call, op, work, is_recorded)
                if ordinal_of(op) is not None:
                    run = partial(LoggedStep(self, op).around, op, work, run)
            else:
                run = partial(self._access_scalar, op, work.accesses[0].part)
            results = self.perform(work.pipe, run, list(map(scalar_type, op.result_types)))
            for value, result in zip(op.results, results, strict=True):
                self.env.bind(value, result)

    def perform(
        self, pipe: str, work: Callable[[], Sequence[Value]], types: Sequence[Attribute]
    ) -> Sequence[Value]:
        """In program order, whatever the pipe."""
        return work()

    def _call(self, op: TileOp, work: Work, is_recorded: bool) -> list[Value]:
        env = self.env
        parts = {each.role: each.part for each in (*work.accesses, work.indexed) if each}
        operands: dict[str, Any] = {}
        for role, value in zip(op.role_names, op.operands, strict=True):
            bound = env[value]
            if role == "lists":
                role += str(sum(name.startswith(role) for name in operands))
            if not isinstance(bound, View):
                operands[role] = bound
            elif isinstance(part := parts.get(role), GlobalPart):
                operands[role] = GlobalMatrix(env.array(part.argument), bound.element, part)

        def report(log: Value, core: Value, access: Access) -> None:
            self.recorder.write(log, core, op, [Work(work.pipe, (access,))], continues=True)

        record = None
        if self.log and is_recorded and self.recorder.can_race(work.indexed):
            record = report, (self.log, self.seat.number)
        return self.calls.call(op, op.mnemonic, operands, op.outputs, region(op, env), record)

    def _access_scalar(self, op: PTOOp, part: Any) -> list[Value]:
        b, array = self.env.b, self.env.array(part.argument)
        if op.mnemonic == "load":
            return [b.load(b.window(array, part.offset, scalar_type(op.results[0].type), []))]
        value: Value = self.env[op.roles["value"]]
        place = b.window(array, part.offset, value.type, [])
        b.branch(self.calls.with_data, partial(b.store, value, place))
        return []

    def _lower_storage(self, op: PTOOp) -> None:
        """Each scalar of an array or struct takes one of the core's words."""
        env, words = self.env, self.words
        if not op.operands:
            count = _scalars_in(op.results[0].type)
            env.bind(op.results[0], first := env.number(words.reserve(count)))
            with env.b.loop(count) as place:
                words.write(first + place, env.number(0))
            return
        holder = op.operands[0]
        slot = env[holder] + self._place_in(holder.type, op)
        if op.results:
            env.bind(op.results[0], words.read(slot, scalar_type(op.results[0].type)))
        else:
            words.write(slot, env[op.roles["value"]])

    def _place_in(self, holder: Attribute, op: PTOOp) -> Value:
        place = self.env.number(0)
        if isinstance(holder, StructType):
            path: Sequence[int] = op.option("path")
            for step in path:
                assert isinstance(holder, StructType)
                fields: tuple[Attribute, ...] = holder.fields
                place += sum(map(_scalars_in, fields[:step]))
                holder = fields[step]
            return place
        indices = op.group("indices") or op.group("index")
        for index, size in zip(indices, _array_shape(holder), strict=True):
            self.env.require_within(number := self.env.number(index), 0, size - 1, "an index")
            place = place * size + number
        return place

    def _lower_handshake(self, op: PTOOp) -> None:
        env, transfer = self.env, self.handshakes.transfer(op)
        counter = transfer and self.slot_of(transfer.counter, 1)
        count = env.number(0) if counter is None else self.words.read(counter)
        turn = Turn(self.seat.sub_block, count)
        taken = self.handshakes.actions(op, env, turn)
        self._record(op, taken)
        for action in taken:
            if isinstance(action, Await):
                self.wait(action)
            elif isinstance(action, Signal):
                self.words.increment(self._count_slot("signals", action))
            elif isinstance(action, Work) and transfer:
                self.perform(action.pipe, partial(self._move_entry, transfer, turn), ())
        self._bind_all(self.handshakes.describe(op, env, turn))
        if counter is not None:
            self.words.write(counter, count + 1)

    def _count_slot(self, what: str, action: Signal | Await) -> Value:
        return action.id + self.slot_of((what, action.channel), SIGNAL_IDS)

    def wait(self, action: Await) -> None:
        b, words, block = self.env.b, self.words, self.calls.program.block
        needed = words.increment(self._count_slot("waits", action)) - action.slack
        signals, is_global = self._count_slot("signals", action), spans_blocks(action.peers)
        places = block.places(action.peers)
        with b.loop(self.seat.blocks if is_global else 1) as other, b.loop(len(places)) as place:
            first = other * block.size if is_global else self.seat.first_peer
            b.wait_until(words.buffer, words.place(signals, first + place + places.start), needed)

    def _move_entry(self, transfer: Transfer, turn: Turn) -> list[Value]:
        tile, fifo = transfer.descriptor(self.env, turn), transfer.fifo
        assert isinstance(tile, Tile)
        size = transfer.element_bytes
        layout = Layout(fifo.rows, fifo.row_bytes // size, size)
        corner = layout.offset(*transfer.corner(self.env, turn, tile.rows, tile.cols)) * size
        slot = (
            transfer.slot(turn) * (fifo.rows * fifo.row_bytes) + self.calls.chip_map.staging[fifo]
        )
        staged = tile._replace(
            memory="fifo", element=transfer.element, layout=layout, address=slot + corner
        )
        operands: dict[str, Any] = {"a": staged, "d": tile}
        if transfer.kind == "push":
            operands = {"a": tile, "d": staged, "relu": transfer.relu}
            if transfer.factor:
                factor = self.env[transfer.factor]
                operands["fp" if isinstance(factor, Tile) else "quant"] = factor
        return self.calls.call(transfer.op, "transfer", operands, ("d",), (tile.rows, tile.cols))


def _array_shape(holder: Attribute) -> tuple[int, ...]:
    return holder.shape if isinstance(holder, LocalArrayType | EventArrayType) else ()


def _scalars_in(holder: Attribute) -> int:
    if isinstance(holder, StructType):
        return sum(map(_scalars_in, holder.fields))
    return math.prod(_array_shape(holder))
