"""A short text cannot ask for much time, memory or stack."""

import tracemalloc

import pytest

from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.runtime import ProgramError, compile
from t81.runtime.source import Source


def holding(attribute, aliases=""):
    return f"{aliases}\nfunc.func @main() attributes {{a = {attribute}}} {{ return }}"


def aliases(count, mark, first, step):
    later = (f"{mark}a{n + 1} = {step.replace('_', f'{mark}a{n}')}\n" for n in range(count))
    return holding(f"{mark}a{count}", f"{mark}a0 = {first}\n{''.join(later)}")


LIMITS = {
    "64 nested brackets once": (64, lambda n: aliases(n, "#", "1", "[_]")),
    "32 dimensions": (32, lambda n: holding(f"memref<{'1x' * n}f32>")),
    "32 dimensions,": (32, lambda n: holding(f"!mx.tensor<{'?x' * n}mxfp4, axis = 0>")),
    "1024 bits": (1024, lambda n: holding(f"-1 : i{n}")),
    "64 operators": (64, lambda n: holding(f"affine_map<(i) -> (i{' + i' * n})>")),
    "64 operators in": (64, lambda n: holding(f"affine_set<(i) : (i{' + i' * n} >= 0)>")),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_the_most_allowed_prints_and_one_more_is_refused(limit):
    most, text = LIMITS[limit]
    assert "func.func @main" in print_module(parse_module(text(most), "f"))
    with pytest.raises(ProgramError, match=f"^f:.*expected at most {limit}"):
        parse_module(text(most + 1), "f")


LONG = f'#long = "{"x" * 20_000}"\n'
WRITTEN_OUT = "16777216 characters once aliases are written out"
TOO_MUCH = {
    "doubled attributes": (aliases(40, "#", "1", "[_, _]"), WRITTEN_OUT),
    "doubled types": (aliases(40, "!", "i1", "tuple<_, _>"), WRITTEN_OUT),
    "a type, repeated": (holding([*["tensor<1xi1, #long>"] * 999], LONG), WRITTEN_OUT),
    "in a PTO type": (holding(f"!pto.ptr<{'#long ' * 10_000}>", LONG), WRITTEN_OUT),
    "constants": (holding([*["dense<0.0> : tensor<4194304xf16>"] * 999]), "dense elements in a"),
    "before many lines": (holding("[" * 99) + "\n" * (15 << 20), "16 nested brackets"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_refusal_takes_little_memory(name):
    text, limit = TOO_MUCH[name]
    text = text.replace("'", "")
    tracemalloc.start()
    try:
        with pytest.raises(ProgramError, match=f"expected at most .*{limit}"):
            parse_module(text, "f")
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_a_region_has_at_most_1024_blocks():
    jumps = "".join(f"cf.br ^b{n}\n^b{n}:\n" for n in range(1024))
    with pytest.raises(ProgramError, match="at most 1024 blocks"):
        parse_module(f"func.func @main() {{ {jumps} return }}", "f")


def test_an_alias_in_a_pto_type_stands_for_its_meaning():
    module = parse_module(holding("!pto.ptr<!e>", "!e = f16\n!e2 = f32"), "f")
    assert "!pto.ptr<f16" in print_module(module)


def test_a_function_that_runs_has_at_most_1024_parameters():
    arguments = ", ".join(f"%a{n}: i1" for n in range(1024))
    text = f"func.func @main({arguments}) -> i1 {{ return %a0 : i1 }}"
    with pytest.raises(ProgramError, match="at most 1024 arguments and results, found 1025"):
        compile(Source(text, "f"), "oracle")
