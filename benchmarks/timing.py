"""Times several calls in turn, so that a drift in the machine's speed reaches them all alike."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from table import Measurement, Unavailable, duration

_LEAST_ROUNDS = 3
_LEAST_SECONDS = 1.5


@dataclass(frozen=True)
class Contender:
    name: str
    call: Callable[..., Any]
    arguments: Callable[[], tuple[Any, ...]] = tuple
    """Runs before each call, outside the timing."""
    is_right: Callable[[Any], bool] | None = None
    """Whether a result of the call has the oracle's bits."""

    def has_wrong_bits(self) -> bool:
        return self.is_right is not None and not self.is_right(self.call(*self.arguments()))


def require_cores(count: int) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if (cores or 1) < count:
        raise Unavailable(f"needs {count} cores")


def best_times(*contenders: Contender, threads: int = 1, burst: int = 1) -> list[float]:
    """The seconds that a call of each took in its best round, after a round to warm up.

    In each round a contender makes `burst` calls back to back, and their mean counts.
    """
    require_cores(threads)
    with threadpool_limits(threads):
        for contender in contenders:
            _time_burst(contender, 1)
        rounds: list[list[float]] = []
        deadline = time.perf_counter() + _LEAST_SECONDS
        while len(rounds) < _LEAST_ROUNDS or time.perf_counter() < deadline:
            rounds.append([_time_burst(contender, burst) for contender in contenders])
    return [min(times) for times in zip(*rounds, strict=True)]


def _time_burst(contender: Contender, burst: int) -> float:
    call, prepared = contender.call, [contender.arguments() for _ in range(burst)]
    start = time.perf_counter()
    for arguments in prepared:
        call(*arguments)
    return (time.perf_counter() - start) / burst


def rate_against(ours: Contender, yardstick: Contender, **options: int) -> Measurement:
    """How many times as fast as the yardstick ours is."""
    own, other = best_times(ours, yardstick, **options)
    detail = f"{duration(own)} against {duration(other)}"
    return Measurement(
        other / own, f"× the rate of {yardstick.name}", detail, ours.has_wrong_bits()
    )


def time_against(ours: Contender, yardstick: Contender, **options: int) -> Measurement:
    """How many times as long as the yardstick ours takes."""
    rate = rate_against(ours, yardstick, **options)
    unit = f"× the time of {yardstick.name}"
    return Measurement(1 / rate.figure, unit, rate.detail, rate.has_wrong_bits)


def seconds(ours: Contender) -> Measurement:
    (best,) = best_times(ours)
    return Measurement(best, " s", has_wrong_bits=ours.has_wrong_bits())


def microseconds(ours: Contender) -> Measurement:
    (best,) = best_times(ours, burst=1000)
    return Measurement(best * 1e6, " µs", has_wrong_bits=ours.has_wrong_bits())
