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

_LAUNCH_TYPES = (det.index, det.index, det.index, MemRefType(i64, [DYNAMIC_INDEX]), i1)


class Checks(NamedTuple):
    """What a kernel records for its launcher."""

    flagged: Collection[FuncOp]
    """The cores whose every action counts. Of the others, only what other cores can notice."""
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
        return MemRefType(scalar_type(written.element), [DYNAMIC_INDEX])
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
    ) -> None:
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
            given = _Launch(*b.wrap(body.args[len(types) :]))
            launch = given if self._checks else given._replace(log=None, with_data=launch.with_data)
        if self.handshakes.spans_blocks:
            self._run_group(launch, launch.first, launch.end - launch.first)
        else:
            with b.loop(launch.end - launch.first) as block:
                self._run_group(launch, launch.first + block, b.index(1))
        return entry

    def _run_group(self, launch: _Launch, first_block: Value, blocks: Value) -> None:
        """Blocks that run together, each with zeroed memories."""
        b, block = self._b, self._program.block
        cores = blocks * block.size
        chips, words = Growing(b, i8, blocks), Growing(b, i64, cores)

        def run(task: Value) -> None:
            is_one_block = blocks.known == 1
            own = b.index(0) if is_one_block else task // block.size
            place = task if is_one_block else task % block.size
            chip = (
                chips.buffer
                if is_one_block
                else b.window(chips.buffer, own * chips.size, i8, [chips.size])
            )
            seat = Seat(
                first_block + own,
                launch.blocks,
                b.index(0),
                1,
                first_block * block.size + task,
                own * block.size,
            )
            vector_seat = seat._replace(
                sub_block=place - block.cubes if block.vectors > 1 else b.index(0),
                sub_blocks=block.vectors,
            )
            run_core = partial(self._run_core, launch, chip, CoreWords(words, cores, task))
            cube = partial(run_core, self._program.cube, seat)
            vector = partial(run_core, self._program.vector, vector_seat)
            is_cube = place.eq(0) if block.cubes and block.vectors else b.constant(block.cubes, i1)
            b.branch(is_cube, cube, vector)

        with b.tasks(cores) if has_waits(self._program) else b.loop(cores) as task:
            run(task)
        chips.reserve(self._chip_map.size)
        chips.finish()
        words.finish()

    def _run_core(
        self, launch: _Launch, chip: Value, words: CoreWords, function: FuncOp | None, seat: Seat
    ) -> None:
        assert function is not None
        b, program = self._b, self._program
        env = Values(b, program, function, self._arrays, words)
        for number, (value, given) in enumerate(zip(function.args, self._arguments, strict=True)):
            env.bind(
                value, Pointer(b.index(number), b.index(0)) if number in self._arrays else given
            )

        def slot_of(purpose: object, count: int) -> int:
            if purpose not in self._slots:
                self._slots[purpose] = words.reserve(count)
            return self._slots[purpose]

        calls = TileCalls(
            program,
            self._machine,
            self._outliner,
            self._chip_map,
            chip,
            seat.sub_block,
            launch.with_data,
        )
        records_all = self._checks is not None and function in self._checks.flagged
        core = Core(
            env,
            seat,
            words,
            calls,
            self.handshakes,
            slot_of,
            launch.log,
            self.recorder,
            records_all,
        )
        ControlFlow(env, core.lower).lower_block(function.body.block)
        if launch.log:
            self.recorder.write_end(launch.log, seat.number)


def _bytes_of(array: Value) -> Value:
    b = array.builder
    return b.window(array, 0, i8, [b.dim(array, 0) * det.element_bytes(array.type)])
