"""What `t81.arrays.ace` accepts and refuses, and how tiles pass through control flow."""

import inspect
import pickle
import re

import ml_dtypes
import numpy as np
import pytest
from support import (
    agreed,
    assert_same_bits,
    float_mode,
    in_every_float_mode,
    random_bits,
    random_mx,
    run_python,
)

from t81 import arrays as mx
from t81.arrays import Fault, ace
from t81.dialects.ace_isa import INSTRUCTIONS
from t81.interpreter.ace import execute

RNG = np.random.default_rng(0)
TILE, ROW = random_bits(RNG, (16, 16), np.uint32), random_bits(RNG, 16, np.uint32)
BYTES, BSR = random_bits(RNG, 64, np.uint8), random_bits(RNG, 128, np.uint8)
SQUARE = np.ones((4, 4), np.int8)
BF8, BF4 = np.ones(64, ml_dtypes.float8_e5m2), np.ones((2, 32), ml_dtypes.float4_e2m1fn)
FP4, INT8, NVFP4 = (random_mx(RNG, each, (4, 32)) for each in ("mxfp4", "mxint8", "nvfp4"))


def test_every_instruction_is_a_documented_function():
    for mnemonic, instruction in INSTRUCTIONS.items():
        function = getattr(ace, mnemonic)
        assert mnemonic in ace.__all__
        assert function.__doc__.startswith(instruction.summary)
        assert {"profile", "backend", "threads"} <= inspect.signature(function).parameters.keys()
        assert pickle.loads(pickle.dumps(function)) is function
    assert str(inspect.signature(ace.top4mxhf8ps)) == (
        "(acc, a, b, bsr, a_group=0, b_group=0, profile='spec', *, backend='cpu', threads=None)"
    )


def test_operands_and_options_broadcast():
    a, groups = random_bits(RNG, (3, 1, 64), np.uint8), np.array([0, 3])
    found = ace.top4mxbssps(TILE, a, BYTES, BSR, groups, groups)
    assert found.shape == (3, 2, 16, 16)
    for case, setting in np.ndindex(3, 2):
        options = dict.fromkeys(("a_group", "b_group"), groups[setting])
        expected = execute("top4mxbssps", [TILE, a[case, 0], BYTES, BSR], options)
        assert_same_bits(found[case, setting], expected)


@pytest.mark.parametrize("backend", ["oracle", "cpu"])
def test_an_empty_batch(backend):
    assert ace.vpermb(np.zeros((0, 3, 64), np.uint8), BYTES, backend=backend).shape == (0, 3, 64)
    assert ace.vcvthf82bf4s(np.zeros((2, 0), np.uint8), backend=backend).shape == (2, 0)


def test_any_array_of_the_lane_width_is_read_as_bits():
    words = random_bits(RNG, 32, np.uint16)
    expected = ace.top2bf16ps(TILE, words, words)
    tiles = TILE.view(np.float32), TILE.astype(">u4"), np.asfortranarray(TILE), TILE.tolist()
    lanes = words.view(ml_dtypes.bfloat16), words.view("V2"), words.view(np.int16).tolist(), words
    for tile, a in zip(tiles, lanes, strict=True):
        assert_same_bits(ace.top2bf16ps(tile, a, words), expected)


@pytest.mark.parametrize("shape", [(), (1,), (3, 5), (2, 50)])
def test_any_number_of_lanes(shape):
    x = RNG.normal(size=shape).astype(np.float32)
    fp8, half = np.array(x, ml_dtypes.float8_e4m3fn), np.array(x, np.float16)
    assert_same_bits(ace.vcvtps2hf8(x), fp8.view(np.uint8))
    assert_same_bits(ace.vcvtbiasph2bf8(0, half), np.array(half.view(np.uint16) >> 8, np.uint8))
    assert_same_bits(ace.vcvt2ps2phx(x, -x), np.hstack([-half, half]).view(np.uint16))


def test_packed_lanes_beyond_one_register():
    packed = random_bits(RNG, (2, 51), np.uint8)
    assert_same_bits(ace.vcvthf82hf6s(ace.vcvthf62hf8(packed)), packed)
    assert ace.vcvthf82bf4s([0x38, 0x40, 0xCC]).tolist() == [0x42, 0x0F]


def test_bare_mnemonics_write_when_given_a_source():
    written = ace.tilemovrow_write(TILE, ROW, 3)
    assert_same_bits(ace.tilemovrow(TILE, ROW, 19), written)
    assert_same_bits(ace.tilemovrow(TILE, ROW, index=3), written)
    assert_same_bits(ace.tilemovrow(TILE, index=-13, src=ROW), written)
    assert_same_bits(ace.tilemovrow(written, index=np.uint8(3)), ROW)
    assert_same_bits(ace.tilemovrow(TILE, range(16)), TILE)


def test_two_tables_or_one():
    assert_same_bits(ace.vpermi2b(BYTES, BSR[:64], BSR[64:]), BSR[BYTES % 128])
    assert_same_bits(ace.vpermi2b(idx=BYTES, lut=BSR), BSR[BYTES % 128])


def test_the_scales_that_are_overwritten_may_be_given():
    old, (low, high) = np.zeros((3, 128), np.uint8), BSR.reshape(2, 64)
    assert_same_bits(ace.bsrinit(old), old + 127)
    assert_same_bits(ace.bsrmovf(old, high, low), old + BSR)
    assert_same_bits(ace.bsrmovf(bsr=old, src1=high, src2=low), old + BSR)
    assert_same_bits(ace.bsrmovf(high, src2=low), BSR)


def test_an_epilogue_may_be_an_iterator():
    steps = (ace.Step("max", floor) for floor in (9, 5))
    assert_same_bits(ace.matmul(SQUARE, SQUARE, epilogue=steps), np.full((4, 4), 9, np.int32))


@in_every_float_mode
@pytest.mark.parametrize("backend", ["oracle", "cpu"])
def test_the_callers_float_mode_changes_nothing(mode, backend):
    a, b = random_bits(RNG, (2, 8, 32), np.uint16)
    expected = ace.top2bf16ps(TILE, a, b, "sde", backend=backend)
    with float_mode(mode):
        assert_same_bits(ace.top2bf16ps(TILE, a, b, "sde", backend=backend), expected)


def test_a_cached_call_loads_neither_xdsl_nor_ml_dtypes():
    script = """
import sys, numpy as np
from t81.arrays import ace
ace.matmul(np.ones((2, 2), np.uint16), np.ones((2, 2), np.uint16))
print(ace.vpmovssdb([-200]), {"xdsl", "ml_dtypes"} & set(sys.modules))
"""
    run_python(script)
    assert run_python(script) == "[129] set()"


def test_tiles_and_scales_pass_through_loops_and_branches():
    text = """
    func.func @main(%rows: memref<16x16xi32>, %count: index, %keeps: i1) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %first = arith.constant 0 : i32
      %ones = det.constant 64 : vector<64xi8>
      %blank = ace.tilezero
      %unit = ace.bsrinit
      %sum, %last = scf.for %k = %zero to %count step %one iter_args(%t = %blank, %bsr = %unit)
          -> (!ace.tile, !ace.bsr) {
        %next = ace.top4mxbssps %t, %ones, %ones, %bsr
        %doubling = det.constant 128 : vector<64xi8>
        %doubled = ace.bsrmovh_write %bsr, %doubling
        scf.yield %next, %doubled : !ace.tile, !ace.bsr
      }
      %chosen = scf.if %keeps -> (!ace.tile) {
        scf.yield %sum : !ace.tile
      } else {
        scf.yield %blank : !ace.tile
      }
      %row = ace.tilemovrow_read %chosen, %first : vector<16xi32>
      det.store %row, %rows[%zero, %zero] : memref<16x16xi32>, vector<16xi32>
      func.return
    }"""
    for keeps, expected in ((True, 4 + 8 + 8), (False, 0)):
        (rows,) = agreed(text, TILE, 3, keeps, backends=["cpu"]).arrays
        assert rows[0].view(np.float32).tolist() == [expected] * 16


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ace.top4bssd(TILE, BYTES[:32], BYTES), Fault, "[..., 64] for 'a', found [32]"),
        (lambda: ace.top4bssd(ROW, BYTES, BYTES), Fault, "[..., 16, 16] for 'acc', found [16]"),
        (lambda: ace.top4bssd(TILE, ROW, BYTES), Fault, "8 bits for 'a', found an array of uint32"),
        (lambda: ace.vpermb([BYTES] * 2, [BYTES] * 3), Fault, "[2] for 'idx', [3] for 'lut'"),
        (lambda: ace.vcvtps2hf8([1.0]), Fault, "32 bits for 'src', found an array of float64"),
        (lambda: ace.vcvthf82ps([256]), Fault, "expected 8 bits for 'src', found 256"),
        (lambda: ace.tilemovrow(TILE, np.float32(1)), Fault, "expected integers for 'index'"),
        (lambda: ace.vpermi2b(BYTES, BYTES), Fault, "[..., 128], found [64]"),
        (lambda: ace.vpermi2b(BYTES, BYTES, lut=BSR), TypeError, "or a whole table"),
        (lambda: ace.bsrinit(BYTES), Fault, "[..., 128] for 'bsr', found [64]"),
        (lambda: ace.top4mxbhf8ps(TILE, BF8, BF8, BSR), Fault, "float8_e4m3fn or its bits for 'b'"),
        (lambda: ace.top4bssd(TILE, BF8, BYTES), Fault, "expected integers for 'a'"),
        (lambda: ace.vcvtph2hf8(np.ones(2, ml_dtypes.bfloat16)), Fault, "float16 or its bits"),
        (lambda: ace.vcvtbf42hf8(BF4), Fault, "expected bytes of packed e2m1 codes"),
        (lambda: ace.pack(BF4), Fault, "or widened to E4M3, for 'x'"),
        (lambda: ace.matmul(SQUARE, SQUARE, epilogue=["max"]), TypeError, "an ace.Step"),
        (lambda: ace.matmul(SQUARE, SQUARE, [ace.Step("max", 0)]), ValueError, "a profile among"),
        (lambda: ace.vunpackb(BYTES, 64), ValueError, "expected imm8 from 0 to 63, found 64"),
        (lambda: ace.vunpackb(BYTES), TypeError, "imm8"),
        (lambda: ace.top4mxhf8ps(TILE, BYTES, BYTES, BSR, [0, 4]), ValueError, "0 to 3, found 4"),
        (lambda: ace.top4mxhf8ps(TILE, BYTES, BYTES, BSR, 1.0), ValueError, "0 to 3, found 1.0"),
        (lambda: ace.tilezero(profile="intel"), ValueError, "among spec, sde, found 'intel'"),
        (lambda: ace.tilezero(backend="tpu"), Fault, "expected a back end among"),
        (lambda: ace.matmul(SQUARE, SQUARE, "intel"), ValueError, "expected a profile among"),
        (lambda: ace.matmul(SQUARE, SQUARE[:3]), Fault, "found [4, 4] and [3, 4]"),
        (lambda: ace.matmul(SQUARE[0, 0], SQUARE), Fault, "found [] and [4, 4]"),
        (lambda: ace.matmul(TILE.view("f"), TILE.view("f")), Fault, "an MXArray, found float32"),
        (lambda: ace.matmul(SQUARE, SQUARE.astype("u2")), Fault, "both sides, found i8 and bf16"),
        (lambda: ace.matmul(FP4, SQUARE), Fault, "an MXArray on both sides or on neither"),
        (lambda: ace.matmul(FP4, FP4), Fault, "b on axis 0, along K"),
        (lambda: ace.matmul(FP4, INT8.T), Fault, "a pairing that ACE can express"),
        (lambda: ace.matmul(NVFP4, NVFP4.T), Fault, "a pairing that ACE can express"),
        (lambda: mx.matmul(FP4, FP4.T, profile="sde"), ValueError, "among ace, found 'block'"),
        (lambda: ace.matmul(SQUARE[0], SQUARE, epilogue=[ace.Step("max", 0)]), Fault, "a vector"),
        (lambda: ace.Step("add", np.ones(4)), Fault, "in an epilogue, found float64"),
        (lambda: ace.pack(BYTES), Fault, "an axis of a matrix, found axis 0 of [64]"),
        (lambda: ace.pack(TILE), Fault, "for 'x', found uint32"),
        (lambda: ace.pack(SQUARE, scales=SQUARE[0]), Fault, "for 'scales', found the shape [4]"),
        (lambda: ace.pack(SQUARE, scales=SQUARE, backend="oracle"), Fault, "scales of shape"),
        (lambda: ace.pack(FP4, axis=0), ValueError, "its own scales and axis"),
        (lambda: ace.pack(NVFP4), Fault, "E8M0 scales, found nvfp4"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()
