"""Every back end gives the bits that other models of ACE gave, in both profiles."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from support import BACKENDS, assert_same_bits

from t81.arrays import MXArray, ace
from t81.dialects.ace_isa import INSTRUCTIONS
from t81.dialects.formats import ACE_PROFILES

FOLDER = Path(__file__).parents[1] / "vectors" / "ace"
NAMES = sorted(path.stem for path in FOLDER.glob("*.npz"))
PRODUCTS = [name for name in NAMES if name.startswith("gemm_")]
MNEMONICS = [name for name in NAMES if name in INSTRUCTIONS]

# Each setting of the options is a program to compile, so only the oracle sees them all. These
# give each side every group, and VUNPACKB every width, run and extension.
COMPILED_IMM8 = {
    "top4mxbf8ps": [0o01, 0o32],
    "top4mxbhf8ps": [0o13, 0o20],
    "top4mxhbf8ps": [0o02, 0o31],
    "top4mxhf8ps": [0o10, 0o23],
    "top4mxbssps": [0o00, 0o33],
    "vunpackb": [3, 9, 13, 16, 21, 27, 28, 42, 44, 51, 52, 56, 61],
}
PORTABLE = {
    *("top4bsud", "top2bf16ps", "top4mxbf8ps", "tilemovcol", "tcvtrowps2phh", "vcvtps2hf8s"),
    *("vcvthf82hf6s", "vcvthf82ph", "vpermi2b", "gemm_int8_5x7x37", "gemm_mxfp8_e4m3_19x33x160"),
}


def on_backends(names):
    pairs = [(name, backend) for name in names for backend in BACKENDS]
    kept = [(name, each) for name, each in pairs if each != "cpu-portable" or name in PORTABLE]
    return pytest.mark.parametrize(("name", "backend"), kept)


in_both_profiles = pytest.mark.parametrize("profile", ACE_PROFILES)


@cache
def vectors(name):
    with np.load(FOLDER / f"{name}.npz") as file:
        return dict(file)


def test_every_instruction_has_vectors():
    halves = {f"bsrmov{half}_{form}" for half in "hl" for form in ("read", "write")}
    assert INSTRUCTIONS.keys() - NAMES == {"tilezero", *halves}


@in_both_profiles
@on_backends([name for name in MNEMONICS if "out" in vectors(name) and name != "bsrinit"])
def test_cases(name, backend, profile):
    golden, instruction = vectors(name), INSTRUCTIONS[name]
    if backend != "oracle" and name in COMPILED_IMM8:
        chosen = np.isin(golden["imm8"], COMPILED_IMM8[name])
        golden = {key: array[chosen] for key, array in golden.items()}
    keys = ("idx", "lut") if name == "vpermi2b" else instruction.operands
    options = {key: golden[key] for key in instruction.options if key != "profile"}
    found = getattr(ace, name)(*map(golden.get, keys), **options, profile=profile, backend=backend)
    assert found.size
    assert_same_bits(found, golden.get(f"out_{profile}", golden["out"]))


@in_both_profiles
@pytest.mark.parametrize("name", [name for name in COMPILED_IMM8 if name.startswith("top")])
def test_every_scaled_case_under_one_pair_of_groups(name, profile):
    """Rotating each lane's four scales brings all cases to a program that is already compiled."""
    golden, (b_group, a_group) = vectors(name), divmod(COMPILED_IMM8[name][0], 8)
    turns = np.stack([golden["b_group"] + (4 - b_group), golden["a_group"] + (4 - a_group)], 1)
    picks = (np.arange(4) + turns[:, :, None, None]) % 4
    bsr = np.take_along_axis(golden["bsr"].reshape(-1, 2, 16, 4), picks, 3).reshape(-1, 128)
    operands = golden["acc"], golden["a"], golden["b"], bsr
    found = getattr(ace, name)(*operands, a_group, b_group, profile)
    assert_same_bits(found, golden.get(f"out_{profile}", golden["out"]))


@on_backends([name for name in MNEMONICS if "table" in vectors(name)])
def test_every_input_code(name, backend):
    golden, instruction = vectors(name), INSTRUCTIONS[name]
    table = golden["table"]
    codes = np.arange(table.shape[-1])
    bias = [golden["table_bias"][:, None].astype(np.uint16)] if "table_bias" in golden else []
    convert = partial(getattr(ace, name), *bias, backend=backend)
    is_packed = min(instruction.source.bits, instruction.target.bits) < 8
    # Alone in its register, a code is the same packed or not.
    assert_same_bits(convert(codes[:, None])[:, 0] if is_packed else convert(codes), table)


@on_backends(["bsrmovh", "bsrmovl"])
def test_halves_of_the_scale_register(name, backend):
    golden, move = vectors(name), getattr(ace, name)
    assert_same_bits(move(golden["bsr"], golden["src"], backend=backend), golden["out"])
    assert_same_bits(move(golden["out"], backend=backend), golden["read"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_initial_state(backend):
    assert_same_bits(ace.bsrinit(backend=backend), vectors("bsrinit")["out"][0])
    assert_same_bits(ace.tilezero(backend=backend), np.zeros((16, 16), np.uint32))


@in_both_profiles
@on_backends(PRODUCTS)
def test_whole_products(name, backend, profile):
    golden, format = vectors(name), name.removeprefix("gemm_").rpartition("_")[0]
    a, b = golden["A"], golden["B"]
    if format == "int8":
        a, b = a.view(np.int8), b.view(np.int8)
    elif format != "bf16":
        a = MXArray.from_codes(a, golden["A_scale"], format, axis=1, backend="oracle")
        b = MXArray.from_codes(b, golden["B_scale"], format, axis=0, backend="oracle")
    expected = golden["C"].view(np.int32 if format == "int8" else np.float32)
    assert_same_bits(ace.matmul(a, b, profile, backend=backend), expected)


@pytest.mark.parametrize("backend", ["oracle", "cpu"])
@pytest.mark.parametrize(
    ("name", "a", "b", "c", "scales", "spec", "sde"),
    [
        # 64 × 64 × 2^−12 is 1.
        ("top4mxbssps", "40", "40", 0, "7F 7F", 0x3F800000, 0x3F800000),
        # The NaN code counts as 480.
        ("top4mxhf8ps", "7F", "38", 0, "7F 7F", 0x43F00000, 0x43F00000),
        # 2^30 + 2^6 + 2^−32, which a sum in f64 would take for a tie.
        ("top4mxbf8ps", "78 48 01", "78 48 01", 0, "7F 7F", 0x4E800001, 0x4E800001),
        # An exact zero is +0, but −2^−127 flushes to −0.
        ("top4mxhf8ps", "80", "38", 0x80000000, "7F 7F", 0, 0),
        ("top4mxhf8ps", "B8", "38", 0x80000000, "00 7F", 0x80000000, 0x80000000),
        ("top4mxhf8ps", "00", "00", 0x3F800000, "FF 7F", 0xFFC00000, 0x7FC00000),
        # The pair is summed before it meets the accumulator.
        ("top2bf16ps", "3380 3380", "3F80 3F80", 0x3F800000, "", 0x3F800001, 0x3F800001),
        # A subnormal element. tract records this `sde` value from Intel's emulator.
        ("top2bf16ps", "BF49 0005", "BFE4 FF48", 0, "", 0x3FB30400, 0x3FA36400),
    ],
)
def test_worked_examples(backend, name, a, b, c, scales, spec, sde):
    def register(digits):
        codes = [int(code, 16) for code in digits.split()]
        return np.tile(np.pad(codes, (0, (4 if scales else 2) - len(codes))), 16)

    operands, options = [np.full((16, 16), c), register(a), register(b)], {}
    if scales:
        operands.append(np.repeat(list(bytes.fromhex(scales))[::-1], 64))
        options["b_group"], options["a_group"] = divmod(COMPILED_IMM8[name][0], 8)
    for profile, expected in (("spec", spec), ("sde", sde)):
        found = getattr(ace, name)(*operands, **options, profile=profile, backend=backend)
        assert_same_bits(found, np.full((16, 16), expected, np.uint32))
