"""From a file to a program's text. This module does not import xDSL."""

import os
import re
from typing import BinaryIO

from ..diagnostics import Position, ProgramError

MAX_SOURCE_BYTES = 16 << 20


def read_source(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path)
    try:
        with open(path, "rb") as stream:
            return read_stream(stream, name)
    except OSError as error:
        raise ProgramError(f"cannot read {name}: {error.strerror}") from None


def read_stream(stream: BinaryIO, name: str) -> str:
    data = stream.read(MAX_SOURCE_BYTES + 1)
    if len(data) > MAX_SOURCE_BYTES:
        message = f"expected at most {MAX_SOURCE_BYTES >> 20} MiB of source, found more"
        raise ProgramError(f"{message}; pass data as arguments", Position(name, 1, 1))
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        raise ProgramError(
            f"expected UTF-8 text, found the byte 0x{error.object[error.start]:02X}",
            Position(name, len(lines), len(lines[-1]) + 1),
        ) from None
