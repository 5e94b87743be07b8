"""Headers of safetensors files.

The format's library checks them. It can neither give FP8 and FP4 to NumPy nor write a file
piece by piece, so the tensors' bytes do not pass through it.
"""

import json
import math
import os
from collections.abc import Sequence
from io import FileIO
from pathlib import Path

from .entries import TYPES, Entry, Header, Metadata, Shard, Slot
from .errors import CheckpointError, from_extra

_METADATA = "__metadata__"
_LENGTH_BYTES = 8


def read_shard(path: Path, file: FileIO) -> Shard:
    with from_extra("checkpoints"):
        from safetensors import SafetensorError, safe_open

    start = os.pread(file.fileno(), _LENGTH_BYTES, 0)
    length, size = int.from_bytes(start, "little"), os.fstat(file.fileno()).st_size
    if _LENGTH_BYTES + length > size:
        found = f"{size} bytes that start with {start!r}"
        raise CheckpointError(path, f"expected a whole safetensors header, found {found}")
    try:
        safe_open(path, "numpy", backend="pread")
    except SafetensorError as error:
        reason = str(error).removeprefix("Error while deserializing header: ")
        raise CheckpointError(path, f"expected an intact safetensors file: {reason:.200}") from None
    header = json.loads(os.pread(file.fileno(), length, _LENGTH_BYTES))
    metadata: Metadata = header.pop(_METADATA, None) or {}
    entries: list[Entry] = []
    for name, fields in header.items():
        try:
            type, shape, (begin, end) = fields["dtype"], fields["shape"], fields["data_offsets"]
            TYPES[type]
        except KeyError, TypeError:
            message = f"expected a known dtype for {name!r}, found {fields!r:.200}"
            raise CheckpointError(path, message) from None
        offset = _LENGTH_BYTES + length + begin
        entries.append(Entry(name, type, tuple(shape), end - begin, file, offset))
    return Shard(path, metadata, sorted(entries, key=lambda entry: entry.offset))


def make_header(path: Path, slots: Sequence[Slot], metadata: Metadata) -> Header:
    for slot in slots:
        if needed := _unmet_need(slot):
            found = f"{slot.name!r}, {slot.type} of shape {list(slot.shape)}"
            raise CheckpointError(path, f"expected {needed}, found {found}")
    texts = {key: value for key, value in metadata.items() if isinstance(value, str)}
    # transformers asks which framework's conventions the tensors follow.
    header: dict[str, object] = {_METADATA: {"format": "pt"} | texts}
    begins: dict[str, int] = {}
    end = 0
    # No gaps are allowed, so only this order keeps every tensor aligned.
    for slot in sorted(slots, key=lambda slot: -max(TYPES[slot.type].bits, 8)):
        begins[slot.name], end = end, end + slot.nbytes
        span = [begins[slot.name], end]
        header[slot.name] = {"dtype": slot.type, "shape": slot.shape, "data_offsets": span}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    data = len(text).to_bytes(_LENGTH_BYTES, "little") + text
    offsets = {name: len(data) + begin for name, begin in begins.items()}
    return Header(data, offsets, len(data) + end)


def _unmet_need(slot: Slot) -> str | None:
    if slot.type not in TYPES:
        return "a type that safetensors has"
    if math.prod(slot.shape) * TYPES[slot.type].bits % 8:
        return "elements that fill whole bytes"
    return "a name that is not reserved" if slot.name == _METADATA else None
