"""The cost of the ways in other than `t81.arrays`, all on the example program."""

from functools import partial

from cases import small_call
from startup import EXAMPLE, tool, whole_command
from t81.runtime import compile
from table import Case
from timing import Contender
from workloads import normal, same_bits


def _kernel_call() -> Contender:
    arguments = normal(32, 128), normal(128, 32)
    is_right = partial(same_bits, expected=compile(EXAMPLE, "oracle")(*arguments))
    return Contender("t81", compile(EXAMPLE, threads=1), lambda: arguments, is_right)


def _command(name: str, *options: str) -> Case:
    return whole_command(" ".join([name, EXAMPLE.name, *options]), tool(name, EXAMPLE, *options))


CASES = [
    small_call(f"kernel of {EXAMPLE.name}", _kernel_call),
    _command("t81-run", "--random", "0"),
    _command("t81-run", "--random", "0", "--check"),
    _command("t81-opt"),
    _command("t81-opt", "-p", "lower-to-det"),
    _command("t81-opt", "-p", "lower-to-cpu"),
    _command("t81-opt", "-t", "asm"),
]
