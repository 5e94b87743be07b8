"""One answer from all the items of a group."""

from xdsl.dialects.builtin import MemRefType, i8, i32

from ...dialects.storage import shape_of
from ..value import Value


def ballots(items: int) -> MemRefType:
    return MemRefType(i8, [items])


def any_item(vote: Value, item: Value, cast: Value) -> Value:
    """`cast` is the group's buffer of `ballots`."""
    b = vote.builder
    b.store(vote.resize(i8), cast, item)
    b.barrier()
    return b.load(cast, 0, lanes=shape_of(cast.ssa)[0]).bits_as(i32).reduce("ori").ne(0)
