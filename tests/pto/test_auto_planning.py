"""`pto-plan-memory`, with the patterns that users of other planners have reported."""

from itertools import pairwise

import pytest
from auto_support import addresses, after, checked, ops_of, places_of
from machine_kernels import kernel

from t81.dialects.diagnostics import KernelWarning, ProgramError
from t81.passes.pto_auto.memory_planning import PtoPlanMemory
from t81.passes.pto_auto.pipeline import PtoAuto

PLAN, LEAST = PtoPlanMemory(), PtoPlanMemory(least=True)
SMALL, HUGE = "vec, 8x16xf32", "vec, 1024x16xf32, valid=8x16"
"""512 bytes, and a third of a2a3's vec memory."""


def tiles(names, spec=SMALL):
    lines = (f"%{name} = tile {spec}\n" for name in names)
    parts = (f"%{x}{row} = part %{x} %{row} %0 8x16\n" for x in "xy" for row in (0, 8, 16, 24))
    return "".join((*lines, *parts))


CHAIN = """tload %x0 -> %a
    texp %a -> %b
    tneg %b -> %c
    tabs %c -> %d
    tstore %d -> %y0"""
ONE_AT_A_TIME = """tload %x0 -> %a
    tstore %a -> %y0
    tload %x8 -> %b
    tstore %b -> %y8"""
FOUR_LIVE = """tload %x0 -> %a
    tload %x8 -> %b
    tload %x16 -> %c
    tload %x24 -> %d
    tadd %a, %b -> %a
    tadd %c, %d -> %c
    tadd %a, %c -> %a
    tstore %a -> %y0"""


def test_tiles_that_all_fit_share_nothing():
    placed = addresses(checked(kernel(tiles("abcd") + CHAIN), PLAN))
    assert placed == {"a": 0, "b": 512, "c": 1024, "d": 1536}


def test_the_least_bytes_run_a_chain_in_place():
    assert set(addresses(checked(kernel(tiles("abcd") + CHAIN), LEAST)).values()) == {0}


def test_tiles_share_bytes_when_they_do_not_all_fit():
    placed = addresses(checked(kernel(tiles("abcd", HUGE) + CHAIN), PLAN))
    assert set(placed.values()) <= {0, 65536, 131072}


def test_planning_twice_changes_nothing():
    once = after(kernel(tiles("abcd") + CHAIN), LEAST)
    assert after(once, PLAN) == once


@pytest.mark.parametrize("plan", [PLAN, LEAST])
def test_given_addresses_stay_and_are_avoided_while_live(plan):
    given = f"%a = tile {SMALL} @ 256\n%b = tile {SMALL} @ 1024\n"
    placed = addresses(checked(kernel(given + tiles("cd") + FOUR_LIVE), plan))
    assert placed == {"a": 256, "b": 1024, "c": 1536, "d": 2048}


@pytest.mark.parametrize("step", [PLAN, LEAST, PtoAuto(), PtoAuto(least=True)])
def test_equal_addresses_go_on_carrying_a_sum_round_a_loop(step):
    body = f"""%old = tile {SMALL} @ 0
        %new = tile {SMALL} @ 0
        tload %x0 -> %old
        scf.for %i = %0 to %n step %1 {{
        tload %x8 -> %a
        tadd %old, %a -> %new
        }}
        tstore %old -> %y0"""
    placed = addresses(checked(kernel(tiles("a") + body), step, trips=(0, 1, 3)))
    assert placed["old"] == placed["new"] != placed["a"]


@pytest.mark.parametrize("step", [LEAST, PtoAuto()])
def test_two_sums_that_a_loop_carries_lie_apart(step):
    body = """texpands %one -> %gate
        texpands %one -> %up
        scf.for %i = %0 to %n step %1 {
        tload %x0 -> %a
        tadd %gate, %a -> %gate
        tstore %gate -> %y0
        tload %x8 -> %b
        tadd %up, %b -> %up
        tstore %up -> %y8
        }"""
    placed = addresses(checked(kernel(tiles(["gate", "up", "a", "b"]) + body), step))
    assert len({placed[name] for name in ("gate", "up", "a")}) == 3


def test_tiles_that_a_loop_swaps_lie_apart():
    kind = f"!pto.tile_buf<{SMALL}>"
    body = f"""tload %x0 -> %a
        %p, %q = scf.for %i = %0 to %n step %1 iter_args(%f = %a, %t = %b) -> ({kind}, {kind}) {{
        tload %x8 -> %c
        pto.tadd ins(%f, %c : {kind}, {kind}) outs(%t : {kind})
        tload %x16 -> %c
        pto.tmul ins(%f, %t : {kind}, {kind}) outs(%t : {kind})
        scf.yield %t, %f : {kind}, {kind}
        }}
        pto.tstore ins(%p : {kind}) outs(%y0 :)"""
    placed = addresses(checked(kernel(tiles("abc") + body), LEAST, trips=(0, 1, 2)))
    assert len(set(placed.values())) == 3


def test_a_tile_stays_live_through_a_loop_that_may_not_refill_it():
    body = """tload %x0 -> %a
        tload %x8 -> %b
        tstore %b -> %y8
        scf.for %i = %0 to %n step %1 {
        tload %x16 -> %a
        }
        tstore %a -> %y0"""
    assert addresses(checked(kernel(tiles("ab") + body), LEAST, trips=(0, 1)))["b"] == 512
    certain = kernel(tiles("ab") + body.replace("%n", "%2"))
    assert addresses(checked(certain, LEAST)) == {"a": 0, "b": 0}


@pytest.mark.parametrize(("row", "is_shared"), [(0, True), (4, False)])
def test_a_subview_keeps_the_unwritten_bytes_of_its_parent_live(row, is_shared):
    half = "!pto.tile_buf<vec, 4x16xf32>"
    body = f"""tload %x0 -> %a
        tload %x8 -> %b
        tstore %b -> %y8
        %top = pto.subview %a[%0, %0] sizes [4, 16] : !pto.tile_buf<{SMALL}> -> {half}
        %read = pto.subview %a[%{row}, %0] sizes [4, 16] : !pto.tile_buf<{SMALL}> -> {half}
        %out = part %y %0 %0 4x16
        texpands %one -> %top
        tstore %read -> %out"""
    placed = addresses(checked(kernel(tiles("ab") + body), LEAST))
    assert (placed["a"] == placed["b"]) == is_shared


def test_a_tile_that_is_never_filled_still_reads_as_zero():
    body = "tload %x0 -> %a\ntstore %a -> %y0\ntstore %b -> %y8"
    assert addresses(checked(kernel(tiles("ab") + body), LEAST)) == {"a": 0, "b": 512}


def test_unwritten_bytes_give_up_their_zeros_only_if_nothing_else_fits():
    def refilled(names):
        loop = "scf.for %i = %0 to %n step %1 {{\ntload %x{1} -> %{0}\n}}\ntstore %{0} -> %y{1}"
        loops = (loop.format(name, 8 * at) for at, name in enumerate(names))
        return kernel(tiles(names, HUGE) + "\n".join(loops))

    assert len(set(addresses(checked(refilled("abc"), LEAST, trips=(0, 1))).values())) == 3
    with pytest.warns(KernelWarning, match="vec memory is too small to keep unwritten bytes zero"):
        checked(refilled("abcd"), PtoAuto())


@pytest.mark.parametrize("target", ["a2a3", "a5"])
@pytest.mark.parametrize(
    ("spec", "op"),
    [
        ("vec, 8x16xf32, valid=8x1", "trowsum %a -> %d"),
        ("vec, 8x16xf32, valid=8x1", "trowmax %a -> %d"),
        ("vec, 16x8xf32", "ttrans %a -> %d"),
        (SMALL, "trecip %a -> %d"),
        (SMALL, "tcmps %a, %one -> %mask\ntsel %mask, %a, %a -> %d"),
    ],
)
def test_an_op_that_cannot_run_in_place_has_its_operands_apart(target, spec, op):
    made = f"%d = tile {spec}\n%mask = tile vec, 8x32xi8, valid=8x2\n"
    body = f"tload %x0 -> %a\n{op}\ntstore %d -> %y0"
    planned = checked(kernel(made + tiles("a") + body, target=target), LEAST)
    *_, op, _ = ops_of(planned)
    placed = addresses(planned)
    spans = sorted(
        (start := placed[each.name_hint], start + each.type.layout.size)
        for each in set(op.operands)
    )
    assert all(first[1] <= second[0] for first, second in pairwise(spans))


@pytest.mark.parametrize(("target", "is_in_place"), [("a2a3", False), ("a5", True)])
def test_a_division_by_a_scalar_runs_in_place_only_where_it_divides(target, is_in_place):
    body = "tload %x0 -> %a\ntdivs %a, %one -> %b\ntstore %b -> %y0"
    placed = addresses(checked(kernel(tiles("ab") + body, target=target), LEAST))
    assert (placed["a"] == placed["b"]) == is_in_place


def test_a_tmp_tile_is_added_where_the_target_needs_one():
    body = "%d = tile vec, 8x16xf32, valid=8x1\ntload %x0 -> %a\ntrowsum %a -> %d\ntstore %d -> %y0"
    assert places_of(after(kernel(tiles("a") + body), PLAN), "trowsum", "tmp") == [1024]
    assert "tmp" not in after(kernel(tiles("a") + body, target="a5"), PLAN)


@pytest.mark.parametrize("plan", [PLAN, LEAST])
def test_addresses_are_aligned_in_each_memory(plan):
    body = """%given = tile vec, 1x8xf32 @ 32
        %odd = pto.reserve_buffer {name = "r", size = 5, location = #pto.address_space<vec>, auto = true} -> i32
        texpands %one -> %given
        tload %x0 -> %a
        tstore %given -> %y8
        tstore %a -> %y0"""  # noqa: E501
    planned = checked(kernel(tiles("a") + body), plan)
    (base,) = (op.option("base") for op in ops_of(planned) if op.mnemonic == "reserve_buffer")
    assert addresses(planned)["a"] == 64
    assert base in (0, 576)


def test_the_capacity_is_the_targets():
    planned = checked(kernel(tiles("abcd", HUGE) + FOUR_LIVE, target="a5"), PLAN)
    assert max(addresses(planned).values()) == 3 * 65536


def test_an_overflow_names_the_tiles_that_are_live_at_the_peak():
    given = f"%d = tile {SMALL} @ 0\n"
    text = kernel(
        given + tiles("abce", HUGE) + f"{FOUR_LIVE}\ntload %x0 -> %e\ntstore %e -> %y8",
    )
    with pytest.raises(ProgramError) as raised:
        after(text, PLAN)
    assert "tload %x24 -> %d" in text.splitlines()[raised.value.position.line - 1]
    assert raised.value.message.splitlines() == [
        "expected tiles that fit the 196608 bytes of vec memory, found 197120 live at once",
        "    65536 bytes: %a, line 6",
        "    65536 bytes: %b, line 7",
        "    65536 bytes: %c, line 8",
        "      512 bytes: %d, line 5, given address 0",
    ]


def test_an_overflow_between_given_addresses_is_told_from_a_lack_of_bytes():
    given = f"%a = tile {SMALL} @ 60000\n%b = tile {SMALL} @ 120000\n"
    with pytest.raises(ProgramError, match=r"no placement within them: .* with 132096 live"):
        after(kernel(given + tiles("cd", HUGE) + FOUR_LIVE), PLAN)


def test_nothing_is_shared_in_a_kernel_with_flags():
    """The second load does not wait for the first store."""
    body = ONE_AT_A_TIME.replace("tstore", "sync MTE2 MTE3 0\ntstore")
    assert addresses(checked(kernel(tiles("ab") + body), LEAST)) == {"a": 0, "b": 512}
    assert addresses(checked(kernel(tiles("ab") + ONE_AT_A_TIME), LEAST)) == {"a": 0, "b": 0}


def test_each_call_has_buffers_of_its_own():
    kind = f"!pto.tile_buf<{SMALL}>"
    callee = f"""func.func private @filled(%s: f32) -> {kind} {{
        %t = pto.alloc_tile : {kind}
        pto.texpands ins(%s : f32) outs(%t : {kind})
        return %t : {kind} }}"""
    body = f"""%two = arith.constant 2.0 : f32
        %a = func.call @filled(%one) : (f32) -> {kind}
        %b = func.call @filled(%two) : (f32) -> {kind}
        tstore %a -> %y0
        tstore %b -> %y8"""
    text = kernel(tiles("") + body).removesuffix("}") + callee + "}"
    assert sorted(places_of(checked(text, LEAST), "texpands")) == [0, 512]
