"""`t81-run`: run a function of a program on data from files, the command line or a seed."""

import argparse
import re
from collections.abc import Sequence

from ..dialects.pto_machine.cores import MAX_BLOCKS
from ..dialects.pto_machine.targets import TARGETS
from .command import run_command


def main(argv: Sequence[str] | None = None) -> int:
    def run() -> None:
        options = _option_parser().parse_args(argv)
        # Imported here so that `--help` is quick and Ctrl-C is already quiet while NumPy loads.
        from .run_driver import run_program

        run_program(options)

    return run_command(run, owns_process=argv is None)


def _option_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "t81-run",
        usage="%(prog)s FILE [options]",
        description="Runs a function of a program.",
        epilog="Exit status: 0 success; 1 bad program, bad input, fault or mismatch; 2 bad usage.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="the program")
    add("--backend", default="cpu", choices=("oracle", "cpu", "cpu-portable", "ace", "cuda"))
    add("--entry", metavar="NAME", help="the function; by default main, or the only public one")
    add("--inputs", metavar="IN.npz", help="one array or scalar per argument, by name")
    add("--outputs", metavar="OUT.npz", help="gets every buffer argument, and result0, result1, …")
    add("--random", metavar="SEED", type=_seed, help="makes up every argument that is not given")
    add("--arg", metavar="NAME=VALUE", type=_scalar, action="append", default=[], help="a scalar")
    add(
        "--size",
        metavar="NAME=N",
        type=_size,
        action="append",
        default=[],
        help="a shape, as in a=64x128 or x=100, or one dimension, as in a.1=128",
    )
    add("--threads", metavar="N", type=_count, help="the most to use; by default every core")
    add("--blocks", metavar="N", type=_blocks, default=1, help="of a PTO kernel; by default 1")
    add("--target", choices=TARGETS, help="overrides the target that a PTO file names")
    add(
        "--timeline",
        metavar="FILE",
        help="writes a PTO kernel's modelled cycles as a trace for Perfetto, and sums them up",
    )
    add("--check", action="store_true", help="also runs the oracle, and compares bits and faults")
    add(
        "--check-passes",
        action="store_true",
        help="runs the oracle after each pass, and names the first that changes a bit or a fault",
    )
    return parser


def _match(pattern: str, text: str, expected: str) -> re.Match[str]:
    if not (match := re.fullmatch(pattern, text, re.ASCII)):
        raise argparse.ArgumentTypeError(f"expected {expected}, found {text!r}")
    return match


def _seed(text: str) -> int:
    return int(_match(r"\d+", text, "a whole number")[0])


def _count(text: str) -> int:
    return int(_match(r"0*[1-9]\d*", text, "a whole number above 0")[0])


def _blocks(text: str) -> int:
    if (count := _count(text)) > MAX_BLOCKS:
        raise argparse.ArgumentTypeError(f"expected at most {MAX_BLOCKS}, found {text}")
    return count


def _scalar(text: str) -> tuple[str, str]:
    match = _match(r"%?([^=]+)=(.+)", text, "NAME=VALUE")
    return match[1], match[2]


def _size(text: str) -> tuple[str, tuple[int, ...]]:
    match = _match(r"%?([^=]+)=(\d+(?:x\d+)*)", text, "sizes as in a=64x128, x=100 or a.1=128")
    return match[1], tuple(int(size) for size in match[2].split("x"))
