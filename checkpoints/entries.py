"""Tensors as a container sees them: a name, a type, a shape and some bytes."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..dialects.diagnostics import MAX_RANK
from .errors import CheckpointError, accessing

Shape = tuple[int, ...]
Bytes = NDArray[np.uint8]
Metadata = Mapping[str, str | bytes]
"""Bytes are a GGUF value other than text, as it is encoded, behind its type."""

MAX_HEADER_BYTES = 100_000_000
"""As in safetensors' library, and far above any model's."""


class ElementType(NamedTuple):
    dtype: str
    """The name that NumPy or ml_dtypes gives it."""
    bits: int


TYPES = {
    "BOOL": ElementType("bool", 8),
    **{f"U{bits}": ElementType(f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"I{bits}": ElementType(f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"F{bits}": ElementType(f"float{bits}", bits) for bits in (16, 32, 64)},
    "C64": ElementType("complex64", 64),
    "BF16": ElementType("bfloat16", 16),
    "F8_E4M3": ElementType("float8_e4m3fn", 8),
    "F8_E5M2": ElementType("float8_e5m2", 8),
    "F8_E4M3FNUZ": ElementType("float8_e4m3fnuz", 8),
    "F8_E5M2FNUZ": ElementType("float8_e5m2fnuz", 8),
    "F8_E8M0": ElementType("float8_e8m0fnu", 8),
    "F6_E2M3": ElementType("float6_e2m3fn", 6),
    "F6_E3M2": ElementType("float6_e3m2fn", 6),
    "F4": ElementType("float4_e2m1fn", 4),
}
"""By safetensors' names. GGUF calls the types that it shares the same."""

TYPE_NAMES = {element.dtype: name for name, element in TYPES.items()}


@dataclass(frozen=True)
class Slot:
    """A line of a header."""

    name: str
    type: str
    shape: Shape
    nbytes: int


def slot_of(name: str, type: str, shape: Sequence[int]) -> Slot:
    return Slot(name, type, tuple(shape), math.prod(shape) * TYPES[type].bits // 8)


@dataclass(frozen=True)
class Entry(Slot):
    """A slot in an open file."""

    file: FileIO
    offset: int

    def __post_init__(self) -> None:
        # A size of 0 lets the others pass every check against the file's length.
        if len(self.shape) > MAX_RANK or math.prod(filter(None, self.shape)) >= 1 << 56:
            raise self.error("a shape that an array can have", f"{list(self.shape)!s:.100}")

    @property
    def path(self) -> Path:
        return Path(str(self.file.name))

    def error(self, expected: str, found: object) -> CheckpointError:
        return CheckpointError(self.path, f"expected {expected} for {self.name!r}, found {found}")

    def read(self) -> Bytes:
        # A mapping would count against the process's memory, and crash it if the file shrank.
        data, done = np.empty(self.nbytes, np.uint8), 0
        with accessing(self.path, "read"):
            while done < self.nbytes:
                if not (
                    count := os.preadv(self.file.fileno(), [data[done:].data], self.offset + done)
                ):
                    raise self.error(f"{self.nbytes} bytes", f"the end of the file after {done}")
                done += count
        return data

    def part(self, index: int, count: int) -> Entry:
        """One of `count` equal parts of the bytes."""
        size = self.nbytes // count
        offset = self.offset + index * size
        return Entry(self.name, self.type, self.shape[1:], size, self.file, offset)


class Shard(NamedTuple):
    """One file of a checkpoint. Its entries are in the order of their bytes."""

    path: Path
    metadata: Metadata
    entries: Sequence[Entry]


class Header(NamedTuple):
    """The start of a file that is to be written, and where the rest goes."""

    data: bytes
    offsets: Mapping[str, int]
    file_size: int


class Container(Protocol):
    """The modules `safetensors_file` and `gguf_file`."""

    def read_shard(self, path: Path, file: FileIO) -> Shard: ...

    def make_header(self, path: Path, slots: Sequence[Slot], metadata: Metadata) -> Header: ...


def to_array(slot: Slot, data: Bytes) -> NDArray[Any]:
    """FP4 and FP6 come one to a byte, as ml_dtypes holds them."""
    name, bits = TYPES[slot.type]
    if bits < 8:
        fields = np.unpackbits(data, bitorder="little").reshape(-1, bits)
        data = np.packbits(fields, axis=1, bitorder="little")
    dtype = getattr(np if hasattr(np, name) else import_module("ml_dtypes"), name)
    return data.view(dtype).reshape(slot.shape)


def to_bytes(slot: Slot, array: NDArray[Any]) -> Bytes:
    data = array.astype(array.dtype.newbyteorder("="), copy=False).ravel().view(np.uint8)
    if (bits := TYPES[slot.type].bits) < 8:
        fields = np.unpackbits(data[:, None], axis=1, count=bits, bitorder="little")
        return np.packbits(fields, bitorder="little")
    return data
