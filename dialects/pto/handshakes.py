"""The ops that cooperate with other cores, as the machine's actions.

Where pto-isa's device code puts a signal or a wait on a certain pipe, so does this.
"""

from xdsl.ir import SSAValue

from ..pto_machine.actions import (
    SIGNAL_IDS,
    Access,
    Action,
    Await,
    Barrier,
    Peers,
    Signal,
    TilePart,
    Work,
)
from ..pto_machine.layouts import Layout, Number
from ..pto_machine.targets import PIPES
from . import PTOOp, TileType, ViewType, element_bytes, element_name
from .descriptors import Descriptor, Environment, Pointer, Tile, View
from .effects import part_of
from .fifo_ends import find_transfers, ops_of, require, reserved_address
from .fifos import Transfer, Turn
from .program import Program, fixed_event_id

_IDS_PER_CORE = SIGNAL_IDS // 2
_ALL_BLOCKS, _BOTH_VECTORS, _WHOLE_BLOCK, _ONE_TO_ONE = range(4)
"""The values of `ffts_mode`, and one more for the `intra_block` ops."""
_SEMAPHORES = (
    "a semaphore among the blocks",
    "a semaphore between the vector cores",
    "a semaphore between the cube and the vector cores",
    "a semaphore between the cube and one vector core",
)
_GATHERED: dict[str, Peers] = {"aiv_only": "all vectors", "aic_only": "all cubes", "mix": "all"}


def is_handshake(op: PTOOp) -> bool:
    return op.family in ("fifo", "cross_core", "memory_order") or op.mnemonic == "declare_global"


class Handshakes:
    """Resolves each op for which `is_handshake` holds, or raises a `ProgramError`.

    At such an op, a core takes `actions`, moves the data of any `transfer` after the `Await`
    among them, binds the values that `describe` gives, and then counts the transfer.
    """

    def __init__(self, program: Program) -> None:
        self._is_a5 = program.target.name == "a5"
        self._transfers = find_transfers(program)
        self.fifos = sorted({transfer.fifo for transfer in self._transfers.values()})
        self.counters = sorted({transfer.counter for transfer in self._transfers.values()})
        cube, vector = (
            [op for op in ops_of(function) if is_handshake(op)]
            for function in (program.cube, program.vector)
        )
        self._on_cube = set(cube)
        self._addresses = {
            op: reserved_address(program, op)
            for op in cube + vector
            if op.mnemonic in ("reserve_buffer", "import_reserved_buffer")
        }
        self._modes = self._find_modes(cube, vector)
        gathers = any(op.mnemonic == "syncall" for op in cube + vector)
        self.spans_blocks = gathers or _ALL_BLOCKS in self._modes.values()

    def transfer(self, op: PTOOp) -> Transfer | None:
        return self._transfers.get(op)

    def describe(
        self, op: PTOOp, env: Environment, turn: Turn
    ) -> list[tuple[SSAValue, Descriptor | Number]]:
        """Each value that the op defines or binds. A pipe's handle has no value."""
        if op in self._addresses:
            return [(op.results[0], env.number(self._addresses[op]))]
        if op.mnemonic == "declare_global":
            return [(op.results[0], _empty_view(env, op.results[0]))]
        transfer = self.transfer(op)
        if transfer and transfer.entry and transfer.kind in ("pop", "alloc"):
            return [(transfer.entry, transfer.descriptor(env, turn))]
        return []

    def actions(self, op: PTOOp, env: Environment, turn: Turn) -> list[Action]:
        if transfer := self.transfer(op):
            return self._fifo_actions(transfer, env, turn)
        if op in self._modes:
            return self._semaphore_actions(op, env, turn)
        if op.mnemonic == "syncall":
            peers = _GATHERED[op.option("core_type")]
            if peers == ("all vectors" if op in self._on_cube else "all cubes"):
                return []
            channel, id = f"the {op.option('core_type')} syncall", env.number(0)
            return [Barrier("ALL"), Signal("S", channel, id), Await("S", channel, id, peers)]
        return [Barrier("ALL")] if op.mnemonic == "fence.barrier_all" else []

    def _waiting(self, pipe: str) -> str:
        """On a2a3, a wait for another core stalls this one whole."""
        return pipe if self._is_a5 else "S"

    def _fifo_actions(self, transfer: Transfer, env: Environment, turn: Turn) -> list[Action]:
        fifo, kind, id = transfer.fifo, transfer.kind, env.number(0)
        entries, free_slots = f"the entries of {fifo}", f"the free slots of {fifo}"
        vectors = "vector 0" if self._is_a5 and not fifo.is_split else "vectors"
        peers: Peers = "cube" if transfer.on_vector else vectors
        if kind == "free":
            return [self._free(transfer, env, turn, free_slots)]
        if kind == "pop":
            arrival = Await("S", entries, id, peers)
            if not transfer.moves_tile:
                return [arrival]
            written = Access("write", _valid_part(env, transfer.descriptor(env, turn)), "entry")
            return [arrival, Work("S" if self._is_a5 else "MTE2", (written,))]
        pipe = "MTE3" if transfer.on_vector else "FIX"
        room = Await(self._waiting(pipe), free_slots, id, peers, fifo.depth)
        if not transfer.moves_tile:
            return [room if kind == "alloc" else Signal(pipe, entries, id)]
        reads = [Access("read", _valid_part(env, transfer.descriptor(env, turn)), "entry")]
        if transfer.factor and isinstance(transfer.factor.type, TileType):
            reads.append(Access("read", _valid_part(env, env[transfer.factor]), "fp"))
        return [room, Work(pipe, tuple(reads)), Signal(pipe, entries, id)]

    def _free(self, transfer: Transfer, env: Environment, turn: Turn, channel: str) -> Signal:
        """The slot goes back once the pipe that usually reads it is done."""
        fifo, zero = transfer.fifo, env.number(0)
        if transfer.slots:
            return Signal("MTE2", channel, zero)
        pipe, memory = ("V", "vec") if fifo.to_vectors else ("MTE1", "mat")
        if fifo.ring_depth < fifo.depth:
            # A later entry may lie there already.
            return Signal(pipe, channel, zero)
        layout, address = Layout(1, fifo.slot_size, 1), transfer.ring_address(turn)
        shape = env.number(1), env.number(fifo.slot_size)
        return Signal(pipe, channel, zero, TilePart(memory, layout, address, zero, zero, *shape))

    def _find_modes(self, cube: list[PTOOp], vector: list[PTOOp]) -> dict[PTOOp, int]:
        ops = [op for op in cube + vector if op.family == "cross_core" and op.mnemonic != "syncall"]
        # Older files spell a5's one-to-one signals as `sync.set` and `sync.wait`.
        has_high_ids = self._is_a5 and any((fixed_event_id(op) or 0) >= _IDS_PER_CORE for op in ops)
        modes: dict[PTOOp, int] = {}
        for op in ops:
            pipe, mode = op.option("pipe"), op.option("ffts_mode")
            require(pipe in (*PIPES, "ALL"), op, f"a pipe among {', '.join(PIPES)}", pipe)
            if op.mnemonic == "sync.wait" and "ffts_mode" not in op.attributes:
                mode = self._mode_of_sets(op, ops)
            if mode is None or (mode == _WHOLE_BLOCK and has_high_ids):
                mode = _ONE_TO_ONE
                is_known = "wait" not in op.mnemonic or fixed_event_id(op) is not None
                require(is_known or op not in self._on_cube, op, "a constant id", "a computed one")
            modes[op] = mode
        return modes

    def _mode_of_sets(self, wait: PTOOp, ops: list[PTOOp]) -> int:
        """The device's wait has no mode. It takes whichever signals reach its id."""
        sets = [
            op
            for op in ops
            if op.mnemonic == "sync.set" and fixed_event_id(op) == fixed_event_id(wait)
        ]
        reaching = (
            op.option("ffts_mode")
            for op in sets
            if ((op in self._on_cube) == (wait in self._on_cube))
            != (op.option("ffts_mode") == _WHOLE_BLOCK)
        )
        return max(reaching, default=_WHOLE_BLOCK)

    def _semaphore_actions(self, op: PTOOp, env: Environment, turn: Turn) -> list[Action]:
        mode, on_cube, pipe = self._modes[op], op in self._on_cube, op.option("pipe")
        id = env.number(op.roles.get("event_id") or op.option("event_id"))
        count = SIGNAL_IDS if mode == _ONE_TO_ONE and on_cube else _IDS_PER_CORE
        env.require_within(id, 0, count - 1, "a semaphore's id")
        if mode == _ONE_TO_ONE and not on_cube:
            id += turn.sub_block * _IDS_PER_CORE
        if "wait" not in op.mnemonic:
            signal = Signal("S" if pipe == "ALL" else pipe, _SEMAPHORES[mode], id)
            return [Barrier("ALL"), signal] if pipe == "ALL" else [signal]
        one_vector = "vector 0" if (fixed_event_id(op) or 0) < _IDS_PER_CORE else "vector 1"
        peers: tuple[Peers, ...] = (
            ("all cubes", "vectors", "vectors", one_vector)
            if on_cube
            else ("all vectors", "vectors", "cube", "cube")
        )
        pipe = "S" if pipe == "ALL" else self._waiting(pipe)
        return [Await(pipe, _SEMAPHORES[mode], id, peers[mode])]


def _valid_part(env: Environment, tile: Tile | View) -> TilePart:
    assert isinstance(tile, Tile)
    return part_of(env, tile, (tile.rows, tile.cols))


def _empty_view(env: Environment, value: SSAValue) -> View:
    view, zero = value.type, env.number(0)
    assert isinstance(view, ViewType)
    element, zeros = view.element, (zero,) * len(view.shape)
    return View(
        element_name(element), element_bytes(element), "nd", Pointer(zero, zero), zeros, zeros
    )
