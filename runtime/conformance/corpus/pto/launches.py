"""Kernels of several blocks, whose pipes wait on flags."""

from ..cases import RESULT, Call, Case, Rng, in_turn, pick
from ..data import STYLES, Array, Draw
from ..writer import Named
from .move_kernels import MoveKernel
from .moves import ATOMIC

_ROWS, _COLUMNS, _BLOCKS = 8, 64, 5
_FLAWS = {"": RESULT, "no wait": "race", "no set": "hang", "not atomic": "race"}


def _own_offset(k: MoveKernel, size: int) -> Named:
    block = k.typed(f"arith.index_cast {k.define('pto.get_block_idx', 'i64')} : i64 to", "index")
    return k.typed(f"arith.muli {block}, {k.number(size)} :", "index")


def _flags(target_name: str, rng: Rng) -> Case:
    """Each block maps a strip of rows to its own place, and adds the strip's sum to a shared row.

    Arguments can leave out a flag or the atomic, so one compiled kernel shows all of the faults.
    """
    k, element = MoveKernel("vector", target_name, rng), "f32"
    flaw = k.parameter("index", 0)
    shape, line = (_ROWS, _COLUMNS), (1, _COLUMNS)
    offset = _own_offset(k, _ROWS * _COLUMNS)
    source, target = (k.view(element, shape, offset=offset) for _ in range(2))
    total = k.view(element, line)
    first, second = (k.tile("vec", element, shape) for _ in range(2))
    summed = k.tile("vec", element, line)

    def when(predicate: str, name: str) -> str:
        code = k.number(list(_FLAWS).index(name))
        return f"scf.if {k.define(f'arith.cmpi {predicate}, {flaw}, {code} : index', 'i1')}"

    k.op("tload", [source], first)
    with k.region(when("ne", "no wait")):
        with k.region(when("ne", "no set")):
            k.lines.append("pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]")
        k.lines.append("pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]")
    k.op(pick(rng, ("tmul", "tadd", "tdiv")), [first, first], second)
    k.op("tcolsum", [first], summed)
    k.lines += [f"pto.{op}_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>]" for op in ("set", "wait")]
    k.op("tstore", [second], target)
    with k.region(when("ne", "not atomic")):
        k.op("tstore", [summed], total, ATOMIC)
        k.lines.append("} else {")
        k.op("tstore", [summed], total)
    k.lines.append("pto.barrier <PIPE_ALL>")

    def arrays(style: str) -> list[Array]:
        size = _BLOCKS * _ROWS * _COLUMNS
        return [Draw(rng, {}, style).numbers(element, [count]) for count in (size, size, _COLUMNS)]

    calls = [Call([0, *arrays(style)]) for style in STYLES]
    calls += [Call([code, *arrays("ordinary")], kind) for code, kind in enumerate(_FLAWS.values())]
    x, y, sums = arrays("ordinary")
    return Case(k.text(), [*calls, Call([0, x[:-600], y, sums], "bounds")], _BLOCKS)


def _apart(target_name: str, rng: Rng) -> Case:
    """Blocks that share nothing, and take long enough for the launcher to spread them."""
    k, shape, blocks = MoveKernel("vector", target_name, rng), (64, 128), 48
    offset, tile = _own_offset(k, size := shape[0] * shape[1]), k.tile("vec", "f32", shape)
    k.op("tload", [k.view("f32", shape, offset=offset)], tile)
    for op in ("texp", "tlog", "texp", "trsqrt"):
        k.op(op, [tile], tile)
    k.op("tstore", [tile], k.view("f32", shape, offset=offset))
    x, y = Draw(rng, {}, "awkward").numbers("f32", [2, blocks * size])
    return Case(k.text(), [Call([x, y]), Call([x[: 40 * size], y[: 20 * size]], "bounds")], blocks)


def launches(number: int, rng: Rng) -> Case:
    return in_turn(number, (_flags, _apart))(in_turn(number // 2, ("a2a3", "a5")), rng)
