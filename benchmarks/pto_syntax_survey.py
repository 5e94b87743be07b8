"""How much of a PTOAS checkout the `pto` dialect reads, and whether ptoas reads what we print.

    python benchmarks/pto_syntax_survey.py PTOAS [--ptoas BINARY] [--list]

A compiler test is a source (a file of `test/lit/pto`, or a part that `split-file` cuts from one)
with a target that a RUN line gives it. It is valid if some RUN line expects that pair to succeed,
and tile-level unless it has an op or a type that PTOAS's VPTO and VMI definitions declare.
"""

import argparse
import re
import subprocess
import time
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from t81.dialects import pto
from t81.dialects.diagnostics import ProgramError
from t81.dialects.source.parser import make_context, parse_unverified
from t81.dialects.source.printer import SourcePrinter
from t81.dialects.source.verifier import verify_module

KERNELS = {"model kernels": ("Qwen*", "DeepseekV3_2*"), "DeepSeek V4 kernels": ("DeepseekV4*",)}


class Case(NamedTuple):
    name: str
    text: str
    target: str | None
    is_valid: bool = True


def kernels(checkout: Path, folders: tuple[str, ...]) -> Iterator[Case]:
    for folder in folders:
        for path in sorted(checkout.glob(f"test/samples/{folder}/**/*.pto")):
            yield Case(str(path.relative_to(checkout)), path.read_text(), None)


def compiler_tests(checkout: Path) -> Iterator[Case]:
    for path in sorted(checkout.glob("test/lit/pto/**/*.pto")):
        text = path.read_text()
        _, *pieces = re.split(r"^//--- *(\S+).*$", text, flags=re.MULTILINE)
        sources = dict(zip(pieces[::2], pieces[1::2], strict=True)) or {"": text}
        script = "\n".join(re.findall(r"RUN:(.*)", text)).replace("\\\n", " ")
        succeeds: dict[tuple[str, str | None], bool] = {}
        for line in script.splitlines():
            run = re.match(r"\s*\(?\s*(not )?(?:ptoas|pto-test-opt) ([^|]*)", line)
            source = run and re.search(r"(?<!-o )(?<!> )(?:%s\b|%t\S*/(\S+))", run[2])
            if run and source and (part := source[1] or "") in sources:
                target = re.search(r"-pto-arch[= ]+(\w+)", run[2])
                key = part, target and target[1].lower()
                succeeds[key] = succeeds.get(key, False) or not (run[1] or "|| true" in line)
        for (part, target), is_valid in succeeds.items():
            yield Case(f"{path.name} {part}".strip(), sources[part], target, is_valid)


def low_level_names(checkout: Path) -> set[str]:
    """Less those, such as `load`, that ptoas 0.80 has made part of the tile level."""
    definitions = "".join(path.read_text() for path in checkout.glob("include/PTO/IR/V*.td"))
    names = re.findall(
        r'^def \w+\s*:\s*\w+<[^"{;]*(?:"[A-Z]\w*",\s*)?"([\w.]+)"', definitions, re.M
    )
    return set(names) - set(pto.OPS)


def is_tile_level(case: Case, low_level: set[str]) -> bool:
    code = re.sub(r"//.*", "", case.text)
    return low_level.isdisjoint(re.findall(r"(?<!#)\bpto\.([\w.]+)", code))


def read(text: str, target: str | None) -> ModuleOp:
    module = parse_unverified(text, "", make_context())
    if target:
        pto.set_target(module, target)
    verify_module(module)
    return module


def printed(module: ModuleOp, *, generic: bool = False) -> str:
    stream = StringIO()
    SourcePrinter(stream, print_generic_format=generic).print_op(module)
    return stream.getvalue()


def round_trip_problem(module: ModuleOp) -> str | None:
    text = printed(module)
    try:
        for generic in (False, True):
            if printed(read(printed(module, generic=generic), None)) != text:
                return f"the {'generic' if generic else 'custom'} form changes the program"
    except ProgramError as error:
        return str(error)
    return None


def ptoas_problem(binary: str, text: str, target: str | None) -> str | None:
    level = "level3" if re.search(r"alloc_\w*tile +addr|pto\.tassign", text) else "level2"
    command = [binary, "-", "--emit-pto-ir", f"--pto-level={level}"]
    command += [f"--pto-arch={target}"] if target else []
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    error = re.search(r"error:.*", result.stderr, re.IGNORECASE)
    return (error[0] if error else "failed") if result.returncode else None


def survey(title: str, cases: list[Case], binary: str | None, lists: bool) -> None:
    problems: dict[str, dict[Case, str | None]] = {}
    slowest = 0.0, 0

    def note(check: str, case: Case, problem: str | None) -> None:
        problems.setdefault(check, {})[case] = problem

    for case in cases:
        start = time.process_time()
        try:
            module = read(case.text, case.target)
        except ProgramError as error:
            note("verify", case, str(error)) if case.is_valid else note("are refused", case, None)
            continue
        if not case.is_valid:
            note("are refused", case, "accepted")
            continue
        slowest = max(slowest, (time.process_time() - start, case.text.count("\n")))
        note("verify", case, None)
        note("round-trip", case, round_trip_problem(module))
        if binary:
            problem = ptoas_problem(binary, printed(module), case.target)
            note("pass ptoas as printed", case, problem)
            if problem and not ptoas_problem(binary, case.text, case.target):
                note("of the rest also fail as written", case, problem)
            elif problem:
                note("of the rest also fail as written", case, None)

    print(f"{title}:" + (" slowest {:.2f} s, for {} lines".format(*slowest) if slowest[1] else ""))
    for check, results in problems.items():
        failures = {case: problem for case, problem in results.items() if problem}
        print(f"  {len(results) - len(failures)} of {len(results)} {check}", flush=True)
        for case, problem in failures.items() if lists else ():
            print(f"    {case.name} {case.target or ''}: {problem}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path, help="a checkout of PTOAS")
    parser.add_argument("--ptoas", help="a ptoas binary, to be given what we print")
    parser.add_argument("--list", action="store_true", help="name each case that fails a check")
    options = parser.parse_args()

    low_level = low_level_names(options.checkout)
    tests = [case for case in compiler_tests(options.checkout) if is_tile_level(case, low_level)]
    groups = {title: list(kernels(options.checkout, folders)) for title, folders in KERNELS.items()}
    groups["valid tile-level compiler tests"] = [case for case in tests if case.is_valid]
    groups["tile-level tests that should fail"] = [case for case in tests if not case.is_valid]
    for title, cases in groups.items():
        survey(title, cases, options.ptoas, options.list)


if __name__ == "__main__":
    main()
