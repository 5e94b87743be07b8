"""Pretends to be an ACE machine: the system's C compiler, with each intrinsic run by the oracle."""

import ctypes
import math
import platform
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from t81.dialects.ace_isa import INSTRUCTIONS, TILE_REGISTERS, register_layout
from t81.interpreter.ace import execute

COMPILER = shutil.which("cc")
STRICT = ["-Wall", "-Werror", "-Wno-psabi", f"-I{Path(__file__).parent / 'forwarding'}"]
needs_compiler = pytest.mark.skipif(
    COMPILER is None or platform.machine() != "x86_64", reason="no C compiler for x86-64"
)


class Processor:
    """Holds the palette and the registers. ctypes drops exceptions, so it keeps its complaints."""

    def __init__(self):
        self.registers, self.complaints, self.executed = None, [], Counter()
        pointer, integer = ctypes.c_void_p, ctypes.c_int
        parameters = ctypes.c_char_p, integer, integer, pointer, ctypes.POINTER(pointer)
        self.callback = ctypes.CFUNCTYPE(None, *parameters)(self._receive)

    def _receive(self, mnemonic, *arguments):
        try:
            self._run(mnemonic.decode(), *arguments)
        except Exception as error:
            self.complaints.append(f"{mnemonic.decode()}: {error!r}")

    def _run(self, mnemonic, tile, immediate, result, sources):
        self.executed[mnemonic] += 1
        if mnemonic == "ldtilecfg":
            assert self.registers is None, "configured twice"
            assert ctypes.string_at(sources[0], 64) == bytes([2] + [0] * 63)
            # The hardware clears them, but the compiler has no business relying on that.
            junk = np.random.default_rng(0).integers(0, 256, (TILE_REGISTERS, 1024), np.uint8)
            self.registers = {**dict(enumerate(junk)), "bsr": junk[0, :128]}
        elif mnemonic == "tilerelease":
            assert self.registers is not None, "released twice"
            self.registers = None
        else:
            self._execute(INSTRUCTIONS[mnemonic], tile, immediate, result, iter(sources[:3]))

    def _execute(self, instruction, tile, immediate, result, sources):
        def register(kind):
            assert self.registers is not None, "not configured"
            assert kind == "bsr" or tile in range(TILE_REGISTERS)
            return tile if kind == "tile" else kind

        def read(kind):
            if kind in ("tile", "bsr"):
                key = register(kind)
                return self.registers[key]
            if kind == "index":
                assert immediate in range(16)
                return immediate
            shape, width = register_layout(kind)
            return np.frombuffer(
                ctypes.string_at(next(sources), math.prod(shape) * width), np.uint8
            )

        options = {"imm8": immediate} if "imm8" in instruction.options else {}
        if "a_group" in instruction.options:
            assert immediate & ~0b11011 == 0
            options = {"a_group": immediate & 3, "b_group": immediate >> 3}
        operands = [read(kind) for kind in instruction.operands.values()]
        bits = execute(instruction.mnemonic, operands, options)
        if instruction.result in ("tile", "bsr"):
            key = register(instruction.result)
            self.registers[key] = bits
        else:
            ctypes.memmove(result, bits.tobytes(), bits.nbytes)

    def check(self):
        complaints, was_released = self.complaints, self.registers is None
        self.registers, self.complaints = None, []
        assert complaints[:3] == []
        assert was_released


PROCESSOR = Processor()


def write_compiler(directory, optimization):
    """A script for `$CC` that takes `-macev1` to mean the forwarding header."""
    address = ctypes.cast(PROCESSOR.callback, ctypes.c_void_p).value
    flags = shlex.join([*STRICT, "-Wno-unused-function", f"-DFORWARD={address:#x}", optimization])
    script = directory / f"ace-cc{optimization}"
    script.write_text(f"""#!/bin/sh
        for each; do shift; [ "$each" = -macev1 ] || set -- "$@" "$each"; done
        exec {shlex.quote(COMPILER)} "$@" {flags}
        """)
    script.chmod(0o700)
    return str(script)
