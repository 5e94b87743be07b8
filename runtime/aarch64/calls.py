"""Carries a frame and its buffers to a guest and back, so that the call looks like a local one."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends.frame import Context
from ...dialects.diagnostics import Fault
from .guest import Function, Guest

_ALIGNMENT = 64
"""Copies keep their addresses modulo this."""

_malloc = ctypes.CDLL(None).malloc
_malloc.argtypes, _malloc.restype = [ctypes.c_size_t], ctypes.c_void_p


class Place(NamedTuple):
    """Where a frame describes a buffer."""

    word: int
    rank: int
    element_bytes: int

    def span(self, frame: NDArray[np.int64]) -> range:
        address, _, *sizes = frame[self.word : self.word + 2 + self.rank].tolist()
        return range(address, address + self.element_bytes * math.prod(sizes))


class FrameLayout(NamedTuple):
    size: int
    keeps: dict[int, list[Place]]
    """By the word that says whether the slot is filled."""
    arguments: list[Place]
    results: list[Place]


def _memory(span: range) -> NDArray[np.uint8]:
    memory: Any = (ctypes.c_char * len(span)).from_address(span.start)
    return np.frombuffer(memory, np.uint8)


def _merged(spans: Sequence[range]) -> list[range]:
    """Buffers that overlap here must overlap there."""
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged


def _allocated(address: Any) -> int:
    if not address:
        raise Fault("memory", "expected room for a copy of the buffers, found none")
    return address


def call_in_guest(guest: Guest, layout: FrameLayout, address: int) -> bool:
    """Does what the entry point would do with the frame at this address."""
    frame = _memory(range(address, address + 8 * layout.size)).view(np.int64)
    empty_slots = [slot for slot in layout.keeps if not frame[slot]]
    kept = [place for slot, places in layout.keeps.items() if frame[slot] for place in places]
    given = {place: place.span(frame) for place in (*kept, *layout.arguments)}

    # One block holds the frame and then every buffer.
    size, copies = frame.nbytes, dict[range, slice]()
    for span in _merged(list(given.values())):
        size += (span.start - size) % _ALIGNMENT
        copies[span], size = slice(size, size + len(span)), size + len(span)
    block = _allocated(guest.call(Function.malloc, size + _ALIGNMENT))
    base, sent = block + -block % _ALIGNMENT, np.zeros(size, np.uint8)
    words = sent[: frame.nbytes].view(np.int64)
    words[:] = frame
    for span, copy in copies.items():
        sent[copy] = _memory(span)
        for place, own in given.items():
            if span.start <= own.start <= span.stop:
                words[place.word] = base + copy.start + own.start - span.start

    guest.write(base, sent.data)
    answer = guest.call(Function.t81_entry, base, cancelled=lambda: frame[Context.CANCEL])
    received = np.empty_like(sent)
    guest.read(base, received.data)

    for span, copy in copies.items():
        # Other threads may be writing other blocks' parts of the same array.
        np.copyto(_memory(span), received[copy], where=received[copy] != sent[copy])
    answered = received[: frame.nbytes].view(np.int64)
    faulted = bool(answer & 1)
    made = [place for slot in empty_slots if answered[slot] for place in layout.keeps[slot]]
    made += [] if faulted else layout.results
    owners = {int(answered[place.word + 1]) for place in made}
    for place in made:
        span = place.span(answered)
        answered[place.word : place.word + 2] = local = _allocated(_malloc(len(span) + 1))
        guest.read(span.start, _memory(range(local, local + len(span))).data)
    # Only now, since the launcher frees the owners that it finds after an exception.
    np.copyto(frame, answered, where=answered != words)
    for owner in (block, *owners):
        guest.call(Function.free, owner)
    return faulted
