"""Quantizing, dequantizing and casting give the oracle's bits, whatever the layout and setting."""

from itertools import cycle, product

import numpy as np
import pytest
from ml_dtypes import bfloat16
from sampling import sampled
from support import (
    COMPILED,
    assert_same_bits,
    awkward_floats,
    float_mode,
    in_every_float_mode,
    on_every_backend,
    random_bits,
    random_mx,
)

from t81 import arrays as mx
from t81.dialects.formats import BLOCK_FORMATS, NARROW_FORMATS, ROUNDINGS, SCALE_RULES

WIDE_FLOATS = (np.float32, bfloat16, np.float16)
# Around a block, and around the squares of 8 and tiles of 64 in which other axes are transposed.
SHAPES = [(0,), (1,), (33,), (0, 5), (5, 0), (3, 0, 2), (1, 1), (7, 9), (31, 8), (64, 64)]
SHAPES += [(65, 63), (129, 71), (2, 33, 3), (2, 3, 17, 5)]
LAYOUTS = [(shape, axis) for shape in SHAPES for axis in range(len(shape))]


def assert_agrees(function, *arguments, backends=COMPILED, **options):
    expected = function(*arguments, backend="oracle", **options)
    for backend in backends:
        assert_same_bits(function(*arguments, backend=backend, **options), expected)


def formats_on_backends(dtypes):
    """Each format takes the next of the types."""
    pairs = zip(BLOCK_FORMATS, cycle(dtypes))
    cases = sampled((*pair, backend) for pair in pairs for backend in COMPILED)
    return pytest.mark.parametrize(("format", "dtype", "backend"), cases)


@formats_on_backends(WIDE_FLOATS)
def test_quantize_along_every_axis(format, dtype, backend):
    rng = np.random.default_rng(1)
    for shape, axis in LAYOUTS:
        assert_agrees(
            mx.quantize, awkward_floats(rng, shape, dtype), format, axis, backends=[backend]
        )


@formats_on_backends(WIDE_FLOATS[::-1])
def test_dequantize_along_every_axis(format, dtype, backend):
    rng = np.random.default_rng(2)
    for shape, axis in LAYOUTS:
        q = random_mx(rng, format, shape, axis, scales=range(256), finite=False)
        assert_agrees(mx.dequantize, q, dtype, backends=[backend])


@pytest.mark.parametrize(
    ("backend", "format"), sampled(product(COMPILED, ["mxint8", "mxfp6_e3m2", "nvfp4"]))
)
def test_codes_along_every_axis(backend, format):
    rng = np.random.default_rng(3)
    for shape, axis in LAYOUTS:
        q = random_mx(rng, format, shape, axis, scales=range(256))
        codes = q.to_codes(backend=backend)
        assert_same_bits(codes, q.to_codes(backend="oracle"))
        options = {"tensor_scale": q.tensor_scale, "backend": backend}
        assert_same_bits(mx.MXArray.from_codes(*codes, format, axis, **options), q)


def quantize_settings():
    """Each format with each rounding, under the scale rules and back ends in turn."""
    turns = zip(product(BLOCK_FORMATS, ROUNDINGS), cycle(SCALE_RULES), cycle([*COMPILED, "cpu"]))
    for (format, rounding), rule, backend in turns:
        yield format, rounding, "floor" if format == "nvfp4" else rule, backend


def setting_traits(setting):
    """Integer elements, and those under NVFP4's scales, have their own ways to round."""
    format, rounding, *_ = setting
    return {*enumerate(setting), (format if format in ("mxint8", "nvfp4") else "float", rounding)}


@pytest.mark.parametrize(
    ("format", "rounding", "rule", "backend"), sampled(quantize_settings(), setting_traits)
)
def test_scale_rules_and_roundings(format, rounding, rule, backend):
    rng = np.random.default_rng(4)
    # Random low bits under each exponent reach every scale; clearing some of them makes ties.
    fractions = random_bits(rng, (1024, 40), np.uint32) & 0x81FFFFFF
    fractions &= np.uint32(0xFFFFFFFF) << rng.integers(0, 24, (1024, 1), np.uint32)
    x = (fractions | (np.arange(1024, dtype=np.uint32)[:, None] % 256) << 23).view(np.float32)
    x = np.concatenate([x, *(awkward_floats(rng, (8, 40)) for _ in range(64))])
    options = {"scale_rule": rule, "rounding": rounding}
    options |= {"seed": 2**64 - 5} if rounding == "stochastic" else {}
    assert_agrees(mx.quantize, x, format, backends=[backend], **options)


@pytest.mark.parametrize("tensor_scale", ["amax", 0.37, 1e-45, 2.0**-121, 3e38])
def test_nvfp4_tensor_scales(tensor_scale):
    rng = np.random.default_rng(5)
    for x in [np.zeros((2, 16), np.float32), *(awkward_floats(rng, (9, 50)) for _ in range(40))]:
        assert_agrees(mx.quantize, x, "nvfp4", tensor_scale=tensor_scale)
        q = mx.quantize(x, "nvfp4", tensor_scale=tensor_scale)
        assert_agrees(mx.dequantize, q)


def test_random_bits_follow_the_row_major_index_along_any_axis():
    rng = np.random.default_rng(6)
    x, bits = awkward_floats(rng, (70, 67)), random_bits(rng, (70, 67), np.uint16)
    for randomness in ({"seed": 7}, {"random_bits": np.asfortranarray(bits)}):
        options = {"rounding": "stochastic", **randomness}
        expected = mx.quantize(x, "mxfp4", 0, backend="oracle", **options)
        assert_same_bits(mx.quantize(np.asfortranarray(x), "mxfp4", 0, **options), expected)


@pytest.mark.parametrize(("element", "backend"), sampled(product(NARROW_FORMATS, COMPILED)))
def test_casts_of_every_16_bit_pattern_and_every_byte(element, backend):
    patterns, codes = np.arange(1 << 16, dtype=np.uint16), np.arange(259).astype(np.uint8)
    for dtype, rounding in ((bfloat16, "even"), (np.float16, "zero")):
        x = patterns.view(dtype)
        if getattr(NARROW_FORMATS[element], "nan_code", None) is None:
            x = x[patterns & 0x7FFF <= np.array(np.inf, dtype).view(np.uint16)]
        assert_agrees(mx.encode, x, element, rounding=rounding, backends=[backend])
        assert_agrees(mx.decode, codes, element, dtype, backends=[backend])


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


VIEWS = {
    "transposed": lambda x: x.T,
    "rotated": lambda x: x.transpose(1, 2, 0),
    "stepped": lambda x: x[::2, :, 1::3],
    "reversed": lambda x: x[::-1, :, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
    "swapped and transposed": lambda x: x.astype(x.dtype.newbyteorder()).T,
    "unaligned and read-only": unaligned,
}


@on_every_backend
@pytest.mark.parametrize("view", VIEWS)
def test_memory_layout_does_not_show(backend, view):
    x = VIEWS[view](awkward_floats(np.random.default_rng(7), (5, 34, 40)))
    plain = np.array(x, np.float32, order="C")
    for axis in range(3):
        expected = mx.quantize(plain, "mxfp8_e4m3", axis, backend="oracle")
        assert_same_bits(mx.quantize(x, "mxfp8_e4m3", axis, backend=backend), expected)
    assert_same_bits(mx.encode(x, "e4m3", backend=backend), mx.encode(plain, "e4m3"))


@pytest.mark.parametrize("axis", [0, 1])
def test_thread_counts(axis):
    x = awkward_floats(np.random.default_rng(8), (1531, 2051))

    def run(threads):
        options = {"rounding": "stochastic", "seed": 1, "threads": threads}
        q = mx.quantize(x, "mxfp4", axis, **options)
        return q, q.to_codes(threads=threads), mx.dequantize(q, threads=threads)

    alone = run(1)
    for threads in (2, 3, 64):
        assert_same_bits(run(threads), alone)


@on_every_backend
@in_every_float_mode
def test_the_callers_float_mode_does_not_show(backend, mode):
    rng = np.random.default_rng(9)
    x = np.ldexp(rng.standard_normal((60, 64)), rng.integers(-150, -110, (60, 1)))
    x = np.concatenate([x, rng.standard_normal((60, 64))]).astype(np.float32)

    def run(backend):
        arrays = [
            mx.quantize(x, "mxfp8_e4m3", backend=backend),
            mx.quantize(x, "nvfp4", tensor_scale=0.1, backend=backend),
            mx.quantize(x[:60], "nvfp4", tensor_scale=1e-39, backend=backend),
        ]
        return arrays, [mx.dequantize(q, backend=backend) for q in arrays]

    expected = run("oracle")
    with float_mode(mode):
        found = run(backend)
    assert_same_bits(found, expected)
