"""`t81-opt`: read a program, run passes on it, and print it."""

from collections.abc import Sequence

from .command import run_command


def main(argv: Sequence[str] | None = None) -> int:
    def optimize() -> None:
        # Imported here so that Ctrl-C is already quiet while xDSL loads.
        from .opt_driver import OptDriver

        OptDriver(argv).run()

    return run_command(optimize, owns_process=argv is None)
