"""What `t81-conform` does with its options."""

import argparse
import re
import shlex
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ..dialects.diagnostics import Diagnostic
from ..dialects.entry import holds_pto
from ..runtime.arguments import as_scalar
from ..runtime.checking import Mismatch, named_arrays
from ..runtime.conformance.corpus import SUITES, case_names, family_of
from ..runtime.conformance.memory import POISON_VARIABLE
from ..runtime.conformance.shrinking import Reproducer
from ..runtime.conformance.survey import Survey
from ..runtime.conformance.trial import Report, source_for
from ..runtime.conformance.workers import Workers
from ..runtime.engine import load_engine, thread_count
from ..runtime.frontend import parse
from ..runtime.governance.evidence import user_records
from ..runtime.governance.registry import FAMILIES, backends
from .npz import write_npz
from .output_file import write_output

_Refuse = Callable[[str], NoReturn]
_PROGRESS_LINES = 10
"""Where they cannot overwrite each other."""


def conform(options: argparse.Namespace, refuse: _Refuse) -> None:
    names, known = _chosen_cases(options, refuse), backends()
    _expect_among("a back end", options.backend, known, refuse)
    if options.list:
        print(*names, sep="\n")
        return
    evidence = _folder(options.evidence or user_records())
    chosen = [known[name] for name in dict.fromkeys(options.backend or known)]
    survey = Survey(chosen, names, options.seed)
    with Workers(thread_count(options.jobs)) as workers:
        _run(survey, workers, options.timeout)
        _print_matrix(survey)
        _print_refusals(survey)
        for record in filter(None, map(survey.record, chosen)):
            write_output(path := str(evidence / record.file_name), record.to_json().encode())
            print(f"wrote {path}")
        diverged = _print_divergences(survey)
        for (backend, name), found in survey.reproducers(workers, options.shrink, options.timeout):
            _write_reproducer(found, backend, name, _folder(options.divergences))
    if diverged:
        raise Mismatch(f"expected no divergence, found one in {diverged} of the runs of a case")
    for backend in options.backend:
        if all(report.refusal for report in survey.reports_of(backend).values()):
            raise Diagnostic(f"expected {backend} to run a case, found that it refused them all")


def _expect_among(what: str, given: Iterable[str], known: Iterable[str], refuse: _Refuse) -> None:
    for name in given:
        if name not in known:
            refuse(f"expected {what} among {', '.join(known)}, found {name!r}")


def _chosen_cases(options: argparse.Namespace, refuse: _Refuse) -> list[str]:
    _expect_among("a family", options.family, FAMILIES, refuse)
    in_form, names = list(case_names(options.form)), list[str]()
    for given in options.case:
        single = re.fullmatch(r"(.*)\.(0|[1-9][0-9]{0,17})", given)
        _expect_among("a suite", [single[1] if single else given], SUITES, refuse)
        names += [given] if single else [each for each in in_form if each.startswith(f"{given}.")]
    names = list(dict.fromkeys(names if options.case else in_form))
    names = [name for name in names if family_of(name) in (options.family or FAMILIES)]
    return names or refuse("expected options that leave a case to run, found none")


def _folder(path: str | Path) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Diagnostic(f"cannot make the folder {path}: {error.strerror}") from None
    return Path(path)


def _run(survey: Survey, workers: Workers, seconds: float) -> None:
    total, start = len(survey.names) * len(survey.platforms), time.monotonic()
    is_terminal, diverged = sys.stderr.isatty(), 0
    for done, key in enumerate(survey.run(workers, seconds), 1):
        is_divergent = bool(survey.reports[key].divergences)
        diverged += is_divergent
        line = f"{done}/{total} in {time.monotonic() - start:.0f} s, {diverged} diverged"
        is_milestone = done * _PROGRESS_LINES % total < _PROGRESS_LINES
        if is_terminal:
            print(f"\r\x1b[K{line}", end="\n" * (done == total), file=sys.stderr, flush=True)
        elif is_milestone or (is_divergent and diverged == 1):
            print(line, file=sys.stderr, flush=True)


def _cell(reports: Sequence[Report]) -> str:
    counts = Counter(
        each.refusal.kind if each.refusal else "DIVERGED" if each.divergences else "pass"
        for each in reports
    )
    kinds = ("DIVERGED", "pass", "ineligible", "unavailable")
    if counts.keys() == {"unavailable"}:
        return "unavailable"
    return ", ".join(f"{counts[kind]} {kind}" for kind in kinds if counts[kind])


def _print_matrix(survey: Survey) -> None:
    rows = [["", *survey.families, "calls"]]
    for backend in survey.backends:
        cells = [
            _cell([*survey.reports_of(backend.name, each).values()]) for each in survey.families
        ]
        calls = sum(report.calls for report in survey.reports_of(backend.name).values())
        rows.append([backend.name + " (emulated)" * bool(backend.emulates), *cells, str(calls)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
    print()


def _print_refusals(survey: Survey) -> None:
    for backend in survey.backends:
        cases: dict[tuple[str, str], list[str]] = {}
        for name, report in survey.reports_of(backend.name).items():
            if report.refusal:
                cases.setdefault(report.refusal, []).append(name)
        for (kind, reason), (first, *others) in cases.items():
            is_all = 1 + len(others) == len(survey.names)
            where = "" if is_all else f" for {first}" + f" and {len(others)} more" * bool(others)
            print(f"{backend.name} is {kind}{where}: {reason}")


def _print_divergences(survey: Survey) -> int:
    diverged = [key for key, report in sorted(survey.reports.items()) if report.divergences]
    for backend, name in diverged:
        print()
        for found in survey.reports[backend, name].divergences:
            print(f"{backend} fails {found.gate} in {name}, call {found.call}: {found.message}")
        command = ["t81-conform", "--backend", backend, "--case", name, "--seed", str(survey.seed)]
        print(f"  {shlex.join(command)}", flush=True)
    return len(diverged)


def _write_reproducer(found: Reproducer, backend: str, name: str, folder: Path) -> None:
    (case, divergence), source = found, source_for(found.case)
    stem = re.sub(r"[^\w.-]", "-", f"{backend}-{name}")
    program = folder / f"{stem}.{'pto' if holds_pto(parse(source)) else 'mlir'}"
    inputs, signature = folder / f"{stem}.npz", load_engine(source, "oracle").signature
    arrays: dict[str, Any] = {}
    for parameter, value in zip(signature.parameters, case.calls[0].arguments, strict=True):
        value = as_scalar(value, parameter) if parameter.kind == "scalar" else value
        arrays |= named_arrays(parameter.name, value, "oracle")
    command = ["t81-run", str(program), "--inputs", str(inputs), "--backend", backend, "--check"]
    command += ["--threads", str(divergence.threads)]
    command += ["--blocks", str(case.blocks)] * (case.blocks > 1)
    if divergence.gate == "memory":
        command[:0] = [f"{POISON_VARIABLE}=1", "MALLOC_PERTURB_=165"]
    write_npz(str(inputs), arrays)
    write_output(str(program), case.text.rstrip().encode() + b"\n")
    lines = len(case.text.strip().splitlines())
    print(f"\n{backend} in {name}, shrunk to {lines} lines: {divergence.message}")
    # Only `t81-conform` looks at the inputs afterwards, and at traces.
    is_shown = divergence.aspect not in ("inputs", "trace")
    print(f"  {shlex.join(command) if is_shown else f'see {program} and {inputs}'}", flush=True)
