"""The semantic program: the entry and what it reaches, before any lowering.

It is plain data, and cached, so that governing a cached run does not load xDSL.
"""

import pickle
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from ...dialects.diagnostics import Position
from .. import cache
from ..loading import loading
from ..signature import Signature
from ..source import Source


class SemanticOp(NamedTuple):
    """An op as a policy sees it."""

    ordinal: int
    name: str
    family: str | None
    """`None` for a function, call or terminator, which does nothing itself."""
    operand_types: tuple[str, ...]
    result_types: tuple[str, ...]
    attributes: Mapping[str, str]
    """As they are written, but strings have no quotes."""
    position: Position | None


class Semantics(NamedTuple):
    signature: Signature
    ops: tuple[SemanticOp, ...]
    lines: tuple[str, ...]
    """The canonical form of each op."""
    refusal: tuple[str, Position | None] | None
    """Why it is not eligible for an accelerator."""
    cores_per_block: int
    has_distinct_positions: bool
    """Whether a fault's position tells its op."""

    @property
    def families(self) -> dict[str, SemanticOp]:
        """The first op of each."""
        first: dict[str, SemanticOp] = {}
        for op in self.ops:
            if op.family:
                first.setdefault(op.family, op)
        return first or {"det": self.ops[0]}


def remembered[Value](make: Callable[[], Value], *key: object) -> Value:
    name = cache.key_for(*key)
    if (entry := cache.read(name)) is not None:
        return pickle.loads(entry)
    with loading():
        value = make()
    cache.write(name, pickle.dumps(value))
    return value


def semantics_of(source: Source) -> Semantics:
    def analyse() -> Semantics:
        from .canonical import SemanticProgram

        return SemanticProgram(source).summary()

    return remembered(analyse, "semantics", source)


def derived_source(source: Source, form: Literal["numbered", "logging"]) -> Source:
    """The same program, as that method of `SemanticProgram` writes it."""

    def derive() -> str:
        from .canonical import SemanticProgram

        return getattr(SemanticProgram(source), form)()

    return source._replace(text=remembered(derive, form, source), is_generated=False)
