"""Headers of GGUF files.

The format's library gives the table of types and decodes ggml's own ones. Its reader is not used:
it builds arrays for every token of a vocabulary, and never returns from some damaged lengths.
"""

import math
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .entries import MAX_HEADER_BYTES, Entry, Header, Metadata, Shard, Slot
from .errors import CheckpointError, from_extra

_MAGIC, _VERSIONS = b"GGUF", (2, 3)
_UINT32, _INT32, _STRING, _ARRAY = 4, 5, 8, 9
_VALUE_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_DEFAULT_ALIGNMENT, _MAX_ALIGNMENT = 32, 1 << 20
_MAX_RANK, _MAX_NAME_BYTES = 4, 63
# Far above any model's, and low enough that a damaged count is refused within a second or two.
_MAX_STRINGS = 1 << 22
_FILE_TYPES = {"mxfp4": 38, "nvfp4": 39}


class _Type(NamedTuple):
    name: str
    number: int
    elements: int
    nbytes: int


@cache
def _types() -> dict[int | str, _Type]:
    """By number and by name."""
    with from_extra("checkpoints"):
        from gguf.constants import GGML_QUANT_SIZES
    types = [_Type(each.name, each.value, *sizes) for each, sizes in GGML_QUANT_SIZES.items()]
    return {key: each for each in types for key in (each.name, each.number)}


class _Cursor:
    def __init__(self, path: Path, stream: BufferedReader) -> None:
        self.path, self.stream = path, stream
        self.size = os.fstat(stream.fileno()).st_size
        self._bytes_left, self._strings_left = min(self.size, MAX_HEADER_BYTES), _MAX_STRINGS

    def error(self, expected: str, found: object) -> CheckpointError:
        place = f"near byte {self.stream.tell()}"
        return CheckpointError(self.path, f"expected {expected} {place}, found {found!s:.200}")

    def take(self, count: int) -> bytes:
        if count > self._bytes_left:
            raise self.error(f"{count} more bytes of header", f"room for {self._bytes_left}")
        self._bytes_left -= count
        return self.stream.read(count)

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def string_count(self) -> int:
        if (count := self.number(8)) > self._strings_left:
            raise self.error(f"a count of at most {self._strings_left}", count)
        self._strings_left -= count
        return count

    def name(self) -> str:
        data = self.take(self.number(8))
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise self.error("a name in UTF-8", data) from None

    def value(self) -> str | bytes:
        start, type, count = self.stream.tell(), self.number(4), 1
        if type == _STRING:
            with suppress(UnicodeDecodeError):
                return self.take(self.number(8)).decode()
            count = 0
        elif type == _ARRAY:
            type = self.number(4)
            count = self.string_count() if type == _STRING else self.number(8)
        if type == _STRING:
            for _ in range(count):
                self.take(self.number(8))
        elif type in _VALUE_BYTES:
            self.take(count * _VALUE_BYTES[type])
        else:
            raise self.error("the type of a number or a string", type)
        return os.pread(self.stream.fileno(), self.stream.tell() - start, start)

    def tensor(self) -> tuple[Slot, int]:
        name = self.name()
        if (rank := self.number(4)) > _MAX_RANK:
            raise self.error(f"at most {_MAX_RANK} dimensions for {name!r:.100}", rank)
        shape = tuple(self.number(8) for _ in range(rank))[::-1]
        if (type := _types().get(number := self.number(4))) is None:
            raise self.error(f"a known type for {name!r:.100}", number)
        if math.prod(shape[-1:]) % type.elements:
            raise self.error(f"rows of whole {type.name} blocks for {name!r:.100}", list(shape))
        nbytes = math.prod(shape) // type.elements * type.nbytes
        return Slot(name, type.name, shape, nbytes), self.number(8)


def read_shard(path: Path, file: FileIO) -> Shard:
    with open(file.fileno(), "rb", closefd=False) as stream:
        cursor = _Cursor(path, stream)
        if (magic := cursor.take(len(_MAGIC))) != _MAGIC:
            raise CheckpointError(path, f"expected a GGUF file, found one starting with {magic!r}")
        if (version := cursor.number(4)) not in _VERSIONS:
            raise cursor.error("version 2 or 3, little-endian,", version)
        tensor_count, key_count = cursor.string_count(), cursor.string_count()
        metadata: dict[str, str | bytes] = {}
        for _ in range(key_count):
            if (key := cursor.name()) in metadata:
                raise cursor.error("a new key", f"{key!r} again")
            metadata[key] = cursor.value()
        tensors: dict[str, tuple[Slot, int]] = {}
        for _ in range(tensor_count):
            slot, offset = cursor.tensor()
            if slot.name in tensors:
                raise cursor.error("a new tensor", f"{slot.name!r} again")
            tensors[slot.name] = slot, offset
        start = end = _aligned(stream.tell(), _alignment(path, metadata))
    entries: list[Entry] = []
    for slot, offset in sorted(tensors.values(), key=lambda each: (each[1], each[0].nbytes)):
        entry = Entry(slot.name, slot.type, slot.shape, slot.nbytes, file, start + offset)
        if entry.offset < end:
            raise entry.error("bytes of its own", "an overlap with another tensor")
        if (end := entry.offset + entry.nbytes) > cursor.size:
            raise entry.error(f"a file of at least {end} bytes", cursor.size)
        entries.append(entry)
    return Shard(path, metadata, entries)


def make_header(path: Path, slots: Sequence[Slot], metadata: Metadata) -> Header:
    required = {
        "general.architecture": "unknown",
        "general.quantization_version": struct.pack("<II", _UINT32, 2),
    }
    metadata = required | dict(metadata)
    data = bytearray(_MAGIC + struct.pack("<IQQ", _VERSIONS[-1], len(slots), len(metadata)))
    for key, value in metadata.items():
        data += _string(key)
        data += struct.pack("<I", _STRING) + _string(value) if isinstance(value, str) else value
    alignment, end = _alignment(path, metadata), 0
    begins: dict[str, int] = {}
    for slot in slots:
        if needed := _unmet_need(slot):
            found = f"{slot.name!r}, {slot.type} of shape {list(slot.shape)}"
            raise CheckpointError(path, f"expected {needed}, found {found}")
        rank, type = len(slot.shape), _types()[slot.type].number
        data += _string(slot.name) + struct.pack(f"<I{rank}QIQ", rank, *slot.shape[::-1], type, end)
        begins[slot.name], end = end, _aligned(end + slot.nbytes, alignment)
    start = _aligned(len(data), alignment)
    return Header(bytes(data), {name: start + begin for name, begin in begins.items()}, start + end)


def requantized(metadata: Metadata, format: str, tensor_count: int) -> Metadata:
    """The keys that describe a model's tensors, brought up to date where the file has them."""
    changes = {
        "general.file_type": struct.pack("<II", _UINT32, _FILE_TYPES[format]),
        "split.tensors.count": struct.pack("<Ii", _INT32, tensor_count),
    }
    return {key: changes.get(key, value) for key, value in metadata.items()}


def decode(entry: Entry) -> NDArray[Any]:
    """The float32 values of one of ggml's own block types."""
    with from_extra("checkpoints"):
        from gguf import GGMLQuantizationType, dequantize
    try:
        blocks = entry.read().reshape(-1, _types()[entry.type].nbytes)
        return dequantize(blocks, GGMLQuantizationType[entry.type]).reshape(entry.shape)
    except NotImplementedError, ValueError:
        raise entry.error("a type that the gguf package decodes", entry.type) from None


def _unmet_need(slot: Slot) -> str | None:
    if slot.type not in _types():
        return "a type that GGUF has"
    if len(slot.name.encode()) > _MAX_NAME_BYTES or len(slot.shape) > _MAX_RANK:
        return f"GGUF's limits of {_MAX_NAME_BYTES} bytes of name and {_MAX_RANK} dimensions"
    return None


def _alignment(path: Path, metadata: Metadata) -> int:
    allowed: dict[str | bytes | None, int] = {None: _DEFAULT_ALIGNMENT}
    for power in range(_MAX_ALIGNMENT.bit_length()):
        allowed[struct.pack("<II", _UINT32, 1 << power)] = 1 << power
    if (value := metadata.get("general.alignment")) not in allowed:
        expected = f"a uint32 power of two up to {_MAX_ALIGNMENT} for general.alignment"
        raise CheckpointError(path, f"expected {expected}, found {value!r:.100}")
    return allowed[value]


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def _string(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<Q", len(data)) + data
