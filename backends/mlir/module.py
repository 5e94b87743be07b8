"""A whole module in upstream dialects: the entry point, and the functions that it reaches."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ...passes.indexing import Indexing
from ...passes.machine import Machine
from ..c.text import Lines, Names
from ..lifetimes import Stack
from ..lowering import lower_for_export
from ..nans import exposed_values
from ..rules import find_rule
from . import control, lanes, memory
from .entry import emit_entry
from .function import Flat, FunctionEmitter, Rule, listed, types_of
from .support import CALLEES, ROUTINES
from .types import string_literal

_RULES = control.RULES | lanes.RULES | memory.RULES


def emit_mlir(module: ModuleOp, entry: str | None = None) -> str:
    """Lowers a copy of a module from any level, for the vectors that every processor has."""
    module = module.clone()
    function = lower_for_export(module, Machine(), entry)
    return ModuleEmitter(module).emit(function)


class ModuleEmitter:
    def __init__(self, source: ModuleOp) -> None:
        self.indexing, self.exposed, self.stack = Indexing(), exposed_values(source), Stack()
        self._functions = {op.sym_name.data: op for op in source.ops if isinstance(op, FuncOp)}
        # The user's names could shadow those of the C library.
        names = Names()
        self.symbols = {name: f"@t81.{names.numbered(name)}" for name in self._functions}
        self._constants: dict[str, str] = {}
        self._routines: set[str] = set()

    @staticmethod
    def rule_for(op: Operation) -> Rule:
        return find_rule(_RULES, op)

    def support(self, routine: str) -> str:
        self._routines.update([routine, *CALLEES.get(routine, ())])
        return f"@t81.{routine}"

    def constant(self, buffer_type: str, content: str) -> str:
        symbol = f"@t81.table.{len(self._constants)}"
        return self._constants.setdefault(f"{buffer_type} = {content} {{alignment = 8}}", symbol)

    def emit(self, entry: FuncOp) -> str:
        lines = Lines()
        with lines.braces("module"):
            f = FunctionEmitter(self)
            _add_function(
                lines, f, f"@{string_literal(entry.sym_name.data)}", *emit_entry(f, entry)
            )
            for name, op in self._functions.items():
                if op is not entry:
                    f = FunctionEmitter(self)
                    f.receive(op.args, parameters := f.variables(op.args), owned=False)
                    results = f.emit_block(op.body.block)
                    _add_function(lines, f, f"private {self.symbols[name]}", parameters, results)
            for definition, symbol in self._constants.items():
                lines.add(f'memref.global "private" constant {symbol} : {definition}')
            for routine in sorted(self._routines):
                lines.add(*ROUTINES[routine].splitlines())
        return "\n".join([*lines, ""])


def _add_function(
    lines: Lines, f: FunctionEmitter, symbol: str, parameters: Flat, results: Flat
) -> None:
    declared = ", ".join(f"{each}: {each.type}" for each in parameters)
    with lines.braces(f"func.func {symbol}({declared}) -> ({types_of(results)})"):
        lines.add(*f.top, *f.lines, f"func.return{listed(results)}")
