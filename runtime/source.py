"""A program as an engine is given it."""

from typing import NamedTuple


class Source(NamedTuple):
    text: str
    name: str
    """What errors call the file."""
    entry: str | None = None
    is_generated: bool = False
    """Whether users never see the text, so that its lines would mean nothing in a fault."""
