"""A program as an engine is given it."""

from typing import NamedTuple


class Source(NamedTuple):
    text: str
    name: str
    """What errors call the file."""
    entry: str | None = None
