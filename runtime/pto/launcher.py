"""Launches a compiled PTO kernel, checking at run time whatever was not proved of it.

The kernel records its actions, and the machine model replays them without data. Where it can, the
kernel first rehearses, so that the verdict precedes the run and its blocks may run in parallel.
"""

import hashlib
import math
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.diagnostics import Fault, Position
from ...dialects.pto_machine.record import Plan
from ..memory import buffer_words, value_words
from ..signature import Signature
from .scheduler import Cancellation, Part, run_alone

if TYPE_CHECKING:
    from .launch import Touched

MAX_RECORD_WORDS = 1 << 27
_FIRST_RECORD_WORDS = 1 << 12
_RECORD_GROWTH = 16
_NO_RECORD = 0, 0, 0
_MAX_VERDICTS = 1 << 10
_SECONDS_WORTH_A_PART = 3e-4
_PARTS_PER_CORE = 4
"""More than one, so that a core that falls behind holds up little."""


_Call = Callable[[list[int], Cancellation], None]


@dataclass
class _Verdict:
    """What is known of all launches that take the same steps, once one has passed the check."""

    is_independent: bool
    """Whether the blocks may run in any order, or all at once."""
    schedule: NDArray[np.int64] | None = None
    seconds_per_block: float = math.inf
    touched: Touched | None = None


class Launcher:
    """What the launches of one kernel share."""

    def __init__(self, call: _Call, call_in_turns: _Call, signature: Signature, plan: Plan) -> None:
        """Each call takes the words of the arguments that `pto_machine/record.py` describes."""
        self.call, self.call_in_turns = call, call_in_turns
        self.signature, self.plan = signature, plan
        self.record_words = _FIRST_RECORD_WORDS
        self.verdicts: dict[Hashable, _Verdict] = {}

    def remember(self, key: Hashable, verdict: _Verdict) -> _Verdict:
        if len(self.verdicts) >= _MAX_VERDICTS:
            self.verdicts = {}
        self.verdicts[key] = verdict
        return verdict


class CompiledLaunch:
    """It can run again and again, on what its arrays then hold."""

    def __init__(self, launcher: Launcher, values: Sequence[Any], blocks: int) -> None:
        self._launcher, self._plan, self._blocks = launcher, launcher.plan, blocks
        self._values: list[Any] = [
            each if isinstance(each, np.generic) else each.reshape(-1) for each in values
        ]
        self._words = [word for value in self._values for word in value_words(value)]
        self._verdict = None if self._plan.events else _Verdict(is_independent=False)
        """Kept only if it holds whatever the arrays hold."""

    def start(self, cores: int | None, cancellation: Cancellation, /) -> Sequence[Part] | None:
        blocks = self._blocks
        if not (verdict := self._verdict or self._rehearse(cancellation)):
            self._check(*self._record(cancellation, with_data=True))
            return None
        count = blocks if verdict.is_independent and cores != 1 else 1
        if cores and count > 1:
            worthwhile = verdict.seconds_per_block * blocks / _SECONDS_WORTH_A_PART
            count = int(min(blocks, cores * _PARTS_PER_CORE, worthwhile))
        if count <= 1:
            return self._run(verdict, 0, blocks, cancellation)
        cuts = (blocks * share // count for share in range(count + 1))
        return [partial(self._run, verdict, first, end) for first, end in pairwise(cuts)]

    def touched(self) -> Touched | None:
        if self._key is None:
            return None
        verdict = self._launcher.verdicts.get(self._key)
        if verdict and verdict.touched is not None:
            return verdict.touched
        # A fault is left for the run to find, in its turn.
        with suppress(Fault):
            run_alone(self._survey, 1, as_a_core=False)
        return self._verdict and self._verdict.touched

    def _survey(self, cores: int | None, cancellation: Cancellation) -> None:
        from .replay import touched_bytes

        if verdict := self._rehearse(cancellation):
            record, _ = self._record(cancellation, with_data=False)
            verdict.touched = touched_bytes(self._plan, self._blocks, record)

    def _run(self, verdict: _Verdict, first: int, end: int, cancellation: Cancellation) -> None:
        words, start = [*self._words, first, end, self._blocks], time.perf_counter()
        if verdict.schedule is None:
            self._launcher.call([*words, *_NO_RECORD, True], cancellation)
        else:
            schedule = verdict.schedule.copy()
            self._launcher.call_in_turns([*words, *buffer_words(schedule), True], cancellation)
        verdict.seconds_per_block = (time.perf_counter() - start) / (end - first)

    def _rehearse(self, cancellation: Cancellation) -> _Verdict | None:
        """`None` if it cannot, or if it meets a fault.

        A fault in the data may come earlier, so only a run with data can tell which is first.
        """
        if not self._plan.can_rehearse:
            return None
        if not (verdict := self._launcher.verdicts.get(key := self._key)):
            try:
                verdict = self._check(*self._record(cancellation, with_data=False))
            except Fault as fault:
                if fault.kind in ("cancelled", "memory"):
                    raise
                return None
        if key:
            self._verdict = self._launcher.remember(key, verdict)
        return verdict

    def _record(
        self, cancellation: Cancellation, *, with_data: bool
    ) -> tuple[NDArray[np.int64], Fault | None]:
        """Runs all the blocks, and again from the same start while the record proves too short."""
        launcher, blocks, signature = self._launcher, self._blocks, self._launcher.signature
        pairs = zip(self._values, signature.parameters, strict=True)
        saved = [(each, each.copy()) for each, given in pairs if with_data and given.is_written]
        while True:
            record, fault = np.empty(launcher.record_words, np.int64), None
            record[0] = 1
            try:
                launch = [0, blocks, blocks, *buffer_words(record), with_data]
                launcher.call(self._words + launch, cancellation)
            except Fault as error:
                if (fault := error).kind == "cancelled":
                    raise
            if (used := int(record[0])) > 0:
                return record[1:used], fault
            expected = f"a run whose check needs at most {8 * MAX_RECORD_WORDS} bytes"
            position = signature.position and Position(*signature.position)
            too_long = Fault("memory", f"expected {expected}, found a longer one", position)
            if len(record) >= MAX_RECORD_WORDS:
                raise too_long
            # A kernel that hangs on a device may never end here, so look at what there is.
            try:
                self._check(record[1:-used], too_long)
            except Fault as error:
                if error is not too_long:
                    raise
            launcher.record_words = min(len(record) * _RECORD_GROWTH, MAX_RECORD_WORDS)
            for written, contents in saved:
                written[:] = contents

    def _check(self, record: NDArray[np.int64], fault: Fault | None) -> _Verdict:
        """Raises the run's first fault, if it has any."""
        launcher = self._launcher
        key = hashlib.sha256(record.data).digest(), self._placement, self._blocks
        if not fault and (verdict := launcher.verdicts.get(key)):
            return verdict
        from .replay import replay

        names = [parameter.name for parameter in launcher.signature.parameters]
        found = replay(self._plan, names, self._values, self._blocks, record, fault)
        return launcher.remember(key, _Verdict(*found))

    @cached_property
    def _key(self) -> Hashable | None:
        """All that its checked steps depend on, unless the arrays' contents are among that."""
        plan = self._plan
        if not (plan.events and plan.can_rehearse) or plan.reads_scalars:
            return None
        scalars = (each.tobytes() for each in self._values if not each.ndim)
        return *scalars, self._placement, self._blocks

    @cached_property
    def _placement(self) -> Hashable:
        """The arrays' sizes, and how far each lies into any other."""
        arrays = [(each.ctypes.data, each.nbytes) for each in self._values if each.ndim]
        return tuple(
            (size, *(start - other if 0 <= start - other < end else None for other, end in arrays))
            for start, size in arrays
        )
