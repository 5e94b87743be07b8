"""exp, log, rsqrt and pow against decimal arithmetic, IEEE's special cases and the oracle."""

import math
from decimal import Context, Decimal
from itertools import product

import numpy as np
import pytest
from support import (
    agreed,
    assert_same_bits,
    from_bits,
    kernel_for,
    lowered,
    random_bits,
    with_one_nan,
)

from t81.interpreter import elementary

DECIMAL = Context(prec=25, traps=[])
PRECISE = {
    "exp": DECIMAL.exp,
    "log": DECIMAL.ln,
    "rsqrt": lambda x: DECIMAL.divide(1, DECIMAL.sqrt(x)),
}
DTYPES = {"f16": np.float16, "f32": np.float32}
in_both_types = pytest.mark.parametrize("element", DTYPES)

# Of all f32, these give the results nearest a tie.
HARDEST = [
    *(0xC16912CD, 0xBBF0EDF1, 0xBAE0E25C, 0xB3000000, 0x377EFF81, 0x40315B33, 0x4001B249),  # exp
    *(0x65D890D3, 0x4C5D65A5, 0x4D604EBE, 0x66A8C860, 0x1F116AB8, 0x41178FEB, 0x3C413D3A),  # log
    *(0x403A18E3, 0x4009F038, 0x407FFFFE),  # rsqrt
]


def program(element):
    buffer = f"memref<?x{element}>"
    ops = {**dict.fromkeys(PRECISE, "%x"), "pow": "%x, %y"}
    allocations = "\n".join(f"%{name}s = det.alloc(%n) : {buffer}" for name in ops)
    body = "\n".join(
        f"""%{name} = det.{name} {operands} : {element}
        det.store %{name}, %{name}s[%i] : {buffer}, {element}"""
        for name, operands in ops.items()
    )
    types = ", ".join([buffer] * len(ops))
    return f"""
    func.func @main(%xs: {buffer}, %ys: {buffer}) -> ({types}) {{
      %n = det.dim %xs[0] : {buffer}
      {allocations}
      det.parallel %i < %n {{
        %x = det.load %xs[%i] : {buffer}, {element}
        %y = det.load %ys[%i] : {buffer}, {element}
        {body}
      }}
      return {", ".join(f"%{name}s" for name in ops)} : {types}
    }}"""


def computed(element, x, y):
    """By name, the compiled results, which must be the oracle's."""
    *results, power = kernel_for(program(element))(x, y)
    assert_same_bits(kernel_for(program(element), "cpu-portable")(x, y), (*results, power))
    found = dict(zip(PRECISE, results, strict=True))
    for name, result in found.items():
        assert_same_bits(result, getattr(elementary, name)(x))
    assert_same_bits(power, elementary.pow(x, y))
    return {**found, "pow": power}


def powers(element, pairs):
    return computed(element, *np.array(pairs, DTYPES[element]).T.copy())["pow"]


@np.errstate(all="ignore")
def rounded(values, dtype):
    """Decimals, rounded once: one that f64 does not hold goes there to the odd neighbour."""
    wide = np.array([float(value) for value in values])
    for place in np.flatnonzero(np.isfinite(wide) & (wide.view(np.int64) % 2 == 0)):
        if side := int(values[place].compare(Decimal(wide[place]))):
            wide[place] = math.nextafter(wide[place], side * math.inf)
    return with_one_nan(wide.astype(dtype))


def assert_correctly_rounded(element, x):
    found, exact = computed(element, x, x[::-1].copy()), [Decimal(each) for each in x.tolist()]
    for name, function in PRECISE.items():
        assert_same_bits(found[name], rounded([function(each) for each in exact], x.dtype))


def test_every_f16_is_correctly_rounded():
    assert_correctly_rounded("f16", from_bits(range(1 << 16), np.float16))


def test_hard_extreme_and_random_f32_are_correctly_rounded():
    rng = np.random.default_rng(0)
    # Where exp overflows, turns subnormal and vanishes, and where the expansions change course.
    limits = np.log(2.0) * np.array([128, -126, -149, -150, -1022.5, 0.5, -0.5])
    edges = np.array([*limits, 89, -709, 1, 0.5**0.5, 2**-126, 0, -0.0, np.inf, -np.inf], "f4")
    around = (edges.view(np.int32)[:, None] + np.arange(-2, 3, dtype=np.int32)).view(np.float32)
    typical = rng.uniform(-104, 89, 2000).astype(np.float32)
    parts = from_bits(HARDEST, np.float32), around.ravel(), typical, random_bits(rng, 2000, "f4")
    assert_correctly_rounded("f32", np.concatenate(parts))


@in_both_types
def test_special_powers_are_those_of_ieee(element):
    dtype, inf, nan = DTYPES[element], math.inf, math.nan
    largest, least = float(np.finfo(dtype).max), float(np.finfo(dtype).smallest_subnormal)
    large_odd = 2.0 ** np.finfo(dtype).nmant + 1
    sizes = [0, least, 0.25, 1, 2, 3, 2.5, large_odd, largest, inf, nan]
    pairs = list(product([sign * size for size in sizes for sign in (1.0, -1.0)], repeat=2))
    x, y = np.array(pairs).T
    with np.errstate(all="ignore"):
        # C requires these cases of every library, and no other result here is near a tie.
        expected = with_one_nan(np.array(list(map(np.power, x, y, strict=True))).astype(dtype))
    assert_same_bits(powers(element, pairs), expected)


@in_both_types
def test_powers_that_are_exact_or_ties_are_correctly_rounded(element):
    """Each result has at most one bit more than the type holds."""
    info, pairs, expected = np.finfo(DTYPES[element]), [], []
    for root, halvings, n in product([*range(2, 300), 4097, 4099], range(3), range(1, 25)):
        base, bits = root**2**halvings, info.nmant + 1
        if base < 2**bits and root**n < 2 ** (bits + 1):
            pairs.append((base, n / 2**halvings))
            expected.append(root**n)
    for n in range(info.minexp - info.nmant - 1, info.maxexp):
        pairs += [(2, n), (0.25, -n / 2)]
        expected += [2.0**n] * 2
    assert_same_bits(powers(element, pairs), np.array(expected, np.float64).astype(info.dtype))


@in_both_types
def test_powers_are_within_the_stated_error(element):
    rng, info = np.random.default_rng(0), np.finfo(DTYPES[element])
    anywhere = abs(random_bits(rng, 1000, info.dtype))
    x = np.concatenate([anywhere, rng.uniform(0.6, 1.5, 1000).astype(info.dtype)])
    x = x[np.isfinite(x)]
    x = x[(x != 0) & (x != 1)]
    logarithms = rng.uniform(info.minexp - info.nmant, info.maxexp - 1, len(x))
    y = (logarithms / np.log2(x.astype(np.float64))).astype(info.dtype)
    found = computed(element, x, y)["pow"]
    for base, exponent, power in zip(x.tolist(), y.tolist(), found, strict=True):
        error = DECIMAL.power(Decimal(base), Decimal(exponent)) - Decimal(float(power))
        assert abs(float(error)) <= 0.5001 * float(np.spacing(power))


@in_both_types
def test_the_expansions_run_on_the_oracle(element):
    x, y = random_bits(np.random.default_rng(0), (2, 67), DTYPES[element])
    text = lowered(program(element))
    assert not any(f"det.{name} " in text for name in (*PRECISE, "pow", "fma"))
    agreed(text, x, y, backends=["oracle"], reference=program(element))
