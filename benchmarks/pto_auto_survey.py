"""Holds `pto-auto` and its passes to their targets, beside ptoas if it is given.

    python benchmarks/pto_auto_survey.py [PTOAS] [--ptoas BINARY] [--random N] [-k TEXT] [-v]

It takes our examples, and the model kernels of a PTOAS checkout. docs/pto-auto.md has the method.
"""

import argparse
import gc
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pto_auto_measures import (
    bytes_taken,
    count_sync,
    liveness_bound,
    removable_sync,
    without_addresses,
    without_sync,
)
from pto_models import Launch, find_launch, model_kernels, same_bits, through_ptoas
from t81.dialects.pto import target_of
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.pto_auto.from_mx import ConvertMXToPTO
from t81.passes.pto_auto.fusion import PtoFuseOps
from t81.passes.pto_auto.memory_planning import PtoPlanMemory
from t81.passes.pto_auto.pipeline import PtoAuto
from t81.passes.pto_sync import PtoInsertSync, defined_functions
from t81.runtime import Fault, KernelWarning, ProgramError, compile
from t81.runtime.pto.timeline import model_timeline

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples" / "pto"
LONG_KERNEL_LINES = 5000
_REPEATED = ("rmsnorm", "row_softmax", "gemm_f16")
_SIZES = (256, 128, 16)
_LENGTHS = {"vadd_tail": (16384,), "residual": (65536,), "silu_gate": (65536,)}

Figures = dict[str, Any]


def after(text: str, *passes: ModulePass) -> ModuleOp:
    module = parse_module(text, "kernel.pto")
    for each in passes:
        each.apply(Context(), module)
    return module


def _compiles(ptoas: str, module: ModuleOp) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "in.pto")).write_text(print_module(module))
        options = "--pto-level=level3", f"--pto-arch={target_of(module).name.removeprefix('a2')}"
        command = [ptoas, source, *options, "-o", Path(folder, "out.cpp")]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


class _Subject:
    """A kernel without flags, and a launch of it."""

    def __init__(self, path: Path, launch: Launch, ptoas: str | None) -> None:
        self._path, self._text, self._launch, self._ptoas = path, path.read_text(), launch, ptoas
        self._expected = launch.on(compile(path, blocks=launch.blocks))

    def _keeps_bits(self, module: ModuleOp) -> bool:
        found = self._launch.on(compile(module, blocks=self._launch.blocks))
        return same_bits(self._expected, found)

    def _cycles(self, module: ModuleOp, *, check: bool = False) -> int:
        return model_timeline(module, self._launch.arguments, check=check).cycles

    def pipeline(self) -> Iterator[tuple[str, Any]]:
        module = after(self._text, PtoAuto())
        timeline = model_timeline(module, self._launch.arguments)
        yield from {"cycles": timeline.cycles, "busiest": timeline.busiest}.items()
        loads = [each.site for each in timeline.spans if each.site.mnemonic == "tload"]
        yield "loops", "scf.for" in self._text and len(loads) > self._text.count("pto.tload")
        yield "right", self._keeps_bits(module)
        yield "early drains", count_sync(module).early_drains
        if self._ptoas:
            yield "compiles", _compiles(self._ptoas, module)

    def fusion(self) -> Iterator[tuple[str, Any]]:
        if print_module(fused := after(self._text, PtoFuseOps())) != print_module(
            after(self._text)
        ):
            rest = PtoPlanMemory(), PtoInsertSync()
            cycles = self._cycles(after(print_module(fused), *rest))
            yield "fused", cycles / self._cycles(after(self._text, *rest))

    def sync(self) -> Iterator[tuple[str, Any]]:
        ours = after(self._text, PtoPlanMemory(), PtoInsertSync())
        with suppress(subprocess.CalledProcessError):
            if self._ptoas:
                theirs = after(through_ptoas(self._ptoas, self._path, "--enable-insert-sync"))
                if "addr =" not in self._text:
                    ours = after(without_sync(print_module(theirs)), PtoInsertSync())
                yield "ptoas", self._cycles(theirs)
                yield "sync ops", (count_sync(ours).ops, count_sync(theirs).ops)
        yield "sync cycles", self._cycles(ours, check=True)
        yield "removable", removable_sync(ours)

    def memory(self) -> Iterator[tuple[str, Any]]:
        text = without_addresses(self._text)
        if text != self._text and not self._keeps_bits(after(text)):
            return
        with suppress(ProgramError):
            planned = after(text, PtoPlanMemory(least=True))
            yield "least is right", self._keeps_bits(planned)
            yield "bytes", (bytes_taken(planned), liveness_bound(after(text)))
        with suppress(subprocess.CalledProcessError), tempfile.TemporaryDirectory() as folder:
            if self._ptoas:
                (path := Path(folder, "in.pto")).write_text(text)
                yield "ptoas bytes", bytes_taken(after(through_ptoas(self._ptoas, path)))


def _figures(path: Path, preferred: tuple[int, ...], ptoas: str | None) -> Figures:
    if (launch := find_launch(path, preferred)) is None:
        return {"fault": "no launch changes its output"}
    subject, figures = _Subject(path, launch, ptoas), Figures()
    for measure in (subject.pipeline, subject.fusion, subject.sync, subject.memory):
        try:
            figures.update(measure())
        except (Fault, ProgramError) as error:
            figures["fault"] = error.message
    return figures


def _examples(folder: Path) -> Iterator[tuple[Path, tuple[int, ...]]]:
    texts = {
        path.relative_to(EXAMPLES).as_posix().replace("/", "_"): without_sync(path.read_text())
        for path in sorted(EXAMPLES.glob("**/*.pto"))
        if not path.name.startswith("bad_")
    }
    product = after((ROOT / "examples" / "mx_kernel.mlir").read_text(), ConvertMXToPTO())
    for name, text in {**texts, "mx_kernel.pto": print_module(product)}.items():
        (path := folder / name).write_text(text)
        yield path, _LENGTHS.get(path.stem.removeprefix("transformer_"), _SIZES)


def _random_failures(count: int) -> int:
    """Each runs on the oracle, with three choices of trips and branches."""
    plain, reusing = (
        runpy.run_path(str(ROOT / "tests" / "pto" / name))
        for name in ("pto_random.py", "reusing_kernels.py")
    )
    kinds, failures = [(plain, {}), (plain, {"addresses": False}), (reusing, {})], 0
    for seed in range(count):
        generator, options = kinds[seed % len(kinds)]
        text = generator["random_kernel"](seed, **options)
        try:
            modules = after(text), after(text, PtoAuto(least=seed % 4 == 1))
            kernels = [compile(each, "oracle") for each in modules]
            launches = [Launch(generator["arguments"](3 * seed + each), 1) for each in range(3)]
            failures += not all(same_bits(*map(each.on, kernels)) for each in launches)
        except (Fault, ProgramError) as error:
            print(f"random kernel {seed}: {error}", file=sys.stderr)
            failures += 1
    return failures


def _pingpong() -> float:
    text, rows = (EXAMPLES / "pingpong.pto").read_text(), 1024
    arguments = [*np.zeros((2, rows, 64), np.float32), rows]
    modules = after(without_sync(text), PtoInsertSync()), after(text)
    ours, by_hand = (model_timeline(each, arguments).cycles for each in modules)
    return ours / by_hand


def _seconds_when_long(text: str) -> float:
    """With each function's body repeated until the kernel has enough lines."""
    module = after(text)
    for function in defined_functions(module):
        *ops, end = function.body.block.ops
        for _ in range(LONG_KERNEL_LINES // print_module(after(text)).count("\n")):
            values: dict[Any, Any] = {}
            function.body.block.insert_ops_before([op.clone(values) for op in ops], end)
    start = time.process_time()
    PtoAuto().apply(Context(), module)
    return time.process_time() - start


def _ratios(ratios: list[float], limit: float) -> str:
    if not ratios:
        return "not measured"
    mean, within = statistics.geometric_mean(ratios), sum(each <= limit for each in ratios)
    return f"{within} of {len(ratios)}; mean {mean:.3f}×, worst {max(ratios):.3f}×"


def _rows(all_figures: list[Figures]) -> Iterator[tuple[str, str]]:
    columns = defaultdict[str, list[Any]](list)
    for name, value in (each for figures in all_figures for each in figures.items()):
        columns[name].append(value)

    def each_of(formula: Callable[..., Any], *names: str) -> list[Any]:
        return [formula(*map(each.get, names)) for each in all_figures if set(names) <= set(each)]

    def share(flags: list[bool]) -> str:
        return f"{sum(flags)} of {len(flags)}" if flags else "not measured"

    def totals(pairs: list[tuple[int, int]]) -> tuple[int, int]:
        return sum(first for first, _ in pairs), sum(second for _, second in pairs)

    wrong = [*columns["right"], *columns["least is right"]].count(False)
    yield "Races, hangs or errors: none", f"{len(columns['fault'])} in {len(all_figures)} kernels"
    yield "Changed bits: none", str(wrong)
    yield "ptoas compiles the output", share(columns["compiles"])
    yield (
        "Removable sync: none",
        "{} of {} barriers and groups".format(*totals(columns["removable"])),
    )
    yield "`PIPE_ALL` before the end: only when ids run out", str(sum(columns["early drains"]))
    alone = each_of(lambda ours, theirs: ours / theirs, "sync cycles", "ptoas")
    yield "Sync alone: no slower than ptoas", _ratios(alone, 1)
    yield "Sync alone: no more ops", "{:,} against {:,}".format(*totals(columns["sync ops"]))
    looping = each_of(lambda *each: each, "loops", "cycles", "ptoas", "busiest")
    looping = [each[1:] for each in looping if each[0]]
    met = [2 * ours <= theirs or ours <= 1.15 * busiest for ours, theirs, busiest in looping]
    yield "Pipeline, loops over tiles: half of ptoas, or within 15% of the busiest pipe", share(met)
    yield "The same kernels: no slower than ptoas", _ratios([a / b for a, b, _ in looping], 1)
    whole = each_of(lambda ours, theirs: ours / theirs, "cycles", "ptoas")
    yield "All kernels: no slower than ptoas", _ratios(whole, 1)
    yield "Fusion, where it finds a pair: no slower", _ratios(columns["fused"], 1)

    def worst(ours: dict[str, int], others: dict[str, int]) -> float:
        return max((ours[memory] / others[memory] for memory in ours), default=1)

    bounded = each_of(lambda pair: worst(*pair), "bytes")
    yield "Least bytes: within 10% of the liveness bound", _ratios(bounded, 1.1)
    beside = each_of(lambda pair, theirs: worst(pair[0], theirs), "bytes", "ptoas bytes")
    yield "Least bytes: never above ptoas", _ratios(beside, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, nargs="?")
    parser.add_argument("--ptoas")
    parser.add_argument("--random", type=int, default=300, help="how many random kernels")
    parser.add_argument("-k", default="", help="only the paths that match this pattern")
    parser.add_argument("-v", action="store_true", help="prints each kernel's figures")
    options = parser.parse_args()
    warnings.simplefilter("ignore", KernelWarning)
    gc.set_threshold(1_000_000)  # As the commands do.
    all_figures = list[Figures]()
    with tempfile.TemporaryDirectory() as folder:
        models = model_kernels(options.checkout) if options.checkout else []
        for path, preferred in (*_examples(Path(folder)), *((each, ()) for each in models)):
            if re.search(options.k, str(path)):
                all_figures.append(figures := _figures(path, preferred, options.ptoas))
                if options.v or "fault" in figures:
                    print(path, figures, file=sys.stderr, flush=True)
    long = [_seconds_when_long((EXAMPLES / f"{name}.pto").read_text()) for name in _REPEATED]
    rows = (
        *_rows(all_figures),
        (
            "Random kernels that fault or change: none",
            f"{_random_failures(options.random)} of {options.random}",
        ),
        ("`pingpong` redone: within 2% of the hand-placed flags", f"{_pingpong():.3f}×"),
        (
            f"Pipeline on {LONG_KERNEL_LINES:,} lines: 5 s",
            ", ".join(f"{each:.1f} s" for each in long),
        ),
    )
    print("| Target | Measured |\n|---|---|", *(f"| {a} | {b} |" for a, b in rows), sep="\n")


if __name__ == "__main__":
    main()
