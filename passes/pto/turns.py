"""Cores whose pipes run in a given order, for the rare kernel whose flags defy program order.

Each pipe is a task that runs all of its core's scalar code and only its own work. The schedule,
which `pto_machine/record.py` describes, takes the place of every flag and handshake.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.pto_machine.actions import Await
from ...dialects.pto_machine.targets import PIPES
from ..value import Value
from ..words import from_word, to_word
from .core import Core


@dataclass
class CoreInTurns(Core):
    schedule: Value
    pipe: Value

    def perform(
        self, pipe: str, work: Callable[[], Sequence[Value]], types: Sequence[Attribute]
    ) -> Sequence[Value]:
        b, schedule = self.env.b, self.schedule
        first = from_word(b.load(schedule, self.seat.number + 1), det.index)
        entry = first + (self.words.increment(self.slot_of("works", 1)) - 1) * 2
        turn = b.load(schedule, entry)

        def take_turn() -> None:
            b.wait_until(schedule, 0, turn)
            for result in work():
                b.store(to_word(result), schedule, entry + 1)
            b.store(turn + 1, schedule, 0)

        b.branch(self.pipe.eq(PIPES.index(pipe)), take_turn)
        if types:
            b.wait_until(schedule, 0, turn + 1)
        return [from_word(b.load(schedule, entry + 1), each) for each in types]

    def wait(self, action: Await) -> None:
        """The schedule has seen to that."""
