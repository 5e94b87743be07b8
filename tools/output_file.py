"""Output files, which appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from ..dialects.diagnostics import Diagnostic


def write_output(path: str, write: Callable[[BinaryIO], object]) -> None:
    try:
        if _is_stream(path):
            with open(path, "ab") as stream:
                write(stream)
        else:
            _replace(Path(os.path.realpath(path)), write)
    except OSError as error:
        raise Diagnostic(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: str) -> bool:
    """A descriptor counts even when it leads to a plain file, which its owner still has open."""
    is_descriptor = path.startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def _replace(target: Path, write: Callable[[BinaryIO], object]) -> None:
    # Not `tempfile`, whose files are private to the user whatever the umask says.
    draft = target.with_name(f".t81-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as stream:
            write(stream)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
