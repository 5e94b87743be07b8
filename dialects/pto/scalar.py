"""The scalar ops of ptoas 0.80, which mirror `arith`."""

from xdsl.ir import Operation

from .spec import Row

SCALAR_ROWS: list[Row] = []


def as_arith(op: Operation) -> list[Operation] | None:
    """The `arith` ops that do what `op` does, the last giving its result. None for other ops."""
    return None
