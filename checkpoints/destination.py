"""Where a converted checkpoint goes: one file, or a folder shaped like the source's."""

import json
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..dialects.source.drafts import drafted
from .entries import Metadata
from .errors import CheckpointError, accessing
from .model_folder import CONFIG, Companions, find_companions
from .reading import Checkpoint
from .shards import names_container
from .writing import Item, expect_distinct_names, expect_replaceable, header_for, write_file


def input_files(checkpoint: Checkpoint) -> tuple[list[Path], Companions]:
    """The checkpoint's own files, and the others in its folder if that is what was named."""
    own = [shard.path for shard in checkpoint.shards]
    own += [checkpoint.index.path] if checkpoint.index else []
    is_folder = checkpoint.path.is_dir()
    return own, find_companions(checkpoint.path, own) if is_folder else Companions([], [])


def expect_apart(output: Path, checkpoint: Checkpoint) -> None:
    """Files are compared and not names, so that no link hides an input."""
    own, (copied, _) = input_files(checkpoint)
    with accessing(output, "write"):
        for path in (checkpoint.path, *own, *(checkpoint.path / each for each in copied)):
            if output.exists() and output.samefile(path):
                raise CheckpointError(
                    output, f"expected a new file to write, found the input {path}"
                )


class Destination:
    """A name with a container's suffix is a file, and any other is a folder."""

    def __init__(self, path: Path, checkpoint: Checkpoint) -> None:
        self.path, self._checkpoint = path, checkpoint
        self.is_folder = not names_container(path)
        expect_apart(path, checkpoint)
        with accessing(path, "write"):
            if not self.is_folder:
                expect_replaceable(path)
            elif path.exists() and (not path.is_dir() or any(path.iterdir())):
                expected = "a new or empty folder, or a name that ends in .safetensors or .gguf"
                raise CheckpointError(path, f"expected {expected}, found one that is in use")
            if not Path(os.path.realpath(path)).parent.is_dir():
                raise CheckpointError(path, "expected a folder to write it in, found none")
        self.companions = input_files(checkpoint)[1] if self.is_folder else Companions([], [])

    def file_for(self, shard: Path) -> Path:
        return self.path / shard.name if self.is_folder else self.path

    def write(
        self,
        files: Mapping[Path, Sequence[Item]],
        metadata: Mapping[Path, Metadata],
        config: Mapping[str, Any] | None,
    ) -> None:
        """One rename puts it all in place."""
        expect_distinct_names(self.path, [item for items in files.values() for item in items])
        headers = {path: header_for(path, items, metadata[path]) for path, items in files.items()}
        with accessing(self.path, "write"), drafted(self.path) as draft:
            if self.is_folder:
                draft.mkdir()
                self._write_companions(draft, files, config)
            for path, items in files.items():
                write_file(
                    path, draft / path.name if self.is_folder else draft, headers[path], items
                )

    def _write_companions(
        self, draft: Path, files: Mapping[Path, Collection[Item]], config: Mapping[str, Any] | None
    ) -> None:
        for path in self.companions.copied:
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._checkpoint.path / path, draft / path)
        if index := self._checkpoint.index:
            slots = {
                path.name: [slot for item in items for slot in item.slots]
                for path, items in files.items()
            }
            _write_json(draft / index.path.name, index.describing(slots))
        if config is not None:
            _write_json(draft / CONFIG, config)


def _write_json(path: Path, fields: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(fields, indent=2) + "\n")
