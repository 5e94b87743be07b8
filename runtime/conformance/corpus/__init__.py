"""The corpus: generators of programs and their inputs, and how many of each a run takes."""

from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

import numpy as np

from . import ace, mx, trit
from .cases import Case, Generator
from .det import contractions, expressions, kernels, lanes, tasks
from .pto import launches, moves, products, vectors

FORMS = ("quick", "default", "full")


class Suite(NamedTuple):
    generator: Generator
    counts: tuple[int, int, int]
    """For each of `FORMS`."""


SUITES = {
    "mx.quantize": Suite(mx.quantize, (1, 7, 35)),
    "mx.dequantize": Suite(mx.dequantize, (1, 3, 14)),
    "mx.codes": Suite(mx.codes, (1, 2, 7)),
    "mx.cast": Suite(mx.cast, (0, 2, 14)),
    "mx.matmul": Suite(mx.matmul, (1, 7, 37)),
    "mx.matmul-as-ace": Suite(mx.matmul_as_ace, (0, 2, 12)),
    "mx.random": Suite(mx.chains, (0, 1, 12)),
    "ace.matmul": Suite(ace.matmul, (1, 2, 6)),
    "ace.pack": Suite(ace.pack, (0, 1, 6)),
    "ace.epilogues": Suite(ace.epilogues, (0, 2, 10)),
    "ace.random": Suite(ace.instructions, (1, 3, 22)),
    "pto.launches": Suite(launches.launches, (1, 2, 4)),
    "pto.moves": Suite(moves.moves, (0, 1, 8)),
    "pto.products": Suite(products.products, (0, 2, 14)),
    "pto.random": Suite(vectors.vectors, (1, 3, 36)),
    "trit.packings": Suite(trit.packings, (0, 2, 2)),
    "trit.ops": Suite(trit.operations, (2, 5, len(trit.OPERATIONS))),
    "trit.laws": Suite(trit.laws, (0, 1, 4)),
    "trit.random": Suite(trit.chains, (0, 1, 10)),
    "det.kernels": Suite(kernels.kernels, (3, 7, 7)),
    "det.lanes": Suite(lanes.lanes, (0, 4, 20)),
    "det.contract": Suite(contractions.contractions, (0, 1, 10)),
    "det.tasks": Suite(tasks.tasks, (0, 1, 4)),
    "det.random": Suite(expressions.expressions, (2, 9, 54)),
}
"""Each name starts with its family."""


def family_of(name: str) -> str:
    return name.partition(".")[0]


def case_names(form: str) -> Iterator[str]:
    """Each form includes the one before it."""
    for suite, (_, counts) in SUITES.items():
        yield from (f"{suite}.{number}" for number in range(counts[FORMS.index(form)]))


def generate(name: str, seed: int = 0, generator: Generator | None = None) -> Case:
    """`name` is a suite's, a dot and any whole number, as in `mx.random.99999`.

    A suite that is not in the corpus comes with its `generator`.
    """
    suite, _, number = name.rpartition(".")
    rng = np.random.default_rng([seed, crc32(suite.encode()), int(number)])
    return (generator or SUITES[suite].generator)(int(number), rng)
