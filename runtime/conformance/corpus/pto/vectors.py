"""Random kernels of vector ops."""

from collections.abc import Sequence

from ..cases import EITHER, Call, Case, Rng, in_turn, pick
from ..data import random_bits
from .vector_cases import CASES
from .vector_kernels import VectorKernel

_OPS_IN_A_KERNEL = 8


def vectors(number: int, rng: Rng) -> Case:
    """Ops from all over the table, each with a random type, mode and layout."""
    ops = list(CASES)
    stride = -(-len(ops) // _OPS_IN_A_KERNEL)
    return kernel_of(ops[in_turn(number, range(stride)) :: stride], rng)


def kernel_of(chosen: Sequence[str], rng: Rng) -> Case:
    trials = [pick(rng, CASES[op]) for op in chosen]
    target = pick(rng, trials).target
    k = VectorKernel(target, rng)
    for op in chosen:
        if on_target := [trial for trial in CASES[op] if trial.target == target]:
            k.add(pick(rng, on_target))
    k.enclose()
    *scalars, image, output = k.arguments
    noise = random_bits(rng, image.shape, image.dtype)
    calls = [Call(k.arguments), Call([*scalars, noise, output], EITHER)]
    return Case(k.text(), [*calls, Call([*scalars, image, output[:-1]], "bounds")])
