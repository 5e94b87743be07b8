"""Compiled code on disk. It only saves time, so whatever goes wrong with it counts as a miss."""

import hashlib
import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..backends.llvm.untyped import binding

MAX_BYTES = 256 << 20
_LEAST_ENTRY_BYTES = 16 << 10
"""What an entry counts as, which bounds their number too."""

_DIGEST_BYTES = 32
_SUFFIX = ".t81-cache"
"""Of entries, and of drafts that a kill left behind."""
_COMPILER_FOLDERS = ("dialects", "passes", "backends", "runtime")


def _directory() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("T81_CACHE_DIR") or Path(home, "t81"))


@cache
def _compiler_digest() -> bytes:
    digest, root = (
        hashlib.sha256(repr(binding.llvm_version_info).encode()),
        Path(__file__).parents[1],
    )
    for folder in _COMPILER_FOLDERS:
        for path in sorted((root / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


def key_for(*inputs: object) -> str:
    """A name for what this compiler makes of these inputs."""
    return hashlib.sha256(_compiler_digest() + ascii(inputs).encode()).hexdigest()


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def read(key: str) -> bytes | None:
    with suppress(OSError), open(_directory() / f"{key}{_SUFFIX}", "rb") as file:
        # An entry is code that we will run, so it must be one that only this user can write.
        status = os.fstat(file.fileno())
        if status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            seal, content = file.read(_DIGEST_BYTES), file.read()
            return content if seal == _seal(key, content) else None
    return None


def write(key: str, content: bytes) -> None:
    directory = _directory()
    # Looking at every entry is slow, so one write in sixteen does.
    if key.endswith("0"):
        _evict(directory)
    with suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=directory, suffix=_SUFFIX, delete=False) as file:
            try:
                file.write(_seal(key, content) + content)
                file.flush()
                os.replace(file.name, directory / f"{key}{_SUFFIX}")
            finally:
                Path(file.name).unlink(missing_ok=True)


def _evict(directory: Path) -> None:
    """Keeps the entries that were read last. The folder may hold others' files, which stay."""
    found: list[tuple[float, int, str]] = []
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.endswith(_SUFFIX):
                with suppress(OSError):
                    status = entry.stat()
                    found.append((status.st_atime, status.st_size, entry.path))
    total = 0
    for _, size, path in sorted(found, reverse=True):
        if (total := total + max(size, _LEAST_ENTRY_BYTES)) > MAX_BYTES:
            with suppress(OSError):
                os.unlink(path)
