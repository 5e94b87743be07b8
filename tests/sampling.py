"""Chooses the cases that `make test` runs. The rest are marked `full`, for `make test-full`."""

import random

import pytest


def covering(cases, traits=enumerate, always=()):
    """Few cases that have all the traits between them: by default, each value of each parameter."""
    chosen = list(always)
    covered = {trait for case in chosen for trait in traits(case)}
    left = [(case, set(traits(case))) for case in random.Random(0).sample(cases, len(cases))]
    while left := [(case, rest) for case, found in left if (rest := found - covered)]:
        case, covered = max(left, key=lambda pair: len(pair[1]))
        chosen.append(case)
    return chosen


def sampled(cases, traits=enumerate, always=()):
    """Tuples for `parametrize`, of which a covering sample runs by default."""
    usual = covering(cases := list(cases), traits, always)
    return [pytest.param(*case, marks=() if case in usual else pytest.mark.full) for case in cases]


def seeds(usual, full):
    return [*range(usual), *(pytest.param(n, marks=pytest.mark.full) for n in range(usual, full))]
