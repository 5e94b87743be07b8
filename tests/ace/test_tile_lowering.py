"""Chains of outer products, which reach the short paths, and tiles that need a copy."""

import numpy as np
import pytest
from support import Returned, agreed, random_bits

from t81.dialects.ace_isa import INSTRUCTIONS, OuterProduct

FLOAT_PRODUCTS = [
    name for name, row in INSTRUCTIONS.items() if isinstance(row, OuterProduct) and row.options
]
STEPS, CASES = 4, 48


def read_out(tile, number):
    return f"""
      det.for %r{number} < %sixteen {{
        %i{number} = det.index_cast %r{number} : index to i32
        %row{number} = ace.tilemovrow_read {tile}, %i{number} : vector<16xi32>
        %at{number} = det.constant {number} : index
        det.store %row{number}, %out[%case, %at{number}, %r{number}, %zero]
            : memref<?x?x16x16xi32>, vector<16xi32>
      }}"""


def over_cases(element, body):
    lanes, buffer = 64 if element == "i8" else 32, f"memref<?x?x?x{element}>"

    def load(name, source):
        return (
            f"%{name} = det.load %{source}[%case, %k, %zero] : {buffer}, vector<{lanes}x{element}>"
        )

    operands = f"{load('a', 'lhs')}\n{load('b', 'rhs')}"
    return f"""
    func.func @main(%lhs: {buffer}, %rhs: {buffer}, %scales: memref<?x?x128xi8>,
                    %start: memref<?x16xi32>, %out: memref<?x?x16x16xi32>) {{
      %zero = det.constant 0 : index
      %sixteen = det.constant 16 : index
      %half = det.constant 64 : index
      %three = det.constant 3 : i32
      %cases = det.dim %lhs[0] : {buffer}
      %steps = det.dim %lhs[1] : {buffer}
      det.parallel %case < %cases {{
        %given = det.load %start[%case, %zero] : memref<?x16xi32>, vector<16xi32>
        %empty = ace.tilezero
        {body.replace("OPERANDS", operands)}
      }}
      return
    }}"""


def chain(mnemonic, profile):
    """From a zero tile, and from one with a given row."""
    is_scaled = INSTRUCTIONS[mnemonic].is_scaled
    rest = ", %bsr {a_group = 2, b_group = 1, " if is_scaled else " {"
    body = f"""
      %written = ace.tilemovrow_write %empty, %given, %three : vector<16xi32>
      %t, %u = det.for %k < %steps carry(%x = %empty : !ace.tile, %y = %written : !ace.tile) {{
        OPERANDS
        %low = det.load %scales[%case, %k, %zero] : memref<?x?x128xi8>, vector<64xi8>
        %high = det.load %scales[%case, %k, %half] : memref<?x?x128xi8>, vector<64xi8>
        %bsr = ace.bsrmovf %high, %low
        %x1 = ace.{mnemonic} %x, %a, %b{rest}profile = "{profile}"}}
        %y1 = ace.{mnemonic} %y, %a, %b{rest}profile = "{profile}"}}
        det.yield %x1, %y1 : !ace.tile, !ace.tile
      }}
      {read_out("%t", 0)} {read_out("%u", 1)}"""
    return over_cases("i8" if is_scaled else "bf16", body)


def exponents(rng, lanes):
    """Each step gathers round a centre: at 1, on either side of a guard's limit, or far out."""
    centres = rng.choice([0, 0, 0, -33, -36, -40, -43, -45, -60, 34, 42, 62], (CASES, STEPS, 1))
    return 127 + centres + rng.integers(-1, 2, (CASES, STEPS, lanes))


def sparse(rng, values):
    return np.where(rng.random(values.shape) < rng.choice([0, 0.9], (CASES, 1, 1)), 0, values)


def operand(rng, is_scaled):
    if is_scaled:
        # Masking exponent bits narrows a step's range, so that E5M2 passes its guard too.
        masks = rng.choice(np.uint8([0xFF, 0xBF, 0x9F, 0x87]), (CASES, STEPS, 1))
        return sparse(rng, random_bits(rng, (CASES, STEPS, 64), np.uint8) & masks)
    signs_and_fractions = random_bits(rng, (CASES, STEPS, 32), np.uint16) & 0x807F
    bits = signs_and_fractions | (exponents(rng, 32) << 7).astype(np.uint16)
    specials = rng.choice(np.uint16([0x7F80, 0xFF80, 0x7F81, 0xFFC3, 5, 0x8000]), bits.shape)
    return sparse(rng, np.where(rng.random(bits.shape) < 0.005, specials, bits))


@pytest.mark.parametrize("profile", ["spec", "sde"])
@pytest.mark.parametrize("mnemonic", FLOAT_PRODUCTS)
def test_chains_give_the_oracles_bits(mnemonic, profile):
    rng, is_scaled = np.random.default_rng(0), INSTRUCTIONS[mnemonic].is_scaled
    scales = exponents(rng, 128).astype(np.uint8)
    scales = np.where(rng.random(scales.shape) < 0.003, rng.choice(np.uint8([0, 255]), 128), scales)
    start = rng.choice(np.uint32([1, 1 << 31, 0x7FA00001, 0xFF800000, 0x3F800000]), (CASES, 16))
    arguments = operand(rng, is_scaled), operand(rng, is_scaled), scales, start
    out = np.zeros((CASES, 2, 16, 16), np.int32)
    backend = "cpu" if profile == "spec" or mnemonic == "top2bf16ps" else "cpu-portable"
    assert agreed(chain(mnemonic, profile), *arguments, out, backends=[backend]).arrays[-1].any()


SHARING = {
    "an old value is read after the update": """
      %k = det.constant 0 : index
      OPERANDS
      %u = ace.top4bssd %empty, %a, %b
      %t = ace.top4buud %u, %a, %b""",
    "a loop starts from a tile that its body reads": """
      %u = ace.tilemovcol %empty, %given, %three : vector<16xi32>
      %t = det.for %k < %steps carry(%x = %u : !ace.tile) {
        OPERANDS
        %old = ace.tilemovrow_read %u, %three : vector<16xi32>
        %x1 = ace.top4bsud %x, %a, %b
        %i = det.index_cast %k : index to i32
        %x2 = ace.tilemovrow_write %x1, %old, %i : vector<16xi32>
        det.yield %x2 : !ace.tile
      }""",
    "two tiles start as one and swap": """
      %t, %u = det.for %k < %steps carry(%x = %empty : !ace.tile, %y = %empty : !ace.tile) {
        OPERANDS
        %x1 = ace.top4busd %x, %a, %b
        det.yield %y, %x1 : !ace.tile, !ace.tile
      }""",
    "a loop updates a tile from outside, and yields one twice": """
      %t, %u = det.for %k < %steps carry(%x = %empty : !ace.tile, %y = %empty : !ace.tile) {
        OPERANDS
        %fresh = ace.top4bssd %empty, %a, %b
        %row = ace.tilemovrow_read %fresh, %three : vector<16xi32>
        %x1 = ace.top4bssd %x, %a, %b
        %y1 = ace.tilemovcol %y, %row, %three : vector<16xi32>
        %kept = ace.tilemovrow_read %y1, %three : vector<16xi32>
        %x2 = ace.tilemovrow_write %x1, %kept, %three : vector<16xi32>
        det.yield %x2, %x2 : !ace.tile, !ace.tile
      }""",
    "branches update or pass on, with and without a later use": """
      %t, %u = det.for %k < %steps carry(%x = %empty : !ace.tile, %y = %empty : !ace.tile) {
        OPERANDS
        %byte = det.extract %a[0] : vector<64xi8>
        %odd = det.trunci %byte : i8 to i1
        %x1 = scf.if %odd -> (!ace.tile) {
          %more = ace.top4bssd %x, %a, %b
          scf.yield %more : !ace.tile
        } else {
          scf.yield %x : !ace.tile
        }
        %y1 = scf.if %odd -> (!ace.tile) {
          scf.yield %y : !ace.tile
        } else {
          %more = ace.top4buud %x1, %a, %b
          scf.yield %more : !ace.tile
        }
        det.yield %x1, %y1 : !ace.tile, !ace.tile
      }""",
}


@pytest.mark.parametrize("case", SHARING)
def test_a_tile_keeps_its_value_however_often_it_is_used(case):
    rng = np.random.default_rng(1)
    text = over_cases("i8", SHARING[case] + read_out("%t", 0) + read_out("%u", 1))
    lhs, rhs, scales = (random_bits(rng, (6, 5, lanes), np.int8) for lanes in (64, 64, 128))
    arguments = lhs, rhs, scales, random_bits(rng, (6, 16), np.int32)
    outcome = agreed(text, *arguments, np.zeros((6, 2, 16, 16), np.int32), backends=["cpu"])
    assert isinstance(outcome, Returned) and outcome.arrays[-1].any()
