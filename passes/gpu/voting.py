"""One answer from all the items of a group."""

from xdsl.dialects.builtin import MemRefType, i8, i32

from ...dialects.storage import shape_of
from ..value import Value


def ballots(items: int) -> MemRefType:
    return MemRefType(i8, [items])


def from_any_item(bits: Value, item: Value, cast: Value) -> Value:
    """The `or` of a byte from each item. `cast` is the group's buffer of `ballots`."""
    b = bits.builder
    b.store(bits.resize(i8), cast, item)
    b.barrier()
    words = b.load(cast, 0, lanes=shape_of(cast.ssa)[0]).bits_as(i32)
    return words.reduce("ori").bits_as(i8).reduce("ori")
