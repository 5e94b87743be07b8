"""The checks that emitters add to a program: what each reports, and where to poll."""

import math
from typing import NamedTuple

from xdsl.dialects.func import CallOp
from xdsl.ir import Operation

from ..dialects.diagnostics import NEGATIVE_SIZE
from ..dialects.walks import ops_in
from ..passes.det_thread_loops import counts_of
from ..passes.indexing import Indexing

_POLL_ABOVE = 1 << 16


class Check(NamedTuple):
    kind: str
    message: str
    """Each `{}` stands for a value that is known at run time."""


NOT_CANCELLED = Check("cancelled", "the run was cancelled")
DIVISOR_NOT_ZERO = Check("division", "expected a nonzero divisor, found 0")
QUOTIENT_FITS = Check("division", "expected a quotient that fits, found the least integer over -1")
SIZE_NOT_NEGATIVE = Check("shape", NEGATIVE_SIZE)
SAME_ELEMENT_COUNT = Check("shape", "expected a view of {} elements, found {}")
WINDOW_FITS = Check("bounds", "expected a window within {} bytes, found {} bytes at offset {}")
BUFFER_FITS = Check(
    "memory", "expected a buffer that fits in memory, found one of {} bytes or more"
)


def shift_below(width: int) -> Check:
    return Check("shift", f"expected a shift count below {width}")


def index_in_bounds(dim: int) -> Check:
    return Check("bounds", f"expected an index below {{}} in dimension {dim}, found {{}}")


def may_run_long(loop: Operation, indexing: Indexing) -> bool:
    """Whether its iterations should look at the cancel flag."""
    return _most_iterations(loop, indexing) > _POLL_ABOVE


def may_multiply_calls(function: Operation) -> bool:
    """Whether it should look at the cancel flag: calls that each make two need no loop to last."""
    return sum(1 for _ in ops_in(function, CallOp)) > 1


def _most_iterations(op: Operation, indexing: Indexing) -> float:
    """Of an op and the loops in it, multiplied along the deepest path. A call may hide any."""
    if isinstance(op, CallOp):
        return math.inf
    inner = (each for region in op.regions for block in region.blocks for each in block.ops)
    iterations = max((_most_iterations(each, indexing) for each in inner), default=1)
    for count in counts_of(op):
        iterations *= math.inf if (most := indexing.most(count)) is None else max(most, 1)
    return iterations
