"""How long each op holds its pipe, in modelled cycles: a start-up, plus its work at a fixed rate.

The model ranks schedules; it does not predict a device. Figures marked "published" are rounded
from the a2a3 cost model in Huawei's pto-isa (`include/pto/costmodel`), with bandwidths turned
into bytes a cycle at its 1.85 GHz. The rest are guesses, and so is their use for a5.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .actions import TilePart, Work
from .layouts import Number
from .targets import Target

ISSUE_CYCLES = 1
"""What the scalar unit spends on each op that it issues. Its own arithmetic is free."""
SYNC_CYCLES = 2
"""What a flag, barrier, token, signal or wait then takes on its pipe."""
SIGNAL_CYCLES = 50
"""How much later another core sees a signal."""

_VECTOR_BYTES = 256
_CUBE_SIDE = 16
_CUBE_DEPTH_BYTES = 32
_CUBE_START = 6
_SCALAR_START = 4
_SCALAR_CYCLES_PER_ELEMENT = 2
_VECTOR_STARTS = {"a2a3": 24, "a5": 12}
"""a2a3's is published. PTOAS's manual gives a5's vector instructions about half that latency."""


class _Route(NamedTuple):
    start: int
    bytes_per_cycle: int


_ROUTES = {
    ("MTE2", "vec"): _Route(100, 58),
    ("MTE2", "mat"): _Route(100, 78),
    ("MTE3", "gm"): _Route(100, 109),
    ("FIX", "gm"): _Route(100, 40),
    ("FIX", "mat"): _Route(20, 74),
    ("MTE1", "left"): _Route(20, 256),
    ("MTE1", "right"): _Route(20, 128),
    ("MTE1", "bias"): _Route(20, 18),
}
"""By pipe and destination. The rates are published, and the start-ups are guesses."""
_OTHER_ROUTE = _Route(20, 64)

_CYCLES_PER_VECTOR = {
    mnemonic: cycles
    for cycles, mnemonics in (
        # Published, for the instruction that the op mostly consists of:
        (1, "tadds tsubs tmuls tmaxs tmins tabs tneg trelu tlrelu texpands tmov"),
        (4, "tdiv tdivs trecip trowexpanddiv tcolexpanddiv"),
        (7, "trowsum trowmax trowmin"),
        # Guesses, for ops of several instructions:
        (4, "tsqrt trsqrt trowexpandexpdif tcolexpandexpdif taddc tsubc ttrans tdequant"),
        (8, "trowprod trowargmax trowargmin tcolargmax tcolargmin tquant tquant.mx"),
        (8, "tfmod tfmods trem trems tpow tpows tgather tscatter mgather mscatter"),
        (16, "tsort32 tmrgsort thistogram trandom"),
    )
    for mnemonic in mnemonics.split()
}
_OTHER_CYCLES_PER_VECTOR = 2
"""Published for adding, multiplying, converting and `exp`."""


class Size(NamedTuple):
    """As much of one tile as an op touches."""

    role: str
    memory: str
    rows: int
    cols: int
    element_bytes: int
    is_written: bool

    @property
    def bytes(self) -> int:
        return self.rows * self.cols * self.element_bytes


def work_cycles(
    mnemonic: str, work: Work, target: Target, estimate: Callable[[Number], int] = int
) -> int:
    """A pass whose numbers are symbols gives `estimate`, which is cut to the tile's shape."""
    sizes = [
        Size(
            role,
            part.memory,
            min(estimate(part.rows), part.layout.rows),
            min(estimate(part.cols), part.layout.cols),
            part.layout.element_bytes,
            mode != "read",
        )
        for mode, part, role in work.accesses
        if isinstance(part, TilePart)
    ]
    return op_cycles(mnemonic, work.pipe, sizes, target)


def op_cycles(mnemonic: str, pipe: str, sizes: Sequence[Size], target: Target) -> int:
    """Off the cube, the work is that of the largest tile. Scratch tiles do not count."""
    tiles = [each for each in sizes if each.role != "tmp"]
    if pipe == "M" and (cycles := _cube_cycles({each.role: each for each in tiles})):
        return cycles
    if pipe == "S" and mnemonic.startswith("tpop"):
        # The entry lies in the ring already, so no element moves.
        return _SCALAR_START
    if pipe == "S":
        elements = max((each.rows * each.cols for each in tiles), default=1)
        return _SCALAR_START + elements * _SCALAR_CYCLES_PER_ELEMENT
    largest = max((each.bytes for each in tiles), default=0)
    if pipe == "V":
        rate = _CYCLES_PER_VECTOR.get(mnemonic, _OTHER_CYCLES_PER_VECTOR)
        return _VECTOR_STARTS[target.name] + _pieces(largest, _VECTOR_BYTES) * rate
    destination = next((each.memory for each in tiles if each.is_written), "gm")
    route = _ROUTES.get((pipe, destination), _OTHER_ROUTE)
    return route.start + _pieces(largest, route.bytes_per_cycle)


def _cube_cycles(tiles: dict[str, Size]) -> int | None:
    """Published: a cycle for each 16 rows, 16 columns and 32 bytes of depth, and two for f32."""
    if not ((left := tiles.get("a")) and (result := tiles.get("d"))):
        return None
    steps = _pieces(result.rows, _CUBE_SIDE) * _pieces(result.cols, _CUBE_SIDE)
    steps *= _pieces(left.cols * left.element_bytes, _CUBE_DEPTH_BYTES)
    return _CUBE_START + steps * (2 if left.element_bytes == 4 else 1)


def _pieces(count: int, size: int) -> int:
    return -(-count // size)
