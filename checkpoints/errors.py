"""What goes wrong with a file, or for want of an optional package."""

from collections.abc import Generator
from contextlib import contextmanager
from os import PathLike

from ..dialects.diagnostics import Diagnostic, Fault

AnyPath = str | PathLike[str]


class CheckpointError(Diagnostic):
    """A checkpoint cannot be read or written as asked. Reads `file: error: message`."""

    def __init__(self, path: AnyPath, message: str) -> None:
        super().__init__(message)
        self.path = path
        self.args = (path, message)

    def __str__(self) -> str:
        return printable(f"{self.path}: error: {self.message}")


class Unfit(ValueError):
    """A layout or a container cannot hold a tensor. The message is what it would need."""


def printable(text: str) -> str:
    """Names come from files, and must not steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


@contextmanager
def accessing(path: AnyPath, verb: str) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise CheckpointError(path, f"cannot {verb} it: {error.strerror or error}") from None


@contextmanager
def from_extra(extra: str) -> Generator[None]:
    """Goes around the import of an optional package."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"pip install '.[{extra}]' in a clone of t81-dialects"
        raise Fault("unavailable", f"the package {error.name} is missing: {remedy}") from None
