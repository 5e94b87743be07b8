"""The entries of a block's FIFOs, on their way from one core to another."""

from collections.abc import Sequence
from functools import partial

from ...dialects.pto.descriptors import Environment, Tile
from ...dialects.pto.fifos import Fifo, Transfer, Turn
from ...dialects.pto_machine.layouts import Layout
from .machine import Perform
from .memories import Memories
from .tiles import leave_acc


class Staging:
    def __init__(self, fifos: Sequence[Fifo]) -> None:
        sizes = {str(fifo): fifo.depth * fifo.rows * fifo.row_bytes for fifo in fifos}
        self._slots = Memories(sizes, ())

    def move(self, transfer: Transfer, env: Environment, turn: Turn, own: Memories) -> Perform:
        """The copy that a push or pop of a tile makes, with its operands as they are now."""
        tile, fifo, size = transfer.descriptor(env, turn), transfer.fifo, transfer.element_bytes
        assert isinstance(tile, Tile)
        layout = Layout(fifo.rows, fifo.row_bytes // size, size)
        corner = layout.offset(*transfer.corner(env, turn, tile.rows, tile.cols))
        address = transfer.slot(turn) * fifo.rows * fifo.row_bytes + corner * size
        staged = tile._replace(
            memory=str(fifo), element=transfer.element, layout=layout, address=address
        )
        if transfer.kind == "pop":
            return partial(self._pop, staged, tile, own)
        factor = env[transfer.factor] if transfer.factor else None
        return partial(self._push, tile, staged, own, factor, transfer.relu)

    def _push(self, tile: Tile, staged: Tile, own: Memories, factor: object, relu: bool) -> None:
        data = own.read(tile, tile.rows, tile.cols)
        if tile.memory == "acc":
            data = leave_acc(own, data, tile.element, staged.element, factor, relu)
        self._slots.write(staged, data)

    def _pop(self, staged: Tile, tile: Tile, own: Memories) -> None:
        own.write(tile, self._slots.read(staged, tile.rows, tile.cols))
