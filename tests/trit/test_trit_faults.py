"""Programs of `trit` ops on malformed bytes: every back end gives the same first fault."""

import numpy as np
import pytest
from support import kernel_for

from t81.runtime import Fault

BYTES = "tensor<?x?xui8>"
PAIR = {"a": BYTES, "b": BYTES, "n": "index"}
ONE = {"a": BYTES, "n": "index"}


def program(arguments, line, result):
    parameters = ", ".join(f"%{name}: {each}" for name, each in arguments.items())
    return f"""func.func @main({parameters}) -> {result} {{
      %c = {line} -> {result}
      return %c : {result}
    }}"""


def binary(mnemonic, result=BYTES):
    return program(PAIR, f"trit.{mnemonic} %a, %b length %n : {BYTES}, {BYTES}", result)


def unpacking(packing, result="tensor<?x?xi8>"):
    return program(ONE, f'trit.unpack %a length %n {{packing = "{packing}"}} : {BYTES}', result)


def fault_of(text, *arguments):
    """Its kind and message, or None."""
    seen = set()
    for backend in ("oracle", "cpu"):
        try:
            kernel_for(text, backend)(*arguments)
            seen.add(None)
        except Fault as fault:
            assert fault.position.line == 2
            seen.add(f"{fault.kind}: {fault.message}")
    (only,) = seen
    return only


def zeros(rows, width):
    return np.zeros((rows, width), np.uint8)


@pytest.mark.parametrize(("packing", "per_byte"), [("canonical", 4), ("base243", 5)])
def test_a_last_byte_is_valid_only_if_it_packs_some_trits(packing, per_byte):
    for used in range(1, per_byte + 1):
        faults = [
            fault_of(unpacking(packing), np.array([[0, byte]], np.uint8), per_byte + used)
            for byte in range(256)
        ]
        assert faults.count(None) == 3**used
        assert sum("at byte 1 " in (each or "") for each in faults) == 256 - 3**per_byte


@pytest.mark.parametrize(
    "text",
    [binary("xor"), binary("add"), binary("dot", "tensor<?xi64>")],
    ids=["xor", "add", "dot"],
)
def test_lengths_come_first_then_pairs_then_padding(text):
    a, b = zeros(3, 201), zeros(3, 201)
    assert fault_of(text, a, b, 801) is None
    # Each flaw is found before all the ones above it.
    for side, place, byte, message in [
        (a, (2, 200), 0x04, "after the end of row 2 of the left operand, found the byte 4"),
        (b, (0, 200), 0xC1, "after the end of row 0 of the right operand, found the byte 193"),
        (a, (0, 200), 0x10, "after the end of row 0 of the left operand, found the byte 16"),
        (a, (2, 200), 0x80, "no pair of bits 10 at byte 602 of the left operand, found 128"),
        (a, (1, 2), 0x02, "at byte 203 of the left operand, found 2"),
        (b, (1, 1), 0x08, "at byte 202 of the right operand, found 8"),
        (a, (1, 1), 0x20, "at byte 202 of the left operand, found 32"),
        (b, (0, 0), 0xFE, "at byte 0 of the right operand, found 254"),
    ]:
        side[place] = byte
        found = fault_of(text, a, b, 801)
        assert found.startswith("value: ") and found.endswith(message)
    assert fault_of(text, a, b, -1) == "shape: expected a length of 0 or more, found -1"
    for length in (800, 805, 2**63 - 1):
        assert fault_of(text, a, b, length).startswith("shape: expected rows of ")
    assert fault_of(text, a, b[:, 1:], 801).endswith("in the right operand, found 200")
    for backend in ("oracle", "cpu"):
        with pytest.raises(Fault, match="expected the right operand of"):
            kernel_for(text, backend)(a, b[1:], 801)


def test_threads_report_the_lowest_byte():
    a = zeros(1, 8 << 20)
    a[0, (4 << 20) - 1 :] = 2
    with pytest.raises(Fault, match=f"at byte {(4 << 20) - 1} of"):
        kernel_for(binary("xor"), "cpu")(a, a, 4 * a.size)


@pytest.mark.parametrize("packing", ["canonical", "base243"])
def test_the_first_element_that_is_no_trit_is_named(packing):
    line = f'trit.pack %x {{packing = "{packing}"}} : tensor<?x?xi8>'
    text, x = program({"x": "tensor<?x?xi8>"}, line, BYTES), np.zeros((3, 90), np.int8)
    for at, number in ((269, 2), (180, -2), (179, 127), (85, -128), (0, 3)):
        x.flat[at] = number
        assert fault_of(text, x).endswith(f"at element {at}, found {number}")


def test_a_static_result_must_fit_the_length():
    for backend in ("oracle", "cpu"):
        kernel = kernel_for(unpacking("canonical", "tensor<?x7xi8>"), backend)
        assert kernel(zeros(1, 2), 7).shape == (1, 7)
        with pytest.raises(Fault, match="expected rows of") as fault:
            kernel(zeros(1, 2) + 2, 6)
        assert fault.value.kind == "shape"


def test_weights_are_checked():
    arguments = {"x": "tensor<?x?xi8>", "w": BYTES}
    text = program(arguments, f"trit.matmul %x, %w : tensor<?x?xi8>, {BYTES}", "tensor<?x?xi32>")
    w = np.array([[0, 0x01], [0, 0x0D], [0, 0x04]], np.uint8)

    def fault_for(rows, depth):
        return fault_of(text, np.zeros((rows, depth), np.int8), w)

    assert fault_for(1, 6) is None
    assert fault_for(1, 5).endswith("row 1 of the operand, found the byte 13")
    assert fault_for(1, 9).startswith("shape: expected rows of 3 bytes for 9 trits")
    assert fault_for(0, 1 << 24).startswith("shape: expected at most 16777215 products")
    w[2, 0] = 0x20
    assert fault_for(0, 5).endswith("at byte 4 of the operand, found 32")


@pytest.mark.parametrize("lhs", ["i8", "u8"])
def test_the_contraction_reads_every_pair_as_a_number(lhs):
    """The pair 10 is −2 there, which makes the largest sums."""
    matrix, sums = "memref<?x?x?xi8>", "memref<?x?x?xi32>"
    text = f"""func.func @main(%a: {matrix}, %b: {matrix}, %start: {sums}) -> {sums} {{
      %c = det.contract wrap 4 ({lhs}, i2) %a, %b, %start : {matrix}, {matrix}, {sums} to {sums}
      return %c : {sums}
    }}"""
    rng = np.random.default_rng(0)
    for rows in (2, 6):
        a = rng.integers(-128, 128, (2, rows, 259), np.int8)
        b = rng.integers(-128, 128, (2, 35, 65), np.int8)
        start = rng.integers(-(2**31), 2**31, (2, rows, 35), np.int32)
        a[:, 0], a[:, 1], b[:, 0], b[:, 1] = -128, 127, 0xAA - 256, 0x55
        pairs = (((b[..., None] >> np.arange(0, 8, 2)) & 3) ^ 2) - 2
        numbers = a.view(np.uint8) if lhs == "u8" else a
        expected = (start + numbers @ pairs.reshape(2, 35, -1)[..., :259].mT).astype(np.int32)
        for backend in ("oracle", "cpu"):
            assert np.array_equal(kernel_for(text, backend)(a, b, start), expected)
            with pytest.raises(Fault, match="expected a right side"):
                kernel_for(text, backend)(a, b[..., 1:].copy(), start)
