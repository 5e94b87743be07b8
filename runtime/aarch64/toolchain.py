"""Links NEON code with Debian's cross tools, and runs it in processes of qemu-user."""

import os
import pickle
import shutil
import subprocess
import tempfile
import weakref
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...backends.frame import Image
from ...backends.host import AARCH64_LINUX, Target
from ...dialects.diagnostics import Fault
from ...passes.machine import Machine
from .calls import call_in_guest
from .guest import Guest

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_EMULATOR, _LINKER = "qemu-aarch64", "aarch64-linux-gnu-ld"
_SYSTEM_ROOT = Path("/usr/aarch64-linux-gnu")
_LIBRARIES = [_SYSTEM_ROOT / "lib" / name for name in ("libc.so.6", "libm.so.6")]


class EmulatedLibrary:
    """Each call in progress has a process to itself, and leaves it for later calls."""

    def __init__(self, emulator: str, processor: str, code: bytes) -> None:
        executable, self._layout = pickle.loads(code)
        # It has no name, so nothing is left behind however the process ends.
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.write(executable)
        file.flush()
        self._executable = file.fileno()
        os.fchmod(self._executable, 0o700)
        self._emulator = [emulator, "-cpu", processor, "-L", str(_SYSTEM_ROOT)]
        self._idle: dict[int, list[Guest]] = {}
        """By process, so that a fork does not talk to its parent's."""

    def entry(self, address: int, /) -> bool:
        idle = self._idle.setdefault(os.getpid(), [])
        try:
            guest = idle.pop()
        except IndexError:
            guest = Guest(self._emulator, self._executable)
        faulted = call_in_guest(guest, self._layout, address)
        idle.append(guest)
        return faulted


class EmulatedToolchain(NamedTuple):
    emulator: str
    linker: str
    version: str
    """The emulator's."""
    target: Target = AARCH64_LINUX
    processor: str = "cortex-a72"
    """Armv8.0, so that an instruction beyond the baseline is a crash."""

    @property
    def machine(self) -> Machine:
        return self.target.machine

    def build(self, module: ModuleOp, entry: str) -> Image:
        from ...backends.cpu import build_image
        from .program import frame_layout, server_object

        image = build_image(module, self.target, entry)
        executable = self._link(image.code, server_object())
        return image._replace(code=pickle.dumps((executable, frame_layout(module, entry))))

    def load(self, code: bytes) -> EmulatedLibrary:
        return EmulatedLibrary(self.emulator, self.processor, code)

    def _link(self, *objects: bytes) -> bytes:
        with tempfile.TemporaryDirectory(prefix="t81-") as directory:
            paths = [Path(directory, f"{number}.o") for number in range(len(objects))]
            for path, code in zip(paths, objects, strict=True):
                path.write_bytes(code)
            executable = Path(directory, "kernel")
            command = [self.linker, "-rpath-link", _SYSTEM_ROOT / "lib", "-o", executable]
            done = subprocess.run([*command, *paths, *_LIBRARIES], capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"the kernel does not link: {done.stderr.strip()}")
            return executable.read_bytes()


@cache
def find_toolchain() -> EmulatedToolchain:
    """Fails closed, naming all of Debian's packages that are missing."""
    emulator, linker = shutil.which(_EMULATOR), shutil.which(_LINKER)
    found = {
        "qemu-user": emulator,
        "binutils-aarch64-linux-gnu": linker,
        "libc6-arm64-cross": all(library.exists() for library in _LIBRARIES),
    }
    if not (emulator and linker and all(found.values())):
        missing = ", ".join(package for package, is_there in found.items() if not is_there)
        raise Fault("unavailable", f"expected the tools to emulate AArch64, found no {missing}")
    about = subprocess.run([emulator, "--version"], capture_output=True, text=True).stdout
    return EmulatedToolchain(emulator, linker, about.partition("\n")[0].partition(" (")[0])
