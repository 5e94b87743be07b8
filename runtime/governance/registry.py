"""The back ends: ours, other packages', and those registered for a while."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, SupportsIndex

from ...dialects.diagnostics import Fault

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from ..engine import Engine
    from ..source import Source

ENTRY_POINT_GROUP = "t81.backends"
FAMILIES = ("mx", "ace", "pto", "trit", "det")
"""The dialects. Ops of `scf` and `arith` count as `det`, or as `pto` in a PTO kernel."""


class Status(IntEnum):
    """In ascending order of trust."""

    OUT_OF_SCOPE = 0
    EXPERIMENTAL = 1
    GOVERNED = 2
    DCP = 3

    def __str__(self) -> str:
        return ("out of scope", "experimental", "governed non-DCP", "DCP")[self]


class Platform(NamedTuple):
    vendor: str
    architecture: str
    device: str
    version: str
    """Of the driver or the code generator."""


def host_platform() -> Platform:
    import platform
    import re

    from ...backends.llvm.untyped import binding

    processors = Path("/proc/cpuinfo")
    description = processors.read_text() if processors.exists() else ""
    vendor = re.search(r"^(?:vendor_id|CPU implementer)\s*: (.+)", description, re.MULTILINE)
    return Platform(
        vendor[1] if vendor else "unknown",
        platform.machine().replace("arm64", "aarch64"),
        binding.get_host_cpu_name(),
        "LLVM " + ".".join(map(str, binding.llvm_version_info)),
    )


@dataclass(frozen=True)
class Backend:
    """No field raises its status: only records of evidence do."""

    name: str
    load: Callable[[Source], Engine]
    is_accelerator: bool = False
    """It is then given only eligible programs, and copies of the buffers that they write."""
    families: tuple[str, ...] = FAMILIES
    platform: Callable[[], Platform] = host_platform
    """Like `load`, it raises a `Fault` where the back end cannot run."""
    version: str = ""
    """Evidence for another is void. For an entry point it defaults to the package's."""
    boundary: Path | None = None
    """The public document that says what it promises."""
    is_experimental: bool = False
    emulates: str | None = None
    """The back end whose code it runs on an emulator, and for which its records count."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """An installed one travels by name, since a copy would have no claim to its records."""
        is_plug_in = self.name in _entry_points() and find_backend(self.name) is self
        if self in _BUILT_IN or is_plug_in:
            return find_backend, (self.name,)
        return super().__reduce_ex__(protocol)


def _oracle(source: Source) -> Engine:
    from ..oracle import OracleEngine

    return OracleEngine(source)


def _cpu(source: Source, *, portable: bool = False) -> Engine:
    from ...backends.host import host_target, portable_target
    from ..native import LLVMToolchain, NativeEngine

    return NativeEngine(source, LLVMToolchain(portable_target() if portable else host_target()))


def _aarch64(source: Source) -> Engine:
    from ..aarch64.toolchain import find_toolchain
    from ..native import NativeEngine

    return NativeEngine(source, find_toolchain())


def _aarch64_platform() -> Platform:
    """An emulator is no second vendor."""
    from ..aarch64.toolchain import find_toolchain

    return host_platform()._replace(architecture="aarch64", device=find_toolchain().version)


def _ace(source: Source) -> Engine:
    from ..ace import find_toolchain
    from ..native import NativeEngine

    return NativeEngine(source, find_toolchain())


def _ace_platform() -> Platform:
    from ..ace import find_toolchain

    return host_platform()._replace(version=find_toolchain().version.partition("\n")[0])


def _cuda(source: Source) -> Engine:
    from ..cuda.engine import CudaEngine

    return CudaEngine(source)


def _cuda_platform() -> Platform:
    from ..cuda.driver import the_device

    return the_device().platform


_OURS = Path(__file__).parents[2] / "docs" / "governance.md"
_BUILT_IN = (
    Backend("oracle", _oracle, boundary=_OURS),
    Backend("cpu", _cpu, boundary=_OURS),
    Backend("cpu-portable", lambda source: _cpu(source, portable=True), boundary=_OURS),
    Backend("cpu-aarch64", _aarch64, platform=_aarch64_platform, emulates="cpu"),
    Backend("ace", _ace, platform=_ace_platform, boundary=_OURS, is_experimental=True),
    Backend(
        "cuda",
        _cuda,
        is_accelerator=True,
        families=("mx", "ace", "trit", "det"),
        platform=_cuda_platform,
        boundary=_OURS.with_name("cuda.md"),
    ),
)
_known = {backend.name: backend for backend in _BUILT_IN}


@cache
def _entry_points() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}


@cache
def _plug_in(point: EntryPoint) -> Backend:
    """One that is broken is listed all the same, and says so when it is used."""
    try:
        backend = point.load()
        if isinstance(backend, Backend) and backend.name == point.name:
            package_version = point.dist.version if point.dist else ""
            return replace(backend, version=backend.version or package_version)
        found = f"{backend!r:.100}"
    except Exception as error:
        found = repr(error)

    def refuse(*_: object) -> NoReturn:
        expected = f"{point.value} to be a Backend named {point.name!r}"
        raise Fault("unavailable", f"expected {expected}, found {found}")

    return Backend(point.name, refuse, platform=refuse, is_experimental=True)


def backends() -> dict[str, Backend]:
    """All of them by name, whether or not they can run here. No package can replace ours."""
    return {name: find_backend(name) for name in (*_known, *sorted(_entry_points()))}


def find_backend(name: str | Backend) -> Backend:
    if isinstance(name, Backend):
        return name
    if name in _known:
        return _known[name]
    if name in _entry_points():
        return _plug_in(_entry_points()[name])
    names = ", ".join(_known | _entry_points())
    raise Fault("unavailable", f"expected a back end among {names}, found {name!r}")


@contextmanager
def registered(backend: Backend) -> Generator[Backend]:
    """Makes its name known within a `with` block."""
    if backend.name in _known or backend.name in _entry_points():
        raise ValueError(f"expected a new name for a back end, found {backend.name!r}")
    _known[backend.name] = backend
    try:
        yield backend
    finally:
        del _known[backend.name]


def status(backend: str | Backend, family: str) -> Status:
    """As the shipped records and the user's own now stand."""
    from .evidence import judge, read_records

    backend = find_backend(backend)
    # Records go by name, which any object could borrow.
    is_known = backend.name in _known or backend.name in _entry_points()
    owns_name = is_known and find_backend(backend.name) is backend
    return judge(backend, family, read_records() if owns_name else ()).status
