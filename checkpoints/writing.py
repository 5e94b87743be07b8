"""Writing a file whose header is known before any tensor is, so that one at a time will do."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..dialects.source.drafts import drafted
from ..runtime.arguments import as_numpy
from ..runtime.mxarray import MXArray
from . import manifest
from .entries import TYPE_NAMES, Bytes, Header, Metadata, Slot, slot_of, to_bytes
from .errors import AnyPath, CheckpointError, Unfit, accessing
from .layouts import Plan, plan
from .packing import Packing
from .shards import container_of, is_gguf


class Item(NamedTuple):
    """A tensor that is to be written."""

    name: str
    slots: Sequence[Slot]
    produce: Callable[[], Sequence[Bytes]]
    packing: Packing | None = None


def packed_item(name: str, planned: Plan, produce: Callable[[], MXArray]) -> Item:
    return Item(name, planned.slots, lambda: planned.packing.pack(produce()), planned.packing)


def array_item(
    path: Path, name: str, load: Callable[[], MXArray], layout: str, *, swizzled: bool
) -> Item:
    """It loads the array to plan for it, and again to write it."""
    array = load()
    scale = None if array.tensor_scale is None else float(array.tensor_scale)
    try:
        planned = plan(
            name,
            array.format,
            array.shape,
            array.axis,
            layout,
            swizzled=swizzled,
            tensor_scale=scale,
        )
    except Unfit as need:
        raise CheckpointError(path, f"expected {need} for {name!r}, found {array!r}") from None
    return packed_item(name, planned, load)


def choose_layout(path: Path, layout: str | None) -> str:
    if layout is None:
        return "gguf" if is_gguf(path) else "native"
    if (layout == "gguf") != is_gguf(path):
        message = f"expected the layout gguf for a .gguf file and for no other, found {layout}"
        raise CheckpointError(path, message)
    return layout


def expect_distinct_names(path: Path, items: Sequence[Item]) -> None:
    names = Counter(slot.name for item in items for slot in item.slots)
    for name, count in names.most_common(1):
        if count > 1:
            raise CheckpointError(
                path, f"expected one tensor or part named {name!r}, found {count}"
            )


def expect_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise CheckpointError(path, "expected a plain file or a new name, found something else")


def header_for(path: Path, items: Sequence[Item], metadata: Metadata) -> Header:
    if not is_gguf(path):
        packings = {item.name: item.packing for item in items if item.packing}
        metadata = {**metadata, manifest.KEY: manifest.write_manifest(packings)}
    slots = [slot for item in items for slot in item.slots]
    return container_of(path).make_header(path, slots, metadata)


def write_file(path: Path, draft: Path, header: Header, items: Sequence[Item]) -> None:
    """Errors name `path`, which the draft is to become."""
    with accessing(path, "write"), open(draft, "xb") as file:
        file.write(header.data)
        for item in items:
            try:
                for slot, data in zip(item.slots, item.produce(), strict=True):
                    file.seek(header.offsets[slot.name])
                    file.write(data.ravel().data)
                    del data
            except Unfit as need:
                message = f"expected {need} for {item.name!r}, found others"
                raise CheckpointError(path, message) from None
        file.truncate(header.file_size)
        # Otherwise a crash could leave the new name on data that never reached the disk.
        os.fsync(file.fileno())


def save(
    path: AnyPath,
    tensors: Mapping[str, Any],
    *,
    layout: str | None = None,
    swizzled: bool = False,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes `MXArray`s and plain arrays to a GGUF file if its suffix says so, else safetensors."""
    path, metadata = Path(path), metadata or {}
    chosen = choose_layout(path, layout)
    for text in (*tensors, *metadata, *metadata.values()):
        if type(text) is not str:
            raise ValueError(f"expected text for names and metadata, found {text!r}")
    if manifest.KEY in metadata:
        raise ValueError(f"expected metadata without the reserved key {manifest.KEY!r}")

    def item(name: str, tensor: Any) -> Item:
        if isinstance(tensor, MXArray):
            return array_item(path, name, lambda: tensor, chosen, swizzled=swizzled)
        array = as_numpy(tensor, name)
        if array.dtype.name not in TYPE_NAMES:
            raise CheckpointError(path, f"expected numbers for {name!r}, found {array.dtype}")
        slot = slot_of(name, TYPE_NAMES[array.dtype.name], array.shape)
        return Item(name, [slot], lambda: [to_bytes(slot, array)])

    items = [item(name, tensor) for name, tensor in tensors.items()]
    expect_distinct_names(path, items)
    header = header_for(path, items, metadata)
    with accessing(path, "write"):
        expect_replaceable(path)
        with drafted(path) as draft:
            write_file(path, draft, header, items)
