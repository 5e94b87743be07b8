"""Output files, which appear whole or not at all."""

import os
import shutil
from pathlib import Path

from ..dialects.diagnostics import Diagnostic


def write_output(path: str, data: bytes | memoryview) -> None:
    try:
        if _is_stream(path):
            with open(path, "ab") as stream:
                stream.write(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise Diagnostic(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: str) -> bool:
    """A descriptor counts even when it leads to a plain file, which its owner still has open."""
    is_descriptor = path.startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def _replace(target: Path, data: bytes | memoryview) -> None:
    # Not `tempfile`, whose files are private to the user whatever the umask says.
    draft = target.with_name(f".t81-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
