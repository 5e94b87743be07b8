"""Opening a checkpoint, and reading its tensors one at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..runtime.mxarray import MXArray
from . import gguf_file, manifest
from .entries import TYPES, Entry, Shard, to_array
from .errors import AnyPath, CheckpointError, accessing
from .layouts import recognize
from .packing import Packing
from .shards import container_of, expect_plain_file, find_shards, is_gguf

Tensor = MXArray | NDArray[Any]


class Packed(NamedTuple):
    packing: Packing
    entries: Mapping[str, Entry]


class Checkpoint(Mapping[str, Tensor]):
    """The tensors of a file, an index or a model's folder. Each look-up reads one from disk.

    The parts of an MX tensor come as one `MXArray`. `swizzled` says that the scales in another
    program's file are swizzled, for the shapes that do not show it.
    """

    def __init__(self, path: AnyPath, *, swizzled: bool = False) -> None:
        self.path = Path(path)
        paths, self.index = find_shards(self.path)
        with ExitStack() as files:
            self.shards = [_open_shard(each, files) for each in paths]
            self.entries = self._merge_entries()
            self.packings = self._find_packings(swizzled)
            self._sources = self._find_sources()
            self._files = files.pop_all()

    @property
    def metadata(self) -> dict[str, str]:
        """The text among the first file's metadata."""
        items = self.shards[0].metadata.items()
        return {key: text for key, text in items if isinstance(text, str) and key != manifest.KEY}

    def __getitem__(self, name: str) -> Tensor:
        source = self._sources[name]
        if isinstance(source, Packed):
            return source.packing.unpack(source.entries)
        return to_array(source, source.read()) if source.type in TYPES else gguf_file.decode(source)

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._files.close()

    def arrays_of(self, name: str) -> dict[str, Packed]:
        """An `MXArray` has one tensor scale, so experts with their own are `name.0`, `name.1`, …"""
        packing = self.packings[name]
        if packing.tensor_scale is not None:
            scales = self.entries[packing.tensor_scale].read().view(np.uint32)
            if (scales != scales[0]).any():
                expert = replace(packing, shape=packing.shape[1:], axis=packing.axis - 1)
                parts, count = [self.entries[each] for each in packing.names], len(scales)
                return {
                    f"{name}.{i}": Packed(
                        expert, {each.name: each.part(i, count) for each in parts}
                    )
                    for i in range(count)
                }
        return {name: Packed(packing, self.entries)}

    def _merge_entries(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for entry in (entry for shard in self.shards for entry in shard.entries):
            if (first := entries.setdefault(entry.name, entry)) is not entry:
                raise entry.error("one shard", f"it in {first.path.name} too")
        for name, file in self.index.weight_map.items() if self.index else ():
            if name not in entries:
                message = f"expected {name!r} in {file}, as the index says, found no such tensor"
                raise CheckpointError(self.path, message)
        return entries

    def _find_packings(self, swizzled: bool) -> dict[str, Packing]:
        found: list[tuple[str, Packing]] = []
        foreign: dict[str, Entry] = {}
        for shard in self.shards:
            if manifest.KEY in shard.metadata and not is_gguf(shard.path):
                found += manifest.read_manifest(shard, self.entries).items()
            else:
                foreign |= {entry.name: entry for entry in shard.entries}
        found += recognize(foreign, swizzled=swizzled).items()
        self._expect_distinct([name for name, _ in found])
        self._expect_distinct([part for _, packing in found for part in packing.names])
        return dict(found)

    def _find_sources(self) -> dict[str, Entry | Packed]:
        owners = {packing.codes: name for name, packing in self.packings.items()}
        parts = {part for packing in self.packings.values() for part in packing.names}
        sources: list[tuple[str, Entry | Packed]] = []
        for name, entry in self.entries.items():
            if name in owners:
                sources += self.arrays_of(owners[name]).items()
            elif name not in parts:
                sources.append((name, entry))
        self._expect_distinct([name for name, _ in sources])
        return dict(sources)

    def _expect_distinct(self, names: list[str]) -> None:
        for name, count in Counter(names).most_common(1):
            if count > 1:
                raise CheckpointError(self.path, f"expected one use of {name!r}, found {count}")


def _open_shard(path: Path, files: ExitStack) -> Shard:
    expect_plain_file(path)
    with accessing(path, "read"):
        return container_of(path).read_shard(path, files.enter_context(FileIO(path)))


def load(path: AnyPath, *, swizzled: bool = False) -> dict[str, Tensor]:
    """Every tensor of a `Checkpoint`, in memory."""
    with Checkpoint(path, swizzled=swizzled) as checkpoint:
        return dict(checkpoint)
