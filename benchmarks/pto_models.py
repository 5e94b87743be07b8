"""The model kernels of a PTOAS checkout, with arguments on which each does real work."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp

from t81.dialects.formulas import evaluate
from t81.dialects.pto import target_of
from t81.dialects.source.names import argument_names, set_argument_name
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.dialects.walks import ops_in
from t81.runtime import Fault, Kernel, compile
from t81.runtime.dtypes import public_dtype
from t81.runtime.signature import Parameter

FOLDERS = ("Qwen*", "DeepseekV3_2*")

_SCALARS = (0, 1, 2, 3, 16, 64, 128, 256, 512, 5120, 8192, 17408)
_TRIES = 400
_LARGEST_ARRAY = 1 << 30
_UNSIZED = 1 << 20
_PERIOD = 100_003
"""Large arrays repeat after this many elements, a prime, so that no two tiles are alike."""


class Launch(NamedTuple):
    arguments: list[Any]
    blocks: int

    def on(self, kernel: Kernel) -> list[np.ndarray]:
        """Runs on copies of the arrays that it writes, and gives all the arrays.

        A pass that drops a dead store changes which of them count as written.
        """
        written = [parameter.is_written for parameter in kernel.signature.parameters]
        given = [
            each.copy() if w else each for each, w in zip(self.arguments, written, strict=True)
        ]
        kernel(*given)
        return _arrays_in(given)


def _arrays_in(arguments: list[Any]) -> list[np.ndarray]:
    return [each for each in arguments if isinstance(each, np.ndarray)]


def model_kernels(checkout: Path, folders: tuple[str, ...] = FOLDERS) -> list[Path]:
    patterns = (f"test/samples/{folder}/**/*.pto" for folder in folders)
    return sorted(chain.from_iterable(map(checkout.glob, patterns)))


def same_bits(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    pairs = (pair for pair in zip(first, second, strict=True) if pair[0] is not pair[1])
    return all(np.array_equal(one.view(np.uint8), other.view(np.uint8)) for one, other in pairs)


def _array(parameter: Parameter, length: int, seed: int) -> np.ndarray:
    """Integers are small, since they may be indices or lengths."""
    rng, dtype = np.random.default_rng(seed), public_dtype(parameter.element)
    count = min(length, _PERIOD)
    values = rng.integers(1, 4, count) if dtype.kind in "iu" else rng.uniform(-0.5, 1, count)
    return np.resize(values.astype(dtype), length)


def _scalar_choices(
    parameters: Sequence[Parameter], preferred: Sequence[int]
) -> Iterator[dict[str, int]]:
    """All alike, then at random, and last with large arrays and every offset into them at 0."""
    names = [each.name for each in parameters if not each.is_pointer]
    rng = np.random.default_rng(0)
    for value in (*preferred, *_SCALARS):
        yield dict.fromkeys(names, value)
    for attempt in range(_TRIES if len(names) > 1 else 0):
        pool = _SCALARS[: 3 + attempt % (len(_SCALARS) - 2)]
        yield {name: int(rng.choice(pool)) for name in names}
    extents = {each.name for each in parameters if each.is_extent}
    for value in _SCALARS:
        yield {name: value if name in extents else 0 for name in names}


def find_launch(path: Path, preferred: Sequence[int] = ()) -> Launch | None:
    """The first scalars tried with which the kernel ends without a fault and changes its output.

    A kernel that reads its block index gets two blocks, unless they would race.
    """
    arrays: dict[int, np.ndarray] = {}

    def argument(number: int, parameter: Parameter, scalars: dict[str, int]) -> Any:
        if not parameter.is_pointer:
            return scalars[parameter.name]
        length = _UNSIZED if parameter.length is None else evaluate(parameter.length, scalars)
        if length > _LARGEST_ARRAY:
            raise Fault("memory", "too large to try")
        if len(arrays.get(number, ())) < length or number not in arrays:
            arrays[number] = _array(parameter, length, number)
        return arrays[number][:length]

    for blocks in (2, 1) if "block_idx" in path.read_text().replace("subblock", "") else (1,):
        kernel = compile(path, blocks=blocks)
        parameters = kernel.signature.parameters
        for scalars in _scalar_choices(parameters, preferred):
            try:
                given = [argument(*each, scalars) for each in enumerate(parameters)]
                outputs = Launch(given, blocks).on(kernel)
            except Fault:
                continue
            if not same_bits(_arrays_in(given), outputs):
                return Launch(given, blocks)
    return None


def through_ptoas(ptoas: str, path: Path, *flags: str) -> str:
    """The IR that ptoas makes of the file as we print it, with the arguments' names restored."""
    module = parse_module(path.read_text(), str(path))
    text, target = print_module(module), target_of(module).name.removeprefix("a2")
    level = "level3" if "addr =" in text else "level2"
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.pto"), Path(folder, "out.pto")
        source.write_text(text)
        options = [f"--pto-arch={target}", f"--pto-level={level}", "--emit-pto-ir", *flags]
        subprocess.run([ptoas, source, *options, "-o", output], check=True, capture_output=True)
        result = parse_module(output.read_text(), str(path))
    names = {each.sym_name: argument_names(each) for each in ops_in(module, FuncOp)}
    for function in ops_in(result, FuncOp):
        for argument, name in zip(function.args, names[function.sym_name], strict=True):
            set_argument_name(argument, name)
    return print_module(result)
