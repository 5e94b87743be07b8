"""Logic, sums and products of packed trits."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...dialects.diagnostics import Fault
from ...dialects.trit_packings import CANONICAL
from ...dialects.values import Stored
from ...runtime.cuda.array import on_host
from ...runtime.engine import Engine, thread_count
from ...runtime.programs import load_program, tensor_type
from ..inputs import as_stored
from .packed import BYTES, INT8, TritArray, expect_trit_array
from .rows import as_int8, as_rows, one_for_each_row, rotated

_CARRIES = tensor_type(1, "i8")
_PAIR = {"a": BYTES, "b": BYTES}
# The operands and results of the ops that do not make one packed tensor out of two.
_SIGNATURES = {
    "not": ({"a": BYTES}, {"c": BYTES}),
    "dot": (_PAIR, {"c": tensor_type(1, "i64")}),
    "add_carry": (_PAIR | {"in": _CARRIES}, {"c": BYTES, "out": _CARRIES}),
}


@cache
def _program(backend: str, mnemonic: str) -> Engine:
    operands, results = _SIGNATURES.get(mnemonic, (_PAIR, {"c": BYTES}))
    line = (
        f"%{', %'.join(results)} = trit.{mnemonic} %{', %'.join(operands)} length %n"
        f" : {', '.join(operands.values())} -> {', '.join(results.values())}"
    )
    return load_program(backend, operands | {"n": "index"}, [line], results)


def _pair(a: TritArray, b: TritArray, backend: str, threads: int | None) -> list[Stored]:
    expect_trit_array(a, "a")
    expect_trit_array(b, "b")
    if a.shape != b.shape or a.axis != b.axis:
        found = " and ".join(f"{list(each.shape)} on axis {each.axis}" for each in (a, b))
        raise Fault("shape", f"expected one shape, packed on one axis, found {found}")
    return [a.canonical(backend, threads), b.canonical(backend, threads)]


def _run(
    mnemonic: str, operands: list[Stored], a: TritArray, backend: str, threads: int | None
) -> list[Stored]:
    return _program(backend, mnemonic).run([*operands, np.int64(a.length)], thread_count(threads))


def _like(a: TritArray, stored: Stored) -> TritArray:
    return TritArray(CANONICAL.name, a.shape, a.axis, stored)


def _binary(
    mnemonic: str, a: TritArray, b: TritArray, backend: str, threads: int | None
) -> TritArray:
    return _like(a, _run(mnemonic, _pair(a, b, backend, threads), a, backend, threads)[0])


def not_(a: TritArray, *, backend: str = "cpu", threads: int | None = None) -> TritArray:
    """Negates each trit."""
    expect_trit_array(a, "a")
    return _like(a, _run("not", [a.canonical(backend, threads)], a, backend, threads)[0])


def and_(
    a: TritArray, b: TritArray, *, backend: str = "cpu", threads: int | None = None
) -> TritArray:
    """The lesser of each pair of trits."""
    return _binary("and", a, b, backend, threads)


def or_(
    a: TritArray, b: TritArray, *, backend: str = "cpu", threads: int | None = None
) -> TritArray:
    """The greater of each pair of trits."""
    return _binary("or", a, b, backend, threads)


def xor(
    a: TritArray, b: TritArray, *, backend: str = "cpu", threads: int | None = None
) -> TritArray:
    """a − b for each pair of trits, wrapped modulo 3."""
    return _binary("xor", a, b, backend, threads)


def multiply(
    a: TritArray, b: TritArray, *, backend: str = "cpu", threads: int | None = None
) -> TritArray:
    """The product of each pair of trits."""
    return _binary("mul", a, b, backend, threads)


def add(
    a: TritArray, b: TritArray, *, backend: str = "cpu", threads: int | None = None
) -> TritArray:
    """Adds the numbers along the packed axis, lowest trit first. Overflow is a `value` fault."""
    return _binary("add", a, b, backend, threads)


def subtract(
    a: TritArray, b: TritArray, *, backend: str = "cpu", threads: int | None = None
) -> TritArray:
    """Adds the negation of b."""
    expect_trit_array(b, "b")
    return _binary("add", a, not_(b, backend=backend, threads=threads), backend, threads)


def add_with_carry(
    a: TritArray,
    b: TritArray,
    carry: ArrayLike = 0,
    *,
    backend: str = "cpu",
    threads: int | None = None,
) -> tuple[TritArray, NDArray[np.int8]]:
    """a + b + carry modulo 3ⁿ, and the carries out. `carry` is one trit, or one for each number."""
    operands, given = _pair(a, b, backend, threads), as_int8(carry, "carry")
    if given.shape not in ((), a.other_sizes):
        found = list(given.shape)
        raise Fault("shape", f"expected a carry of shape {list(a.other_sizes)}, found {found}")
    carries = given if given.ndim else np.full(a.other_sizes, on_host(given))
    operands.append(as_stored(carries, "i8", (carries.size,)))
    total, out = _run("add_carry", operands, a, backend, threads)
    return _like(a, total), one_for_each_row(out, a.other_sizes)


def dot(
    a: TritArray, b: TritArray, *, backend: str = "cpu", threads: int | None = None
) -> NDArray[np.int64]:
    """The sums of products along the packed axis."""
    (sums,) = _run("dot", _pair(a, b, backend, threads), a, backend, threads)
    return one_for_each_row(sums, a.other_sizes)


@cache
def _matmul(backend: str) -> Engine:
    sums = tensor_type(2, "i32")
    line = f"%y = trit.matmul %x, %w : {INT8}, {BYTES} -> {sums}"
    return load_program(backend, {"x": INT8, "w": BYTES}, [line], {"y": sums})


def matmul(
    a: ArrayLike | TritArray,
    b: ArrayLike | TritArray,
    *,
    backend: str = "cpu",
    threads: int | None = None,
) -> NDArray[np.int32]:
    """The exact product of int8 activations and ternary weights, which are packed along K.

    That is [..., K] times weights [K, N], or weights [M, K] times [..., K, N]. As in NumPy, a 1-D
    side is a row on the left and a column on the right. For weights stored as [N, K], pass `w.T`.
    """
    if isinstance(b, TritArray) and not isinstance(a, TritArray):
        return _times_weights(as_int8(a, "a"), b, 0, backend, threads)
    if isinstance(a, TritArray) and not isinstance(b, TritArray):
        x = as_int8(b, "b")
        x = rotated(x, max(x.ndim - 2, 0), max(x.ndim - 1, 0), backend, threads)
        product = _times_weights(x, a, a.ndim - 1, backend, threads)
        if x.ndim > 1 and a.ndim > 1:
            return rotated(product, x.ndim - 2, x.ndim - 1, backend, threads)
        return product
    found = f"{type(a).__name__} and {type(b).__name__}"
    raise Fault("value", f"expected one TritArray and one array of int8, found {found}")


def _times_weights(
    x: NDArray[np.int8], w: TritArray, axis: int, backend: str, threads: int | None
) -> NDArray[Any]:
    if w.ndim > 2 or w.axis != axis:
        found = f"{list(w.shape)} on axis {w.axis}"
        raise Fault("shape", f"expected a matrix packed along K, on axis {axis}, found {found}")
    if x.shape[-1:] != (w.length,):
        found = x.shape[-1] if x.ndim else "a scalar"
        raise Fault("shape", f"expected activations with a K of {w.length}, found {found}")
    values = [as_rows(x), w.canonical(backend, threads)]
    (product,) = _matmul(backend).run(values, thread_count(threads))
    return product.parts[0].reshape(x.shape[:-1] + w.other_sizes)
