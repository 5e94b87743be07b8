"""`t81-conform`: hold each back end against the oracle on the shipped corpus."""

import argparse
from collections.abc import Sequence

from ..runtime.governance.registry import FAMILIES
from .command import run_command
from .option_types import count, seconds, whole_number


def main(argv: Sequence[str] | None = None) -> int:
    def run() -> None:
        options = (parser := _option_parser()).parse_args(argv)
        # Imported here so that `--help` is quick.
        from .conform_driver import conform

        conform(options, parser.error)

    return run_command(run, owns_process=argv is None)


def _listed(text: str) -> list[str]:
    return text.split(",")


def _option_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "t81-conform",
        usage="%(prog)s [options]",
        description="Compares each back end with the oracle on a seeded corpus, and records that.",
        epilog="Exit status: 0 success; 1 a divergence, or a named back end ran nothing; "
        "2 bad usage.",
    )
    add, form = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    for name, meaning in (("quick", "a few cases"), ("full", "every case, as promotion needs")):
        form(f"--{name}", dest="form", action="store_const", const=name, help=meaning)
    parser.set_defaults(form="default")
    for name, meaning in (
        ("backend", "by default all"),
        ("family", f"among {', '.join(FAMILIES)}; by default all"),
        ("case", "suites, as in mx.matmul, or single cases, as in mx.matmul.500"),
    ):
        add(f"--{name}", metavar="NAME,…", action="extend", type=_listed, default=[], help=meaning)
    add("--seed", metavar="N", type=whole_number, default=0, help="by default 0")
    add("--jobs", metavar="N", type=count, help="processes; by default one for each core")
    add(
        "--timeout", metavar="SECONDS", type=seconds, default=300, help="for a case; by default 300"
    )
    add(
        "--shrink",
        metavar="SECONDS",
        type=whole_number,
        default=30,
        help="to spend on a divergence; by default 30",
    )
    add("--evidence", metavar="FOLDER", help="gets the records; by default the user's own folder")
    add(
        "--divergences",
        metavar="FOLDER",
        default="t81-divergences",
        help="gets the shrunk programs and their inputs; by default t81-divergences",
    )
    add("--list", action="store_true", help="prints the names of the cases, and runs nothing")
    return parser
