"""The record, in a safetensors file's metadata, of which entries make up each `MXArray`.

Files outlive releases. A new field needs a default that means what its absence meant, and a
change that older releases would misread needs a new version.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ..dialects.formats import BLOCK_FORMATS
from .entries import Entry, Shard
from .errors import CheckpointError
from .packing import Packing

KEY = "t81"
VERSION = 1


def write_manifest(packings: Mapping[str, Packing]) -> str:
    tensors = {
        name: {key: value for key, value in asdict(packing).items() if value is not None}
        for name, packing in packings.items()
    }
    return json.dumps({"version": VERSION, "tensors": tensors}, separators=(",", ":"))


def read_manifest(shard: Shard, entries: Mapping[str, Entry]) -> dict[str, Packing]:
    """`entries` are those of all shards."""
    subject = f"the metadata {KEY!r}"
    try:
        manifest = json.loads(shard.metadata[KEY])
        if (version := manifest["version"]) != VERSION:
            found = f"{version!r:.20}, which needs a later release of t81-dialects"
            raise CheckpointError(
                shard.path, f"expected version {VERSION} of {subject}, found {found}"
            )
        packings: dict[str, Packing] = {}
        for name, fields in manifest["tensors"].items():
            subject = f"the record of {name!r} in the metadata {KEY!r}"
            packings[name] = _checked(fields, entries)
        return packings
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        found = f"no {error}" if isinstance(error, KeyError) else str(error)
        message = f"expected {subject} to describe the tensors, found {found:.200}"
        raise CheckpointError(shard.path, message) from None


def _checked(fields: dict[str, Any], entries: Mapping[str, Entry]) -> Packing:
    packing = replace(Packing(**fields), shape=tuple(fields["shape"]))
    block, shape, axis = BLOCK_FORMATS[packing.format], packing.shape, packing.axis
    if any(type(each) is not int or each < 0 for each in (*shape, axis)) or axis >= len(shape):
        raise ValueError(f"the shape {list(shape)} with axis {axis}")
    replace(entries[packing.codes], shape=shape)  # An entry refuses a shape that no array has.
    sizes = {packing.codes: packing.codes_bytes}
    sizes[fields["scales"]] = math.prod(packing.stored_scales_shape)
    for name, size in sizes.items():
        if entries[name].nbytes != size:
            raise ValueError(f"{entries[name].nbytes} bytes in {name!r}, not {size}")
    if packing.tensor_scale is not None and not (
        block.has_tensor_scale and packing.takes_tensor_scale(entries[packing.tensor_scale])
    ):
        raise ValueError(f"the tensor scale {packing.tensor_scale!r}")
    if not isinstance(packing.multiplier, float | None):
        raise ValueError(f"the multiplier {packing.multiplier!r}")
    return packing
