"""The `ace` back end: C with ACE's intrinsics, built by the system's compiler into a library."""

import ctypes
import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..backends.frame import ENTRY_SYMBOL, Image
from ..dialects.diagnostics import Fault
from ..passes.machine import ACE_MACHINE, Machine, host_features
from .ace_processor import missing_from_host
from .interrupts import Interruptible
from .linker import ENTRY_TYPE

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

# `-march=native` turns on the converts, in whichever of AVX10's forms this processor has them.
_FLAGS = (
    *("-std=c11", "-O2", "-march=native", "-macev1", "-ffp-contract=off", "-fno-math-errno"),
    *("-Werror=implicit-function-declaration", "-fPIC", "-shared"),
)
_PROBE = """\
#include <immintrin.h>
void probe(const void *palette, __m512i *bytes, __m512h *halves, __m256i *codes) {
  _tile_ace_loadconfig(palette);
  _tile_op4mxhf8_ps(0, _mm512_unpack_epi8(*bytes, 16), *bytes, 0);
  *bytes = _mm512_permutexvar_epi8(_tile_extractrow(0, 0), *bytes);
  *codes = _mm512_cvtph_hf8(*halves);
  _tile_ace_release();
}
"""


class _CompilerError(Exception):
    pass


class SharedLibrary:
    """It stays loaded until the process ends. A call releases the GIL."""

    def __init__(self, code: bytes) -> None:
        try:
            with tempfile.NamedTemporaryFile(prefix="t81-", suffix=".so") as file:
                file.write(code)
                file.flush()
                self.entry = ENTRY_TYPE((ENTRY_SYMBOL, ctypes.CDLL(file.name)))
        except OSError as error:
            raise Fault("unavailable", f"expected to load the kernel, found {error}") from None


@dataclass(frozen=True)
class AceToolchain:
    compiler: str
    version: str
    features: tuple[str, ...]
    """The processor's. Like `version`, they only tell entries of the cache apart."""

    @property
    def machine(self) -> Machine:
        return ACE_MACHINE

    def build(self, module: ModuleOp, entry: str) -> Image:
        from ..backends.c.module import emit_c

        text, sites = emit_c(module, entry, launcher=True)
        try:
            return Image(_compile(self.compiler, text), sites, keeps=[])
        except _CompilerError as error:
            raise Fault("unavailable", f"expected the C to compile, found {error}") from None

    def load(self, code: bytes) -> Interruptible:
        return Interruptible(SharedLibrary(code))


def _run(compiler: str, *arguments: str) -> str:
    try:
        command = [*shlex.split(compiler), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except (OSError, ValueError) as error:
        raise _CompilerError(f"that '{compiler}' cannot be run ({error})") from None
    if done.returncode:
        errors = (line for line in done.stderr.splitlines() if "error" in line)
        reason = next(errors, f"exit status {done.returncode}")
        raise _CompilerError(f"that '{compiler}' fails ({reason})")
    return done.stdout


def _compile(compiler: str, text: str) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="t81-") as directory:
            source, library = Path(directory, "kernel.c"), Path(directory, "kernel.so")
            source.write_text(text)
            _run(compiler, *_FLAGS, str(source), "-o", str(library), "-lm")
            return library.read_bytes()
    except OSError as error:
        raise _CompilerError(f"that '{compiler}' gives no library ({error})") from None


@cache
def _probe(compiler: str) -> AceToolchain:
    _compile(compiler, _PROBE)
    return AceToolchain(compiler, _run(compiler, "--version"), tuple(sorted(host_features())))


def find_toolchain() -> AceToolchain:
    """Fails closed, naming all that the processor and the compiler lack."""
    problems: list[str] = []
    toolchain = None
    if missing := missing_from_host():
        problems.append(f"expected a processor with ACE, found one without {', '.join(missing)}")
    try:
        toolchain = _probe(os.environ.get("CC", "").strip() or "cc")
    except _CompilerError as error:
        problems.append(f"expected a C compiler with ACE's intrinsics, found {error}")
    if problems or toolchain is None:
        raise Fault("unavailable", "; ".join(problems))
    return toolchain
