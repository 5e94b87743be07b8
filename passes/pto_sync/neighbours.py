"""The ops that deal with other cores and devices, as far as they concern this core's own pipes."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.ir import Operation

from ...dialects.diagnostics import MAX_BUFFER_BYTES
from ...dialects.pto import PTOOp, TileType, ViewType
from ...dialects.pto.descriptors import Tile, View
from ...dialects.pto.effects import part_of
from ...dialects.pto.fifos import Fifo, Transfer, Turn
from ...dialects.pto.handshakes import Handshakes, is_handshake
from ...dialects.pto.program import Program, pto_ops
from ...dialects.pto.regions import matrix_of
from ...dialects.pto_machine.actions import (
    Access,
    Action,
    Barrier,
    GetToken,
    Mode,
    ReleaseToken,
    Signal,
    TilePart,
    Work,
)
from ...dialects.pto_machine.targets import BUFFER_TOKENS
from .environment import SymbolicEnvironment
from .symbols import signed_range

FREED = "freed slot"
"""The role in which `tfree` writes its slot, after all earlier work of its own pipe."""

_TRANSFER_TOKEN = BUFFER_TOKENS + 1


class Neighbours:
    """Follows the ops for which `is_handshake` holds, in a function or in its `Program`'s copy.

    A slot comes round again only after this core has freed it, so each entry counts as new bytes.
    """

    def __init__(self, program: Program, kind: str, ops: Iterable[Operation]) -> None:
        function = program.cube if kind == "cube" else program.vector
        own = (op for op in ops if isinstance(op, PTOOp) and is_handshake(op))
        copies = filter(is_handshake, pto_ops(function)) if function else ()
        self._copies = dict(zip(own, copies, strict=True))
        self._handshakes = Handshakes(program)
        self._sub_block_limit = int(kind == "vector")

    def actions(self, op: PTOOp, env: SymbolicEnvironment) -> list[Action]:
        """It also binds the values that the op defines."""
        copy = self._copies[op]
        for theirs, ours in zip(copy.operands, op.operands, strict=True):
            env.values[theirs] = env.values[ours]
        transfer = self._handshakes.transfer(copy)
        sub_block = env.fresh("unknown", (0, self._sub_block_limit))
        turn = Turn(sub_block, env.fresh("unknown", (0, signed_range(64)[1])))
        actions = self._handshakes.actions(copy, env, turn)
        names = dict(zip((*copy.operands, *copy.results), (*op.operands, *op.results), strict=True))
        env.values.update(dict.fromkeys(op.results))
        for value, found in self._handshakes.describe(copy, env, turn):
            if transfer:
                assert isinstance(found, Tile | View)
                found = self._as_new(found, transfer, env)
                actions = [_written_to(action, found) for action in actions]
            env.values[names[value]] = found
        if transfer and transfer.kind == "free":
            return list(self._free(transfer.fifo, actions, env))
        return actions

    def _as_new(self, entry: Tile | View, transfer: Transfer, env: SymbolicEnvironment) -> object:
        fifo = transfer.fifo
        if isinstance(entry, View):
            slot = env.fresh("entry", (0, MAX_BUFFER_BYTES))
            return entry._replace(pointer=entry.pointer._replace(offset=slot))
        if fifo.ring_depth < fifo.depth:
            return entry
        last = fifo.ring + (fifo.depth - 1) * fifo.slot_size
        address = env.fresh("entry", (fifo.ring, last))
        queue = env.queues.get(fifo, ())
        env.queues = {**env.queues, fifo: None if queue is None else (*queue, address)}
        return entry._replace(address=address)

    def _free(
        self, fifo: Fifo, actions: Sequence[Action], env: SymbolicEnvironment
    ) -> Iterator[Action]:
        for action in actions:
            if isinstance(action, Signal) and (slot := action.frees):
                queue = env.queues.get(fifo, ())
                env.queues = {**env.queues, fifo: queue[1:] if queue else None}
                slot = slot._replace(address=queue[0]) if queue else slot
                yield Work(action.pipe, (Access("write", slot, FREED),))
            yield action


def _written_to(action: Action, entry: object) -> Action:
    if not (isinstance(action, Work) and isinstance(entry, Tile)):
        return action
    (access,) = action.accesses
    assert isinstance(access.part, TilePart)
    part = access.part._replace(address=entry.address)
    return action._replace(accesses=(access._replace(part=part),))


def transfer_actions(op: PTOOp, env: SymbolicEnvironment) -> list[Action]:
    """A `comm` op loads into its staging tiles on MTE2, and then stores them on MTE3."""

    def accesses(mode: Mode, kind: type, roles: Sequence[str]) -> Iterator[Access]:
        for role, value in zip(op.role_names, op.operands, strict=True):
            if role in roles and isinstance(value.type, kind):
                found = env[value]
                is_tile = isinstance(found, Tile)
                part = part_of(env, found, found.shape) if is_tile else matrix_of(env, found)
                yield Access(mode, part, role)

    if "signal" in op.roles:
        notifies = op.mnemonic == "comm.tnotify"
        work = Work("S", tuple(accesses("write" if notifies else "read", ViewType, ["signal"])))
        return [Barrier("ALL"), work] if notifies else [work]
    staging = "ping", "pong", "acc"
    sources, results = (["a", "group"], ["d"]) if "d" in op.roles else (["a"], ["group"])
    loaded = (*accesses("read", ViewType, sources), *accesses("write", TileType, staging))
    stored = (*accesses("read", TileType, staging), *accesses("write", ViewType, results))
    handover = ReleaseToken("MTE2", _TRANSFER_TOKEN, 0), GetToken("MTE3", _TRANSFER_TOKEN, 0)
    return [Work("MTE2", loaded), *handover, Work("MTE3", stored)] if loaded else []
