"""Runs the full corpus, and the `arrays` functions at ragged shapes, between guard pages.

Results are compared with the oracle's. The exit status is 1 after a difference or a stray access.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import ml_dtypes
import numpy as np

from t81 import arrays
from t81.arrays import ace, trit
from t81.backends.host import host_target, portable_target
from t81.dialects.formats import BLOCK_FORMATS, NARROW_FORMATS, pairing_conflict
from t81.runtime.conformance.corpus import case_names, generate
from t81.runtime.conformance.corpus.cases import EITHER, Case
from t81.runtime.conformance.corpus.writer import altered
from t81.runtime.conformance.guard_pages import guarded_backend
from t81.runtime.conformance.memory import arrays_in
from t81.runtime.conformance.random_programs import Verdict, check_case
from t81.runtime.conformance.workers import Lost, Workers
from t81.runtime.governance.registry import registered

SHAPES = list(product((0, 1, 2, 7), (0, 1, 15, 33, 65, 127), (0, 1, 9, 33)))
"""Of M, K and N."""
MISFIT_CALLS = 24
SECONDS_PER_JOB = 900

Calls = Iterator[Callable[..., object]]
"""Each lacks only its back end."""


def blocks(format: str, a: np.ndarray, b: np.ndarray) -> Calls:
    for x, axis in ((a, 1), (b, 0), (a.astype(ml_dtypes.bfloat16), 1)):
        yield (quantize := partial(arrays.quantize, x, format, axis))
        q = quantize(backend="oracle")
        yield from (partial(arrays.dequantize, q, x.dtype), q.to_codes)
        yield partial(q.from_codes, *q.to_codes(backend="oracle"), format, axis)
    yield partial(arrays.quantize, a, format, rounding="stochastic", seed=1)


def products(format: str, a: np.ndarray, b: np.ndarray) -> Calls:
    lhs = arrays.quantize(a, format, 1, backend="oracle")
    rhs = arrays.quantize(b, format, 0, backend="oracle")
    yield from (partial(arrays.matmul, lhs, rhs), partial(arrays.linear, a, rhs.T))
    if not pairing_conflict(BLOCK_FORMATS[format], BLOCK_FORMATS[format], "ace"):
        yield from (partial(ace.matmul, lhs, rhs), partial(ace.pack, lhs), partial(ace.pack, rhs))


def elements(element: str, a: np.ndarray, _: np.ndarray) -> Calls:
    yield (encode := partial(arrays.encode, abs(a), element))
    yield partial(arrays.decode, encode(backend="oracle"), element)


def ace_matrices(dtype: str, a: np.ndarray, b: np.ndarray) -> Calls:
    a, b = (30 * a).astype(dtype), (30 * b).astype(dtype)
    yield from (partial(ace.matmul, a, b), partial(ace.pack, a, 1), partial(ace.pack, b, 0))
    yield partial(ace.matmul, a, b, epilogue=[ace.Step("store", transposed=True)])
    yield partial(ace.vpmovssdb, a.astype(np.int32))


def trits(packing: str, a: np.ndarray, b: np.ndarray) -> Calls:
    a, b = np.sign(a.round()).astype(np.int8), np.sign(b.round()).astype(np.int8)
    rows, columns = partial(trit.pack, a, packing), partial(trit.pack, b, packing, 0)
    x, w = rows(backend="oracle"), columns(backend="oracle")
    yield from (rows, columns, partial(trit.unpack, w), partial(trit.matmul, a, w))
    yield from (partial(function, x) for function in (trit.unpack, trit.repack, trit.not_))
    for function in (trit.and_, trit.or_, trit.xor, trit.multiply, trit.subtract, trit.dot):
        yield partial(function, x, x)
    yield partial(trit.add_with_carry, x, x, 1)


FAMILIES = {
    f"arrays.{family.__name__}.{option}": partial(family, option)
    for family, options in (
        (blocks, BLOCK_FORMATS),
        (products, BLOCK_FORMATS),
        (elements, NARROW_FORMATS),
        (ace_matrices, ("int8", "bfloat16")),
        (trits, ("canonical", "base243")),
    )
    for option in options
}


def contents(result: object) -> object:
    if isinstance(result, tuple):
        return [*map(contents, result)]
    parts = result.stored.parts if isinstance(result, trit.TritArray) else arrays_in(result)
    return [(part.shape, part.tobytes()) for part in parts or [result]]


def check_arrays(name: str, portable: bool) -> Verdict:
    rng, count = np.random.default_rng(0), 0
    with registered(guarded_backend(portable_target() if portable else host_target())) as guarded:
        for m, k, n in SHAPES:
            a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
            for number, call in enumerate(FAMILIES[name](a, b)):
                count += 1
                if contents(call(backend=guarded.name)) != contents(call(backend="oracle")):
                    return Verdict("", divergence=f"call {number} differs at {m}x{k}x{n}")
    return Verdict("", results=count)


def misfits(value: object) -> list[object]:
    """For an integer, such as a size, a stride or an index, or for an array."""
    if type(value) is np.ndarray:
        return [np.delete(value, -1, axis) for axis, size in enumerate(value.shape) if size]
    # Larger ones would make endless loops.
    is_small = type(value) in (int, np.int64) and 0 <= value < 1 << 20
    return [-1, -(1 << 31), value + 1, 2 * value + 64] if is_small else []


def with_misfits(case: Case) -> Case:
    """Adds calls in which one argument does not suit the others."""
    call = case.calls[0]
    calls = [
        altered(call, number, misfit, EITHER)
        for number, value in enumerate(call.arguments)
        for misfit in misfits(value)
    ]
    chosen = np.random.default_rng(0).permutation(len(calls))[:MISFIT_CALLS]
    return case._replace(calls=[*case.calls, *(calls[at] for at in chosen)])


def check(name: str, portable: bool) -> Verdict:
    if name in FAMILIES:
        return check_arrays(name, portable)
    return check_case(with_misfits(generate(name)), 0, portable=portable, guard_heap=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", default="", help="of the names to check, as in arrays")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count())
    parser.add_argument("--portable", action="store_true", help="compile for cpu-portable")
    options = parser.parse_args()
    names = [name for name in (*FAMILIES, *case_names("full")) if name.startswith(options.prefix)]
    if not names:
        parser.error(f"expected the start of a name, as in mx.matmul, found {options.prefix!r}")
    checks = {name: partial(check, name, options.portable) for name in names}
    calls = failures = 0
    with Workers(max(options.jobs, 1)) as workers:
        for name, verdict in workers.run(checks, SECONDS_PER_JOB, lambda _: False):
            if problem := verdict.reason if isinstance(verdict, Lost) else verdict.divergence:
                print(f"{name}: {problem}", flush=True)
                failures += 1
            else:
                calls += verdict.results + verdict.faults
    print(f"{len(names) - failures} of {len(names)} passed, with {calls:,} calls")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
