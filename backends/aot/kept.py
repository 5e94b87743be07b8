"""`t81_kept`: packed weights that the caller holds from one call to the next.

A record is the function that frees it, the slots of `frame.py`, and the pointers and sizes that
they were filled from. During a call it lies in the frame, behind the context.
"""

from collections.abc import Sequence

from ..frame import Keep
from ..llvm.support import Support, call, load_word, word
from ..llvm.untyped import IRBuilder, IRValue, ir
from ..llvm.values import I32, I64, NULL, POINTER, VOID

FIRST_SLOT = 1
_FREE = ir.FunctionType(VOID, [POINTER])


class KeptRecord:
    def __init__(
        self, module: IRValue, support: Support, keeps: Sequence[Keep], sources: Sequence[IRValue]
    ) -> None:
        self._support, self._sources, self._owners = support, sources, list[int]()
        at = FIRST_SLOT
        for keep in keeps:
            at += 1
            for rank in keep.ranks:
                self._owners.append(at + 1)
                at += 2 + rank
        self._first_source, self.words = at, at + len(sources)
        self._free = ir.Function(module, _FREE, "t81.free_kept")
        self._free.linkage = "internal"
        b, (record,) = ir.IRBuilder(self._free.append_basic_block()), self._free.args
        self._release(b, record)
        call(b, "free", VOID, record)
        b.ret_void()

    def _release(self, b: IRBuilder, record: IRValue) -> None:
        for at in self._owners:
            b.call(self._support.change_references, [load_word(b, record, at, POINTER), I64(-1)])

    def take(self, b: IRBuilder, place: IRValue, record: IRValue) -> None:
        """Fills `record` from the one at `place`, unless another kernel or weight made that."""
        b.store(self._free, record)
        for at, value in enumerate(self._sources, self._first_source):
            b.store(value, word(b, record, at))
        with (
            b.if_then(is_not_null(b, place)),
            b.if_then(is_not_null(b, held := load_word(b, place, 0, POINTER))),
        ):
            with b.if_then(b.icmp_unsigned("==", load_word(b, held, 0), load_word(b, record, 0))):
                sources = (word(b, each, self._first_source) for each in (held, record))
                order = call(b, "memcmp", I32, *sources, I64(8 * len(self._sources)))
                with b.if_then(b.icmp_unsigned("==", order, I32(0))):
                    self._move(b, held, record)
            b.call(load_word(b, held, 0, _FREE.as_pointer()), [held])

    def give(self, b: IRBuilder, place: IRValue, record: IRValue) -> None:
        """Leaves a copy of `record` at `place`. With no place or no room, nothing is kept."""
        with b.if_then(is_not_null(b, place)):
            b.store(copy := call(b, "malloc", POINTER, I64(8 * self.words)), place)
            with b.if_then(is_not_null(b, copy)):
                self._move(b, record, copy)
        self._release(b, record)

    def _move(self, b: IRBuilder, source: IRValue, target: IRValue) -> None:
        call(b, "memmove", POINTER, target, source, I64(8 * self.words))
        for at in self._owners:
            b.store(NULL, word(b, source, at))


def is_not_null(b: IRBuilder, pointer: IRValue) -> IRValue:
    return b.icmp_unsigned("!=", pointer, NULL)
