"""What `t81-opt -t` can print."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.syntax_printer import SyntaxPrinter
from xdsl.targets.mlir import MLIRTarget
from xdsl.utils.target import Target

from ..dialects.source.printer import SourcePrinter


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
        # LLVM is slow to load, and most runs print MLIR.
        from ..backends import cpu, host

        emit = cpu.emit_assembly if self.name == "asm" else cpu.emit_llvm
        output.write(emit(module, host.portable_target() if self.portable else host.host_target()))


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


def _loader(target: type[Target]) -> Callable[[], type[Target]]:
    return lambda: target


TARGETS = {
    target.name: _loader(target)
    for target in (SourceTarget, LLVMTarget, AssemblyTarget, PTXTarget, AceCTarget, UpstreamTarget)
}
