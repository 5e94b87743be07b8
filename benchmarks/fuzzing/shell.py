"""Runs the command lines in this process, and notices when one breaks."""

import io
import shlex
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import NamedTuple

HISTORY = "commands"


class Broken(Exception):
    """A command did something other than succeed or refuse."""


class Done(NamedTuple):
    succeeded: bool
    errors: str


def command(tool: str, *arguments: str) -> Done:
    """It is written down first, so that the record outlives a crash."""
    with open(HISTORY, "a", errors="replace") as history:
        print(f"t81-{tool}", shlex.join(arguments), file=history)
    # As strict about encoding as a real stdout.
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(errors := io.StringIO()):
        try:
            status = import_module(f"t81.tools.{tool}").main(arguments)
        except SystemExit as exit:
            status = exit.code
    text = errors.getvalue()
    if "error: internal:" in text or "Traceback" in text:
        raise Broken(text)
    if status not in (0, 1, 2) or (status and "error: " not in text):
        raise Broken(f"exit status {status} with {text!r}")
    return Done(status == 0, text)
