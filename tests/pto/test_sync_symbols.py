"""The symbols that the analyses put for integers, against the oracle's values."""

import random

import numpy as np
import pytest
from sampling import seeds
from sync_support import outcomes, parsed

from t81.passes.pto_sync import defined_functions, traces
from t81.passes.pto_sync.symbols import Substitution, atoms_of, bounds, signed_range

_BINARY = ["addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"]
_BY_CONSTANT = [
    "divsi",
    "divui",
    "remsi",
    "remui",
    "floordivsi",
    "ceildivsi",
    "shli",
    "shrsi",
    "shrui",
    "andi",
]
_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
_COUNT = 16
_UNWRITTEN = 12345


def _edge(rng, bits):
    low, high = signed_range(bits)
    return rng.choice([low, low + 1, high - 1, high, rng.randint(low, high), *range(-3, 5)])


def _program(rng):
    """It stores each `%vN` in `%out[N]`. The later ones lie in a branch, which teaches facts."""
    lines = ["%a8 = arith.trunci %a : i64 to i8", "%b8 = arith.trunci %b : i64 to i8"]
    pools = {64: ["%a", "%b"], 8: ["%a8", "%b8"]}
    for at in range(_COUNT):
        bits = rng.choice([8, 64])
        a, b = (rng.choice(pool + pool[-2:]) for pool in 2 * [pools[bits]])
        lines += [
            f"%k{at} = arith.constant {_edge(rng, bits)} : i{bits}",
            f"%s{at} = arith.constant {rng.choice([1, 2, 3, 4, 7])} : i{bits}",
            f"%t{at} = arith.cmpi {rng.choice(_PREDICATES)}, {a}, "
            f"{rng.choice([b, f'%k{at}', f'%s{at}'])} : i{bits}",
            f"scf.if %t{at} {{" * (at == _COUNT // 2),
        ]
        widened = f"{rng.choice([f'%t{at} : i1', *[pools[8][-1] + ' : i8'] * (bits > 8)])} to"
        text = rng.choice(
            [
                f"{rng.choice(_BINARY)} {a}, {b} :",
                f"{rng.choice(_BINARY)} {a}, %k{at} :",
                f"{rng.choice(_BY_CONSTANT)} {a}, %s{at} :",
                f"{rng.choice(_BY_CONSTANT)} {a}, %s{at} :",
                f"select %t{at}, {a}, {b} :",
                f"{rng.choice(['extsi', 'extui'])} {widened}",
            ]
        )
        cast = "extsi %w{} : i8 to i64" if bits == 8 else "addi %w{}, %zero : i64"
        lines += [
            f"%w{at} = arith.{text} i{bits}",
            f"%v{at} = arith.{cast.format(at)}",
            f"%i{at} = arith.constant {at} : index",
            f"pto.store %v{at}, %out[%i{at}] : !pto.ptr<i64>, index, i64",
        ]
        pools[bits].append(f"%w{at}")
    head = "func.func @f(%out: !pto.ptr<i64>, %a: i64, %b: i64) { %zero = arith.constant 0 : i64"
    return "\n".join([head, *lines, "}", "return }"])


@pytest.mark.parametrize("seed", seeds(8, full=20))
def test_each_symbol_is_exact_and_within_its_bounds(seed):
    text = _program(rng := random.Random(seed))
    (function,) = defined_functions(parsed(text))
    values = traces(function)[0].values
    symbols = [values[op.operands[0]] for op in function.walk() if op.name == "pto.store"]
    inputs = [atom for each in function.args[1:] for atom in atoms_of(values[each])]
    launches = [[np.full(_COUNT, _UNWRITTEN), _edge(rng, 64), _edge(rng, 64)] for _ in range(6)]
    decided = 0
    for (_, *given), outcome in zip(launches, outcomes(text, launches), strict=True):
        evaluate = Substitution(dict(zip(inputs, given, strict=True)).get)
        for symbol, stored in zip(symbols, np.frombuffer(outcome, np.int64).tolist(), strict=False):
            if stored != _UNWRITTEN:
                low, high = bounds(found := evaluate(symbol))
                assert low <= stored <= high and bounds(symbol)[0] <= stored <= bounds(symbol)[1]
                decided += isinstance(found, int)
    assert decided
