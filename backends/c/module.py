"""A whole C file: the entry point, and the functions that it reaches."""

from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.passes import PassPipeline

from ...dialects import ace
from ...dialects.entry import find_entry, keep_only_reachable
from ...dialects.locations import position_of
from ...passes.indexing import Indexing
from ...passes.pipelines import ace_passes
from ..checks import Check, may_multiply_calls
from ..frame import Site
from ..lifetimes import Stack
from ..nans import exposed_values
from ..rules import find_rule
from . import control, intrinsics, lanes, memory, prelude
from .entry import Entry
from .function import FunctionEmitter, Rule
from .text import Lines, Names, comment, string_literal
from .types import Types, declare

_RULES = control.RULES | intrinsics.RULES | lanes.RULES | memory.RULES

_TILE_STATE = """\
// It configures the tiles and releases them. On Linux, first ask for their state with arch_prctl.\
"""


class CFile(NamedTuple):
    text: str
    sites: list[Site]


def emit_c(module: ModuleOp, entry: str | None = None, *, launcher: bool = False) -> CFile:
    """Lowers a module from any level. `launcher` adds the entry point that takes a frame."""
    module = module.clone()
    function = find_entry(module, entry)
    keep_only_reachable(module, function)
    PassPipeline(ace_passes()).apply(Context(), module)
    return ModuleEmitter(module).emit(function, launcher=launcher)


class ModuleEmitter:
    def __init__(self, source: ModuleOp) -> None:
        self.types, self.names, self.stack = Types(), Names(), Stack()
        self.indexing, self.exposed = Indexing(), exposed_values(source)
        self.functions = {op.sym_name.data: op for op in source.ops if isinstance(op, FuncOp)}
        self.symbols = {op: self.names.numbered(name) for name, op in self.functions.items()}
        self._called = {op.callee.string_value() for op in source.walk() if isinstance(op, CallOp)}
        self._sites: dict[Site, int] = {}
        self._uses_tiles = any({ace.TILE, ace.BSR} & set(op.result_types) for op in source.walk())

    @staticmethod
    def rule_for(op: Operation) -> Rule:
        return find_rule(_RULES, op)

    def site_number(self, check: Check, op: Operation) -> int:
        return self._sites.setdefault(Site(*check, position_of(op)), len(self._sites))

    def emit(self, function: FuncOp, *, launcher: bool) -> CFile:
        symbol = self.names.prefixed("ace_", function.sym_name.data)
        entry, prototypes = Entry(FunctionEmitter(self), function, symbol), Lines()
        bodies = [line for op in self.symbols for line in self._function(op, prototypes)]
        entry.emit(uses_tiles=self._uses_tiles)
        if launcher:
            entry.emit_launcher()

        lines = Lines()
        lines.add(comment(f"@{function.sym_name.data} for x86 ACE, written by t81-opt."), "")
        lines.add(prelude.PRAGMAS, prelude.STATUS)
        entry.add_usage(lines)
        lines.add(*([_TILE_STATE] if self._uses_tiles else []))
        entry.add_to(lines, ";")
        lines.add("", prelude.SUPPORT, *self.types.typedefs(), "")
        self._add_sites(lines)
        lines.add("", *prototypes, *bodies, *entry.f.lines, "")
        return CFile("\n".join(lines), list(self._sites))

    def _function(self, op: FuncOp, prototypes: Lines) -> Lines:
        f, parameters = FunctionEmitter(self), ["t81_status *status"]
        for argument in op.args:
            named = f.field_names(argument.type, argument.name_hint)
            f.bind([argument], [name for _, name in named])
            passed = (each for each in named if each[0].declared is None)
            parameters += [declare(self.types.of_field(field), name) for field, name in passed]
        results = [
            (field, f"*{name}")
            for result_type in op.function_type.outputs
            for field, name in f.field_names(result_type, "result")
        ]
        passed = (each for each in results if each[0].declared is None)
        parameters += [declare(self.types.of_field(field), name) for field, name in passed]

        # Inlined into the entry point, arithmetic could move across the change of MXCSR.
        opening = f"__attribute__((noinline)) static int {self.symbols[op]}("
        if op.sym_name.data in self._called:
            prototypes.add_list(opening, parameters, ");")
            prototypes.add("")
        f.lines.add_list(opening, parameters, ") {")
        with f.lines.indented():
            returned = op.body.block.last_op
            assert returned is not None
            if may_multiply_calls(op):
                f.poll(op)
            f.assign(returned.operands, [name for _, name in results], f.emit_block(op.body.block))
            f.lines.add("return T81_OK;")
        f.lines.add("}", "")
        return f.lines

    def _add_sites(self, lines: Lines) -> None:
        lines.add("static const t81_site t81_sites[] = {")
        with lines.indented():
            for (kind, message, position), number in self._sites.items():
                file, line, column = position or ("", 0, 0)
                texts = map(string_literal, (message, file))
                fields = [prelude.fault_code(kind), *texts, str(line), str(column)]
                lines.add_list(f"[{number}] = {{", fields, "},")
            lines.add("{0},")
        lines.add("};")
