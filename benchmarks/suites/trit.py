"""Packed trits: logic against NumPy's on the same bytes, and ternary matmul against BLAS."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from t81.arrays import trit
from table import Case, Measurement
from timing import Contender, microseconds, rate_against, time_against
from workloads import blas, plain_copy, same_bits, sample_of

_KIB, _MIB = 1 << 10, 1 << 20
_CHECKED_BYTES = 1024
_LOGIC = {"not": trit.not_, "and": trit.and_, "or": trit.or_, "xor": trit.xor, "mul": trit.multiply}
_rng = np.random.default_rng()


def _trits(*shape: int) -> NDArray[np.int8]:
    return _rng.integers(-1, 2, shape, np.int8)


def _first_bytes(result: Any) -> NDArray[Any]:
    array = result[0] if isinstance(result, tuple) else result
    return (array.packed if isinstance(array, trit.TritArray) else array)[:1, :_CHECKED_BYTES]


def _on_packed(function: Callable[..., Any], rows: int, length: int) -> tuple[Contender, Contender]:
    loose = [_trits(rows, length) for _ in range(1 if function is trit.not_ else 2)]
    operands = [trit.pack(each) for each in loose]

    def is_right(found: Any) -> bool:
        if function is trit.dot:
            return same_bits(found, np.multiply(*loose).sum(axis=1))
        starts = (trit.pack(each[:1, : 4 * _CHECKED_BYTES], backend="oracle") for each in loose)
        return same_bits(_first_bytes(found), _first_bytes(function(*starts, backend="oracle")))

    numpy = partial(np.bitwise_and, operands[0].packed, operands[-1].packed)
    ours = Contender("t81", partial(function, *operands, threads=1), is_right=is_right)
    return ours, Contender("bitwise_and", numpy)


def _packed(name: str, function: Callable[..., Any], rows: int, length: int) -> Case:
    def measure() -> Measurement:
        return time_against(*_on_packed(function, rows, length))

    return Case(f"trit {name} {rows}x{length}", measure)


def _conversion(verb: str, packing: str) -> Case:
    """The yardstick copies the trits, one to a byte."""

    def measure() -> Measurement:
        x = _trits(4096, 4096)

        def convert(source: Any, **options: Any) -> Any:
            if verb == "unpack":
                return trit.unpack(source, **options)
            return (trit.pack if verb == "pack" else trit.repack)(source, packing, **options)

        def source_for(trits: NDArray[np.int8], **options: Any) -> Any:
            other = "base243" if packing == "canonical" else "canonical"
            before = packing if verb == "unpack" else other
            return trits if verb == "pack" else trit.pack(trits, before, **options)

        def is_right(found: Any) -> bool:
            expected = convert(source_for(x[:1], backend="oracle"), backend="oracle")
            return same_bits(_first_bytes(found), _first_bytes(expected))

        ours = Contender("t81", partial(convert, source_for(x), threads=1), is_right=is_right)
        return time_against(ours, plain_copy(x))

    return Case(f"trit {verb} {packing} 4096x4096", measure)


def _matmul(
    rows: int, depth: int, columns: int, note: str = "", *, reused: bool = False, **options: int
) -> Case:
    def measure() -> Measurement:
        x, w = _rng.integers(-128, 128, (rows, depth), np.int8), _trits(columns, depth)
        weights = trit.pack(w).T

        def is_right(found: NDArray[np.int32]) -> bool:
            down, across = sample_of(rows), sample_of(columns)
            sample = trit.pack(w[across], backend="oracle").T
            return same_bits(found[down][:, across], trit.matmul(x[down], sample, backend="oracle"))

        # A copy leaves the checked and interleaved weight behind.
        operands = (lambda: (x, weights)) if reused else (lambda: (x, copy.copy(weights)))
        call = partial(trit.matmul, threads=options.get("threads", 1))
        ours = Contender("t81", call, operands, is_right)
        return rate_against(ours, blas(x, np.ascontiguousarray(w.T)), **options)

    notes = filter(None, ["weight reused" * reused, note])
    return Case(", ".join([f"matmul trit {rows}x{depth}x{columns}", *notes]), measure)


CASES = [
    *(
        _packed(name, function, 1, 4 * size).aiming(at_most=2)
        for size in (_MIB, 16 * _MIB)
        for name, function in _LOGIC.items()
    ),
    _matmul(1024, 1024, 1024).aiming(at_least=3),
    _matmul(1, 4096, 4096, "from memory", reused=True).aiming(at_least=11),
    _matmul(1, 4096, 4096, "back to back", reused=True, burst=50).aiming(at_least=11),
    *(_packed("and", trit.and_, *shape) for shape in ((1, 256 * _KIB), (4099, 4001), (_MIB, 27))),
    *(
        _packed(name, function, *shape)
        for name, function in (("add_carry", trit.add_with_carry), ("dot", trit.dot))
        for shape in ((1, 16 * _MIB), (_MIB, 27))
    ),
    *(
        _conversion(verb, packing)
        for verb in ("pack", "unpack", "repack")
        for packing in ("canonical", "base243")
    ),
    _matmul(4096, 4096, 4096),
    _matmul(2048, 2048, 2048, "2 threads", threads=2),
    _matmul(257, 255, 253),
    _matmul(64, 64, 64),
    _matmul(1, 4096, 4096),
    *(
        _matmul(*shape, reused=True)
        for shape in ((2, 4096, 4096), (8, 4096, 4096), (1, 12801, 12799))
    ),
    Case("small call, trit and 1x64", lambda: microseconds(_on_packed(trit.and_, 1, 64)[0])),
]
