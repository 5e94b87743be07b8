"""`pto-fuse-ops` fuses where the bits stay the same, and nowhere else."""

import pytest
from auto_support import after, checked, tile_ops
from machine_kernels import kernel

from t81.passes.pto_auto.compounds import COMPOUNDS
from t81.passes.pto_auto.fusion import PtoFuseOps

WIDE = "vec, 32x16xf32"
_SPECS = {
    **dict.fromkeys("abcdtu", WIDE),
    "column": "vec, 32x1xf32, blayout=col_major",
    "row": "vec, 1x16xf32",
}
_LOADS = {"a": 32, "b": 24, "c": 16}
"""The rows of `x` where they start, so that special numbers meet each other and plain ones."""
_FIRSTS = {
    "tadd": "%a, %b",
    "tsub": "%a, %b",
    **dict.fromkeys(("tadds", "tsubs", "tmuls"), "%a, %s"),
    "trowexpand": "%column",
    "tcolexpand": "%row",
    "trowexpandsub": "%a, %column",
    "tcolexpandsub": "%a, %row",
}


def program(body, target="a5", **specs):
    lines = [
        "%s = arith.constant 0.3 : f32",
        *(f"%{name} = tile {spec}" for name, spec in (_SPECS | specs).items()),
        *(f"%x{row} = part %x %{row} %0 32x16\ntload %x{row} -> %{t}" for t, row in _LOADS.items()),
        "trowmin %b -> %column\n%last = part %x %63 %0 1x16\ntload %last -> %row",
        "%y0 = part %y %0 %0 32x16\n%y32 = part %y %32 %0 32x16",
        body,
        "tstore %d -> %y0",
    ]
    return kernel("\n".join(lines), target=target)


def fused(body, trips=(3,), **options):
    """The vector ops that are left of the body."""
    changed = checked(program(body, **options), PtoFuseOps(), trips=trips)
    return [each for each in tile_ops(changed)[5:] if each not in ("tload", "tstore")]


@pytest.mark.parametrize("compound", COMPOUNDS, ids=lambda each: each.fused)
def test_each_compound_gives_the_bits_of_its_pair(compound):
    second = "%t -> %d" if compound.second == "texp" else "%c, %t -> %d"
    body = f"{compound.first} {_FIRSTS[compound.first]} -> %t\n{compound.second} {second}"
    if compound.fused == "taxpy":
        body = "tload %x16 -> %d\n" + body.replace("%c,", "%d,")
    assert fused(body) == [compound.fused]


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("tadd %a, %b -> %t\ntadd %t, %c -> %d", ["taddc"]),
        ("tcolexpand %row -> %t\ntmax %t, %c -> %d", ["tcolexpandmax"]),
        ("tmov %a -> %t\ntexp %t -> %d", ["texp"]),
        ("texp %a -> %t\ntmov %t -> %d", ["texp"]),
        ("tadd %a, %b -> %t\ntmov %t -> %u\ntadd %u, %c -> %d", ["taddc"]),
        ("tadd %a, %b -> %t\ntneg %c -> %u\ntadd %t, %u -> %d", ["tneg", "taddc"]),
    ],
)
def test_swapped_operands_copies_and_chains(body, left):
    assert fused(body) == left


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("tmul %a, %b -> %t\ntadd %t, %c -> %d", id="a second rounding"),
        pytest.param("tmuls %a, %s -> %t\ntmuls %t, %s -> %d", id="reassociation"),
        pytest.param("tcolexpand %row -> %t\ntsub %t, %c -> %d", id="swapped difference"),
        pytest.param("tmuls %a, %s -> %t\ntadd %t, %c -> %d", id="taxpy out of place"),
        pytest.param("tadd %a, %b -> %t\ntadd %t, %t -> %d", id="read twice"),
        pytest.param("tadd %a, %b -> %t\ntadd %t, %c -> %d\ntstore %t -> %y32", id="read later"),
        pytest.param("tadd %a, %b -> %t\ntstore %t -> %y32\ntadd %t, %c -> %d", id="read between"),
        pytest.param("tadd %a, %b -> %t\ntload %x16 -> %a\ntadd %t, %a -> %d", id="source changed"),
        pytest.param("tadd %a, %b -> %t\ntadd %t, %d -> %d", id="third source in place"),
        pytest.param("tmov %a -> %t\ntrecip %t -> %a\ntadd %a, %a -> %d", id="cannot be in place"),
        pytest.param(
            "scf.for %i = %0 to %n step %1 {\ntstore %t -> %y32\n"
            "tadd %a, %b -> %t\ntadd %t, %c -> %d\n}",
            id="read in the next trip",
        ),
    ],
)
def test_other_pairs_are_left(body):
    text = program(body)
    assert after(text, PtoFuseOps()) == after(text)


@pytest.mark.parametrize(
    "specs",
    [
        pytest.param({"a": f"{WIDE} @ 0", "u": f"{WIDE} @ 1024"}, id="source"),
        pytest.param({"t": f"{WIDE} @ 0", "u": f"{WIDE} @ 1024"}, id="result"),
    ],
)
def test_a_write_through_another_address_is_seen(specs):
    body = "tadd %a, %b -> %t\ntneg %c -> %u\ntadd %t, %c -> %d"
    assert fused(body, **specs) == ["tadd", "tneg", "tadd"]


def test_a_copy_of_fewer_rows_stays():
    assert fused("tmov %a -> %t\ntmov %t -> %d", t=f"{WIDE}, valid=16x16") == ["tmov", "tmov"]


def test_a_kernel_with_flags_is_left_alone():
    text = program("tadd %a, %b -> %t\ntadd %t, %c -> %d\nsync V MTE3 0")
    assert after(text, PtoFuseOps()) == after(text)
