"""Measures the suites and prints a Markdown table for each. docs/speed.md gives the method.

The exit status is 1 if a target is missed or a result has other bits than the oracle's.
Run this as a script: xDSL installs a package named `benchmarks`, which `python -m` would find.
"""

import argparse
import sys
from importlib import import_module

from table import Case, print_table

SUITES = (
    "targets",
    "ace",
    "pto",
    "pto_ops",
    "trit",
    "untuned",
    "interfaces",
    "checkpoints",
    "host",
    "peers",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"among {', '.join(SUITES)}")
    parser.add_argument("-k", default="", metavar="TEXT", help="only rows whose name has this text")
    parser.add_argument("--list", action="store_true", help="name the rows without measuring")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"expected a suite among {', '.join(SUITES)}, found {unknown[0]!r}")

    selected: dict[str, list[Case]] = {}
    for name in options.suites or SUITES:
        cases = import_module(f"suites.{name}").CASES
        if matching := [case for case in cases if options.k in case.name]:
            selected[name] = matching
    if not selected:
        parser.error(f"expected part of a row's name, found {options.k!r}")

    passed = True
    for name, cases in selected.items():
        print(f"\n## {name}\n")
        if options.list:
            print(*(case.name for case in cases), sep="\n")
        else:
            passed &= print_table(cases)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
