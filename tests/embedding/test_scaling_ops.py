"""`arith.scaling_extf` and `arith.scaling_truncf`, against ml_dtypes and between engines."""

import ml_dtypes
import numpy as np
import pytest
from support import agreed, assert_same_bits, awkward_floats, kernel_for

from t81.dialects.upstream.arith import ROUNDING_MODES
from t81.runtime import ProgramError
from t81.runtime.dtypes import public_dtype

NARROW = ("f8E4M3FN", "f8E5M2", "f6E3M2FN", "f6E2M3FN", "f4E2M1FN")
E8M0 = ml_dtypes.float8_e8m0fnu


def program(op, source, scale, targets, form="tensor<?x{}>"):
    """A target may have a rounding mode after its type."""
    source, scale, lines, types = form.format(source), form.format(scale), [], []
    for number, (element, _, mode) in enumerate(each.partition(" ") for each in targets):
        types.append(form.format(element))
        lines.append(f"%{number} = arith.{op} %x, %s {mode} : {source}, {scale} to {types[-1]}")
    results = ", ".join(f"%{number}" for number in range(len(types)))
    return f"""func.func @main(%x: {source}, %s: {scale}) -> ({", ".join(types)}) {{
      {" ".join(lines)}
      func.return {results} : {", ".join(types)}
    }}"""


def assert_same_numbers(found, expected):
    wide = (np.nan_to_num(each.astype("f8"), nan=1e300) for each in (found, expected))
    assert found.dtype == expected.dtype
    assert_same_bits(*wide)


@pytest.fixture(autouse=True)
def quiet_overflow():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("element", NARROW)
def test_every_code_times_every_scale(element):
    codes = np.arange(1 << int(element[1]), dtype=np.uint8).view(public_dtype(element))
    x, scales = (
        np.repeat(codes, 256),
        np.tile(np.arange(256, dtype=np.uint8), len(codes)).view(E8M0),
    )
    text = program("scaling_extf", element, "f8E8M0FNU", ["f32", "bf16", "f16"])
    for found in agreed(text, x, scales, backends=["cpu"]).results:
        factors = scales.astype("f4").astype(found.dtype)
        assert_same_numbers(found, x.astype("f4").astype(found.dtype) * factors)


@pytest.mark.parametrize("source", ["f32", "bf16", "f16"])
def test_narrowing_to_nearest_is_ml_dtypes(source):
    rng, dtype = np.random.default_rng(0), public_dtype(source)
    x = np.concatenate([np.arange(1 << 16, dtype="u2").view("f2"), awkward_floats(rng, (999,))])
    x = x[x == x].astype(dtype)
    scales = rng.integers(120, 135, len(x), np.uint8).view(E8M0)
    results = agreed(
        program("scaling_truncf", source, "f8E8M0FNU", NARROW), x, scales, backends=["cpu"]
    )
    for found in results.results:
        assert_same_numbers(found, (x / scales.astype("f4").astype(dtype)).astype(found.dtype))


@pytest.mark.parametrize("element", ["f8E4M3FN", "f4E2M1FN", "bf16"])
def test_the_other_rounding_modes_pick_the_right_neighbour(element):
    dtype = public_dtype(element)
    codes = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}")
    grid = np.unique((numbers := codes.view(dtype).astype("f8"))[np.isfinite(numbers)])
    x = np.concatenate([grid[:-1] + np.diff(grid) * part for part in (0, 0.25, 0.5, 0.75)])
    below, above = grid[np.searchsorted(grid, x, "right") - 1], grid[np.searchsorted(grid, x)]
    inner, outer = np.where(x < 0, [above, below], [below, above])
    nearest = np.where(abs(x - inner) < abs(x - outer), inner, outer)
    text = program(
        "scaling_truncf", "f32", "f32", [f"{element} {mode}" for mode in ROUNDING_MODES[1:]]
    )
    # A scale of -1.75 has the exponent of 1.
    results = agreed(text, x.astype("f4"), np.full(len(x), -1.75, "f4"), backends=["cpu"]).results
    assert np.array_equal([each.astype("f8") for each in results], [below, above, inner, nearest])

    huge = np.array([1, -1, np.inf], "f4") * np.finfo("f4").max
    most, beyond = grid[-1], huge[2].astype(dtype).astype("f8")
    results = agreed(text, huge, np.ones(3, "f4"), backends=["cpu"]).results
    expected = [(most, -beyond), (beyond, -most), (most, -most), (beyond, -beyond)]
    np.testing.assert_array_equal(
        [each.astype("f8") for each in results], [(*each, beyond) for each in expected]
    )


def test_scalars():
    text = program("scaling_extf", "f16", "f32", ["f32"], form="{}")
    assert agreed(text, 1.5, 7.0, backends=["cpu"]).results == 6


def test_faults_and_refusals():
    text = program("scaling_truncf", "f32", "f32", ["f4E2M1FN"])
    ones, nans = np.ones(3, "f4"), np.full(3, np.nan, "f4")
    for x, scales, kind in (
        (nans, ones, "value"),
        (ones, nans, "value"),
        (ones, ones[:2], "shape"),
    ):
        assert agreed(text, x, scales, backends=["cpu"]).kind == kind
    for backend in ("oracle", "cpu"):
        with pytest.raises(ProgramError, match=r"mlir:2:7: .* among f32, bf16, f16, found f64"):
            kernel_for(program("scaling_extf", "f8E5M2", "f32", ["f64"]), backend)(
                ones.view("u1"), ones
            )
    with pytest.raises(ProgramError, match="expected a result wider than"):
        kernel_for(program("scaling_extf", "f32", "f32", ["f16"]))
