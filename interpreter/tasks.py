"""The schedule of `det.tasks`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dialects import det
from ..dialects.diagnostics import Fault, fill_message
from ..dialects.locations import position_of
from .coroutines import Coroutine


class Blocked(NamedTuple):
    """What a task yields when it must wait."""

    op: det.AwaitOp
    counters: NDArray[np.int64]
    place: int
    least: np.int64


def take_turns(tasks: Iterable[Coroutine]) -> None:
    blocked: dict[int, tuple[Coroutine, Blocked]] = {}

    def resume(number: int, task: Coroutine) -> None:
        if (wait := next(task, None)) is None:
            blocked.pop(number, None)
        else:
            blocked[number] = task, wait

    for number, task in enumerate(tasks):
        resume(number, task)
    while blocked:
        any_ran = False
        for number, (task, wait) in list(blocked.items()):
            if wait.counters[wait.place] >= wait.least:
                resume(number, task)
                any_ran = True
        if not any_ran:
            number, (_, wait) = next(iter(blocked.items()))
            message = fill_message(wait.op.HANG_MESSAGE, (number, wait.place))
            raise Fault("hang", message, position_of(wait.op))
