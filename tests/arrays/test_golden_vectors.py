"""Every back end gives the bytes that other implementations gave."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_bits, on_every_backend

from t81 import arrays as mx
from t81.dialects.formats import BLOCK_FORMATS, E8M0, SCALE_RULES

pytestmark = on_every_backend

FORMATS = {block.element.name: name for name, block in BLOCK_FORMATS.items() if block.scale is E8M0}
FLOATS = [element for element in FORMATS if element != "int8"]
VARIANTS = {
    **{rule: {"scale_rule": rule} for rule in SCALE_RULES},
    "floor_away": {"rounding": "away"},
    "floor_zero": {"rounding": "zero"},
}


@cache
def vectors(name):
    with np.load(Path(__file__).parents[1] / "vectors" / "mx" / f"{name}.npz") as file:
        return {key: x.view(np.float32) if x.dtype == np.uint32 else x for key, x in file.items()}


@pytest.mark.parametrize(
    ("element", "variant"), [*((e, v) for e in FLOATS for v in VARIANTS), ("int8", "floor")]
)
def test_quantize(backend, element, variant):
    golden = vectors(f"quant_{element}")
    x = golden["x"][golden[f"{variant}_rows"]]
    q = mx.quantize(x, FORMATS[element], backend=backend, **VARIANTS[variant])
    expected = golden[f"{variant}_codes"], golden[f"{variant}_scale"][:, None]
    assert_same_bits(q.to_codes(backend=backend), expected)


@pytest.mark.parametrize("element", FLOATS)
def test_elements(backend, element):
    golden = vectors("elements")
    x, bits = golden[f"{element}_x"], golden[f"{element}_rand"]
    assert_same_bits(mx.encode(x, element, backend=backend), golden[f"{element}_even"])
    dithered = mx.encode(x, element, rounding="stochastic", random_bits=bits, backend=backend)
    assert_same_bits(dithered, golden[f"{element}_stochastic"])


@pytest.mark.parametrize("element", FORMATS)
def test_every_code_under_every_scale(backend, element):
    expected = vectors("decode")[element]
    scales, codes = np.indices(expected.shape, np.uint8)
    q = mx.MXArray.from_codes(codes, scales[:, ::32], FORMATS[element], backend=backend)
    assert_same_bits(mx.dequantize(q, backend=backend), expected)


@pytest.mark.parametrize("element", FLOATS)
def test_ragged_rows(backend, element):
    golden = vectors("ragged")
    q = mx.quantize(golden["x"], FORMATS[element], backend=backend)
    expected = golden[f"{element}_codes"], golden[f"{element}_scale"]
    assert_same_bits(q.to_codes(backend=backend), expected)


@pytest.mark.parametrize("element", FORMATS)
def test_nonfinite_blocks(backend, element):
    golden = vectors("nonfinite")
    q = mx.quantize(golden["x"], FORMATS[element], backend=backend)
    expected = np.zeros(q.shape, np.uint8), golden["scale"][:, None]
    assert_same_bits(q.to_codes(backend=backend), expected)
    assert_same_bits(mx.dequantize(q, backend=backend), np.full(q.shape, np.nan, np.float32))


@pytest.mark.parametrize("data", ["normal", "bf16", "wide"])
@pytest.mark.parametrize(("levels", "tensor_scale"), [("one", None), ("two", "amax")])
def test_nvfp4(backend, data, levels, tensor_scale):
    golden, prefix = vectors("nvfp4"), f"{data}_{levels}"
    q = mx.quantize(golden[f"{data}_x"], "nvfp4", tensor_scale=tensor_scale, backend=backend)
    codes, scales = q.to_codes(backend=backend)
    assert_same_bits(scales, golden[f"{prefix}_scale"])
    assert_same_bits(codes[:, ::2] | codes[:, 1::2] << 4, golden[f"{prefix}_packed"])
    assert_same_bits(q.tensor_scale, golden.get(f"{prefix}_tensor_scale", [np.float32(1)])[0])
    assert_same_bits(mx.dequantize(q, backend=backend), golden[f"{prefix}_y"])
