"""Which files make up a checkpoint: one, those of an index, or a numbered series of GGUF files."""

import json
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from . import gguf_file, safetensors_file
from .entries import MAX_HEADER_BYTES, Container, Slot
from .errors import CheckpointError, accessing

INDEX_SUFFIX = ".safetensors.index.json"
_SERIES = re.compile(r"(.*)-\d{5}-of-(\d{5})(\.gguf)", re.IGNORECASE)


class Index(NamedTuple):
    path: Path
    fields: dict[str, Any]

    @property
    def weight_map(self) -> dict[str, str]:
        return self.fields["weight_map"]

    def describing(self, files: Mapping[str, Sequence[Slot]]) -> dict[str, Any]:
        """The same index, for files with these slots."""
        total = sum(slot.nbytes for slots in files.values() for slot in slots)
        weight_map = sorted((slot.name, file) for file, slots in files.items() for slot in slots)
        metadata: dict[str, Any] = self.fields.get("metadata") or {}
        changes = {"metadata": metadata | {"total_size": total}, "weight_map": dict(weight_map)}
        return self.fields | changes


def is_gguf(path: Path) -> bool:
    return path.suffix.lower() == ".gguf"


def names_container(path: Path) -> bool:
    return is_gguf(path) or path.suffix.lower() == ".safetensors"


def container_of(path: Path) -> Container:
    return gguf_file if is_gguf(path) else safetensors_file


def find_shards(path: Path) -> tuple[list[Path], Index | None]:
    with accessing(path, "read"):
        path = _main_file(path) if path.is_dir() else path
    if path.suffix == ".json":
        index = _read_index(path)
        return [path.with_name(name) for name in sorted(set(index.weight_map.values()))], index
    return list(_series(path)), None


def expect_plain_file(path: Path) -> None:
    """Opening a pipe would wait for ever."""
    with accessing(path, "read"):
        if not stat.S_ISREG(path.stat().st_mode):
            raise CheckpointError(path, "expected a plain file, found something else")


def read_json(path: Path) -> dict[str, Any]:
    expect_plain_file(path)
    try:
        with accessing(path, "read"):
            if (size := path.stat().st_size) > MAX_HEADER_BYTES:
                message = f"expected at most {MAX_HEADER_BYTES} bytes of JSON, found {size}"
                raise CheckpointError(path, message)
            fields = json.loads(path.read_bytes())
    except (RecursionError, ValueError) as error:
        raise CheckpointError(path, f"expected JSON: {error}") from None
    if not isinstance(fields, dict):
        raise CheckpointError(path, f"expected a JSON object, found {fields!r:.50}")
    return cast(dict[str, Any], fields)


def _main_file(folder: Path) -> Path:
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    for pattern in (f"model{INDEX_SUFFIX}", "model.safetensors", f"*{INDEX_SUFFIX}"):
        if len(matches := [file for file in files if file.match(pattern)]) == 1:
            return matches[0]
    firsts = {next(_series(file)) for file in files if is_gguf(file) or file.match("*.safetensors")}
    if len(firsts) != 1:
        found = ", ".join(sorted(file.name for file in firsts)) or "none"
        message = f"expected one safetensors or GGUF checkpoint in the folder, found {found:.200}"
        raise CheckpointError(folder, message)
    return firsts.pop()


def _series(path: Path) -> Iterator[Path]:
    if not (match := _SERIES.fullmatch(path.name)) or not int(match[2]):
        yield path
        return
    stem, count, suffix = match.groups()
    for number in range(1, int(count) + 1):
        yield path.with_name(f"{stem}-{number:05}-of-{count}{suffix}")


def _read_index(path: Path) -> Index:
    fields = read_json(path)
    if not isinstance(fields.get("weight_map"), dict) or not fields["weight_map"]:
        raise CheckpointError(path, "expected an index with a 'weight_map', found none")
    if not isinstance(metadata := fields.get("metadata"), dict | None):
        raise CheckpointError(path, f"expected an object for 'metadata', found {metadata!r:.50}")
    for name in fields["weight_map"].values():
        # The same names are used for writing, so they must not lead out of a folder.
        if not isinstance(name, str) or not re.fullmatch(r"[^/\\\0]+\.safetensors", name):
            message = f"expected a .safetensors file beside the index, found {name!r:.200}"
            raise CheckpointError(path, message)
    return Index(path, fields)
