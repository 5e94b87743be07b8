"""Each step of `det.contract`, against a naive fold over fractions that ml_dtypes decodes."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from oracle_fractions import nearest, round_to_bits
from oracle_programs import program
from support import assert_same_bits

from t81.dialects.diagnostics import Fault
from t81.dialects.formats import BLOCK_FORMATS, INT8

BATCH, ROWS, COLUMNS, BLOCKS = 2, 3, 4, 3
LEAST_NORMAL = Fraction(1, 2**126)


def contract(step, group, formats, *buffers):
    """The last buffer is the start."""
    names = {"int8": "i8", "int32": "i32", "float32": "f32", "float16": "f16", "uint16": "bf16"}
    types = [
        f"memref<?x?x?x{buffer.shape[3]}xi8>"
        if buffer.ndim == 4
        else f"memref<?x?x?x{names[buffer.dtype.name]}>"
        for buffer in buffers
    ]
    operands = [f"%b{n}" for n in range(len(buffers))]
    op = f"det.contract {step} {group} ({', '.join(formats)}) {', '.join(operands)}"
    body = f"%r = {op} : {', '.join(types)} to {types[-1]}\nfunc.return %r : {types[-1]}"
    arguments = ", ".join(map(": ".join, zip(operands, types, strict=True)))
    return program(arguments, body, types[-1])(*buffers)[0]


def held(matrices):
    return matrices.copy().view(np.uint16) if matrices.dtype.name == "bfloat16" else matrices.copy()


def values_of(codes, number):
    if number is INT8:
        return codes.view(np.int8) / 64
    return codes.view(getattr(ml_dtypes, number.dtype)).astype(np.float64)


def numbers_of(codes, number):
    """As step `flush` reads them: a special code is twice the code of one binade lower."""
    values = values_of(codes, number)
    lower = values_of(codes - np.uint8(1 << number.fraction_bits), number)
    return np.where(np.isfinite(values), values, 2 * lower)


def packed(codes, bits):
    blocks = codes.reshape(-1, codes.shape[-1]).tolist()
    words = (sum(code << bits * k for k, code in enumerate(block)) for block in blocks)
    raw = b"".join(word.to_bytes(codes.shape[-1] * bits // 8, "little") for word in words)
    return np.frombuffer(raw, np.int8).reshape(*codes.shape[:-1], -1)


def random_side(rng, name, lines, scale_range, finite, read):
    """The two buffers, and every element's value times its scale, which f64 holds exactly."""
    block = BLOCK_FORMATS[name]
    shape = (BATCH, lines, BLOCKS, block.block_size)
    codes = rng.integers(0, 1 << block.element.bits, shape, np.uint8)
    codes[~np.isfinite(values_of(codes, block.element)) & (rng.random(shape) < finite)] = 0
    scales = rng.integers(*scale_range, shape[:3], np.uint8)
    values = read(codes, block.element) * values_of(scales, block.scale)[..., None]
    return (packed(codes, block.element.bits), scales.view(np.int8)), values


def fold(step, group, lhs, rhs, start):
    result = start.copy()
    for b, m, n in np.ndindex(start.shape):
        a_groups, b_groups = (line.reshape(-1, group).tolist() for line in (lhs[b, m], rhs[b, n]))
        for xs, ys in zip(a_groups, b_groups, strict=True):
            with np.errstate(all="ignore"):
                result[b, m, n] = step(result[b, m, n], list(zip(xs, ys, strict=True)))
    return np.where(result != result, result.dtype.type(np.nan), result)


def exact_sum(pairs):
    """A fraction, or a float that is Inf or NaN."""
    specials = [x * y for x, y in pairs if not math.isfinite(x * y)]
    return sum(specials) if specials else sum(Fraction(x) * Fraction(y) for x, y in pairs)


def round_step(acc, pairs):
    s = exact_sum(pairs)
    return acc + (np.float32(s) if isinstance(s, float) else nearest(s, np.float32))


def zero_if_subnormal(x):
    return x * 0 if abs(x) < float(LEAST_NORMAL) else x


def flush_step(acc, pairs):
    s = exact_sum(pairs)
    if isinstance(s, float):
        t = s
    elif abs(rounded := round_to_bits(s, 24)) < LEAST_NORMAL:
        t = -0.0 if s < 0 else 0.0
    else:
        t = nearest(rounded, np.float32)
    return zero_if_subnormal(zero_if_subnormal(acc) + np.float32(t))


OCP_CASES = [
    ("mxfp8_e5m2", "mxfp8_e5m2", 32, (110, 130), 1),
    ("mxfp8_e5m2", "mxfp8_e5m2", 32, (110, 130), 0.5),
    ("mxfp8_e5m2", "mxfp8_e5m2", 4, (35, 52), 1),
    ("mxfp8_e5m2", "mxfp8_e4m3", 32, (120, 130), 0.85),
    ("mxfp8_e4m3", "mxfp8_e5m2", 8, (170, 184), 1),
    ("mxfp6_e3m2", "mxfp6_e2m3", 32, (50, 64), 1),
    ("mxint8", "mxfp4", 32, (0, 256), 1),
    ("mxint8", "mxint8", 4, (56, 66), 1),
]


@pytest.mark.parametrize(
    ("step", "lhs", "rhs", "group", "scales", "finite"),
    [
        *((step, *case) for step in ("round", "flush") for case in OCP_CASES),
        ("round", "nvfp4", "nvfp4", 16, (0, 256), 1),
    ],
)
def test_block_steps(step, lhs, rhs, group, scales, finite):
    rng = np.random.default_rng(3)
    reference, read = (round_step, values_of) if step == "round" else (flush_step, numbers_of)
    lhs_buffers, lhs_values = random_side(rng, lhs, ROWS, scales, finite, read)
    rhs_buffers, rhs_values = random_side(rng, rhs, COLUMNS, scales, finite, read)
    start = rng.choice(np.float32([0.0, -0.0, 1e-40, -2e-38, 3]), (BATCH, ROWS, COLUMNS))
    found = contract(step, group, (lhs, rhs), *lhs_buffers, *rhs_buffers, start)
    assert_same_bits(found, fold(reference, group, lhs_values, rhs_values, start))


@pytest.mark.parametrize(
    ("step", "name", "a", "b", "scales", "start", "expected"),
    [
        # 2^30 + 2^6 + 2^-32, which a sum in f64 would take for a tie.
        ("round", "mxfp8_e5m2", "784801", "784801", "7F7F", 0, 0x4E800001),
        ("flush", "mxfp8_e5m2", "784801", "784801", "7F7F", 0, 0x4E800001),
        # The large products cancel, and leave 2^-32.
        ("round", "mxfp8_e5m2", "7B017B", "7B01FB", "7F7F", 0, 0x2F800000),
        ("round", "mxfp8_e5m2", "7C", "00", "7F7F", 0, 0x7FC00000),
        ("flush", "mxfp8_e5m2", "7C", "3C", "7F7F", 0, 0x47800000),
        ("flush", "mxfp8_e4m3", "7F", "38", "7F7F", 0, 0x43F00000),
        ("round", "mxfp8_e5m2", "FC", "01", "0000", 0, 0xFF800000),
        ("round", "mxfp8_e4m3", "00", "00", "FF7F", 0x3F800000, 0x7FC00000),
        ("round", "mxfp8_e4m3", "80", "38", "7F7F", 0x80000000, 0),
        ("round", "nvfp4", "00", "02", "B838", 0x80000000, 0),
        ("round", "mxfp8_e4m3", "38", "38", "7F7F", 0xFF800001, 0x7FC00000),
        ("round", "mxfp8_e4m3", "38", "38", "FE00", 0, 0x3F800000),
        ("round", "mxfp8_e4m3", "B8", "38", "007F", 0x80000000, 0x80400000),
        ("flush", "mxfp8_e4m3", "B8", "38", "007F", 0x80000000, 0x80000000),
        # 2^-126 × (1 - 2^-25) and 2^-126 × (1 - 2^-24): flush rounds before it looks for underflow.
        ("flush", "mxfp8_e5m2", "3C88", "3C0C", "017F", 0, 0x00800000),
        ("flush", "mxfp8_e5m2", "3C8C", "3C0C", "017F", 0, 0),
        ("round", "mxfp8_e5m2", "3C8C", "3C0C", "017F", 0, 0x00800000),
    ],
)
def test_worked_examples(step, name, a, b, scales, start, expected):
    def as_buffer(digits, *shape):
        raw = bytes.fromhex(digits).ljust(math.prod(shape), b"\0")
        return np.frombuffer(raw, np.int8).reshape(shape)

    block = BLOCK_FORMATS[name]
    lhs = as_buffer(a, 1, 1, 1, block.block_bytes), as_buffer(scales[:2], 1, 1, 1)
    rhs = as_buffer(b, 1, 1, 1, block.block_bytes), as_buffer(scales[2:], 1, 1, 1)
    start = np.uint32([[[start]]]).view(np.float32)
    found = contract(step, block.block_size, (name, name), *lhs, *rhs, start)
    assert hex(found.view(np.uint32).item()) == hex(expected)


@pytest.mark.parametrize("formats", [("i8", "i8"), ("u8", "i8"), ("u8", "u8")])
def test_wrap(formats):
    rng = np.random.default_rng(4)
    shapes = (BATCH, ROWS, 37), (BATCH, 37, COLUMNS)
    codes = [rng.integers(-128, 128, shape, np.int8) for shape in shapes]
    lhs, rhs = (c.view(f"{name[0]}1") for c, name in zip(codes, formats, strict=True))
    start = rng.choice(np.int32([2**31 - 1, -(2**31)]), (BATCH, ROWS, COLUMNS))
    exact = start + lhs.astype(object) @ rhs.astype(object)
    expected = ((exact + 2**31) % 2**32 - 2**31).astype(np.int32)
    assert_same_bits(contract("wrap", 4, formats, *codes, start), expected)


@pytest.mark.parametrize("formats", [("f32", "f32"), ("bf16", "f16")])
@pytest.mark.parametrize("exponent", [0, -135])
def test_fuse(formats, exponent):
    def fuse_step(acc, pairs):
        return nearest(Fraction(float(acc)) + exact_sum(pairs), np.float32)

    rng = np.random.default_rng(5)
    dtypes = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
    lhs = np.ldexp(rng.normal(size=(BATCH, ROWS, 13)), exponent).astype(dtypes[formats[0]])
    rhs = rng.normal(size=(BATCH, COLUMNS, 13)).astype(dtypes[formats[1]])
    start = np.ldexp(rng.normal(size=(BATCH, ROWS, COLUMNS)), exponent).astype(np.float32)
    expected = fold(fuse_step, 1, lhs.astype(np.float64), rhs.astype(np.float64), start)
    found = contract("fuse", 1, formats, held(lhs), held(rhs.swapaxes(1, 2)), start)
    assert_same_bits(found, expected)


@pytest.mark.parametrize("exponents", [(0, 0), (-64, -64), (-126, 100), (64, 63)])
@pytest.mark.parametrize("depth", [2, 7])
def test_pair(exponents, depth):
    def pair_step(acc, pairs):
        p, q = (np.float32(zero_if_subnormal(x) * zero_if_subnormal(y)) for x, y in pairs)
        return zero_if_subnormal(zero_if_subnormal(acc) + zero_if_subnormal(p + q))

    rng = np.random.default_rng(6)
    sides = [
        np.ldexp(rng.normal(size=(BATCH, lines, depth)), exponent).astype(ml_dtypes.bfloat16)
        for lines, exponent in zip((ROWS, COLUMNS), exponents, strict=True)
    ]
    start = rng.choice(np.float32([0.0, -0.0, 1e-40, -2e-38, -np.nan]), (BATCH, ROWS, COLUMNS))
    padded = (np.pad(side.astype(np.float64), [(0, 0), (0, 0), (0, depth % 2)]) for side in sides)
    lhs, rhs = held(sides[0]), held(sides[1].swapaxes(1, 2))
    found = contract("pair", 2, ("bf16", "bf16"), lhs, rhs, start)
    assert_same_bits(found, fold(pair_step, 2, *padded, start))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ([1], "expected scales of shape [1, 2, 3], found [1, 2, 4]"),
        ([2, 3], "expected a right side of shape [1, 96, 5], found [1, 128, 5]"),
        ([4], "expected a start of shape [1, 2, 5], found [1, 2, 4]"),
    ],
)
def test_sizes_that_disagree(wrong, message):
    shapes = [[1, 2, 3, 16], [1, 2, 3], [1, 5, 3, 16], [1, 5, 3], [1, 2, 5]]
    for buffer in wrong:
        shapes[buffer][2] = 4
    buffers = [*(np.zeros(shape, np.int8) for shape in shapes[:4]), np.zeros(shapes[4], np.float32)]
    with pytest.raises(Fault) as raised:
        contract("round", 32, ("mxfp4", "mxfp4"), *buffers)
    assert (raised.value.kind, raised.value.message) == ("shape", message)
