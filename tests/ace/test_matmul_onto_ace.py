"""`convert-mx-to-ace` keeps the bits and the faults of the ops that it replaces."""

import random
import re
from functools import cache
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from sampling import sampled
from support import (
    COMPILED,
    Returned,
    agreed,
    assert_same_bits,
    awkward_floats,
    fault_at,
    kernel_for,
    lowered,
    outcome,
    random_bits,
    random_mx,
)
from xdsl.context import Context

from t81.dialects.ace.matrices import STEPS, TIES
from t81.dialects.formats import ACE_PROFILES, BLOCK_FORMATS, pairing_conflict
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.ace.from_mx import ConvertMXToAce
from t81.runtime import compile

DTYPES = {
    **{"i8": np.int8, "ui8": np.uint8, "i16": np.int16, "ui16": np.uint16, "i32": np.int32},
    **{"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32},
}
MX_PAIRS = [
    (lhs.name, rhs.name)
    for lhs, rhs in product(BLOCK_FORMATS.values(), repeat=2)
    if pairing_conflict(lhs, rhs, "ace") is None
]
PAIRS = [*product(("i8", "ui8"), repeat=2), ("bf16", "bf16"), *MX_PAIRS]
CASES = [(*pair, profile) for pair in PAIRS for profile in ACE_PROFILES]
ON_CPU = random.Random(0).sample(CASES, 6)


def convert(text):
    module = parse_module(text, "test.mlir")
    ConvertMXToAce().apply(Context(), module)
    module.verify()
    return module


@cache
def converted(text):
    printed = print_module(convert(text))
    assert print_module(parse_module(printed, "test.mlir")) == printed
    assert "matmul" not in printed
    return printed


def assert_kept(text, *arguments, backends=("oracle", "cpu")):
    assert isinstance(
        agreed(converted(text), *arguments, backends=backends, reference=text), Returned
    )


def tensor(element, shape, axis=None):
    sizes = "".join(f"{size}x" for size in shape)
    if element in BLOCK_FORMATS:
        return f"!mx.tensor<{sizes}{element}, axis = {len(shape) + axis}>"
    return f"tensor<{sizes}{element}>"


def random_tensor(rng, element, shape, axis=None):
    if element in BLOCK_FORMATS:
        scales = [*range(112, 142), 0, 254, 255]
        return random_mx(rng, element, shape, axis, scales=scales, finite=False)
    make = awkward_floats if "f" in element else random_bits
    return make(rng, shape, DTYPES[element])


def random_sides(lhs, rhs, lhs_shape, rhs_shape):
    rng = np.random.default_rng([*lhs_shape, *rhs_shape])
    return random_tensor(rng, lhs, lhs_shape, -1), random_tensor(rng, rhs, rhs_shape, -2)


def matmul(lhs, rhs, profile="spec", lhs_shape="??", rhs_shape="??"):
    a, b = tensor(lhs, lhs_shape, -1), tensor(rhs, rhs_shape, -2)
    c = tensor("i32" if lhs in ("i8", "ui8") else "f32", [*lhs_shape[:-1], rhs_shape[-1]])
    op, options = ("mx", 'accumulate = "ace", ') if lhs in BLOCK_FORMATS else ("ace", "")
    return f"""
func.func @main(%a: {a}, %b: {b}) -> {c} {{
  %c = {op}.matmul %a, %b {{{options}profile = "{profile}"}} : {a}, {b} -> {c}
  func.return %c : {c}
}}"""


def each_side_in_its_profile(case):
    lhs, rhs, profile = case
    return {("lhs", lhs, profile), ("rhs", rhs, profile)}


@pytest.mark.parametrize(("lhs", "rhs", "profile"), sampled(CASES, each_side_in_its_profile))
def test_every_pairing(lhs, rhs, profile):
    shapes = (5, 37), (37, 7)
    text = matmul(lhs, rhs, profile, *shapes)
    assert_kept(text, *random_sides(lhs, rhs, *shapes), backends=["oracle"])


@pytest.mark.parametrize(
    ("lhs", "rhs", "profile"), sampled([*ON_CPU, ("bf16", "bf16", "sde")], traits=set)
)
def test_dynamic_shapes(lhs, rhs, profile):
    for m, k, n in [(1, 1, 1), (32, 64, 64), (33, 161, 65), (70, 35, 9), (3, 0, 5), (0, 8, 4)]:
        sides = random_sides(lhs, rhs, (m, k), (k, n))
        assert_kept(matmul(lhs, rhs, profile), *sides, backends=["cpu"])


@pytest.mark.parametrize(
    ("pair", "rhs_batch"), sampled(product([("ui8", "i8"), ("mxfp4", "mxfp6_e2m3")], [(), (2, 3)]))
)
def test_batches(pair, rhs_batch):
    text = matmul(*pair, "spec", ["?", 3, 5, "?"], [*rhs_batch, "?", 20])
    assert_kept(text, *random_sides(*pair, (2, 3, 5, 9), (*rhs_batch, 9, 20)))


@pytest.mark.parametrize(
    ("m", "n", "tiles"), [(16, 16, 1), (1, 100, 4), (100, 1, 4), (70, 20, 8), (40, 40, 6)]
)
def test_known_shapes_take_only_the_tiles_they_need(m, n, tiles):
    text = matmul("mxint8", "mxint8", "spec", (m, 33), (33, n))
    assert converted(text).count("ace.tilezero") == tiles
    assert_kept(text, *random_sides("mxint8", "mxint8", (m, 33), (33, n)), backends=["oracle"])


def test_a_batch_of_rows_shares_a_tile():
    shapes = (3, 4, 1, 6), (6, 16)
    text = matmul("bf16", "bf16", "spec", *shapes)
    assert "tensor<12x6xbf16>" in converted(text)
    assert_kept(text, *random_sides("bf16", "bf16", *shapes), backends=["oracle"])


@pytest.mark.parametrize("element", ["i8", "mxfp4"])
@pytest.mark.parametrize("rhs_shape", [(2, 7, 4), (3, 8, 4)])
def test_sides_that_do_not_fit(element, rhs_shape):
    text = matmul(element, element, "spec", "???", "???")
    sides = random_sides(element, element, (2, 4, 8), rhs_shape)
    expected = outcome(kernel_for(text, "oracle"), *sides)
    assert expected.kind == "shape"
    assert outcome(compile(convert(text), backend="oracle"), *sides) == expected


class Chain:
    """A batched product, and epilogue steps that take their operands from more arguments."""

    BATCH, M, K, N = 2, 19, 6, 21

    def __init__(self, accumulator):
        self.rng, self.accumulator = np.random.default_rng(0), accumulator
        self.parameters, self.arguments, self.lines, self.results = [], [], [], {}
        self.type = tensor(accumulator, "???")
        element = "i8" if accumulator == "i32" else "bf16"
        self.sides = [
            self.take(element, shape) for shape in [(self.BATCH, self.M, self.K), (self.K, self.N)]
        ]

    def take(self, element, shape):
        name, value_type = f"%v{len(self.arguments)}", tensor(element, "?" * len(shape))
        values = random_tensor(self.rng, element, shape or (1,))
        if "f" in element and shape:
            values.flat[:3] = np.nan, -0.0, 0.0
        self.arguments.append(values if shape else values[0])
        self.parameters.append(f"{name}: {value_type if shape else element}")
        return name, value_type if shape else element

    def define(self, text, result_type):
        name = f"%x{len(self.lines)}"
        self.lines.append(f"{name} = {text} -> {result_type}")
        return name

    def product(self):
        (a, a_type), (b, b_type) = self.sides
        return self.define(f"ace.matmul {a}, {b} : {a_type}, {b_type}", self.type)

    def step(self, x, step, options="", element=None, shared=False):
        element = element or self.accumulator
        matrix = (self.N, self.M) if "transposed" in options else (self.M, self.N)
        shapes = {
            "scalar": (),
            "any": (self.M,) if "rows" in options else (self.N,) if "columns" in options else (),
            "per_row": (self.M,),
            "per_column": (self.N,),
            "matrix": matrix if shared else (self.BATCH, *matrix),
        }
        taken = [self.take(element, shapes[role]) for role in STEPS[step].operands]
        names, types = (", ".join(each[part] for each in taken) for part in (0, 1))
        values = f"({names} : {types})" if taken else ""
        result_type = tensor(element, "???") if step == "store" else self.type
        op = f'ace.epilogue "{step}" {x} {values} {{{options}}} : {self.type}'
        name = self.define(op, result_type)
        self.results = {**{k: v for k, v in self.results.items() if k != x}, name: result_type}
        return name

    @property
    def text(self):
        names, types = ", ".join(self.results), ", ".join(self.results.values())
        body = "\n".join([*self.lines, f"func.return {names} : {types}"])
        return f"func.func @main({', '.join(self.parameters)}) -> ({types}) {{\n{body}\n}}"


def every_step(accumulator):
    narrow = ["i8", "ui8", "i16", "ui16"] if accumulator == "i32" else ["f16"]
    directions = "", 'along = "rows"', 'along = "columns"'
    yield from product(("add", "mul", "min", "max", "sub", "sub_f"), directions)
    yield from [("leaky_relu",), ("add_row_col_products",)]
    yield from [("add_unicast", "transposed", accumulator, shared) for shared in (False, True)]
    yield from product(["add_unicast"], [""], narrow)
    yield from product(["store"], ["", "transposed"], [accumulator, *narrow[::2]])
    if accumulator == "i32":
        yield from [("shift_left", "shift = 19"), ("rounding_shift_right", "shift = 0")]
        yield from [("rounding_shift_right", f'shift = 2, ties = "{ties}"') for ties in TIES]
        yield from [("q_scale", f"shift = {shift}") for shift in (0, 3)]


@pytest.mark.parametrize(("accumulator", "backend"), sampled(product(["i32", "f32"], COMPILED)))
def test_every_step_on_its_own(accumulator, backend):
    chain = Chain(accumulator)
    x, _ = chain.take(accumulator, (chain.BATCH, chain.M, chain.N))
    for step in every_step(accumulator):
        chain.step(x, *step)
    assert isinstance(agreed(chain.text, *chain.arguments, backends=[backend]), Returned)


def step_and_options(case):
    """An option means the same to all steps that take the same operands."""
    accumulator, (step, *options) = case
    return {step, accumulator, *((STEPS[step].operands, option) for option in options)}


@pytest.mark.parametrize(
    ("accumulator", "step"),
    sampled(
        [(each, step) for each in ("i32", "f32") for step in every_step(each)], step_and_options
    ),
    ids=str,
)
def test_every_step_in_the_kernel(accumulator, step):
    chain = Chain(accumulator)
    chain.step(chain.product(), *step)
    assert "ace.epilogue" not in converted(chain.text)
    assert_kept(chain.text, *chain.arguments, backends=["oracle"])


@pytest.mark.parametrize(
    ("accumulator", "layout"), sampled(product(["i32", "f32"], ["", "transposed"]))
)
def test_a_chain_of_steps(accumulator, layout):
    chain, stored = Chain(accumulator), "i8" if accumulator == "i32" else "f16"
    x = chain.step(chain.product(), "add_row_col_products")
    x = chain.step(chain.step(x, "add_unicast", layout, stored), "leaky_relu")
    x = chain.step(x, "q_scale", "shift = 4") if accumulator == "i32" else x
    chain.step(x, "store", layout, stored)
    assert "ace.epilogue" not in converted(chain.text)
    assert_kept(chain.text, *chain.arguments)
    # Two loops pack, and the third is the kernel.
    with_bodies = r"^( +)(det\.parallel .*)\n(?:\1 .*\n)*"
    text = lowered(converted(chain.text))
    outer_loops = [loop for _, loop in re.findall(with_bodies, text, re.MULTILINE)]
    assert len(outer_loops) == 3 and all("threads(" in loop for loop in outer_loops)


def test_an_operand_that_is_made_after_the_product():
    chain = Chain("i32")
    first, second = chain.product(), chain.step(chain.product(), "shift_left", "shift = 1")
    op = f'ace.epilogue "add_unicast" {first} ({second} : {chain.type}) : {chain.type}'
    chain.results = {chain.define(op, chain.type): chain.type}
    assert "ace.epilogue" not in converted(chain.text)
    assert_kept(chain.text, *chain.arguments, backends=["oracle"])


def test_steps_that_cannot_join_the_kernel():
    chain = Chain("i32")
    stored = chain.step(chain.product(), "store", "transposed")
    chain.step(stored, "shift_left", "shift = 1")
    used_twice = chain.step(chain.product(), "add")
    chain.step(used_twice, "mul")
    chain.results[used_twice] = chain.type
    assert re.findall(r'ace.epilogue "(\w+)"', converted(chain.text)) == ["shift_left", "mul"]
    assert_kept(chain.text, *chain.arguments, backends=["oracle"])


def test_the_first_fault_stays_the_first():
    text = """
func.func @main(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %v: tensor<?xi32>, %divisor: i32,
                %u: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %c = ace.matmul %a, %b : tensor<?x?xi8>, tensor<?x?xi8> -> tensor<?x?xi32>
  %d = ace.epilogue "add" %c (%v : tensor<?xi32>) {along = "rows"}
      : tensor<?x?xi32> -> tensor<?x?xi32>
  %one = det.divsi %divisor, %divisor : i32
  %e = ace.epilogue "add_unicast" %d (%u : tensor<?x?xi32>) {transposed}
      : tensor<?x?xi32> -> tensor<?x?xi32>
  func.return %e : tensor<?x?xi32>
}"""
    a, b = np.ones((2, 3), np.int8), np.ones((3, 4), np.int8)
    good = [b, np.ones(2, np.int32), 1, np.ones((4, 2), np.int32)]
    bad = [b[:2], np.ones(4, np.int32), 0, np.ones((2, 4), np.int32)]
    faults = [("shape", "%c = "), ("shape", "%d = "), ("division", "%one = "), ("shape", "%e = ")]
    fused = [compile(convert(text), backend=backend) for backend in ("oracle", "cpu")]
    for count, (kind, snippet) in enumerate(faults):
        for kernel in (kernel_for(text, "oracle"), kernel_for(text, "cpu"), *fused):
            found = outcome(kernel, a, *good[:count], *bad[count:])
            assert_same_bits(found, fault_at(text, kind, snippet))
