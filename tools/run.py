"""`t81-run`: run a function of a program on data from files, the command line or a seed."""

import argparse
from collections.abc import Sequence

from ..dialects.diagnostics import MAX_RANK, Fault
from ..dialects.pto_machine.cores import MAX_BLOCKS
from ..dialects.pto_machine.targets import TARGETS
from .command import run_command
from .option_types import count, matching, seconds, whole_number


def main(argv: Sequence[str] | None = None) -> int:
    def run() -> None:
        options = (parser := _option_parser()).parse_args(argv)
        if (options.file is None) == (options.compare_traces is None):
            parser.error("expected either FILE or --compare-traces")
        # As argparse's default it would be looked up, and load NumPy, even for wrong usage.
        options.backend = options.backend or "cpu"
        if options.trace_ops and options.trace is None:
            parser.error("expected --trace FILE with --trace-ops")
        # Imported here so that `--help` is quick and Ctrl-C is already quiet while NumPy loads.
        from .run_driver import compare_trace_files, run_program

        if options.compare_traces:
            compare_trace_files(*options.compare_traces)
        else:
            run_program(options)

    return run_command(run, owns_process=argv is None)


def _option_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "t81-run",
        usage="%(prog)s FILE [options]\n       %(prog)s --compare-traces EXPECTED FOUND",
        description="Runs a function of a program.",
        epilog="Exit status: 0 success; 1 bad program, bad input, fault or mismatch; 2 bad usage.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", nargs="?", help="the program")
    add(
        "--backend",
        metavar="NAME",
        type=_backend,
        help="cpu (the default), cpu-portable, cpu-aarch64, oracle, ace, cuda, or a plug-in's",
    )
    add("--entry", metavar="NAME", help="the function; by default main, or the only public one")
    add("--inputs", metavar="IN.npz", help="one array or scalar per argument, by name")
    add("--outputs", metavar="OUT.npz", help="gets every buffer argument, and result0, result1, …")
    add(
        "--random",
        metavar="SEED",
        type=whole_number,
        help="makes up every argument that is not given",
    )
    add("--arg", metavar="NAME=VALUE", type=_scalar, action="append", default=[], help="a scalar")
    add(
        "--size",
        metavar="NAME=N",
        type=_size,
        action="append",
        default=[],
        help="a shape, as in a=64x128 or x=100, or one dimension, as in a.1=128",
    )
    add("--threads", metavar="N", type=count, help="the most to use; by default every core")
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
    add("--trace", metavar="FILE", help="writes the run's trace, also after a fault")
    add("--trace-ops", action="store_true", help="adds a digest of each op's results to the trace")
    add(
        "--compare-traces",
        metavar=("EXPECTED", "FOUND"),
        nargs=2,
        help="runs nothing, and says where two traces first differ",
    )
    add("--policy", metavar="FILE", help="a TOML file that allows or denies ops")
    add("--timeout", metavar="SECONDS", type=seconds, help="ends a run that takes longer")
    add("--fallback", action="store_true", help="runs on cpu if the back end fails or times out")
    return parser


def _backend(name: str) -> str:
    from ..runtime.governance.registry import find_backend

    try:
        return find_backend(name).name
    except Fault as fault:
        raise argparse.ArgumentTypeError(fault.message) from None


def _blocks(text: str) -> int:
    if (blocks := count(text)) > MAX_BLOCKS:
        raise argparse.ArgumentTypeError(f"expected at most {MAX_BLOCKS}, found {text}")
    return blocks


def _scalar(text: str) -> tuple[str, str]:
    match = matching(r"%?([^=]+)=(.+)", text, "NAME=VALUE")
    return match[1], match[2]


def _size(text: str) -> tuple[str, tuple[int, ...]]:
    match = matching(r"%?([^=]+)=(\d+(?:x\d+)*)", text, "sizes as in a=64x128, x=100 or a.1=128")
    if len(sizes := match[2].split("x")) > MAX_RANK:
        raise argparse.ArgumentTypeError(f"expected at most {MAX_RANK} sizes, found {len(sizes)}")
    return match[1], tuple(map(int, sizes))
