"""Both passes against the oracle's machine, on seeded random kernels."""

import random
import re
from collections import Counter
from contextlib import suppress

import pytest
from pto_random import arguments, random_kernel, sync_lines, without_lines
from sampling import seeds
from sync_support import (
    count_sync,
    inserted,
    is_proved,
    outcomes,
    parsed,
    removable_sync,
    synchronized,
)
from tangled_kernels import tangled_kernel

from t81.dialects.diagnostics import ProgramError

pytestmark = pytest.mark.filterwarnings("ignore:.*never.written")


def _launches(seed, count=4):
    return [arguments(count * seed + each) for each in range(count)]


@pytest.mark.parametrize("seed", seeds(4, full=10))
def test_inserted_sync_is_enough_and_none_of_it_can_go(seed):
    module = parsed(synchronized(random_kernel(seed, size=10), _launches(seed)))
    removable, total = removable_sync(module)
    assert removable == 0 < total
    assert count_sync(module).early_drains == 0


@pytest.mark.parametrize("seed", seeds(4, full=10))
def test_inserted_sync_is_enough_whatever_the_arithmetic(seed):
    synchronized(tangled_kernel(seed, size=5), _launches(seed))


# The constant 1 and `ult` stay, since they end the `while` loops.
_SUBSTITUTES = {
    r"(?<=EVENT_ID)\d": "012",
    r"(?<=arith\.cmpi )(?!ult)\w+": ["eq", "ne", "slt", "sge"],
    r"(?<=arith\.constant )[023](?= : index)": "0123",
    r"(?<=arith\.constant )\d+(?= : i64)": ["0", "512", "1024", "4096"],
    r"(?<=[ ,])%[nmp]\b(?!:)": ["%n", "%m", "%p"],
}


def _with_substitute(text, rng):
    pattern, choices = rng.choice(list(_SUBSTITUTES.items()))
    if not (found := list(re.finditer(pattern, text))):
        return text
    start, stop = rng.choice(found).span()
    return text[:start] + rng.choice(choices) + text[stop:]


def _without_one(text, rng):
    """A barrier, or every use of one flag."""
    lines = text.splitlines()
    flag = re.search(r"\[.*\]", lines[at := rng.choice(sync_lines(text))])
    uses = [at for at, line in enumerate(lines) if flag and flag[0] in line]
    return without_lines(text, uses or [at])


def _with_one_moved(text, rng):
    """To just before a nearby op, which may be in another loop or branch."""
    lines = text.splitlines()
    moved = lines.pop(
        start := rng.choice([at for at in sync_lines(text) if "_dyn" not in lines[at]])
    )
    ops = [at for at, line in enumerate(lines) if re.match(r"\s*(pto\.t|scf\.|func\.re)", line)]
    lines.insert(rng.choice(sorted(ops, key=lambda at: abs(at - start))[:4]), moved)
    return "\n".join(lines)


def verdicts_on_mutants(text, seed, count):
    """For each, whether a run races or hangs, and whether `cpu` would skip its checks."""
    rng, text = random.Random(seed), inserted(text)
    for _ in range(count):
        mutant = rng.choice([_with_substitute, _without_one, _with_one_moved])(text, rng)
        # A changed constant may break a rule of the verifier.
        with suppress(ProgramError):
            yield (
                not {"race", "hang"}.isdisjoint(outcomes(mutant, _launches(seed))),
                is_proved(mutant),
            )


@pytest.mark.parametrize("generate", [random_kernel, tangled_kernel])
def test_no_kernel_that_races_or_hangs_is_proved(generate):
    verdicts = Counter(
        each for seed in range(8) for each in verdicts_on_mutants(generate(seed, size=5), seed, 4)
    )
    assert verdicts[True, True] == 0
    assert verdicts[True, False] >= 5 and verdicts[False, True] >= 5
