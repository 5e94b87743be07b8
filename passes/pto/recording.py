"""Code that records a core's actions, for the launcher to check."""

from collections.abc import Collection, Sequence
from typing import Any

from xdsl.dialects.builtin import i64

from ...dialects import det
from ...dialects.locations import position_of
from ...dialects.pto import PTOOp
from ...dialects.pto_machine.actions import (
    Access,
    Action,
    Await,
    GlobalPart,
    Signal,
    TilePart,
    Work,
)
from ...dialects.pto_machine.record import CORE_ENDED, Event
from ...dialects.pto_machine.templates import Hole, map_leaves
from ..builder import Builder
from ..value import Value
from ..words import from_word, to_word
from .outlining import Outliner, Passed


class Recorder:
    def __init__(self, outliner: Outliner, watched: Collection[int] | None) -> None:
        """`watched` are the arguments in which cores can race; `None` stands for all."""
        self.events = [Event("end", None, (), 0)]
        self._outliner, self._watched = outliner, watched

    def can_race(self, access: Access | None) -> bool:
        """Whether it matters between cores."""
        if access is None or not isinstance(access.part, GlobalPart):
            return False
        argument: int | None = access.part.argument.known
        return self._watched is None or argument is None or argument in self._watched

    def between_cores(self, actions: Sequence[Action], has_fifos: bool) -> list[Action]:
        """All that matters of a core that is known to run in program order."""
        kept: list[Action] = []
        for action in actions:
            if isinstance(action, Work):
                accesses = tuple(
                    each
                    for each in action.accesses
                    if self.can_race(each) or (has_fifos and _may_be_popped(each))
                )
                if accesses or self.can_race(action.indexed):
                    kept.append(action._replace(accesses=accesses))
            elif isinstance(action, Signal | Await):
                kept.append(action)
        return kept

    def write(
        self,
        log: Value,
        core: Value,
        op: PTOOp,
        actions: Sequence[Action],
        *,
        continues: bool = False,
    ) -> None:
        numbers: list[Value] = []

        def part(leaf: Any) -> Any:
            if not isinstance(leaf, Value):
                return leaf
            if leaf.known is not None:
                return leaf.known
            numbers.append(leaf)
            return Hole()

        listed = (
            each._replace(indexed=None) if isinstance(each, Work) else each for each in actions
        )
        template = map_leaves(tuple(listed), part)
        self.events.append(Event(op.mnemonic, position_of(op), template, len(numbers), continues))
        self._append(log, core, len(self.events) - 1, numbers)

    def write_end(self, log: Value, core: Value) -> None:
        self._append(log, core, CORE_ENDED, [])

    def _append(self, log: Value, core: Value, event: int, numbers: Sequence[Value]) -> None:
        b = log.builder
        words = tuple(map(Passed, (core, b.index(event), *numbers)))
        self._outliner.call(b, "record", None, (log, words), _append)


def _may_be_popped(access: Access) -> bool:
    """Using a popped tile after its `tfree` races with the next push."""
    part = access.part
    return isinstance(part, TilePart) and (access.role == "entry" or part.address.known is None)


def _append(b: Builder, log: Value, words: Sequence[Value]) -> None:
    def store() -> None:
        used = from_word(b.load(log, 0), det.index)
        b.store(to_word(0 - used), log, 0)
        entry = b.window(log, used * 8, i64, [len(words)])
        b.store(to_word(used + len(words)), log, 0)
        for place, word in enumerate(words):
            b.store(to_word(word), entry, place)

    b.branch(b.dim(log, 0) > 0, store)
