"""The kernels of `convert-mx-to-pto` against the `mx` ops that they come from.

Warnings are errors here, so the oracle also proves that no unwritten byte reaches a result.
"""

from functools import cache

import numpy as np
import pytest
from ml_dtypes import bfloat16
from sampling import sampled
from support import assert_same_bits, awkward_floats, from_bits, random_bits, random_mx
from xdsl.context import Context

from t81 import arrays as mx
from t81.dialects import pto
from t81.dialects.pto_machine.targets import A5
from t81.dialects.source.parser import parse_module
from t81.passes.pto_auto.from_mx import ConvertMXToPTO
from t81.runtime import Fault, MXArray, compile

E4M3, E5M2, FP4 = "mxfp8_e4m3", "mxfp8_e5m2", "mxfp4"
DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": bfloat16}
ENGINES = "oracle", "cpu"
on_both_engines = pytest.mark.parametrize("backend", ENGINES)


def on_either_engine(names, cases):
    return pytest.mark.parametrize(
        ("backend", *names), sampled((backend, *case) for backend in ENGINES for case in cases)
    )


def spelled(shape, element):
    return "".join(f"{size}x" for size in shape) + element


@cache
def converted(text):
    module = parse_module(text, "program.mlir")
    ConvertMXToPTO().apply(Context(), module)
    module.verify()
    return module


@cache
def kernel(text, backend, blocks=1):
    return compile(converted(text), backend, blocks=blocks)


def matmul_program(formats, left, right):
    a = f"!mx.tensor<{spelled(left, formats[0])}, axis = {len(left) - 1}>"
    b = f"!mx.tensor<{spelled(right, formats[1])}, axis = {len(right) - 2}>"
    c = f"tensor<{spelled((*left[:-1], right[-1]), 'f32')}>"
    return f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = mx.matmul %a, %b : {a}, {b} -> {c}
      func.return %c : {c}
    }}"""


def quantize_program(element, format, rule, shape, axis):
    x, q = (
        f"tensor<{spelled(shape, element)}>",
        f"!mx.tensor<{spelled(shape, format)}, axis = {axis}>",
    )
    return f"""func.func @main(%x: {x}) -> {q} {{
      %q = mx.quantize %x {{scale_rule = "{rule}"}} : {x} -> {q}
      func.return %q : {q}
    }}"""


def open_sizes(declared, shape):
    return [size for size, written in zip(shape, declared, strict=True) if written == "?"]


def check_matmul(backend, a, b, declared=None, blocks=1):
    left, right = declared or ("?" * a.ndim, "?" * b.ndim)
    found = np.full((*a.shape[:-1], b.shape[-1]), 7, np.float32)
    run = kernel(matmul_program((a.format, b.format), left, right), backend, blocks)
    first, second = open_sizes(left, a.shape), open_sizes(right, b.shape)
    run(*a.to_buffers(), *first, *b.to_buffers(), *second, found)
    assert_same_bits(found, mx.matmul(a, b))
    return found


def check_quantize(backend, x, format, rule="floor", axis=1, declared=None, blocks=1):
    declared, element = declared or "?" * x.ndim, next(k for k in DTYPES if DTYPES[k] == x.dtype)
    found = tuple(each + 0xAB for each in MXArray.new_buffers(format, x.shape, axis))
    run = kernel(quantize_program(element, format, rule, declared, axis), backend, blocks)
    run(x, *open_sizes(declared, x.shape), *found)
    assert_same_bits(found, mx.quantize(x, format, axis, scale_rule=rule).to_buffers())


def sides(rng, formats, left, right, **options):
    a = random_mx(rng, formats[0], left, -1, **options)
    return a, random_mx(rng, formats[1], right, -2, **options)


@on_both_engines
@pytest.mark.parametrize("formats", [(E4M3, E5M2), (FP4, FP4)], ids="-".join)
def test_products_of_dynamic_shape(backend, formats):
    rng = np.random.default_rng(0)
    edges = [(1, 1, 1), (3, 0, 130), (0, 40, 5), (5, 40, 0), (17, 256, 16), (130, 257, 131)]
    drawn = [(rng.integers(1, 40), depth, rng.integers(1, 40)) for depth in (31, 33, 65, 320, 600)]
    for rows, depth, columns in edges + drawn:
        check_matmul(backend, *sides(rng, formats, (rows, depth), (depth, columns)))


@on_either_engine(
    ("formats", "left", "right"),
    [
        ((E5M2, E4M3), (16, 512), (512, 32)),
        ((E4M3, E4M3), (2, 3, 25, 70), (70, 1)),
        ((FP4, FP4), (3, 5, 95), (3, 95, 18)),
        ((FP4, FP4), (2, 0), (0, 3)),
    ],
)
def test_products_of_static_shape(backend, formats, left, right):
    a, b = sides(np.random.default_rng(1), formats, left, right)
    check_matmul(backend, a, b, (left, right), blocks=2)


@on_either_engine(["blocks"], [[3], [11]])
def test_any_number_of_blocks_shares_a_batch(backend, blocks):
    a, b = sides(np.random.default_rng(2), (E4M3, E4M3), (2, 2, 130, 40), (2, 2, 40, 3))
    check_matmul(backend, a, b, (("?", 2, "?", 40), (2, "?", "?", 3)), blocks)


@on_both_engines
@pytest.mark.parametrize("formats", [(E4M3, E5M2), (FP4, FP4)], ids="-".join)
def test_special_values_stay_in_their_rows_and_columns(backend, formats):
    rng = np.random.default_rng(3)
    extremes = sides(rng, formats, (40, 70), (70, 40), scales=range(256), finite=False)
    assert np.isinf(check_matmul(backend, *extremes)).any()
    # Each block's product underflows, to −0 if it is negative.
    vanishing = sides(rng, formats, (9, 96), (96, 9), scales=range(3))
    assert not check_matmul(backend, *vanishing).view(np.uint32).any()

    # The last tile finds on chip what the earlier ones left there.
    spoiled = []
    for format in formats:
        q = random_mx(rng, format, (130, 70))
        codes, scales = q.to_codes()
        codes[:128], scales[:128] = 0xF if format == FP4 else 0x7F, 255
        spoiled.append(MXArray.from_codes(codes, scales, format))
    assert np.isfinite(check_matmul(backend, spoiled[0], spoiled[1].T)).sum() == 4


@on_both_engines
def test_sides_that_disagree_stop_the_kernel(backend):
    a, b = sides(np.random.default_rng(4), (E4M3, E5M2), (2, 40), (41, 2))
    with pytest.raises(Fault, match=r"program\.mlir:2:.*dimension 0 of the right side"):
        check_matmul(backend, a, b)


@on_both_engines
def test_transposes_and_several_results(backend):
    w, wt = (
        f"!mx.tensor<{shape}xmxfp4, axis = {axis}>" for shape, axis in (("?x70", 1), ("70x?", 0))
    )
    text = f"""func.func @main(%x: {w}, %w: {w}) -> (tensor<?x?xf32>, tensor<?x?xf32>) {{
      %xt = mx.transpose %x : {w} -> {wt}
      %wt = mx.transpose %w : {w} -> {wt}
      %y = mx.matmul %x, %wt : {w}, {wt} -> tensor<?x?xf32>
      %z = mx.matmul %w, %xt : {w}, {wt} -> tensor<?x?xf32>
      func.return %z, %y : tensor<?x?xf32>, tensor<?x?xf32>
    }}"""
    rng = np.random.default_rng(5)
    arrays = {"x": random_mx(rng, FP4, (3, 70)), "w": random_mx(rng, FP4, (5, 70))}
    arguments = {"result0": np.empty((5, 3), np.float32), "result1": np.empty((3, 5), np.float32)}
    for name, q in arrays.items():
        arguments[f"{name}_codes"], arguments[f"{name}_scales"] = q.to_buffers()
        arguments[f"{name}_dim0"] = q.shape[0]
    kernel(text, backend)(**arguments)
    assert_same_bits(arguments["result0"], mx.matmul(arrays["w"], arrays["x"].T))
    assert_same_bits(arguments["result1"], mx.matmul(arrays["x"], arrays["w"].T))


@on_either_engine(
    ("element", "format", "rule"),
    [("f32", E4M3, "floor"), ("bf16", FP4, "floor"), ("f16", E4M3, "rceil")],
)
def test_quantizing_rows_of_dynamic_shape(backend, element, format, rule):
    rng, dtype = np.random.default_rng(6), DTYPES[element]
    for shape in [(1, 1), (0, 5), (5, 0), (3, 33), (17, 95), (18, 1100)]:
        check_quantize(backend, awkward_floats(rng, shape, dtype), format, rule)
    x = random_bits(rng, (8, 96), dtype)
    x[:7] = rng.standard_normal((7, 96))
    x[0, 0], x[1, 40], x[2, 95], x[3], x[4, :32] = np.inf, -np.inf, np.nan, -0.0, 0
    x[5], x[6, 0] = from_bits(rng.integers(0, 99, 96), dtype), np.nextafter(x[0, 0], x[4, 0])
    check_quantize(backend, x, format, rule)


@on_either_engine(
    ("element", "format", "shape", "axis", "declared"),
    [
        ("f32", E4M3, (2, 1030, 11), 1, "???"),
        ("f16", FP4, (70, 19), 0, (70, 19)),
        ("bf16", E4M3, (2, 8, 1024), 2, (2, 8, 1024)),
        ("f16", FP4, (5,), 0, (5,)),
    ],
)
def test_quantizing_along_any_axis(backend, element, format, shape, axis, declared):
    x = awkward_floats(np.random.default_rng(7), shape, DTYPES[element])
    check_quantize(backend, x, format, axis=axis, declared=declared, blocks=3)


@pytest.mark.parametrize(
    ("element", "format", "rule"),
    sampled(
        (element, *recipe)
        for element in ("f16", "bf16")
        for recipe in [(E4M3, "rceil"), (FP4, "floor")]
    ),
)
def test_every_largest_magnitude_of_16_bits(element, format, rule):
    rng, largest = np.random.default_rng(8), np.arange(1 << 15)[:, None]
    smaller = np.maximum(largest - rng.integers(0, 1 << 11, (len(largest), 31)), 0)
    patterns = np.hstack([largest, smaller]) | rng.integers(0, 2, (len(largest), 32)) << 15
    x = from_bits(patterns, DTYPES[element]).reshape(-1, 1024)
    check_quantize("oracle", x, format, rule)


@pytest.mark.parametrize(
    "text",
    [
        matmul_program((E4M3, E4M3), (4096, "?"), ("?", 4096)),
        quantize_program("f32", E4M3, "floor", "??", 0),
    ],
    ids=["matmul", "quantize"],
)
def test_what_crosses_pipes_fits_twice(text):
    """The two arms of a test for an empty K are never live together."""
    sizes = dict.fromkeys(A5.capacities, 0)
    tiles = {
        op.results[0].name_hint: op.results[0].type
        for op in converted(text).walk()
        if op.name == "pto.alloc_tile" and "zeros" not in op.results[0].name_hint
    }
    for name, tile in tiles.items():
        assert isinstance(tile, pto.TileType)
        is_scratch = tile.loc == "vec" and name not in ("loaded", "codes", "scales")
        sizes[tile.loc] += tile.layout.size * (1 if is_scratch else 2)
    assert all(size <= A5.capacities[memory] for memory, size in sizes.items()), sizes


@pytest.mark.parametrize("format", [E4M3, FP4, "mxfp6_e2m3"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 64), 1), ((2, 71, 3), 1), ((0, 5), -1)])
def test_buffers_round_trip(format, shape, axis):
    q = random_mx(np.random.default_rng(9), format, shape, axis)
    buffers = q.to_buffers()
    assert not any(each.flags.writeable for each in buffers)
    assert [b.shape for b in buffers] == [b.shape for b in MXArray.new_buffers(format, shape, axis)]
    assert_same_bits(MXArray.from_buffers(*buffers, format, shape, axis), q)


def test_buffers_are_the_arrays_own_storage():
    q = MXArray.from_codes(np.uint8([[1, 2, 3]]), np.uint8([[130]]), FP4)
    codes, scales = q.to_buffers()
    assert codes.tolist() == [[0x21, 0x03] + [0] * 14] and scales.tolist() == [[130, 0]]
    even = random_mx(np.random.default_rng(10), E4M3, (2, 64))
    assert all(map(np.shares_memory, even.to_buffers(), even.T.to_buffers(), strict=True))


def test_wrong_buffers_are_refused():
    codes, scales = MXArray.new_buffers(FP4, (1, 3))
    with pytest.raises(Fault, match=r"scales of shape \[1, 2\], found \[1, 1\]"):
        MXArray.from_buffers(codes, scales[:, :1], FP4, (1, 3))
    codes[0, 1] = 0x10
    with pytest.raises(Fault, match="codes of 0 after the end"):
        MXArray.from_buffers(codes, scales, FP4, (1, 3))
    with pytest.raises(ValueError, match="only codes and scales"):
        MXArray.new_buffers("nvfp4", (1, 3))
