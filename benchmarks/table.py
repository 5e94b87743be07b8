"""What a row of a table is, how it is judged and how it is printed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass


class Unavailable(Exception):
    """This machine lacks something that the row needs, which is not a miss."""


@dataclass(frozen=True)
class Measurement:
    figure: float
    unit: str
    detail: str = ""
    """What the figure was derived from."""
    has_wrong_bits: bool = False


@dataclass(frozen=True)
class Target:
    """Bounds on a figure, in the figure's unit."""

    at_least: float = -math.inf
    at_most: float = math.inf

    def is_met_by(self, figure: float) -> bool:
        return self.at_least <= figure <= self.at_most

    def __str__(self) -> str:
        return f"≥ {self.at_least:g}" if self.at_most == math.inf else f"≤ {self.at_most:g}"


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable[[], Measurement]
    target: Target | None = None

    def aiming(self, **bounds: float) -> Case:
        return Case(self.name, self.measure, Target(**bounds))


def three_digits(number: float) -> str:
    decimals = 2 - math.floor(math.log10(max(float(f"{number:.3g}"), 0.1)))
    return f"{number:.{max(decimals, 0)}f}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{three_digits(seconds * scale)} {unit}"


def print_table(cases: Sequence[Case]) -> bool:
    """Prints each row as soon as it is measured, and says whether all passed."""
    columns = ["Work", "Measured", "Detail"]
    if any(case.target for case in cases):
        columns += ["Target", "Result"]
    _print_row(columns)
    _print_row(["---"] * len(columns))
    passed = True
    for case in cases:
        cells, row_passed = _judge(case)
        _print_row(cells[: len(columns)])
        passed &= row_passed
    return passed


def _judge(case: Case) -> tuple[list[str], bool]:
    target = str(case.target or "")
    try:
        found = case.measure()
    except Unavailable as reason:
        return [case.name, "not measured", str(reason), target, ""], True
    if found.has_wrong_bits:
        return [case.name, "**wrong bits**", "", target, ""], False
    is_met = case.target is None or case.target.is_met_by(found.figure)
    result = "" if case.target is None else "met" if is_met else "**missed**"
    return [
        case.name,
        three_digits(found.figure) + found.unit,
        found.detail,
        target,
        result,
    ], is_met


def _print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
