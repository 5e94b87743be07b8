"""Asking for native ACE fails closed, and says what is missing."""

import ctypes
from pathlib import Path

import pytest
from ace_silicon import needs_compiler, write_compiler
from support import run_python

from t81.backends.host import portable_target
from t81.passes.machine import host_features
from t81.runtime import Fault, compile
from t81.runtime.ace_processor import (
    Leaf,
    host_cpuid,
    host_xcr0,
    missing_features,
    missing_from_host,
    request_state,
)
from t81.tools.run import main as run_command

EXAMPLE = Path(__file__).parents[2] / "examples" / "ace_int8.mlir"
XCR0 = 0b1_0110_0000_0000_1110_0111
LEAVES = {
    (0, 0): Leaf(eax=0x24),
    (1, 0): Leaf(ecx=0x0800_0000),
    (7, 0): Leaf(edx=0x0100_0000),
    (7, 1): Leaf(ecx=0x800, edx=0x8_0000),
    (0x1D, 0): Leaf(eax=2),
    (0x1D, 2): Leaf(eax=1),
    (0x24, 0): Leaf(ebx=2),
    (0x24, 1): Leaf(ecx=0b1000),
}


def missing(changes, xcr0=XCR0):
    leaves = LEAVES | changes
    return missing_features(lambda *key: leaves[key], lambda: xcr0)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({(7, 1): Leaf(ecx=0x800)}, ["AVX10"]),
        ({(0x24, 0): Leaf(ebx=0x7_0001)}, ["AVX10.2 or AVX10_V1_AUX"]),
        ({(0x24, 0): Leaf(ebx=1), (0x24, 1): Leaf(ecx=0b1100)}, []),
        ({(0x24, 0): Leaf(), (0x24, 1): Leaf(ecx=0b1100)}, ["AVX10.2 or AVX10_V1_AUX"]),
        ({(0x24, 1): Leaf(ecx=0b0100)}, ["AVX10_V2_AUX"]),
        ({(7, 0): Leaf()}, ["AMX-TILE"]),
        ({(7, 1): Leaf(edx=0x8_0000)}, ["ACE"]),
        ({(0x1D, 0): Leaf(eax=1)}, ["ACE version 1 with palette 2"]),
        ({(0x1D, 2): Leaf(eax=0x100)}, ["ACE version 1 with palette 2"]),
        ({(0, 0): Leaf(eax=0x23)}, ["AVX10.2 or AVX10_V1_AUX", "AVX10_V2_AUX"]),
    ],
)
def test_each_feature_is_named(changes, expected):
    assert missing(changes) == expected


@pytest.mark.parametrize(
    ("state", "bits"), [("vector", (1, 2, 5, 6, 7)), ("tile", (17, 18)), ("BSR", (20,))]
)
def test_each_state_bit_is_needed(state, bits):
    for bit in bits:
        assert missing({}, XCR0 ^ 1 << bit) == [f"{state} state in XCR0"]


def test_xcr0_is_not_read_without_osxsave():
    leaves = LEAVES | {(1, 0): Leaf()}
    assert "OSXSAVE" in missing_features(lambda *key: leaves[key], pytest.fail)


@pytest.mark.parametrize(
    ("grantable", "default", "withheld"),
    [({18, 20}, set(), []), ({18}, {20}, []), ({20}, set(), ["tile"]), ({18}, set(), ["BSR"])],
)
def test_linux_is_asked_for_the_state(grantable, default, withheld):
    permitted = set(default)

    def arch_prctl(code, argument):
        if code == 0x1023:
            permitted.update(grantable & {argument})
        elif code == 0x1022:
            ctypes.c_uint64.from_address(argument).value = sum(1 << bit for bit in permitted)

    assert request_state(arch_prctl) == [
        f"Linux's permission for {each} state" for each in withheld
    ]


@pytest.mark.skipif(not portable_target().is_x86, reason="CPUID is x86's")
def test_the_real_readers_agree_with_llvm():
    features = host_features()
    assert host_cpuid(1, 0).edx >> 26 & 1 == ("sse2" in features)
    if "avx2" in features:
        assert host_cpuid(7, 0).ebx >> 5 & 1
        assert host_xcr0() & 0b111 == 0b111
        assert host_cpuid(0xD, 2)[:2] == (256, 576)
    assert "amx-tile" in features or "AMX-TILE" in missing_from_host()


def refusal(monkeypatch, compiler, lacking):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr("t81.runtime.ace.missing_from_host", lambda: lacking)
    with pytest.raises(Fault) as caught:
        compile(EXAMPLE, backend="ace")
    assert caught.value.kind == "unavailable"
    return caught.value.message


@needs_compiler
def test_only_the_processor_is_missing(monkeypatch, tmp_path):
    message = refusal(monkeypatch, write_compiler(tmp_path, "-O0"), ["AMX-TILE", "ACE"])
    assert message == "expected a processor with ACE, found one without AMX-TILE, ACE"


@pytest.mark.parametrize(
    ("compiler", "reason"),
    [
        ("t81-no-such-compiler", "cannot be run"),
        ("'unbalanced", "cannot be run"),
        ("sh -c 'echo error: no -macev1 >&2; exit 1'", "fails (error: no -macev1)"),
        ("true", "gives no library"),
    ],
)
def test_only_the_compiler_is_missing(monkeypatch, compiler, reason):
    expected = f"expected a C compiler with ACE's intrinsics, found that '{compiler}' {reason}"
    assert refusal(monkeypatch, compiler, []).startswith(expected)


def test_the_command_names_both(monkeypatch, capsys):
    message = refusal(monkeypatch, "false", ["ACE"])
    assert "without ACE; expected a C compiler" in message
    assert run_command([str(EXAMPLE), "--backend", "ace"]) == 1
    assert capsys.readouterr() == ("", f"error: {message}\n")


def test_the_runtime_loads_none_of_this_until_asked():
    prefixes = "('t81.runtime.ace', 't81.backends.c')"
    script = f"import sys, t81.runtime; print([m for m in sys.modules if m.startswith({prefixes})])"
    assert run_python(script) == "[]"
