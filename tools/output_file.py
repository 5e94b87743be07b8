"""Output files, which appear whole or not at all."""

import os

from ..dialects.diagnostics import Diagnostic
from ..dialects.source.drafts import drafted


def write_output(path: str, data: bytes | memoryview) -> None:
    try:
        if _is_stream(path):
            with open(path, "ab") as stream:
                stream.write(data)
        else:
            with drafted(path) as draft:
                draft.write_bytes(data)
    except OSError as error:
        raise Diagnostic(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: str) -> bool:
    """A descriptor counts even when it leads to a plain file, which its owner still has open."""
    is_descriptor = path.startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))
