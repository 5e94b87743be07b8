"""The output of every pass verifies, prints, parses back and means what its input did."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from sampling import sampled
from support import Returned, agreed, awkward_floats, lowered, random_bits, random_mx
from xdsl.context import Context

from t81.backends.cpu import emit_assembly
from t81.backends.host import Target
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.dialects.source.verifier import verify_module
from t81.passes.machine import Machine
from t81.passes.pipelines import cpu_passes
from t81.runtime.conformance.corpus.det.contractions import contraction

MACHINES = {
    128: Machine(),
    256: Machine(256, 16, fma=True, byte_ops=True, half=True),
    512: Machine(512, 32, fma=True, byte_ops=True, half=True, quad_dot="unsigned"),
}


def blocked(shape, format, axis):
    return f"!mx.tensor<{shape}x{format}, axis = {axis}>"


def function(arguments, body, results):
    parameters = ", ".join(f"%{name}: {each}" for name, each in arguments.items())
    names, types = ", ".join(f"%{name}" for name in results), ", ".join(results.values())
    return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"


def casts(rng):
    wide, narrow, half = (f"tensor<?x{each}>" for each in ("f32", "f8E4M3FN", "f16"))
    body = f"""
        %codes = mx.cast %x seed %seed {{rounding = "stochastic"}} : {wide} to {narrow}
        %y = mx.cast %codes : {narrow} to {half}"""
    return function({"x": wide, "seed": "i64"}, body, {"y": half}), awkward_floats(rng, 67), 5


def round_trip(rng):
    dense, q = "tensor<2x40xf16>", blocked("2x40", "nvfp4", 1)
    body = f"""
        %g = mx.amax_scale %x : {dense}
        %q = mx.quantize %x tensor_scale %g : {dense} -> {q}
        %y = mx.dequantize %q : {q} -> {dense}
        %again = mx.tensor_scale %q : {q}"""
    text = function({"x": dense}, body, {"y": dense, "again": "f32"})
    return text, awkward_floats(rng, (2, 40), np.float16)


def codes(rng):
    dense, q = "tensor<?x3xui8>", blocked("?x3", "mxfp6_e2m3", 0)
    body = f"""
        %q = mx.from_codes %codes, %scales : {dense}, {dense} -> {q}
        %c, %s = mx.to_codes %q : {q} -> {dense}, {dense}"""
    text = function({"codes": dense, "scales": dense}, body, {"q": q, "c": dense, "s": dense})
    return text, random_bits(rng, (33, 3), np.uint8) >> 2, random_bits(rng, (2, 3), np.uint8)


def transpose_in_a_branch(rng):
    dense, q, turned = "tensor<?x?xf32>", blocked("?x?", "mxint8", 1), blocked("?x?", "mxint8", 0)
    body = f"""
        %q = mx.quantize %x : {dense} -> {q}
        %r = scf.if %yes -> ({turned}) {{
          %t = mx.transpose %q : {q} -> {turned}
          scf.yield %t : {turned}
        }} else {{
          scf.yield %other : {turned}
        }}"""
    text = function({"x": dense, "other": turned, "yes": "i1"}, body, {"r": turned})
    return text, awkward_floats(rng, (2, 5)), random_mx(rng, "mxint8", (1, 1), 0), True


def matmul(lhs, rhs, rows):
    def make(rng):
        a, b, c = blocked("?x?", lhs, 1), blocked("?x?", rhs, 0), "tensor<?x?xf32>"
        text = function({"a": a, "b": b}, f"%c = mx.matmul %a, %b : {a}, {b} -> {c}", {"c": c})
        return text, random_mx(rng, lhs, (rows, 9)), random_mx(rng, rhs, (9, 2), 0)

    return make


PROGRAMS = {
    "casts": casts,
    "round_trip": round_trip,
    "codes": codes,
    "transpose_in_a_branch": transpose_in_a_branch,
    "integer_matmul": matmul("mxint8", "mxfp4", 4),
    "float_matmul": matmul("mxfp8_e5m2", "mxfp8_e4m3", 1),
}


@cache
def program(name):
    return PROGRAMS[name](np.random.default_rng(0))


@cache
def assert_same_meaning(name, text):
    source, *arguments = program(name)
    assert isinstance(agreed(text, *arguments, backends=["oracle"], reference=source), Returned)


# A product is slow to print and parse, so the second one takes just one machine.
@pytest.mark.parametrize(
    ("name", "bits"),
    sampled(
        [*product(list(PROGRAMS)[:-1], MACHINES), ("float_matmul", 128)],
        always=[("integer_matmul", 256), ("integer_matmul", 512)],
    ),
)
def test_every_pass_keeps_the_bits(name, bits):
    source, *arguments = program(name)
    module = parse_module(source, "test.mlir")
    for each in cpu_passes(MACHINES[bits]):
        each.apply(Context(), module)
        verify_module(module)
        assert_same_meaning(name, text := print_module(module))
    # Code shaped for any machine runs on this one too.
    if bits != 256:
        agreed(text, *arguments, backends=["cpu"], reference=source)


@pytest.mark.parametrize("axis", [1, 2])
def test_the_outer_loop_of_a_conversion_gets_threads(axis):
    dense, q = "tensor<?x?x?xf32>", blocked("?x?x?", "mxfp4", axis)
    for op, source, target in (("quantize", dense, q), ("dequantize", q, dense)):
        text = function({"x": source}, f"%y = mx.{op} %x : {source} -> {target}", {"y": target})
        assert "threads(" in next(line for line in lowered(text).split("\n") if "parallel" in line)


AVX512 = ("avx2", "avx512bw", "avx512f", "avx512vl", "f16c", "fma", "ssse3")


@pytest.mark.parametrize(
    ("target", "register"),
    [
        (Target("x86_64-unknown-linux-gnu", "x86-64", AVX512, "skylake-avx512"), "%zmm"),
        (Target("aarch64-unknown-linux-gnu", "generic", ("neon",), "generic"), ".4s"),
    ],
    ids=["avx512", "aarch64"],
)
@pytest.mark.parametrize("name", ["round_trip", "integer_matmul"])
def test_other_processors_reach_assembly(name, target, register):
    assert register in emit_assembly(parse_module(program(name)[0], "test.mlir"), target)


def test_word_sums_take_one_instruction_with_vnni():
    target = Target("x86_64-unknown-linux-gnu", "x86-64", (*AVX512, "avx512vnni"), "emeraldrapids")
    text = contraction("wrap", 4, "i8", "i8", "i32", sizes=(1, 24, 64))
    assembly = emit_assembly(parse_module(text, "test.mlir"), target)
    assert assembly.count("vpdpwssd") > assembly.count("vpmaddwd")
