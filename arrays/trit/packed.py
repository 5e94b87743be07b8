"""The packed array that users hold, and the ways into and out of it."""

import operator
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...dialects.diagnostics import Fault
from ...dialects.trit_packings import CANONICAL, PACKINGS
from ...dialects.values import Stored
from ...runtime.arguments import as_held, as_numpy
from ...runtime.cuda.array import on_host
from ...runtime.engine import Engine, thread_count
from ...runtime.memory import FrozenParts
from ...runtime.mxarray import block_axis
from ...runtime.programs import load_program, tensor_type
from ...runtime.signature import Parameter
from ..inputs import check_choice
from .rows import as_int8, as_rows, rotated

BYTES, INT8 = tensor_type(2, "ui8"), tensor_type(2, "i8")
_PACKED = Parameter("packed", "tensor", "ui8")


class TritArray:
    """An immutable array of trits, packed along one axis. `pack` and `from_packed` make one.

    As the weight of a matmul it also keeps a copy in the order that the kernel reads.
    """

    __slots__ = ("_axis", "_canonical", "_packing", "_shape", "_stored")

    def __init__(self, packing: str, shape: tuple[int, ...], axis: int, stored: Stored) -> None:
        """Takes over the [rows, bytes] of `stored`, which nothing else may write."""
        self._packing, self._shape, self._axis = packing, shape, axis
        if type(stored.parts) is not FrozenParts:
            stored.parts[0].flags.writeable = False
            stored = Stored(stored.shape, FrozenParts(stored.parts))
        self._stored = stored
        # Transposed views share this cell.
        self._canonical = [stored] if packing == CANONICAL.name else []

    @classmethod
    def from_packed(
        cls,
        packed: ArrayLike | bytes,
        length: int,
        packing: str = "canonical",
        *,
        backend: str = "cpu",
        threads: int | None = None,
    ) -> TritArray:
        """Checks and copies bytes whose last axis holds `length` trits."""
        is_bytes = isinstance(packed, bytes)
        array = np.frombuffer(packed, np.uint8) if is_bytes else as_numpy(packed, "packed")
        axis = block_axis(-1, array.ndim)
        if (length := operator.index(length)).bit_length() > 63:
            raise Fault("shape", f"expected a length that fits an index, found {length}")
        values = [as_rows(as_held(array, _PACKED)), np.int64(length)]
        (stored,) = _repack(backend, packing, packing).run(values, thread_count(threads))
        return cls(packing, (*array.shape[:-1], length), axis, stored)

    @property
    def packing(self) -> str:
        return self._packing

    @property
    def shape(self) -> tuple[int, ...]:
        """In trits."""
        return self._shape

    @property
    def axis(self) -> int:
        return self._axis

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def length(self) -> int:
        """The trits along the packed axis."""
        return self._shape[self._axis]

    @property
    def other_sizes(self) -> tuple[int, ...]:
        return self._shape[: self._axis] + self._shape[self._axis + 1 :]

    @property
    def stored(self) -> Stored:
        return self._stored

    @property
    def packed(self) -> NDArray[np.uint8]:
        """The array's own bytes, read-only, with the packed axis last."""
        (rows,) = on_host(self._stored).parts
        return rows.view(np.uint8).reshape(*self.other_sizes, rows.shape[1])

    @property
    def nbytes(self) -> int:
        return self._stored.parts[0].nbytes

    @property
    def T(self) -> TritArray:
        """The last two axes swapped, without moving data. One of them must be the packed axis."""
        if self.ndim == 1:
            return self
        if self._axis < self.ndim - 2:
            raise ValueError(f"expected a packed axis among the last two, found {self._axis}")
        *batch, rows, columns = self._shape
        axis = 2 * self.ndim - 3 - self._axis
        swapped = TritArray(self._packing, (*batch, columns, rows), axis, self._stored)
        swapped._canonical = self._canonical
        return swapped

    def canonical(self, backend: str, threads: int | None) -> Stored:
        """What arithmetic takes. Another packing is converted once."""
        if not self._canonical:
            self._canonical.append(repack(self, backend=backend, threads=threads).stored)
        return self._canonical[0]

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        # NumPy would otherwise wrap it in an array of objects.
        raise TypeError("a TritArray must be unpacked before NumPy can use it")

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses and kept buffers mean nothing to a copy.
        stored = Stored(self._stored.shape, tuple(self._stored.parts))
        return TritArray, (self._packing, self._shape, self._axis, stored)

    def __repr__(self) -> str:
        return f"TritArray({self._packing}, shape={self._shape}, axis={self._axis})"


def expect_trit_array(value: object, name: str) -> None:
    if not isinstance(value, TritArray):
        raise Fault("value", f"expected a TritArray for '{name}', found {type(value).__name__}")


def _option(name: str, packing: str) -> str:
    check_choice("a packing", PACKINGS, packing)
    return f'{name} = "{packing}"'


@cache
def _pack(backend: str, packing: str) -> Engine:
    line = f"%p = trit.pack %x {{{_option('packing', packing)}}} : {INT8} -> {BYTES}"
    return load_program(backend, {"x": INT8}, [line], {"p": BYTES})


@cache
def _unpack(backend: str, packing: str) -> Engine:
    line = f"%x = trit.unpack %p length %n {{{_option('packing', packing)}}} : {BYTES} -> {INT8}"
    return load_program(backend, {"p": BYTES, "n": "index"}, [line], {"x": INT8})


@cache
def _repack(backend: str, old: str, new: str) -> Engine:
    options = f"{_option('from', old)}, {_option('to', new)}"
    line = f"%q = trit.repack %p length %n {{{options}}} : {BYTES} -> {BYTES}"
    return load_program(backend, {"p": BYTES, "n": "index"}, [line], {"q": BYTES})


def pack(
    x: ArrayLike,
    packing: str = "canonical",
    axis: int = -1,
    *,
    backend: str = "cpu",
    threads: int | None = None,
) -> TritArray:
    """Packs −1, 0 and +1 along `axis`, four to a byte (`canonical`) or five (`base243`)."""
    array = as_int8(x, "x")
    axis = block_axis(axis, array.ndim)
    rows = as_rows(rotated(array, axis, axis + 1, backend, threads))
    (stored,) = _pack(backend, packing).run([rows], thread_count(threads))
    return TritArray(packing, array.shape, axis, stored)


def unpack(a: TritArray, *, backend: str = "cpu", threads: int | None = None) -> NDArray[np.int8]:
    expect_trit_array(a, "a")
    (rows,) = _unpack(backend, a.packing).run([a.stored, np.int64(a.length)], thread_count(threads))
    array = rows.parts[0].reshape(*a.other_sizes, a.length)
    return rotated(array, a.axis, a.ndim - 1, backend, threads)


def repack(
    a: TritArray, packing: str = "canonical", *, backend: str = "cpu", threads: int | None = None
) -> TritArray:
    """The same trits in another packing."""
    expect_trit_array(a, "a")
    values = [a.stored, np.int64(a.length)]
    (stored,) = _repack(backend, a.packing, packing).run(values, thread_count(threads))
    return TritArray(packing, a.shape, a.axis, stored)
