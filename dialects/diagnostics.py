"""The errors that users see. This module does not import xDSL."""

from collections.abc import Iterable
from typing import NamedTuple

FAULT_KINDS = (
    "bounds",
    "shape",
    "value",
    "division",
    "shift",
    "memory",
    "race",
    "cancelled",
    "unavailable",
    "hang",
)

MAX_BUFFER_BYTES = 1 << 40
MAX_RANK = 32
NEGATIVE_SIZE = "expected a size of 0 or more, found {}"

REMARKS = "t81.remarks"
"""The logger to which passes explain their choices, at the level `INFO`."""


class Position(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Diagnostic(Exception):
    """Reads `file:line:column: error: message`."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.position = position

    def __str__(self) -> str:
        place = f"{self.position}: " if self.position else ""
        return f"{place}error: {self.message}"


class ProgramError(Diagnostic):
    """The program does not parse or verify, or holds something that cannot run."""


class Fault(Diagnostic):
    """A run ended without a result. Every back end gives the same `kind` and `position`."""

    def __init__(self, kind: str, message: str, position: Position | None = None) -> None:
        super().__init__(message, position)
        self.kind = kind
        self.args = (kind, message)


def beyond_numpy(shape: Iterable[int]) -> Fault:
    """Even an empty array must have other sizes whose product NumPy can count."""
    return Fault("memory", f"expected a shape that an array can have, found {list(shape)}")


class KernelWarning(UserWarning):
    """A run gave a result that real hardware might not. Reads `file:line:column: warning: …`."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(f"{position}: warning: {message}" if position else f"warning: {message}")


def fill_message(template: str, values: Iterable[object]) -> str:
    """Puts one value in place of each `{}`. Unlike `str.format`, it leaves all else as text."""
    first, *rest = template.split("{}")
    return first + "".join(f"{value}{text}" for value, text in zip(values, rest, strict=False))
