"""What the MX vectors leave out: Philox, layouts, batches, E8M0 casts and faults."""

import math

import numpy as np
import pytest
from oracle_programs import one_op, program, tensor
from support import assert_same_bits

from t81.dialects.diagnostics import Fault
from t81.interpreter.philox import philox, random_stream

MATRIX, BYTES = "tensor<?x?xf32>", "tensor<?x?xi8>"
NVFP4 = "!mx.tensor<?x?xnvfp4, axis = 1>"


def words(digits):
    return [int(word, 16) for word in digits.split()]


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            "a4093822 299f31d0",
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox_known_answers_of_random123(counter, key, expected):
    assert philox(words(counter), tuple(words(key))).tolist() == words(expected)


def test_the_stream_takes_low_halves_first():
    assert random_stream(0, 3).tolist() == [0xE8D5, 0x6627, 0xC58D]
    second = philox((1, 0, 0, 0), (5, 0xFFFFFFFF)).astype("<u4").view("<u2")
    assert_same_bits(random_stream(5 - 2**32, 16)[8:], second)


def test_a_seed_counts_elements_in_row_major_order_whatever_the_block_axis():
    blocked = "!mx.tensor<?x?xmxfp4, axis = 0>"
    body = f"""
      %q = mx.quantize %x seed %seed {{rounding = "stochastic"}} : {MATRIX} -> {blocked}
      %codes, %scales = mx.to_codes %q : {blocked} -> {BYTES}, {BYTES}
      func.return %codes : {BYTES}
    """
    call = program(f"%x: {MATRIX}, %seed: i64", body, BYTES)
    # 4.5 lies a quarter of the way from code 6 to code 7.
    (codes,) = call(tensor(np.full((35, 3), 4.5), np.float32), np.int64(9))
    rounds_up = random_stream(9, 105).reshape(35, 3) >= 0xC000
    assert_same_bits(codes.parts[0], np.int8(6) + rounds_up)


def test_fp6_packs_from_the_lowest_bit_with_the_block_axis_innermost():
    blocked = "!mx.tensor<?x?xmxfp6_e2m3, axis = 0>"
    build = one_op(f"mx.from_codes %a, %b : {BYTES}, {BYTES} -> {blocked}", [BYTES] * 2, blocked)
    found = build(tensor([[1, 63], [2, 0], [3, 0], [4, 32]], np.int8), tensor([[5, 6]], np.int8))
    expected = np.zeros((2, 1, 24), np.uint8)
    expected[:, 0, :3] = [[0x81, 0x30, 0x10], [0x3F, 0x00, 0x80]]
    assert_same_bits(found.parts[0], expected.view(np.int8))
    assert_same_bits(found.parts[1], np.int8([[5], [6]]))


@pytest.mark.parametrize(
    ("lhs_shape", "weight_shape"),
    [
        ((3, 40), (5, 40)),
        ((2, 3, 40), (5, 40)),
        ((2, 2, 3, 40), (2, 2, 5, 40)),
        ((3, 0), (5, 0)),
        ((0, 3, 40), (5, 40)),
    ],
)
def test_matmul_of_small_integers_is_exact(lhs_shape, weight_shape):
    def types(rank, name):
        sizes = "?x" * rank
        blocked = (f"!mx.tensor<{sizes}{name}, axis = {axis}>" for axis in (rank - 1, rank - 2))
        return f"tensor<{sizes}f32>", *blocked

    plain, lhs, _ = types(len(lhs_shape), "mxint8")
    plain_weight, weight, rhs = types(len(weight_shape), "mxfp4")
    body = f"""
      %a = mx.quantize %x : {plain} -> {lhs}
      %q = mx.quantize %w : {plain_weight} -> {weight}
      %b = mx.transpose %q : {weight} -> {rhs}
      %c = mx.matmul %a, %b : {lhs}, {rhs} -> {plain}
      func.return %c : {plain}
    """
    rng = np.random.default_rng(7)
    x, w = rng.integers(-100, 100, lhs_shape), rng.integers(-4, 5, weight_shape)
    call = program(f"%x: {plain}, %w: {plain_weight}", body, plain)
    (found,) = call(tensor(x, np.float32), tensor(w, np.float32))
    assert_same_bits(found.parts[0], (x @ w.swapaxes(-1, -2)).astype(np.float32))
    with pytest.raises(Fault, match="5:7: error: expected a right side of shape"):
        call(tensor(x, np.float32), tensor(np.ones((*weight_shape[:-1], 41)), np.float32))


def test_nvfp4_matmul_multiplies_the_tensor_scales_first():
    rhs = "!mx.tensor<?x?xnvfp4, axis = 0>"
    body = f"""
      %a = mx.from_codes %codes, %scales tensor_scale %g : {BYTES}, {BYTES} -> {NVFP4}
      %b = mx.from_codes %codes, %scales tensor_scale %h : {BYTES}, {BYTES} -> {rhs}
      %c = mx.matmul %a, %b : {NVFP4}, {rhs} -> {MATRIX}
      func.return %c : {MATRIX}
    """
    call = program(f"%codes: {BYTES}, %scales: {BYTES}, %g: f32, %h: f32", body, MATRIX)
    (found,) = call(tensor([[7]], "i1"), tensor([[0x7E]], "i1"), *np.float32([2**120, 2**-121]))
    assert_same_bits(found.parts[0], np.float32([[2688**2 / 2]]))


def test_nvfp4_zeros_survive_an_infinite_factor_and_a_nan_spoils_one_block():
    op = f"mx.quantize %a tensor_scale %b : {MATRIX} -> {NVFP4}"
    x = tensor([[0, -0.0, 1, -1], [1, math.nan, 1, 1]], np.float32)
    codes, scales, _ = one_op(op, [MATRIX, "f32"], NVFP4)(x, np.float32(2**-140)).parts
    assert codes[:, 0, :2].view(np.uint8).tolist() == [[0x80, 0xF7], [0, 0]]
    assert scales.tolist() == [[0x7E], [0x7F]]


@pytest.mark.parametrize(
    ("x", "expected"),
    [([], 1), ([-0.0, math.nan], 1), ([-5376, math.inf], 2), ([2**-149], 2**-121)],
)
def test_amax_scale(x, expected):
    found = one_op(f"mx.amax_scale %a : {MATRIX}", [MATRIX], "f32")(tensor([x], np.float32))
    assert_same_bits(found, np.float32(expected))


@pytest.mark.parametrize(
    ("element", "rounding", "x", "codes"),
    [
        ("f8E8M0FNU", "even", [0.75, 1.5, 3, 1.49, 3.01], [126, 128, 128, 127, 129]),
        ("f8E8M0FNU", "zero", [1.99, -0.0, 1e-45, 3e38, math.inf], [127, 0, 0, 254, 254]),
        ("f8E8M0FNU", "even", [-1e-45, math.nan, 3e38], [255, 255, 254]),
        ("f4E2M1FN", "ties_zero", [0.25, 0.75, -5, 5.01, -0.1], [0, 1, 14, 7, 8]),
        ("f8E5M2", "even", [-math.inf, -math.nan], [0xFB, 0x7E]),
        ("i8", "away", [-2, 1 / 128, -1 / 128, -0.0], [0x81, 1, 0xFF, 0]),
    ],
)
def test_narrowing_casts(element, rounding, x, codes):
    narrow = f"tensor<?x?x{element}>"
    op = f'mx.cast %a {{rounding = "{rounding}"}} : {MATRIX} to {narrow}'
    found = one_op(op, [MATRIX], narrow)(tensor([x], np.float32))
    assert_same_bits(found.parts[0], np.uint8([codes]).view(np.int8))


def test_widening_reads_only_a_codes_own_bits():
    narrow, wide = "tensor<f4E2M1FN>", "tensor<bf16>"
    found = one_op(f"mx.cast %a : {narrow} to {wide}", [narrow], wide)(tensor(0x7F, np.int8))
    assert_same_bits(found.parts[0], np.array(0xC0C0, np.uint16))


@pytest.mark.parametrize(
    ("scales", "tensor_scale", "kind", "message"),
    [
        ([[0, 0]], 0, "shape", "expected scales of shape [1, 1], found [1, 2]"),
        ([[0]], 0, "value", "expected a positive and finite tensor scale, found 0.0"),
        ([[0]], math.nan, "value", "expected a positive and finite tensor scale, found nan"),
        ([[0]], 1, "value", "expected a code below 16, found 255"),
    ],
)
def test_shapes_are_checked_before_the_tensor_scale_and_that_before_codes(
    scales, tensor_scale, kind, message
):
    op = f"mx.from_codes %a, %b tensor_scale %c : {BYTES}, {BYTES} -> {NVFP4}"
    build = one_op(op, [BYTES, BYTES, "f32"], NVFP4)
    with pytest.raises(Fault) as raised:
        build(tensor([[15, -1, 16]], np.int8), tensor(scales, np.int8), np.float32(tensor_scale))
    assert (raised.value.kind, raised.value.message) == (kind, message)


@pytest.mark.parametrize(("random_shape", "kind"), [((2, 1), "shape"), ((1, 2), "value")])
def test_a_cast_checks_its_random_bits_and_then_for_nan(random_shape, kind):
    bits, narrow = "tensor<?x?xi16>", "tensor<?x?xf4E2M1FN>"
    op = f'mx.cast %a random_bits(%b : {bits}) {{rounding = "stochastic"}} : {MATRIX} to {narrow}'
    cast = one_op(op, [MATRIX, bits], narrow)
    with pytest.raises(Fault) as raised:
        cast(tensor([[1, math.nan]], np.float32), tensor(np.zeros(random_shape, np.int16)))
    assert raised.value.kind == kind
