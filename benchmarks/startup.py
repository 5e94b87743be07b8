"""Rows that time a new process, from its launch to its exit."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from table import Case, Measurement
from timing import Contender, seconds
from workloads import Product, same_bits

EXAMPLE = Path(__file__).parents[1] / "examples" / "mx_matmul.mlir"

_FIRST_RESULT = """
import sys
import numpy as np
from t81 import arrays as mx

options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
backend, rng = options["--backend"], np.random.default_rng(int(options["--random"]))
x, w = (rng.standard_normal(shape, np.float32) for shape in {shapes})
a = mx.quantize(x, {product.lhs_format!r}, 1, backend=backend)
b = mx.quantize(w, {product.rhs_format!r}, 0, backend=backend)
np.savez(options["--outputs"], result0=mx.matmul(a, b, backend=backend))
"""


def tool(name: str, *arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def script_for(product: Product) -> list[str]:
    """A command that multiplies through `t81.arrays`, and takes the options of `t81-run`."""
    rows, depth, columns = product.shape
    shapes = (rows, depth), (depth, columns)
    return [sys.executable, "-c", _FIRST_RESULT.format(product=product, shapes=shapes)]


def first_result(name: str, command: Sequence[str], *, cached: bool) -> Case:
    def measure() -> Measurement:
        seed = str(np.random.default_rng().integers(1 << 31))
        with tempfile.TemporaryDirectory() as scratch:

            def run(backend: str = "cpu") -> Path:
                outputs = Path(scratch, f"{backend}.npz")
                options = ["--random", seed, "--backend", backend, "--outputs", str(outputs)]
                cache = scratch if cached else tempfile.mkdtemp(dir=scratch)
                environment = os.environ | {"T81_CACHE_DIR": cache}
                subprocess.run([*command, *options], env=environment, check=True)
                return outputs

            def is_right(outputs: Path) -> bool:
                with np.load(outputs) as found, np.load(run("oracle")) as expected:
                    return same_bits(found["result0"], expected["result0"])

            return seconds(Contender(name, run, is_right=is_right))

    return Case(f"first result, {name}, {'cached' if cached else 'cold'}", measure)


def whole_command(name: str, command: Sequence[str]) -> Case:
    def run() -> None:
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    return Case(name, lambda: seconds(Contender(name, run)))
