"""What a generator makes: a program, and the calls to try it on."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Rng = np.random.Generator

RESULT = "result"
EITHER = "either"


class Call(NamedTuple):
    arguments: Sequence[Any]
    ending: str = RESULT
    """What the oracle itself must give: `RESULT`, a kind of fault, or `EITHER` of them."""


class Case(NamedTuple):
    text: str
    calls: Sequence[Call]
    blocks: int = 1


Generator = Callable[[int, Rng], Case]
"""Successive numbers go through the formats, ops and modes in turn. The rest is drawn."""


def pick(rng: Rng, choices: Sequence[Any]) -> Any:
    """Unlike `rng.choice`, it gives the very object."""
    return choices[int(rng.integers(len(choices)))]


def in_turn(number: int, choices: Sequence[Any]) -> Any:
    return choices[number % len(choices)]
