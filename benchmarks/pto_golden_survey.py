"""Holds the Qwen3 decode kernels of a PTOAS checkout against the NumPy references beside them.

    python benchmarks/pto_golden_survey.py PTOAS

A reference sums in another order and rounds bf16 ties to even, where the kernels round them away
from zero. So an element may be off by one bf16 step, plus 2^-15 of the largest in its array,
which covers a sum of 256 terms of which one is off by such a step.
"""

import runpy
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from t81.dialects.formulas import evaluate
from t81.dialects.pto.inlining import LAUNCH_ARGUMENTS
from t81.runtime import Kernel, KernelWarning, compile
from t81.runtime.dtypes import held_dtype, public_dtype

_BLOCKS = 2
_BF16_STEP, _NOISE = 2.0**-7, 2.0**-15
_SCALARS = {"softmax": [2, 300], "qk_matmul": [1, 2], "sv_matmul": [2, 1], "rope_kv_cache": [3, 77]}
"""Otherwise 2. `softmax` gets a context that ends within its second block."""


def _reference(build: Any, kernel: Kernel, scalars: list[int], is_split: bool) -> tuple[Any, Any]:
    """A reference covers one block or one vector core, and leaves zeros elsewhere."""
    pointers = [each for each in kernel.signature.parameters if each.is_pointer]
    named = {f"v{number}": each for number, each in enumerate(pointers, 1)}
    meta = SimpleNamespace(
        elem_counts={name: evaluate(each.length, {}) for name, each in named.items()},
        np_types={name: held_dtype(each.element) for name, each in named.items()},
    )
    inputs, merged = {}, {}
    for core in range(2 if is_split else 1):
        inputs, outputs = build(meta, np.random.default_rng(1), [*scalars, core, _BLOCKS])
        merged = {
            name: np.where(each, each, merged.get(name, each)) for name, each in outputs.items()
        }
    return [inputs[name] for name in named], {named[name].name: merged[name] for name in merged}


def _worst_error(path: Path, build: Any) -> float:
    """As a share of the tolerance."""
    block_index, _, sub_block_index = (name in path.read_text() for name in LAUNCH_ARGUMENTS)
    kernel = compile(path, blocks=_BLOCKS if block_index else 1)
    parameters = kernel.signature.parameters
    scalars = _SCALARS.get(path.stem, [2] * sum(not each.is_pointer for each in parameters))
    arrays, expected = _reference(build, kernel, scalars, block_index or sub_block_index)
    kernel(*arrays, *scalars)
    worst = 0.0
    for parameter, array in zip(parameters, arrays, strict=False):
        if parameter.name in expected:
            dtype = public_dtype(parameter.element)
            found, wanted = (
                each.view(dtype).astype(np.float32) for each in (array, expected[parameter.name])
            )
            step = _BF16_STEP * abs(wanted) if parameter.element == "bf16" else 0
            worst = np.maximum(
                worst, np.max(abs(found - wanted) / (step + _NOISE * abs(wanted).max()))
            )
    return float(worst)


def main() -> None:
    samples = Path(sys.argv[1], "test", "samples")
    sys.path.insert(0, str(samples))
    warnings.simplefilter("ignore", KernelWarning)
    errors = []
    for folder in sorted(samples.glob("Qwen3DecodeA[35]")):
        builders = runpy.run_path(str(folder / "qwen3_decode_golden_lib.py"))["BUILDERS"]
        for path in sorted(folder.rglob("*.pto")):
            errors.append(_worst_error(path, builders[path.stem]))
            print(f"{path.relative_to(samples)}: {errors[-1]:.2f} of the tolerance", flush=True)
    print(f"{sum(error <= 1 for error in errors)} of {len(errors)} are within the tolerance")


if __name__ == "__main__":
    main()
