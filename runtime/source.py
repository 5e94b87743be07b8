"""A program as an engine is given it."""

from typing import NamedTuple


class Source(NamedTuple):
    text: str
    name: str
    """What errors call the file."""
    entry: str | None = None
    is_generated: bool = False
    """Whether users never see the text, so that its lines would mean nothing in a fault."""
    blocks: int = 1
    """How many blocks a PTO kernel runs."""
    target: str | None = None
    """Overrides the target that a PTO file names."""
    in_turns: bool = False
    """Whether a PTO kernel's pipes follow a schedule, rather than program order."""
