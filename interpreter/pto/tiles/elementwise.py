"""Ops whose every result comes from the elements in its own place, or broadcast to it."""

from functools import partial

import numpy as np

from ....dialects.pto.regions import narrow_role, repeated_width
from ..conversion import convert
from ..elements import Array, ranks_of
from ..memories import Data
from .arithmetic import operation
from .marks import chosen, derived
from .operands import Meaning, Run

_NOT_SOURCES = ("tmp", "d")


def _apply(name: str, run: Run, *sources: Data) -> Data:
    compute = operation(name, run.tile("d").element)
    return derived(compute(*(source.values for source in sources)), *sources)


def _pointwise(name: str, run: Run) -> None:
    """Takes tiles and scalars in written order, which tells `a / s` from `s / a`."""
    roles = (role for role in run.op.role_names if role not in _NOT_SOURCES)
    run.write("d", _apply(name, run, *(run.source(role, run.tile("d").element) for role in roles)))


def _axpy(run: Run) -> None:
    """`s` takes the type of `a`. The product and then the sum are rounded to the type of `d`."""
    source, target = run.tile("a").element, run.tile("d").element
    factors = run.read("a"), run.scalar("s", source)
    widened = (derived(convert(each.values, source, target), each) for each in factors)
    run.write("d", _apply("add", run, run.read("d"), _apply("mul", run, *widened)))


def _repeated(run: Run, role: str, rows: int, cols: int) -> Data:
    """Repeats a tile's corner over the region."""
    corner = run.read(role, min(rows, run.rows), min(cols, run.cols))
    return corner.at(np.ix_(np.arange(run.rows) % rows, np.arange(run.cols) % cols))


def _row_broadcast(name: str, run: Run) -> None:
    """The narrow operand gives `v[r, 0]`, or `v[r, c % n]` if a row is n elements in 32 bytes."""
    narrow = narrow_role(run.op)
    repeated = _repeated(run, narrow, run.rows, repeated_width(run.tile(narrow), run.op))
    sources = (repeated if role == narrow else run.read(role) for role in "ab")
    run.write("d", _apply(name, run, *sources))


def _column_broadcast(name: str, run: Run) -> None:
    run.write("d", _apply(name, run, run.read("a"), run.read("b", rows=1)))


def _validity(run: Run, role: str) -> Array:
    tile = run.tile(role)
    return (np.arange(run.rows)[:, None] < tile.rows) & (np.arange(run.cols) < tile.cols)


def _partial(name: str, run: Run) -> None:
    """Where only one source is valid its bits are copied, and where neither is `d` stays."""
    a, b, in_a, in_b = run.read("a"), run.read("b"), _validity(run, "a"), _validity(run, "b")
    either = chosen(in_a, a, chosen(in_b, b, run.read("d")))
    run.write("d", chosen(in_a & in_b, _apply(name, run, a, b), either))


def _partial_arg(sign: int, run: Run) -> None:
    """As `_partial`, but the winner is copied, with its index. `a` wins ties."""
    a, b, in_a, in_b = run.read("a"), run.read("b"), _validity(run, "a"), _validity(run, "b")
    rank_a, rank_b = (sign * ranks_of(each.values, run.tile("a").element) for each in (a, b))
    b_wins = in_b & (~in_a | (rank_b > rank_a))
    value = chosen(b_wins, b, chosen(in_a, a, run.read("d")))
    index = chosen(b_wins, run.read("ib"), chosen(in_a, run.read("ia"), run.read("id")))
    contest = Data(a.values, in_a & in_b & (a.marks | b.marks))
    run.write("d", derived(value.values, value, contest))
    run.write("id", derived(index.values, index, contest))


_ARITHMETIC = ("add", "sub", "mul", "div", "max", "min")
_ALSO_WITH_SCALAR = (*_ARITHMETIC, "and", "or", "xor", "shl", "shr", "fmod", "rem", "pow")
_UNARY = ("abs", "neg", "not", "relu", "exp", "log", "sqrt", "rsqrt", "recip")
_POINTWISE = (*_ALSO_WITH_SCALAR, *_UNARY, "prelu", "addrelu", "addc", "subc")
_BROADCASTS = (*_ARITHMETIC, "expdif")

MEANINGS: dict[str, Meaning] = {
    **{f"t{name}": partial(_pointwise, name) for name in _POINTWISE},
    **{f"t{name}s": partial(_pointwise, name) for name in _ALSO_WITH_SCALAR},
    "tlrelu": partial(_pointwise, "prelu"),
    "taddsc": partial(_pointwise, "addc"),
    "tsubsc": partial(_pointwise, "subc"),
    "taxpy": _axpy,
    "trowexpand": lambda run: run.write("d", _repeated(run, "a", run.rows, 1)),
    "tcolexpand": lambda run: run.write("d", _repeated(run, "a", 1, run.cols)),
    **{f"trowexpand{name}": partial(_row_broadcast, name) for name in _BROADCASTS},
    **{f"tcolexpand{name}": partial(_column_broadcast, name) for name in _BROADCASTS},
    **{f"tpart{name}": partial(_partial, name) for name in ("add", "mul", "max", "min")},
    "tpartargmax": partial(_partial_arg, 1),
    "tpartargmin": partial(_partial_arg, -1),
}
