"""Gives the command lines changed copies of our own files, and reports any that break them.

    python benchmarks/fuzz.py --inputs 100000 --keep failures

A command may succeed or refuse. A traceback, an internal error, a crash or a hang is a failure,
and leaves its files and its commands in a folder. The same seed gives the same inputs.
"""

import argparse
import os
import resource
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from functools import partial
from pathlib import Path
from random import Random

from fuzzing import files, programs
from fuzzing.shell import Broken
from t81.runtime.conformance.workers import Lost, Workers

SHARES = {
    programs.mlir: 40,
    programs.pto: 25,
    programs.options: 2,
    files.npz: 10,
    files.policy: 5,
    files.trace: 5,
    files.safetensors: 6,
    files.gguf: 5,
    files.folder: 2,
}
KINDS = {kind.__name__: kind for kind in SHARES}

_MOST_MEMORY = 4 << 30
"""So that a changed size is soon too large, and not merely slow."""


def try_input(kind: str, name: str, keep: Path) -> str | Lost:
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    (folder := keep / f"{kind}-{name}").mkdir(exist_ok=True)
    try:
        with chdir(folder):
            outcome = KINDS[kind](Random(name))
    except Broken as error:
        return Lost(f"{error!s:.300}".strip())
    shutil.rmtree(folder)
    return outcome


def fuzz(options: argparse.Namespace, keep: Path) -> int:
    """Gives the number of failures."""
    names = options.kind or list(KINDS)
    kinds = Random(options.seed).choices(names, [SHARES[KINDS[x]] for x in names], k=options.inputs)
    inputs = [(kind, f"{options.seed}-{number}") for number, kind in enumerate(kinds)]
    jobs = {each: partial(try_input, *each, keep) for each in inputs}
    counts = {name: Counter() for name in names}
    with Workers(options.jobs) as workers:
        for (kind, name), outcome in workers.run(jobs, options.seconds, lambda _: False):
            if isinstance(outcome, Lost):
                print(f"{kind}-{name}: {outcome.reason}", flush=True)
            counts[kind]["failed" if isinstance(outcome, Lost) else outcome] += 1
    for name, outcomes in counts.items():
        print(f"{name:<12}", ", ".join(f"{n} {each}" for each, n in sorted(outcomes.items())))
    return sum(outcomes["failed"] for outcomes in counts.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--inputs", type=int, default=100_000)
    add("--seed", type=int, default=0)
    add("--kind", choices=KINDS, action="append", help="by default all")
    add("--jobs", type=int, default=os.process_cpu_count(), help="processes")
    add("--seconds", type=float, default=60, help="after which an input counts as a hang")
    add("--keep", type=Path, metavar="FOLDER", help="gets a folder for each failure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="t81-fuzz-") as scratch:
        # The code of mutants would only crowd the user's cache.
        os.environ["T81_CACHE_DIR"] = os.path.join(scratch, "cache")
        (keep := Path(options.keep or scratch).resolve()).mkdir(parents=True, exist_ok=True)
        return 1 if fuzz(options, keep) else 0


if __name__ == "__main__":
    sys.exit(main())
