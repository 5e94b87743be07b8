"""The wavelet example, against NumPy and against libvmaf."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_bits, lowered

from t81.runtime import compile
from t81.tools import opt

EXAMPLE = Path(__file__).parents[2] / "examples" / "wavelet.py"
TAPS = np.array([[15826, 27411, 7345, -4240], [-4240, -7345, 27411, -15826]])

# The output of adm_dwt2_8 in libvmaf's integer_adm.c (Netflix, BSD-2-Clause-Patent) at commit
# f85a8536, as the bands a, v, h and d.
RECORDED_PICTURE = (np.arange(35).reshape(5, 7) ** 3 % 256).astype(np.uint8)
RECORDED_BANDS = [
    [[-15929, -5914, -6630, 7315], [-4758, -7579, 1161, 903], [-335, -1672, -12631, 2528]],
    [[-5728, 5429, 467, 2497], [-3377, -708, 6544, -5050], [-2815, 1735, 869, 2439]],
    [[-3757, 9958, 67, 1987], [-2213, 3132, -5451, 6677], [2595, -1183, 1341, -4767]],
    [[-5333, 7521, -323, 640], [4481, -4370, -201, 2635], [-3308, 3837, -1008, -480]],
]


def one_pass(samples, shift):
    """Along the last axis, with the low and high halves in a new first one."""
    size = samples.shape[-1]
    places = abs(2 * np.arange((size + 1) // 2)[:, None] + np.arange(-1, 3))
    places = np.where(places < size, places, 2 * size - 1 - places).clip(0)
    return (np.einsum("ft,...it->f...i", TAPS, samples[..., places]) + 2 ** (shift - 1)) >> shift


def reference(picture):
    vertical = one_pass(picture.T.astype(np.int64) - 128, 8).swapaxes(1, 2)
    return np.concatenate([one_pass(half, 16) for half in vertical]).astype(np.int16)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("wavelet") / "wavelet.mlir"
    path.write_text(runpy.run_path(str(EXAMPLE))["program"]())
    return path


@cache
def kernel(path, height, backend):
    return compile(path, backend=backend, entry=f"wavelet_{height}")


def test_the_reference_is_libvmaf():
    assert_same_bits(reference(RECORDED_PICTURE), np.array(RECORDED_BANDS, np.int16))


@pytest.mark.parametrize("height", [8, 2])
@pytest.mark.parametrize(
    ("backend", "shapes"),
    [
        ("oracle", [(5, 121)]),
        ("cpu", [(0, 4), (1, 1), (2, 3), (5, 7), (16, 120), (17, 121), (35, 238), (270, 483)]),
    ],
)
def test_both_heights_give_the_bands(source, height, backend, shapes):
    rng = np.random.default_rng(height)
    for shape in shapes:
        # Half the pixels are black or white, to reach the largest sums.
        picture = rng.integers(-128, 384, shape).clip(0, 255).astype(np.uint8)
        assert_same_bits(kernel(source, height, backend)(picture), reference(picture))


def test_the_groups_are_proved_independent(source):
    assert lowered(source.read_text()).count(" threads(") == 2


def test_only_t81_opt_says_why_the_tile_is_no_group_load(source, capsys):
    assert opt.main([str(source), "-p", "det-group-copies"]) == 0
    tall, flat = capsys.readouterr().err.splitlines()
    assert "18×32 over 8×32 items: 576/256 = 2.25; rows strided" in tall
    assert "2×32 items (6×32: 192/64 = 3, 4 times the groups)" in tall
    assert flat.startswith(str(source)) and "192/64 = 3; rows strided" in flat
