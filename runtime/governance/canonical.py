"""Numbers a program's ops and values, and writes them without names or positions.

Only a run that is not cached imports this.
"""

from io import StringIO

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...dialects.diagnostics import Position
from ...dialects.entry import holds_pto
from ...dialects.locations import position_of
from ...dialects.source.names import argument_names
from ...dialects.source.printer import SourcePrinter
from ...dialects.walks import ops_in
from ..float_mode import default_float_mode
from ..frontend import isolate_entry, parse, signature_of
from ..source import Source
from .registry import FAMILIES
from .semantics import SemanticOp, Semantics

_MEANINGLESS = ("sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs")


class SemanticProgram:
    def __init__(self, source: Source) -> None:
        with default_float_mode():
            self.module = parse(source)
        self.is_pto = holds_pto(self.module)
        self._defined = [op for op in ops_in(self.module, FuncOp) if not op.is_declaration]
        if self.is_pto:
            from ...dialects.pto.program import entries_of, prepare
            from ..pto.frontend import signature_of_kernel

            self.signature = signature_of_kernel(prepare(self.module, source.entry))
            self.entries = entries_of(self.module, self._defined, source.entry)
        else:
            self.entries = [isolate_entry(self.module, source)]
            self.signature = signature_of(self.entries[0])
        self.functions = list(self.entries)
        for function in self.functions:
            callees = dict.fromkeys(map(self._callee, ops_in(function, CallOp)))
            self.functions += [each for each in callees if each not in self.functions]
        self.ops = [op for function in self.functions for op in ops_in(function)]
        self._numbers: dict[SSAValue, int] = {}
        for op in self.ops:
            for value in (*op.results, *_arguments_in(op)):
                self._numbers[value] = len(self._numbers)
        self._texts: dict[int, tuple[Attribute, str]] = {}

    def _callee(self, call: CallOp) -> FuncOp:
        if self.is_pto:
            from ...dialects.pto.inlining import callee_of

            return callee_of(call, self._defined)
        name = call.callee.string_value()
        return next(each for each in self._defined if each.sym_name.data == name)

    def summary(self) -> Semantics:
        with default_float_mode():
            ops = tuple(self._semantic_op(*pair) for pair in enumerate(self.ops))
            lines = tuple(map(self._line, self.ops))
        return Semantics(self.signature, ops, lines, self._refusal())

    def _refusal(self) -> tuple[str, Position | None] | None:
        return None

    def _semantic_op(self, ordinal: int, op: Operation) -> SemanticOp:
        family = op.dialect_name()
        if isinstance(op, FuncOp | CallOp) or op.has_trait(IsTerminator):
            family = None
        elif family not in FAMILIES:
            family = "pto" if self.is_pto else "det"
        attributes = {
            name: each.data if isinstance(each, StringAttr) else self._text(each)
            for name, each in (op.attributes | op.properties).items()
        }
        operands, results = (
            tuple(map(self._text, types)) for types in (op.operand_types, op.result_types)
        )
        return SemanticOp(ordinal, op.name, family, operands, results, attributes, position_of(op))

    def _line(self, op: Operation) -> str:
        """`name(operands) {attributes} [arguments; number of ops]… -> results`."""
        words = [f"{op.name}({', '.join(f'%{self._numbers[each]}' for each in op.operands)})"]
        if attributes := sorted(self._attributes(op).items()):
            words.append("{" + ", ".join(f"{name} = {text}" for name, text in attributes) + "}")
        for region in op.regions:
            words += [
                f"[{self._definitions(block.args)}; {len(block.ops)}]" for block in region.blocks
            ] or ["[]"]
        return " ".join([*words, "->", self._definitions(op.results)] if op.results else words)

    def _definitions(self, values: tuple[SSAValue, ...]) -> str:
        return ", ".join(f"%{self._numbers[each]}: {self._text(each.type)}" for each in values)

    def _attributes(self, op: Operation) -> dict[str, str]:
        attributes = {
            name: self._symbol(each) if isinstance(each, SymbolRefAttr) else self._text(each)
            for name, each in (op.attributes | op.properties).items()
            if not (isinstance(op, FuncOp) and name in _MEANINGLESS)
        }
        if isinstance(op, CallOp):
            attributes["callee"] = f"@{self.functions.index(self._callee(op))}"
        if self.is_pto and isinstance(op, FuncOp):
            attributes |= self._pto_context(op)
        return attributes

    def _pto_context(self, function: FuncOp) -> dict[str, str]:
        """What the modules around a function say of it, and what its arguments' names mean."""
        from ...dialects.pto.inlining import declared_kind
        from ...dialects.pto.target import target_of

        context = {"pto.target_arch": target_of(function).name}
        if kind := declared_kind(function):
            context["pto.kernel_kind"] = kind
        if function in self.entries:
            places = {each.name: str(at) for at, each in enumerate(self.signature.parameters)}
            names = (places.get(name, name) for name in argument_names(function))
            context["parameters"] = f"[{', '.join(names)}]"
        return context

    def _symbol(self, symbol: SymbolRefAttr) -> str:
        names = [function.sym_name.data for function in self.functions]
        name = symbol.string_value()
        return f"@{names.index(name)}" if name in names else self._text(symbol)

    def _text(self, attribute: Attribute) -> str:
        # By identity, since attributes that compare equal may differ in the sign of a zero.
        if id(attribute) not in self._texts:
            SourcePrinter(stream := StringIO()).print_attribute(attribute)
            self._texts[id(attribute)] = attribute, stream.getvalue()
        return self._texts[id(attribute)][1]


def _arguments_in(op: Operation) -> list[SSAValue]:
    return [each for region in op.regions for block in region.blocks for each in block.args]
