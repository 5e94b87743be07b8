"""Programs as a user would write them, and the laws of integer arithmetic."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..cases import EITHER, Call, Case, Rng, in_turn
from ..data import STYLES, Draw
from .windows import PART_OF_A_NEW_BUFFER, RELAY, WINDOW, relay


def _text(name: str) -> str:
    return Path(__file__).with_name(f"{name}.mlir").read_text("utf-8")


def _draws(rng: Rng) -> list[Draw]:
    return [Draw(rng, {}, style) for style in STYLES]


def _rows(rng: Rng) -> Case:
    shapes = (3, 19), (9, 8), (1, 33), (0, 4), (4, 0)
    calls = [
        Call([draw.numbers("f32", shape), draw.numbers("f32", shape[::-1])])
        for at, draw in enumerate(_draws(rng))
        for shape in (shapes[0], in_turn(at, shapes[1:]))
    ]
    x, y = calls[0].arguments
    return Case(_text("rows"), [*calls, Call([x, y[:-1]], "bounds")])


def _strips(rng: Rng) -> Case:
    """Four threads would each have work enough, and with a fault in two strips the lower wins."""
    calls: list[Call] = []
    for strips, style in ((1, "tiny"), (3, "edges"), (400, "awkward")):
        draw, size = Draw(rng, {}, style), strips * 1024 - 5
        calls.append(Call([draw.numbers("f32", [size]), np.arange(1, strips + 1, dtype=np.int32)]))
    x, steps = calls[-1].arguments
    for places, ending in (([210, 390], "division"), ([390, 210], "value")):
        spoiled = steps.copy()
        spoiled[places] = 0, -1
        calls.append(Call([x, spoiled], ending))
    return Case(_text("strips"), calls)


def _faults(rng: Rng) -> Case:
    """Each row spoils some arguments, at two iterations."""
    table = np.arange(40, dtype=np.int32) - 20
    valid = rng.integers(1, 31, (3, 37), np.int32)
    calls = [Call([table, *valid, 3]), Call([table, *valid, -1], "shape")]
    calls.append(Call([table, *valid, 1 << 41], "memory"))
    spoilers = (0, 40, "bounds"), (0, -1, "bounds"), (1, 0, "division"), (2, 32, "shift")
    for row, value, kind in spoilers:
        for other, other_value, _ in spoilers:
            spoiled, (early, late) = valid.copy(), sorted(rng.choice(37, 2, replace=False))
            spoiled[row, early], spoiled[other, late] = value, other_value
            calls.append(Call([table, *spoiled, 3], kind))
    return Case(_text("faults"), calls)


def _laws(rng: Rng) -> Case:
    calls = [Call([draw.numbers("i32", [3, 45])]) for draw in _draws(rng)]
    calls.append(Call([np.array([[-1] * 45, [1] + [0] * 44, [0] * 45], np.int32)]))
    return Case(_text("laws"), calls)


def _windows(rng: Rng) -> Case:
    memory = Draw(rng, {}, "bits").numbers("i16", [6, 5])
    calls = [Call([memory, offset, rows]) for offset, rows in ((0, 7), (3, 2), (60, 0), (51, 1))]
    calls += [Call([memory, offset, 1], "bounds") for offset in (53, -1)]
    return Case(WINDOW, [*calls, Call([memory, 0, -1], "shape")])


def _new_buffer(rng: Rng) -> Case:
    word = rng.integers(1 << 63)
    return Case(PART_OF_A_NEW_BUFFER, [Call([offset, word], EITHER) for offset in range(6)])


def _relay(rng: Rng) -> Case:
    calls = [Call(relay([1, 1, 0], [2, 0, 1])), Call(relay([1, 1], [1, 0]), "hang")]
    for _ in range(6):
        needs, signals = rng.integers(0, [[2], [5]], (2, 5)).tolist()
        calls.append(Call(relay(needs, signals), EITHER))
    return Case(RELAY, calls)


_KERNELS: list[Callable[[Rng], Case]] = [
    _rows,
    _strips,
    _faults,
    _laws,
    _windows,
    _relay,
    _new_buffer,
]


def kernels(number: int, rng: Rng) -> Case:
    return in_turn(number, _KERNELS)(rng)
