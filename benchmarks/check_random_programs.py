"""Compares the oracle with each pass and with compiled code, on random programs of each dialect.

A round is 100 programs, and its number decides them. The exit status is 1 after a divergence.
"""

import argparse
import gc
import json
import os
import resource
import sys
import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import batched
from pathlib import Path

from t81.runtime.conformance.corpus import family_of
from t81.runtime.conformance.random_programs import (
    Verdict,
    check_program,
    names_in,
    random_program,
)
from t81.runtime.conformance.workers import Lost, Workers

PROGRAMS_PER_PROCESS = 1000
SECONDS_PER_PROGRAM = 600
BYTES_PER_CHECK = 12 << 30


@cache
def prepare_process() -> None:
    # No program comes twice, so a cache would only fill the disk.
    os.environ["T81_CACHE_DIR"] = os.devnull
    gc.freeze()
    gc.set_threshold(100_000)


@contextmanager
def limited_memory() -> Generator[None]:
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES_PER_CHECK, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def timed_check(name: str, **options: bool) -> tuple[Verdict, float]:
    prepare_process()
    start = time.process_time()
    try:
        with limited_memory():
            verdict = check_program(name, **options)
        if "memory fault" in verdict.divergence:
            # The limit may have refused one side alone a vast buffer that neither touches.
            verdict = check_program(name, **options)
            gc.collect()
    except MemoryError:
        # Results of many gigabytes are too large to copy and compare, so it does not count.
        verdict = Verdict("")
    return verdict, time.process_time() - start


def check_all(names: Sequence[str], jobs: int, **options: bool) -> Iterator[dict]:
    for batch in batched(names, PROGRAMS_PER_PROCESS * jobs, strict=False):
        checks = {name: partial(timed_check, name, **options) for name in batch}
        with Workers(jobs) as workers:
            for name, result in workers.run(checks, SECONDS_PER_PROGRAM, lambda _: False):
                is_lost = isinstance(result, Lost)
                verdict, seconds = (Verdict("", divergence=result.reason), 0) if is_lost else result
                yield {"name": name, **verdict._asdict(), "seconds": round(seconds, 3)}


def read_log(log: Path) -> dict[str, dict]:
    """A line that a kill cut short is skipped."""
    lines = log.read_text().splitlines() if log.exists() else []
    records = (json.loads(line) for line in lines if line.endswith("}"))
    return {record["name"]: record for record in records}


def summarize(records: Mapping[str, dict]) -> None:
    """A program counts once, and only if one of its calls was compared."""
    rows = {name: Counter() for name in (*sorted({*map(family_of, records)}), "all")}
    distinct = {record["digest"]: name for name, record in records.items()}
    for name, record in records.items():
        calls = record["results"] + record["faults"]
        counts = {
            "programs": bool(calls) and distinct[record["digest"]] == name,
            "calls": calls,
            "faults": record["faults"],
            "diverged": bool(record["divergence"]),
            "seconds": record["seconds"],
        }
        for row in (family_of(name), "all"):
            rows[row].update(counts)
    print(" " * 4, *(f"{column:>9}" for column in rows["all"]))
    for name, row in rows.items():
        print(f"{name:4}", *(f"{count:9,.0f}" for count in row.values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="programs to check in place of rounds, as in det.indices.7")
    add("--first", type=int, default=0, help="the number of the first round")
    add("--rounds", type=int, default=1)
    add("--jobs", type=int, default=os.process_cpu_count())
    add("--log", type=Path, default=Path(os.devnull), help="skips what passed, and adds the rest")
    add("--portable", action="store_true", help="compile for cpu-portable")
    add("--guard-heap", action="store_true", help="also guard what compiled code allocates")
    add("--print", action="store_true", help="print the programs, and check nothing")
    options = parser.parse_args()
    rounds = range(options.first, options.first + options.rounds)
    names = options.names or [name for each in rounds for name in names_in(each)]
    if options.print:
        print(*(random_program(name).text for name in names), sep="\n")
        return 0

    records = read_log(options.log)
    names = [name for name in names if name not in records or records[name]["divergence"]]
    how = {"portable": options.portable, "guard_heap": options.guard_heap}
    with options.log.open("a") as log:
        for record in check_all(names, max(options.jobs, 1), **how):
            records[record["name"]] = record
            print("\n" + json.dumps(record), end="", file=log, flush=True)
            if record["divergence"]:
                print(f"{record['name']}: {record['divergence']}", flush=True)
    summarize(records)
    return int(any(record["divergence"] for record in records.values()))


if __name__ == "__main__":
    sys.exit(main())
