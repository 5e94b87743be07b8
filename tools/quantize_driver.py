"""What `t81-quantize` does once its options are known."""

import argparse
import os
import signal
import threading
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from ..checkpoints import Checkpoint, CheckpointError, Recipe, Selection, convert, measure
from ..checkpoints.destination import expect_apart
from ..checkpoints.errors import from_extra, printable
from ..checkpoints.shards import names_container
from ..checkpoints.survey import Progress
from .output_file import write_output
from .quantize_report import as_json, describe, size_text

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_quantize(options: argparse.Namespace) -> None:
    recipes = [Recipe(format, rule, options.rounding) for format, rule in options.pairs]
    selection = Selection(options.only, options.skip, options.axis)
    _check_side_outputs(options)
    draw = None
    if options.plot:
        with from_extra("plot"):
            from .quantize_plot import draw
    closing: list[str] = []
    with _unwinding_on_signals():
        with _progress_bar(is_shown=not options.quiet) as progress:
            if options.output is None:
                report = measure(options.input, recipes, selection, progress=progress)
            else:
                report, layout, nbytes, notes = convert(
                    options.input,
                    options.output,
                    recipes[0],
                    selection,
                    layout=options.layout,
                    swizzled=options.swizzle,
                    swizzled_source=options.swizzled_input,
                    progress=progress,
                )
                closing.append(f"Wrote {options.output}: {size_text(nbytes)}, layout {layout}")
                closing += [f"note: {note}" for note in notes]
        if options.report:
            write_output(options.report, as_json(report).encode())
        if draw and report.shapes:
            title = printable(Path(os.path.abspath(options.input)).name)
            write_output(options.plot, draw(report, title, options.plot[-3:].lower()))
    for line in (*describe(report, is_brief=options.quiet), *closing):
        print(printable(line))


def _check_side_outputs(options: argparse.Namespace) -> None:
    """Before the work, which may be long."""
    output = options.output and Path(os.path.realpath(options.output))
    for path in (Path(each) for each in (options.report, options.plot) if each):
        with Checkpoint(options.input) as checkpoint:
            expect_apart(path, checkpoint)
        if names_container(path):
            raise CheckpointError(path, "expected a name for the report, found a checkpoint's")
        folder = Path(os.path.realpath(path)).parent
        if path.is_dir() or not folder.is_dir() or folder == output:
            raise CheckpointError(path, "expected a file in an existing folder, outside the output")


@contextmanager
def _progress_bar(*, is_shown: bool) -> Generator[Progress]:
    with from_extra("checkpoints"):
        from tqdm import tqdm

    # Its own lock is a named semaphore, which a signal would leak, with a warning.
    cast(Any, tqdm).set_lock(threading.RLock())
    # `None` shows it on a terminal only.
    with tqdm(unit="B", unit_scale=True, leave=False, disable=None if is_shown else True) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


class _Signalled(BaseException):
    pass


@contextmanager
def _unwinding_on_signals() -> Generator[None]:
    """Drafts are removed first, and then the signal ends the process as it would have."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise _Signalled

    # `nohup` must keep its effect.
    numbers = [each for each in _ENDING_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, unwind) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
