"""Loads, stores, and moves between the on-chip memories."""

from collections.abc import Sequence

import numpy as np

from ....dialects.pto.descriptors import Tile
from ....dialects.pto.effects import SPLIT_AXES
from ....dialects.pto.regions import PAIRS
from ..conversion import convert, elements_of
from ..elements import Array, dtype_of, is_integer
from ..memories import Data, Memories, byte_offsets, storage
from .arithmetic import Operation, operation
from .fixpipe import leave_acc
from .marks import derived, moved, reshaped
from .operands import Meaning, Outcome, Run

_PAD_NUMBERS = {2: np.inf, 3: -np.inf}
_SCALE_LINES, _SCALE_GROUPS = 16, 2


def padding(element: str, pad: int, rows: int, cols: int) -> Data:
    """Zero bits, or the type's greatest or least value, which is an infinity if it has one."""
    if pad not in _PAD_NUMBERS:
        value = np.zeros((), dtype_of(element))
    elif element == "f8E8M0":
        value = np.uint8(254 if _PAD_NUMBERS[pad] > 0 else 0)
    else:
        limit = np.full((1, 2 if element in PAIRS else 1), _PAD_NUMBERS[pad])
        value = elements_of(limit, element, saturate=is_integer(element) or "E4M3" in element)
    return Data(np.broadcast_to(value, (rows, cols)))


def _load(run: Run) -> None:
    """As on a device, only the 32-byte block in which each line ends is padded.

    A vec tile with a pad gets that value after each row, or each column if it is col_major. A
    boxed tile gets zeros, along its boxes' lines.
    """
    d, padded = run.tile("d"), run.part("d")
    if (padded.rows, padded.cols) != (run.rows, run.cols):
        pad = 0 if d.layout.is_boxed else d.pad
        run.write("d", padding(d.element, pad, padded.rows, padded.cols))
    run.write("d", Data(run.memories.read_global(run.global_part("a"), dtype_of(d.element))))


def _converted(run: Run, data: Data, target: str) -> Data:
    """Only what leaves acc is converted, and a bias that widens to f32."""
    a = run.tile("a")
    if a.memory == "acc":
        quant = run.roles.get("fp", run.roles.get("quant"))
        relu = run.op.option("reluPreMode") == "normal_relu"
        return leave_acc(run.memories, data, a.element, target, quant, relu)
    if dtype_of(target).itemsize != a.layout.element_bytes:
        return derived(convert(data.values, a.element, target), data)
    return data


def combine_in_order(combine: Operation, array: Array, places: Array, values: Array) -> None:
    """`array[place] = combine(array[place], value)` for each in turn."""
    order = np.argsort(places, kind="stable")
    places, values = places[order], values[order]
    # All the first visits to a place go together, then all the second visits, and so on.
    visits = np.arange(len(places)) - np.searchsorted(places, places)
    for turn in np.split(np.argsort(visits), np.cumsum(np.bincount(visits))[:-1]):
        array[places[turn]] = combine(array[places[turn]], values[turn])


def _store(run: Run) -> None:
    """In row-major order. An atomic add is one addition in the view's type, after converting."""
    part, element = run.global_part("d"), run.roles["d"].element
    data = _converted(run, run.read("a"), element)
    run.memories.note_store(run.op, part.argument, data)
    if run.op.option("atomicType") != "atomic_add":
        return run.memories.write_global(part, data.values)
    array = run.memories.at_each_byte(part.argument, dtype_of(element))
    places, values = byte_offsets(part).ravel(), data.values.ravel().view(array.dtype)
    combine_in_order(operation("add", element), array, places, values)


def _deliver(run: Run, data: Data, row: int = 0, col: int = 0) -> None:
    """From acc to vec, `accToVecMode` picks the vector core, by default core 0.

    A split gives core 0 the first half, with any odd row or column, and core 1 the rest, each at
    the same place in its own `d`. What is meant for a core with no work is dropped.
    """
    d, mode = run.tile("d"), run.op.option("accToVecMode")
    data = _converted(run, data, d.element)
    shares = {int(mode == "single_mode_vec1"): data}
    if (axis := SPLIT_AXES.get(mode)) is not None:
        half = -(-data.values.shape[axis] // 2)
        cuts = (np.s_[:half], np.s_[half:])
        shares = {core: data.at((np.s_[:],) * axis + (cut,)) for core, cut in enumerate(cuts)}
    cores: Sequence[Memories] = (mode and run.memories.vector_cores) or [run.memories]
    for number, core in enumerate(cores):
        if number in shares:
            core.write(d, shares[number], row, col)


def _move(run: Run) -> None:
    if run.op.form == "repack":
        _repack(run)
    else:
        is_split = run.op.option("accToVecMode") in SPLIT_AXES
        _deliver(run, run.read_valid("a") if is_split else run.read("a"))


def _corner(run: Run) -> tuple[int, int]:
    return run.tile("a").packed(int(run.roles["row"]), int(run.roles["col"]))


def _extract(run: Run) -> None:
    _deliver(run, run.memories.read(run.tile("a"), run.rows, run.cols, *_corner(run)))


def _insert(run: Run) -> None:
    _deliver(run, run.read("a"), *_corner(run))


def write_in_scale_order(memories: Memories, tile: Tile, scales: Data) -> None:
    """Lays [lines, groups] out as `mx_a_zz`, from the start of a tile's storage.

    Zeros fill the lines up to a multiple of 16, and the groups up to a multiple of 2.
    """

    def in_boxes(x: Array) -> Array:
        x = np.pad(x, [(0, -x.shape[0] % _SCALE_LINES), (0, -x.shape[1] % _SCALE_GROUPS)])
        down, across = x.shape[0] // _SCALE_LINES, x.shape[1] // _SCALE_GROUPS
        return x.reshape(down, _SCALE_LINES, across, _SCALE_GROUPS).swapaxes(1, 2).reshape(1, -1)

    memories.write(storage(tile), moved(in_boxes, scales))


def _repack(run: Run) -> None:
    """`axis0` takes the valid region of `a` as [groups, lines].

    `axis1` takes the valid shape of `d` as [lines, groups], and an `a` of one row as flat.
    """
    a, d = run.tile("a"), run.tile("d")
    if run.op.option("grpAxis") == "axis0":
        scales = moved(np.transpose, run.read_valid("a"))
    elif a.shape[0] == 1:
        scales = reshaped(run.read("a", 1, d.rows * d.cols), d.rows, d.cols)
    else:
        scales = run.read("a", d.rows, d.cols)
    write_in_scale_order(run.memories, d, scales)


def _get_value(run: Run) -> Outcome:
    data = run.memories.read(storage(run.tile("a")), 1, 1, 0, int(run.roles["offset"]))
    value, element = data.values[0, 0], run.tile("a").element
    # Integer scalars are held as signed, whatever their type says.
    return Outcome((value.view(f"i{value.itemsize}") if is_integer(element) else value,))


def _set_value(run: Run) -> None:
    d = run.tile("d")
    run.memories.write(storage(d), run.scalar("s", d.element), 0, int(run.roles["offset"]))


MEANINGS: dict[str, Meaning] = {
    "tload": _load,
    "tstore": _store,
    "tmov": _move,
    "textract": _extract,
    "tinsert": _insert,
    "tgetval": _get_value,
    "tsetval": _set_value,
}
