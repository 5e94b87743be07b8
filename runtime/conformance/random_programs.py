"""Holds each pass and then compiled code against the oracle, on small random programs."""

import hashlib
import warnings
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from ...backends.cpu import linkable_image
from ...backends.host import host_target, portable_target
from ...dialects.ace_isa import INSTRUCTIONS
from ...dialects.diagnostics import KernelWarning
from ...dialects.entry import holds_pto
from ...passes.pipelines import cpu_passes
from ..checking import (
    Mismatch,
    Outcome,
    first_difference,
    flatten_pointers,
    hold_passes_to,
    observe,
)
from ..engine import load_engine
from ..frontend import parse
from ..kernel import Kernel
from ..native import Compiled, LLVMToolchain, NativeEngine
from ..oracle import OracleEngine
from .corpus import ace, generate, mx, trit
from .corpus.cases import Case, Generator, Rng, pick
from .corpus.det import expressions, indices
from .corpus.pto import vectors
from .corpus.pto.vector_cases import CASES
from .guard_pages import GuardedArguments, guarded_backend
from .memory import arrays_in
from .trial import source_for

_THROUGH_TEXT_ONE_IN = 16


def _instructions(_: int, rng: Rng) -> Case:
    return ace.chain_of([pick(rng, list(INSTRUCTIONS.values())) for _ in range(2)], rng)


def _vector_ops(_: int, rng: Rng) -> Case:
    return vectors.kernel_of([pick(rng, list(CASES)) for _ in range(2)], rng)


class Share(NamedTuple):
    generator: Generator
    programs: int
    """In each round. Those that are quick to check get more."""
    calls: int = 1
    """How many the oracle runs again after each pass, which is slow for a lowered matmul."""


SHARES = {
    "mx.chains": Share(mx.chains, 1),
    "ace.pairs": Share(_instructions, 4),
    "pto.pairs": Share(_vector_ops, 4),
    "trit.chains": Share(trit.chains, 1),
    "det.expressions": Share(partial(expressions.expressions, steps=2), 15),
    "det.long": Share(expressions.expressions, 2),
    "det.indices": Share(indices.copies, 73, calls=3),
}


class Verdict(NamedTuple):
    digest: str
    """Of the program's text."""
    results: int = 0
    faults: int = 0
    """These two count the calls that were compared, by how they ended."""
    divergence: str = ""


def names_in(round: int) -> list[str]:
    return [
        f"{suite}.{round * programs + number}"
        for suite, (_, programs, _) in SHARES.items()
        for number in range(programs)
    ]


def _share_of(name: str) -> Share:
    return SHARES[name.rpartition(".")[0]]


def random_program(name: str) -> Case:
    return generate(name, generator=_share_of(name).generator)


def _is_defined(outcome: Outcome) -> bool:
    """Only the oracle finds a race, and whether memory runs out depends on the back end."""
    return not (outcome.fault and outcome.fault.kind in ("race", "memory"))


def _cost(run: tuple[Sequence[Any], Outcome]) -> tuple[bool, int]:
    """Small calls come first, unless they fault or have an empty array, and so may do little."""
    arguments, outcome = run
    sizes = [array.size for each in arguments for array in arrays_in(each)]
    return 0 in sizes or outcome.fault is not None, sum(sizes)


def check_program(name: str, **options: bool) -> Verdict:
    return check_case(random_program(name), _share_of(name).calls, **options)


def check_case(
    case: Case, calls_after_a_pass: int, *, portable: bool = False, guard_heap: bool = False
) -> Verdict:
    """Arguments always lie between guard pages, so a stray access ends the process."""
    source, target = source_for(case), portable_target() if portable else host_target()
    digest, module = hashlib.sha256(case.text.encode()).hexdigest()[:16], parse(source)
    oracle = Kernel(OracleEngine(source, module.clone()))
    # The launcher lowers a PTO kernel in its own way.
    has_same_passes = not holds_pto(module)
    with warnings.catch_warnings(action="ignore", category=KernelWarning):
        calls = [flatten_pointers(oracle, call.arguments) for call in case.calls]
        runs = [(arguments, observe(oracle, deepcopy(arguments))) for arguments in calls]
    defined = [run for run in runs if _is_defined(run[1])]
    if chosen := sorted(defined, key=_cost)[:calls_after_a_pass]:
        through_text = int(digest, 16) % _THROUGH_TEXT_ONE_IN == 0
        passes = cpu_passes(target.machine)
        try:
            hold_passes_to(chosen, source, module, passes, through_text=through_text)
        except Mismatch as mismatch:
            return Verdict(digest, divergence=mismatch.message)
    if guard_heap:
        engine = load_engine(source, guarded_backend(target))
    elif chosen and has_same_passes:
        compiled = Compiled(oracle.signature, linkable_image(module, target, oracle.signature.name))
        engine = GuardedArguments(NativeEngine(source, LLVMToolchain(target), compiled=compiled))
    else:
        engine = GuardedArguments(NativeEngine(source, LLVMToolchain(target)))
    found = [observe(Kernel(engine), deepcopy(arguments)) for arguments in calls]
    for number, ((_, expected), outcome) in enumerate(zip(runs, found, strict=True)):
        if _is_defined(expected) and (difference := first_difference(expected, outcome)):
            return Verdict(digest, divergence=f"call {number} of compiled code: {difference}")
    faults = sum(expected.fault is not None for _, expected in defined)
    return Verdict(digest, len(defined) - faults, faults)
