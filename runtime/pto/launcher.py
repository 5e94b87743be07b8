"""Launches a compiled PTO kernel, checking at run time whatever was not proved of it.

The kernel records its actions, and the machine model replays them without data. Where it can, the
kernel first rehearses, so that the verdict precedes the run and its blocks may run in parallel.
"""

import hashlib
import time
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.diagnostics import Fault, Position
from ...dialects.pto_machine.record import Plan
from ..signature import Signature

MAX_RECORD_WORDS = 1 << 27
_FIRST_RECORD_WORDS = 1 << 14
_MAX_VERDICTS = 1 << 10
_SECONDS_WORTH_A_THREAD = 3e-4


class Launcher:
    def __init__(
        self, call: Callable[[list[Any]], object], signature: Signature, plan: Plan
    ) -> None:
        """`call` takes the arguments that `pto_machine/record.py` describes."""
        self._call, self._signature, self._plan = call, signature, plan
        self._record_words = _FIRST_RECORD_WORDS
        self._seconds_per_block = float("inf")
        self._verdicts: dict[Hashable, bool] = {}
        """For launches found free of faults, whether their blocks are independent."""

    def run(self, values: Sequence[Any], blocks: int, threads: int) -> None:
        values = [each.reshape(-1) if isinstance(each, np.ndarray) else each for each in values]
        if not self._plan.events:
            self._run_range(values, blocks, range(blocks))
            return
        independent = self._rehearse(values, blocks) if self._plan.can_rehearse else None
        if independent is None:
            self._check(values, blocks, *self._record(values, blocks, with_data=True))
        elif independent and min(blocks, threads) > 1:
            self._run_in_parallel(values, blocks, threads)
        else:
            self._run_range(values, blocks, range(blocks))

    def _run_range(
        self,
        values: Sequence[Any],
        blocks: int,
        part: range,
        record: NDArray[np.int64] | None = None,
        *,
        with_data: bool = True,
    ) -> None:
        launch = map(np.int64, (part.start, part.stop, blocks))
        record = np.ones(1, np.int64) if record is None else record
        self._call([*values, *launch, record, np.bool_(with_data)])

    def _run_in_parallel(self, values: Sequence[Any], blocks: int, threads: int) -> None:
        """The first fault is that of the lowest block, as it would be in order."""
        from concurrent.futures import ThreadPoolExecutor

        threads = min(threads, blocks)
        if self._seconds_per_block * blocks < _SECONDS_WORTH_A_THREAD * threads:
            threads = 1
        cuts = [blocks * share // threads for share in range(threads + 1)]
        first, *others = (range(*ends) for ends in pairwise(cuts))
        with ThreadPoolExecutor(threads) as pool:
            running = [pool.submit(self._run_range, values, blocks, part) for part in others]
            start = time.perf_counter()
            self._run_range(values, blocks, first)
            self._seconds_per_block = (time.perf_counter() - start) / len(first)
            for each in running:
                each.result()

    def _rehearse(self, values: Sequence[Any], blocks: int) -> bool | None:
        """Whether the blocks are independent, or `None` if the rehearsal met a fault.

        A fault in the data may come earlier, so only a run with data can tell which is first.
        """
        key = None if self._plan.reads_scalars else _launch_key(values, blocks)
        if (verdict := self._verdicts.get(key)) is not None:
            return verdict
        try:
            verdict = self._check(values, blocks, *self._record(values, blocks, with_data=False))
        except Fault as fault:
            if fault.kind in ("cancelled", "memory"):
                raise
            return None
        return verdict if key is None else self._remember(key, verdict)

    def _record(
        self, values: Sequence[Any], blocks: int, *, with_data: bool
    ) -> tuple[NDArray[np.int64], Fault | None]:
        """Runs all the blocks, and again from the same start if the record proves too short."""
        pairs = zip(values, self._signature.parameters, strict=True)
        saved = [(each, each.copy()) for each, given in pairs if with_data and given.is_written]
        while True:
            record, fault = np.empty(self._record_words, np.int64), None
            record[0] = 1
            try:
                self._run_range(values, blocks, range(blocks), record, with_data=with_data)
            except Fault as error:
                if (fault := error).kind == "cancelled":
                    raise
            if (used := int(record[0])) <= len(record):
                return record[1:used], fault
            if used > MAX_RECORD_WORDS:
                expected = f"a run whose check needs at most {8 * MAX_RECORD_WORDS} bytes"
                position = self._signature.position and Position(*self._signature.position)
                raise Fault("memory", f"expected {expected}, found {8 * used}", position)
            self._record_words = used
            for array, contents in saved:
                array[:] = contents

    def _check(
        self, values: Sequence[Any], blocks: int, record: NDArray[np.int64], fault: Fault | None
    ) -> bool:
        """Raises the run's first fault. Without one, tells whether the blocks are independent."""
        key = hashlib.sha256(record.data).digest(), _placement(values), blocks
        if not fault and (verdict := self._verdicts.get(key)) is not None:
            return verdict
        from .replay import replay

        names = [parameter.name for parameter in self._signature.parameters]
        return self._remember(key, replay(self._plan, names, values, blocks, record, fault))

    def _remember(self, key: Hashable, verdict: bool) -> bool:
        if len(self._verdicts) >= _MAX_VERDICTS:
            self._verdicts = {}
        self._verdicts[key] = verdict
        return verdict


def _launch_key(values: Sequence[Any], blocks: int) -> Hashable:
    scalars = (each.tobytes() for each in values if not each.ndim)
    return *scalars, _placement(values), blocks


def _placement(values: Sequence[Any]) -> Hashable:
    """The arrays' sizes, and how far each lies into any other."""
    arrays = [(each.ctypes.data, each.nbytes) for each in values if each.ndim]
    return tuple(
        (size, *(start - other if 0 <= start - other < end else None for other, end in arrays))
        for start, size in arrays
    )
