"""From an op to the place in the source that it came from."""

from typing import NoReturn

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

from .diagnostics import Position, ProgramError


def position_of(op: Operation | None) -> Position | None:
    """The op's position, or that of the nearest enclosing op that has one."""
    while op is not None:
        if isinstance(location := op.location, FileLineColLoc):
            return Position(location.filename.data, location.line.data, location.column.data)
        op = op.parent_op()
    return None


def refuse_at(op: Operation | None, expected: str, found: object) -> NoReturn:
    raise ProgramError(f"expected {expected}, found {found}", position_of(op))
