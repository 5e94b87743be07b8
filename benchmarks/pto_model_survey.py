"""Runs the model kernels of a PTOAS checkout on both engines, and times `t81-run` on each.

    python benchmarks/pto_model_survey.py PTOAS [--ptoas BINARY] [--time] [-k TEXT]

With a ptoas binary, each kernel also runs after ptoas has inserted its flags.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pto_models import Launch, find_launch, model_kernels, same_bits, through_ptoas
from t81.runtime import Fault, KernelWarning, ProgramError, compile


def _findings(path: Path, launch: Launch, ptoas: str | None) -> Iterator[str]:
    with warnings.catch_warnings(record=True, action="always", category=KernelWarning) as caught:
        expected = launch.on(compile(path, "oracle", blocks=launch.blocks))
    if caught:
        yield "stores bytes that it never wrote"
    found = launch.on(compile(path, blocks=launch.blocks))
    yield "same bits on both engines" if same_bits(expected, found) else "WRONG BITS"
    if ptoas is None:
        return
    with tempfile.NamedTemporaryFile("w", suffix=".pto") as file:
        try:
            file.write(through_ptoas(ptoas, path, "--enable-insert-sync"))
        except subprocess.CalledProcessError:
            yield "refused by ptoas"
            return
        file.flush()
        for backend in ("oracle", "cpu"):
            try:
                found = launch.on(compile(file.name, backend, blocks=launch.blocks))
            except (Fault, ProgramError) as error:
                yield f"with ptoas's flags, stopped on {backend}: {error.message}"
            else:
                verdict = "same bits" if same_bits(expected, found) else "WRONG BITS"
                yield f"with ptoas's flags, {verdict} on {backend}"


def _seconds_to_result(path: Path, launch: Launch) -> float:
    """Of a new process with an empty cache. Arrays are zeros, so no time goes into making them."""
    command = [Path(sys.executable).with_name("t81-run"), path, "--threads=1"]
    for parameter, value in zip(compile(path).signature.parameters, launch.arguments, strict=True):
        option, number = ("size", value.size) if parameter.is_pointer else ("arg", value)
        command.append(f"--{option}={parameter.name}={number}")
    with tempfile.TemporaryDirectory() as cache:
        start, environment = time.perf_counter(), {**os.environ, "T81_CACHE_DIR": cache}
        subprocess.run(command, check=True, capture_output=True, env=environment)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--ptoas")
    parser.add_argument("--time", action="store_true", help="times t81-run and compares nothing")
    parser.add_argument("-k", default="", help="only the paths that hold this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore", KernelWarning)
    paths = [path for path in model_kernels(options.checkout) if options.k in str(path)]
    totals, seconds = Counter[str](), list[float]()
    for path in paths:
        if (launch := find_launch(path)) is None:
            findings = ["NO RUN changes its output"]
        elif options.time:
            seconds.append(_seconds_to_result(path, launch))
            findings = [f"{seconds[-1]:.2f} s"]
        else:
            findings = list(_findings(path, launch, options.ptoas))
            totals.update(finding.split(":")[0] for finding in findings)
        print(f"{path.relative_to(options.checkout)}: {'; '.join(findings)}", flush=True)
    for finding, count in totals.most_common():
        print(f"{count} of {len(paths)}: {finding}")
    if seconds:
        print(
            f"file to result: median {statistics.median(seconds):.2f} s, most {max(seconds):.2f} s"
        )


if __name__ == "__main__":
    main()
