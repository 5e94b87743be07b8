"""Compiled vector ops against the oracle, on a sample of `vector_cases` that leaves nothing out."""

import numpy as np
import pytest
from pto_support import agreed_fault, run
from sampling import covering

from t81.dialects.pto import OPS, TileOp
from t81.dialects.pto.effects import WITHOUT_EFFECT
from t81.passes.pto import rules
from t81.runtime.conformance.corpus.pto.move_kernels import DN, Late
from t81.runtime.conformance.corpus.pto.vector_cases import CASES, conversion, pointwise, sum_orders
from t81.runtime.conformance.corpus.pto.vector_kernels import (
    Geometry,
    Trial,
    VectorKernel,
    among,
    kernels_of,
    tame,
)

MODEL_OPS = (
    "tadd tmax tneg tmuls texp trsqrt trecip texpands trowsum trowmax trowexpandsub "
    "tcolexpandmul tci tsort32 tmrgsort"
)
FAMILIES = sorted({OPS[op].family for op in CASES})


def traits(case):
    """A family's sample has each of these at least once."""
    op, *rest = map(str, case.arguments)
    found = {op, case.write, str(case.geometry), *enumerate(rest)}
    if case.write is conversion:
        _, target, mode, saturation = rest
        kind = target if target in ("f32", "f16", "bf16", "hif8") else target[0]
        return found | {(kind, mode), (kind, saturation)}
    return found | {(op, rest[0][0].replace("b", "f"))} if case.write is pointwise else found


def differences(kernel, backends):
    """The cases whose bytes, or those around them, are not the oracle's."""
    kernel.enclose()
    expected, *others = (
        run(kernel.text(), *kernel.arguments, backend=backend)[-1]
        for backend in ("oracle", *backends)
    )
    wrong = {}
    for found in others:
        for word in np.flatnonzero(found != expected)[::-1]:
            case = next(case for end, case in kernel.trials if 4 * word < end)
            wrong[str(case)] = f"{found[word]:#x} for {expected[word]:#x} at {4 * word}"
    return wrong


def check(cases, backend="cpu"):
    for kernel in kernels_of(cases):
        assert differences(kernel, [backend]) == {}


def test_every_tile_op_has_a_lowering():
    ops = {op for op, kind in OPS.items() if issubclass(kind, TileOp)}
    assert ops - set(WITHOUT_EFFECT) - rules.RULES.keys() == set()


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family):
    cases = [case for op in CASES if OPS[op].family == family for case in CASES[op]]
    check(covering(cases, traits))


def test_orders_of_sums():
    cases = list(sum_orders())
    check(cases[:4] + cases[4::5])


def test_model_ops_on_the_plainest_machine():
    cases = [
        next(case for case in CASES[op][::-1] if "f32" in case.arguments or op == "tci")._replace(
            geometry="dynamic"
        )
        for op in MODEL_OPS.split()
    ]
    pairs = [("f32", "bf16"), ("bf16", "f32"), ("f32", "f16"), ("f16", "f32")]
    cases += [Trial(conversion, ("tcvt", *pair, "ROUND", "OFF"), "tail") for pair in pairs]
    check(cases, "cpu-portable")


def test_sums_that_differ_only_in_their_types_keep_their_own_orders():
    def write(k):
        for valid in (None, (8, 1024)):
            a = k.plain("f32", (8, 1024), tame, valid=valid)
            k.emit("trowsum", [a], k.plain("f32", (8, 1), layout=DN))

    check([Trial(write, (), target="a2a3")])


def divide(op, divisors, valid):
    def write(k):
        a = k.source("i32", among(-(1 << 31)))
        b = k.source("i32", lambda rng, element, count: np.resize(np.int32(divisors), count))
        k.emit(op, [a, b], k.result("i32"))

    return Trial(write, (), Geometry((1, 8), (1, valid)))


def test_elements_outside_the_region_cannot_fault():
    check([divide(op, [3, 5, 7, 0, -1, 32], Late(3)) for op in ("tdiv", "trem", "tfmod", "tshl")])


@pytest.mark.parametrize(
    ("op", "last", "kind"),
    [("tdiv", 0, "division"), ("trem", -1, "division"), ("tshr", 32, "shift")],
)
def test_an_element_inside_the_region_faults(op, last, kind):
    k = VectorKernel("a5")
    k.add(divide(op, [3, 5, last], Late(3)))
    k.enclose()
    assert agreed_fault(k.text(), *k.arguments).kind == kind


def test_a_merge_faults_on_a_length_that_is_no_multiple_of_64():
    k = VectorKernel("a5")
    a, d = (k.plain("f32", (1, 256)) for _ in range(2))
    k.emit("tmrgsort", [a, k.number(Late(96), "i32")], d)
    assert agreed_fault(k.text(), *k.arguments).kind == "value"
