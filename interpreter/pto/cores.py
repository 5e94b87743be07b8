"""A core's scalar unit: it runs a function's ops in order, and issues steps to the machine."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from xdsl.dialects import arith as upstream
from xdsl.dialects.builtin import IndexType, ModuleOp, UnrealizedConversionCastOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects.diagnostics import Fault
from ...dialects.locations import position_of
from ...dialects.pto import OPS, EventArrayType, LocalArrayType, PTOOp, TileOp, element_name
from ...dialects.pto.descriptors import DESCRIBERS, describe, element_at
from ...dialects.pto.effects import WITHOUT_EFFECT, actions, stop_message
from ...dialects.pto.fifos import Turn
from ...dialects.pto.handshakes import Handshakes, is_handshake
from ...dialects.pto.program import Program
from ...dialects.pto.steps import ordinal_of
from ...dialects.pto_machine.actions import Access
from ...dialects.values import DTYPES
from .. import arith, constants
from ..engine import Binder, Engine, Kernel
from .elements import dtype_of
from .environment import Values
from .machine import Argument, Site, Step
from .memories import Memories
from .staging import Staging
from .step_log import LoggedStep
from .tiles import Operands, execute

_Issuing = Generator[Step, None, Any]


@dataclass
class Seat:
    """What sets one core apart from the others that run its function."""

    block: int
    blocks: int
    sub_block: int
    sub_blocks: int
    memories: Memories
    staging: Staging
    log: Any
    """Its share of the log of steps, if the kernel has one."""
    transfers: Counter[int] = field(default_factory=Counter[int])


class Cores:
    """All the cores that run one function."""

    def __init__(
        self,
        program: Program,
        function: FuncOp,
        handshakes: Handshakes,
        arguments: Sequence[Argument],
        cancelled: Event,
    ) -> None:
        binders: dict[str, Binder] = {op.name: self._bind for op in OPS.values()}
        binders[upstream.SelectOp.name] = _bind_select
        binders[UnrealizedConversionCastOp.name] = lambda _: _keep_bits
        self._engine = Engine(
            ModuleOp([]), arith.BINDERS | constants.BINDERS | binders, (), cancelled
        )
        self._env = Values(program, self._engine, arguments)
        self._body, self._handshakes = function.body, handshakes
        self._engine.plan(self._body)

    def steps(self, seat: Seat, arguments: Sequence[Any]) -> Iterator[Step]:
        run = self._engine.start(self._body, tuple(arguments))
        while True:
            self._seat = seat
            if (step := next(run, None)) is None:
                return
            yield step

    def _bind(self, op: PTOOp) -> Kernel:
        site = Site(op.mnemonic, position_of(op))
        if op.mnemonic in DESCRIBERS:
            return lambda *_: self._results(op, describe(op, self._env))
        if is_handshake(op):
            return _issuing(self._handshake, op, site)
        if isinstance(op, TileOp):
            return _issuing(self._tile_op, op, site)
        if op.mnemonic in ("load", "store"):
            return _issuing(self._scalar_access, op, site)
        if op.family == "launch":
            attribute = _LAUNCH_NUMBERS[op.mnemonic]
            return lambda: np.int64(getattr(self._seat, attribute))
        if op.family == "storage":
            return lambda *_: self._storage(op)
        if op.mnemonic == "print" and (ordinal := ordinal_of(op)) is not None:
            return partial(self._log_scalar, ordinal)
        if op.family == "debug":
            return lambda *operands: _debug(op, operands)
        return _issuing(self._synchronize, op, site)

    def _results(self, op: PTOOp, bindings: Sequence[tuple[SSAValue, Any]]) -> Any:
        """Binds each value, and gives the op's results as the engine wants them."""
        for value, bound in bindings:
            held = _held_as(value.type).type(bound) if isinstance(bound, int) else bound
            self._engine.rebind(value, held)
        return _as_results(op, [self._env[result] for result in op.results])

    def _log_scalar(self, ordinal: int, scalar: Any) -> tuple[()]:
        LoggedStep(self._seat.log, ordinal).give(scalar)
        return ()

    def _synchronize(self, op: PTOOp, site: Site) -> _Issuing:
        yield Step(site, actions(op, self._env))
        return ()

    def _tile_op(self, op: TileOp, site: Site) -> _Issuing:
        operands, memories = Operands.of(op, self._env), self._seat.memories
        results: list[Any] = []

        def perform() -> Sequence[Access]:
            outcome = execute(op, operands, memories)
            results.extend(outcome.results)
            return outcome.accesses

        work = perform
        if (ordinal := ordinal_of(op)) is not None and op.mnemonic not in WITHOUT_EFFECT:
            work = partial(LoggedStep(self._seat.log, ordinal).around, op, operands, memories, work)
        yield Step(site, operands.actions, work)
        # Only the scalar unit's ops have results, and it has run them by now.
        return _as_results(op, results)

    def _scalar_access(self, op: PTOOp, site: Site) -> _Issuing:
        env, memories, roles = self._env, self._seat.memories, op.roles
        pointer = element_at(env, roles["ptr"], roles["offset"])
        yield Step(site, actions(op, env))
        if op.results:
            return memories.read_scalar(pointer, _held_as(op.results[0].type))
        memories.write_scalar(pointer, env[roles["value"]])
        return ()

    def _handshake(self, op: PTOOp, site: Site) -> _Issuing:
        env, seat, transfer = self._env, self._seat, self._handshakes.transfer(op)
        turn = Turn(seat.sub_block, seat.transfers[transfer.counter] if transfer else 0)
        taken, move = self._handshakes.actions(op, env, turn), None
        if transfer:
            seat.transfers[transfer.counter] += 1
            if transfer.moves_tile:
                move = seat.staging.move(transfer, env, turn, seat.memories)
        yield Step(site, taken, move)
        return self._results(op, self._handshakes.describe(op, env, turn))

    def _storage(self, op: PTOOp) -> Any:
        """An array or a struct is a dictionary, in which what was never set counts as zero."""
        if not op.operands:
            return {}
        env, holder = self._env, op.operands[0]
        place = op.option("path") or tuple(
            map(env.number, op.group("indices") or op.group("index"))
        )
        if isinstance(array := holder.type, LocalArrayType | EventArrayType):
            for index, size in zip(place, array.shape, strict=True):
                env.require_within(index, 0, size - 1, "an index")
        if op.results:
            return env[holder].get(place, _held_as(op.results[0].type).type(0))
        env[holder][place] = env[op.roles["value"]]
        return ()


_LAUNCH_NUMBERS = {
    "get_block_idx": "block",
    "get_block_num": "blocks",
    "get_subblock_idx": "sub_block",
    "get_subblock_num": "sub_blocks",
}


def _issuing(run: Callable[[Any, Site], _Issuing], op: PTOOp, site: Site) -> Kernel:
    def kernel(*_: Any) -> _Issuing:
        return (yield from run(op, site))

    return kernel


def _as_results(op: Operation, results: Sequence[Any]) -> Any:
    return results[0] if len(op.results) == 1 else tuple(results)


def _held_as(scalar: Attribute) -> np.dtype[Any]:
    """Integers are held as signed, whatever their type says."""
    name = "index" if isinstance(scalar, IndexType) else element_name(scalar).removeprefix("u")
    return DTYPES[name] if name in DTYPES else dtype_of(name)


def _bind_select(op: upstream.SelectOp) -> Kernel:
    def choose(condition: np.bool_, first: Any, second: Any) -> Any:
        return first if condition else second

    is_descriptor = op.result.type.name.startswith("pto.")
    return choose if is_descriptor else arith.BINDERS[op.name](op)


def _keep_bits(integer: Any) -> Any:
    return integer


def _debug(op: PTOOp, operands: Sequence[Any]) -> tuple[()]:
    if op.mnemonic == "trap" or (op.mnemonic == "assert" and not operands[0]):
        raise Fault("value", stop_message(op))
    return ()
