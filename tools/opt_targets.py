"""What `t81-opt -t` can write. Each back end is imported on use, since LLVM is slow to load."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.syntax_printer import SyntaxPrinter
from xdsl.targets.mlir import MLIRTarget
from xdsl.utils.target import Target

from ..dialects.source.printer import SourcePrinter

if TYPE_CHECKING:
    from ..backends import host


def _processor(*, portable: bool) -> host.Target:
    from ..backends import host

    return host.portable_target() if portable else host.host_target()


class _HighlightingPrinter(SourcePrinter, SyntaxPrinter):
    pass


@dataclass(frozen=True)
class SourceTarget(MLIRTarget):
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        printer = (_HighlightingPrinter if self.syntax_highlight else SourcePrinter)(
            output,
            print_generic_format=self.print_generic_format,
            print_properties_as_attributes=self.print_properties_as_attributes,
            print_debuginfo=self.print_debuginfo,
        )
        printer.print_op(module)
        printer.print_metadata(ctx.loaded_dialects)
        output.write("\n")


@dataclass(frozen=True)
class LLVMTarget(Target):
    """Lowers a module from any level, for this machine or with its optional features off."""

    name = "llvm"

    portable: bool = False

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from ..backends import cpu

        emit = cpu.emit_assembly if self.name == "asm" else cpu.emit_llvm
        output.write(emit(module, _processor(portable=self.portable)))


@dataclass(frozen=True)
class AssemblyTarget(LLVMTarget):
    name = "asm"


@dataclass(frozen=True)
class PTXTarget(Target):
    """Lowers a function from any level to the kernels of the `cuda` back end. It needs no GPU."""

    name = "ptx"

    entry: str | None = None

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from ..backends.cuda import emit_ptx

        output.write(emit_ptx(module, self.entry))


@dataclass(frozen=True)
class AceCTarget(Target):
    """Lowers a function from any level to C with ACE's intrinsics."""

    name = "ace-c"

    entry: str | None = None

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from ..backends.c.module import emit_c

        output.write(emit_c(module, self.entry).text)


@dataclass(frozen=True)
class UpstreamTarget(Target):
    """Lowers a function from any level to the dialects that `mlir-opt` has."""

    name = "mlir-upstream"

    entry: str | None = None

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from ..backends.mlir.module import emit_mlir

        output.write(emit_mlir(module, self.entry))


@dataclass(frozen=True)
class HeaderTarget(Target):
    """Declares, for C and C++, the function that `object` defines."""

    name = "header"

    entry: str | None = None
    alias: str | None = None

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from ..backends.aot.files import emit_header

        output.write(emit_header(module, self.entry, self.alias))


@dataclass(frozen=True)
class ObjectTarget(Target):
    """Compiles a function from any level to an object file."""

    name = "object"

    entry: str | None = None
    alias: str | None = None
    portable: bool = False

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        """xDSL's targets write text, so the bytes go as the text that encodes back to them."""
        from ..backends.aot.files import emit_object

        code = emit_object(module, _processor(portable=self.portable), self.entry, self.alias)
        output.write(code.decode(errors="surrogateescape"))


def _loader(target: type[Target]) -> Callable[[], type[Target]]:
    return lambda: target


TARGETS = {
    target.name: _loader(target)
    for target in (
        SourceTarget,
        LLVMTarget,
        AssemblyTarget,
        PTXTarget,
        AceCTarget,
        UpstreamTarget,
        HeaderTarget,
        ObjectTarget,
    )
}
