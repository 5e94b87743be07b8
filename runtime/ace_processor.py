"""Whether this processor and this system can run ACE v1. It needs no C compiler."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..backends.frame import ENTRY_SYMBOL
from ..backends.host import portable_target
from ..backends.llvm.untyped import binding
from .linker import Library


class Leaf(NamedTuple):
    eax: int = 0
    ebx: int = 0
    ecx: int = 0
    edx: int = 0


_TILE_DATA, _BSR_DATA = 18, 20
_STATE_BITS = {"vector": (1, 2, 5, 6, 7), "tile": (17, _TILE_DATA), "BSR": (_BSR_DATA,)}
_SYS_ARCH_PRCTL, _GET_PERMITTED_STATE, _REQUEST_STATE = 158, 0x1022, 0x1023


def missing_features(cpuid: Callable[[int, int], Leaf], read_xcr0: Callable[[], int]) -> list[str]:
    """What full ACE v1 needs and these readers do not show. `cpuid` takes a leaf and a subleaf."""
    highest = cpuid(0, 0).eax

    def leaf(number: int, subleaf: int) -> Leaf:
        # Past the highest leaf, a processor may repeat that one.
        return cpuid(number, subleaf) if number <= highest else Leaf()

    avx10_version, auxiliary = leaf(0x24, 0).ebx & 0xFF, leaf(0x24, 1).ecx
    has_xsave = leaf(1, 0).ecx >> 27 & 1
    # Without OSXSAVE, XGETBV is an invalid instruction.
    xcr0 = read_xcr0() if has_xsave else 0
    features = {
        "AVX10": leaf(7, 1).edx >> 19 & 1,
        "AVX10.2 or AVX10_V1_AUX": avx10_version >= 2 or (avx10_version and auxiliary >> 2 & 1),
        "AVX10_V2_AUX": auxiliary >> 3 & 1,
        "AMX-TILE": leaf(7, 0).edx >> 24 & 1,
        "ACE": leaf(7, 1).ecx >> 11 & 1,
        "ACE version 1 with palette 2": leaf(0x1D, 0).eax >= 2 and leaf(0x1D, 2).eax & 0xFF,
        "OSXSAVE": has_xsave,
    }
    for name, bits in _STATE_BITS.items():
        features[f"{name} state in XCR0"] = all(xcr0 >> bit & 1 for bit in bits)
    return [name for name, is_present in features.items() if not is_present]


@cache
def _instruction(mnemonic: str) -> Library:
    """A function that runs one instruction on a record of EAX, EBX, ECX and EDX."""
    record = "{i32, i32, i32, i32}"
    module = binding.parse_assembly(f"""
        define i1 @{ENTRY_SYMBOL}(ptr %record) {{
          %before = load {record}, ptr %record
          %eax = extractvalue {record} %before, 0
          %ecx = extractvalue {record} %before, 2
          %after = call {record} asm sideeffect "{mnemonic}",
              "={{ax}},={{bx}},={{cx}},={{dx}},0,2"(i32 %eax, i32 %ecx)
          store {record} %after, ptr %record
          ret i1 0
        }}""")
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    target = binding.Target.from_triple(portable_target().triple)
    return Library(target.create_target_machine(reloc="pic", codemodel="small").emit_object(module))


def _execute(mnemonic: str, eax: int, ecx: int) -> Leaf:
    record = (ctypes.c_uint32 * 4)(eax, 0, ecx, 0)
    _instruction(mnemonic).entry(ctypes.addressof(record))
    return Leaf(*record)


def host_cpuid(leaf: int, subleaf: int) -> Leaf:
    return _execute("cpuid", leaf, subleaf)


def host_xcr0() -> int:
    registers = _execute("xgetbv", 0, 0)
    return registers.edx << 32 | registers.eax


def _arch_prctl(code: int, argument: int) -> None:
    ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_SYS_ARCH_PRCTL, code, argument)))


def request_state(arch_prctl: Callable[[int, int], None] = _arch_prctl) -> list[str]:
    """Asks Linux for the large state components, and names those that it withholds.

    A request for a component that needs none fails, so only what is permitted afterwards counts.
    """
    components, permitted = {"tile": _TILE_DATA, "BSR": _BSR_DATA}, ctypes.c_uint64()
    for bit in components.values():
        arch_prctl(_REQUEST_STATE, bit)
    arch_prctl(_GET_PERMITTED_STATE, ctypes.addressof(permitted))
    withheld = (name for name, bit in components.items() if not permitted.value >> bit & 1)
    return [f"Linux's permission for {name} state" for name in withheld]


@cache
def missing_from_host() -> list[str]:
    """Nothing, once this process may run ACE instructions."""
    if not portable_target().is_x86:
        return ["x86-64"]
    missing = missing_features(host_cpuid, host_xcr0)
    return missing or (request_state() if sys.platform == "linux" else [])
