"""The host machine: the example's transformer layer, and the cost of a launch."""

import runpy
from functools import partial

import numpy as np

from startup import EXAMPLE
from t81.runtime import TileGraph
from table import Case, Measurement
from timing import Contender, best_times, rate_against
from workloads import same_bits

_KERNELS = EXAMPLE.parent / "pto" / "transformer"
_SIZES = {"tokens": 256, "width": 512, "hidden": 1536}
_LAUNCHES = 1000


def _layer(threads: int) -> Measurement:
    example = runpy.run_path(str(_KERNELS / "layer.py"))
    x, weights = example["random_layer"](**_SIZES)
    y = example["add_layer"](graph := TileGraph(threads=threads), x, weights)
    graph.run(backend="oracle", threads=1)
    expected = y.copy()
    y[...] = 0
    ours = Contender("t81", graph.run, is_right=lambda _: same_bits(y, expected))
    numpy = Contender("NumPy", partial(example["reference"], x, weights))
    return rate_against(ours, numpy, threads=threads)


def _launch(threads: int, chains: int) -> Measurement:
    """Each launch adds nothing, so that only its overhead counts."""
    graph, arrays = TileGraph(threads=threads), np.zeros((chains, 3, 8), np.float32)
    for number in range(_LAUNCHES):
        turn, chain = divmod(number, chains)
        x, y = (arrays[chain, (turn + step) % 3] for step in range(2))
        graph.launch(_KERNELS / "residual.pto", x, x, y, 0, after=[number - chains] * bool(turn))
    (seconds,) = best_times(Contender("t81", graph.run), threads=threads)
    return Measurement(seconds / _LAUNCHES * 1e6, " µs")


_SHAPE = ", ".join(f"{name} {size}" for name, size in _SIZES.items())
CASES = [
    Case(f"transformer layer, {_SHAPE}, 1 thread", partial(_layer, 1)),
    Case(f"transformer layer, {_SHAPE}, 2 threads", partial(_layer, 2)),
    Case("an empty launch in a chain, 1 thread", partial(_launch, 1, 1)),
    Case("an empty launch in one of 8 chains, 2 threads", partial(_launch, 2, 8)),
]
