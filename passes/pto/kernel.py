"""A whole kernel as `det` functions: its blocks, and the cores that take turns in each."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i1, i8, i64
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Region

from ...dialects import det
from ...dialects.pto import PointerType
from ...dialects.pto.descriptors import Pointer
from ...dialects.pto.handshakes import Handshakes
from ...dialects.pto.program import Program, pto_ops
from ...dialects.pto_machine.targets import PIPES
from ...dialects.source.names import set_argument_name
from ..builder import Builder
from ..machine import Machine
from ..value import Value
from .control import ControlFlow
from .core import Core, Seat
from .environment import Values, scalar_type
from .outlining import Outliner
from .recording import Recorder
from .storage import ChipMap, CoreWords, Growing
from .tile_calls import TileCalls
from .turns import CoreInTurns

_LAUNCH_TYPES = (det.index, det.index, det.index, MemRefType(i64, [DYNAMIC_INDEX]), i1)


class Checks(NamedTuple):
    """What a kernel records for its launcher."""

    has_flags: bool
    """Whether every action counts, or only what other cores can notice."""
    watched: Collection[int] | None
    """The arguments in which cores can race; `None` stands for all."""


class _Launch(NamedTuple):
    first: Value
    end: Value
    blocks: Value
    log: Value | None
    with_data: Value


def has_waits(program: Program) -> bool:
    ops = (op for function in program.functions for op in pto_ops(function))
    return any(op.family in ("fifo", "cross_core") for op in ops)


def _parameter_type(written: Attribute) -> Attribute:
    if isinstance(written, PointerType):
        return Builder.buffer_type(scalar_type(written.element), [DYNAMIC_INDEX])
    return scalar_type(written)


class KernelLowering:
    """With `blocks`, the entry takes just the kernel's arguments and runs that many blocks.
    Without, it follows the contract in `pto_machine/record.py`."""

    def __init__(
        self,
        program: Program,
        machine: Machine,
        blocks: int | None = None,
        checks: Checks | None = None,
        *,
        in_turns: bool = False,
    ) -> None:
        self._in_turns = in_turns
        self._program, self._machine, self._checks = program, machine, checks
        self.handshakes, self._outliner = Handshakes(program), Outliner(program.name)
        self._chip_map = ChipMap(program, self.handshakes.fifos)
        self._slots: dict[object, int] = {}
        self.recorder = Recorder(self._outliner, checks and checks.watched)
        self.functions = [self._entry(blocks), *self._outliner.functions]

    def _entry(self, blocks: int | None) -> FuncOp:
        program = self._program
        types = [_parameter_type(each) for each in program.parameters.values()]
        body = Block([end := ReturnOp()], arg_types=[*types, *(() if blocks else _LAUNCH_TYPES)])
        for name, argument in zip(program.parameters, body.args, strict=False):
            set_argument_name(argument, name)
        entry = FuncOp(program.name, (body.arg_types, []), Region(body))
        entry.location = end.location = program.functions[0].location
        self._b = b = Builder(end)
        self._arguments = b.wrap(body.args[: len(types)])
        self._arrays = {
            number: _bytes_of(each)
            for number, each in enumerate(self._arguments)
            if isinstance(each.type, MemRefType)
        }
        launch = _Launch(
            b.index(0), b.index(blocks or 0), b.index(blocks or 0), None, b.constant(1, i1)
        )
        if not blocks:
            launch = _Launch(*b.wrap(body.args[len(types) :]))
        if self.handshakes.spans_blocks:
            self._run_group(launch, launch.first, launch.end - launch.first)
        else:
            with b.loop(launch.end - launch.first) as block:
                self._run_group(launch, launch.first + block, b.index(1))
        return entry

    def _run_group(self, launch: _Launch, first_block: Value, blocks: Value) -> None:
        """Blocks that run together, each with zeroed memories."""
        b, block = self._b, self._program.block
        pipes = len(PIPES) if self._in_turns else 1
        tasks = blocks * (block.size * pipes)
        chips, words = Growing(b, i8, blocks), Growing(b, i64, tasks)
        waits = self._in_turns or has_waits(self._program)
        with b.tasks(tasks) if waits else b.loop(tasks) as task:
            core, chip = task // pipes, chips.buffer
            own, place = b.index(0), core
            if blocks.known != 1:
                own, place = core // block.size, core % block.size
                chip = b.window(chip, own * chips.size, i8, [chips.size])
            number = first_block * block.size + core
            seat = Seat(first_block + own, launch.blocks, b.index(0), 1, number, own * block.size)
            sub_block = place - block.cubes if block.vectors > 1 else b.index(0)
            vector_seat = seat._replace(sub_block=sub_block, sub_blocks=block.vectors)
            run = partial(self._run_core, launch, chip, CoreWords(words, tasks, task), task)
            cube = partial(run, self._program.cube, seat)
            vector = partial(run, self._program.vector, vector_seat)
            is_cube = place.eq(0) if block.cubes and block.vectors else b.constant(block.cubes, i1)
            b.branch(is_cube, cube, vector)
        chips.reserve(self._chip_map.size)
        chips.finish()
        words.finish()

    def _run_core(
        self,
        launch: _Launch,
        chip: Value,
        words: CoreWords,
        task: Value,
        function: FuncOp | None,
        seat: Seat,
    ) -> None:
        assert function is not None
        b, program, checks = self._b, self._program, self._checks
        env = Values(b, program, function, self._arrays, words)
        for number, (value, given) in enumerate(zip(function.args, self._arguments, strict=True)):
            is_array = number in self._arrays
            env.bind(value, Pointer(b.index(number), b.index(0)) if is_array else given)

        def slot_of(purpose: object, count: int) -> int:
            if purpose not in self._slots:
                self._slots[purpose] = words.reserve(count)
            return self._slots[purpose]

        with_data = launch.with_data if checks else b.constant(1, i1)
        shared = program, self._machine, self._outliner, self._chip_map
        calls = TileCalls(*shared, chip, seat.sub_block, with_data)
        log, records_all = launch.log if checks else None, bool(checks and checks.has_flags)
        parts = env, seat, words, calls, self.handshakes, slot_of, log, self.recorder, records_all
        core = Core(*parts)
        if self._in_turns:
            assert launch.log is not None
            core = CoreInTurns(*parts, launch.log, task % len(PIPES))
        ControlFlow(env, core.lower).lower_block(function.body.block)
        if log:
            self.recorder.write_end(log, seat.number)


def _bytes_of(array: Value) -> Value:
    b = array.builder
    return b.window(array, 0, i8, [b.dim(array, 0) * det.element_bytes(array.type)])
