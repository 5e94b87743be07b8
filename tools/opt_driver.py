"""xDSL's driver, with our parser, verifier, printer and errors."""

import argparse
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version

from xdsl.dialects.builtin import ModuleOp
from xdsl.frontend import get_all_frontends
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import parse_spec
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ShrinkException
from xdsl.xdsl_opt_main import xDSLOptMain

from ..dialects.diagnostics import REMARKS, Diagnostic, ProgramError
from ..dialects.locations import position_of
from ..dialects.source.parser import make_context, parse_unverified
from ..dialects.source.printer import print_module
from ..dialects.source.text import read_source, read_stream
from ..dialects.source.verifier import verify_module
from ..passes.safe_cleanup import CLEANUP_PASSES, keeping_bits_and_faults
from .opt_targets import TARGETS, ObjectTarget
from .output_file import write_output

_SEPARATOR = "// -----"


class OptDriver(xDSLOptMain):
    version_format = f"t81-opt {version('t81-dialects')}, on xDSL {{xdsl_version}}"

    def __init__(self, argv: Sequence[str] | None) -> None:
        try:
            super().__init__("Reads a program, runs passes on it, and prints it.", argv)
            target = parse_spec(self.args.target)
            self._load_target[target.name]().from_spec(target)
        except (ValueError, ArgSpecParseError, ProgramError) as error:
            self._usage.error(error.message if isinstance(error, ProgramError) else str(error))
        is_one_file = self.args.output_file not in (None, "-") and not self.args.split_input_file
        if target.name == ObjectTarget.name and not is_one_file:
            self._usage.error("expected -o FILE, and no --split-input-file, with -t object")

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.prog = "t81-opt"
        arg_parser.usage = "%(prog)s [FILE] [-p PIPELINE] [-t TARGET] [-o FILE] [options]"
        self._usage = arg_parser

    def register_all_dialects(self) -> None:
        self.ctx = make_context()

    def register_all_frontends(self) -> None:
        self.available_frontends["mlir"] = get_all_frontends()["mlir"]

    def register_all_passes(self) -> None:
        super().register_all_passes()
        for name in CLEANUP_PASSES:
            self.register_pass(name, partial(keeping_bits_and_faults, self.available_passes[name]))

    def register_all_targets(self) -> None:
        self._load_target = self.multiverse.all_targets | TARGETS
        self.available_targets.update(self._load_target)

    def run(self) -> None:
        remarks, to_stderr = logging.getLogger(REMARKS), logging.StreamHandler()
        remarks.setLevel(logging.INFO)
        remarks.addHandler(to_stderr)
        try:
            self._run()
        except ShrinkException:
            if not self.args.shrink:
                raise
            print("Success, can shrink")
        else:
            if self.args.shrink:
                raise Diagnostic("no pass asked for this program to be shrunk")
        finally:
            remarks.removeHandler(to_stderr)

    def _run(self) -> None:
        if self.args.output_file in (None, "-"):
            for number, chunk in enumerate(self._chunks()):
                sys.stdout.write(f"{_SEPARATOR}\n" if number else "")
                sys.stdout.write(self._process(*chunk) or "")
            return
        outputs = [self._process(*chunk) for chunk in self._chunks()]
        if None not in outputs:
            data = f"{_SEPARATOR}\n".join(filter(None, outputs)).encode(errors="surrogateescape")
            write_output(self.args.output_file, data)

    def get_input_name(self) -> str:
        return "<stdin>" if self.args.input_file in (None, "-") else self.args.input_file

    def _chunks(self) -> Iterator[tuple[str, int]]:
        """Each piece, and the number of its first line."""
        if self.args.input_file in (None, "-"):
            text = read_stream(sys.stdin.buffer, self.get_input_name())
        else:
            text = read_source(self.args.input_file)
        line = 1
        for chunk in text.split(_SEPARATOR) if self.args.split_input_file else [text]:
            yield chunk, line
            line += chunk.count("\n")

    def _process(self, text: str, line: int) -> str | None:
        """The output; or `None`, after printing an error of a kind that the flags expect."""
        error_is_expected = self.args.parsing_diagnostics
        try:
            implicit = not self.args.no_implicit_module
            name = self.get_input_name()
            module = parse_unverified(
                text, name, self.ctx, implicit_module=implicit, first_line=line
            )
            error_is_expected = self.args.verify_diagnostics
            self.apply_passes(module)
            return self.output_resulting_program(module)
        except ProgramError as error:
            if not error_is_expected:
                raise
            print(error)
            return None

    def apply_passes(self, prog: ModuleOp) -> None:
        self._verify(prog, "")
        for module_pass in self.pipeline.passes:
            self._apply(module_pass, prog)
            self._verify(prog, f"after the pass {module_pass.name}: ")
            if self.args.print_between_passes and module_pass is not self.pipeline.passes[-1]:
                print(f"IR after {module_pass.name}:")
                print(print_module(prog, locations=self.args.print_debuginfo))

    def _apply(self, module_pass: ModulePass, module: ModuleOp) -> None:
        start = time.perf_counter()
        try:
            module_pass.apply(self.ctx, module)
        except DiagnosticException as error:
            message = f"the pass {module_pass.name} failed: {error}"
            raise ProgramError(message, position_of(module)) from None
        if self.args.time_passes:
            print(f"Pass {module_pass.name} took {time.perf_counter() - start} seconds")

    def _verify(self, module: ModuleOp, when: str) -> None:
        if not self.args.disable_verify:
            try:
                verify_module(module)
            except ProgramError as error:
                raise ProgramError(when + error.message, error.position) from None
