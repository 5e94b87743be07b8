"""What the step of a marked op digests. `dialects/steps.py` describes the log."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.utils.hints import isa

from ..pto_machine.actions import Access, Work
from ..steps import ORDINAL_KEY
from .ops import PTOOp, TileOp


def ordinal_of(op: PTOOp) -> int | None:
    mark = op.attributes.get(ORDINAL_KEY)
    return mark.value.data if mark is not None and isa(mark, IntegerAttr) else None


def digested_parts(op: TileOp, work: Work) -> tuple[list[Access], list[Access]]:
    """What it reads and what it writes. Only these are ordered against other pipes and cores."""
    named = [each for each in work.accesses if each.role not in ("tmp", "lists")]
    return (
        [each for each in named if each.role not in op.outputs or each.mode == "atomic"],
        [each for each in named if each.role in op.outputs],
    )
