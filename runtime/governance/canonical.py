"""Numbers a program's ops and values, and writes them without names or positions.

Only a run that is not cached imports this.
"""

from io import StringIO

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import IsTerminator

from ...dialects.diagnostics import Position, ProgramError
from ...dialects.entry import holds_pto
from ...dialects.locations import position_of
from ...dialects.source.names import argument_names
from ...dialects.source.parser import make_context
from ...dialects.source.printer import SourcePrinter, print_module
from ...passes.governance.eligibility import check_eligibility
from ...passes.governance.reach import Reach
from ..frontend import isolate_entry, parse, signature_of
from ..source import Source
from .registry import FAMILIES
from .semantics import SemanticOp, Semantics

_MEANINGLESS = ("sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs")


def _is_governed(op: type[Operation]) -> bool:
    return op.dialect_name() != "func" and not op.has_trait(IsTerminator)


def governed_op_names() -> list[str]:
    """Of all the ops that a policy can be asked about."""
    context = make_context()
    dialects = map(context.get_dialect, (*FAMILIES, "arith", "scf"))
    return [op.name for dialect in dialects for op in dialect.operations if _is_governed(op)]


class SemanticProgram:
    def __init__(self, source: Source) -> None:
        self._module, self._entry, self._cores = parse(source), source.entry, 1
        if holds_pto(self._module):
            from ...dialects.pto.program import prepare
            from ..pto.frontend import signature_of_kernel

            program = prepare(self._module, source.entry)
            self._signature, self._cores = signature_of_kernel(program), program.block.size
        else:
            self._signature = signature_of(isolate_entry(self._module, source))
        self._reach = Reach(self._module, source.entry)
        self._numbers: dict[SSAValue, int] = {}
        for op in self._reach.ops:
            for value in (*op.results, *_arguments_in(op)):
                self._numbers[value] = len(self._numbers)
        self._texts: dict[int, tuple[Attribute, str]] = {}

    def summary(self) -> Semantics:
        ops = self._reach.ops
        positions = [position_of(op) for op in ops if not op.has_trait(IsTerminator)]
        return Semantics(
            self._signature,
            tuple(self._semantic_op(*pair) for pair in enumerate(ops)),
            tuple(map(self._line, ops)),
            self._refusal(),
            self._cores,
            len(set(filter(None, positions))) == len(positions),
        )

    def numbered(self) -> str:
        """The program with a column of its own for each op."""
        for ordinal, op in enumerate(self._reach.ops):
            file, line, _ = position_of(op) or ("", 1, 1)
            op.location = FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(ordinal + 1))
        return print_module(self._module, locations=True)

    def logging(self) -> str:
        """The program that logs its steps."""
        from ...passes.governance.digest_ops import DetDigestOps

        DetDigestOps(self._entry).apply(make_context(), self._module)
        return print_module(self._module, locations=True)

    def _refusal(self) -> tuple[str, Position | None] | None:
        try:
            check_eligibility(self._reach)
        except ProgramError as error:
            return error.message, error.position
        return None

    def _semantic_op(self, ordinal: int, op: Operation) -> SemanticOp:
        family = op.dialect_name()
        if not _is_governed(type(op)):
            family = None
        elif family not in FAMILIES:
            family = "pto" if self._reach.is_pto else "det"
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
        if isinstance(op, CallOp) and (callee := self._reach.callee(op)):
            attributes["callee"] = f"@{self._reach.functions.index(callee)}"
        if self._reach.is_pto and isinstance(op, FuncOp):
            attributes |= self._pto_context(op)
        return attributes

    def _pto_context(self, function: FuncOp) -> dict[str, str]:
        """What the modules around a function say of it, and what its arguments' names mean."""
        from ...dialects.pto.inlining import declared_kind
        from ...dialects.pto.target import target_of

        context = {"pto.target_arch": target_of(function).name}
        if kind := declared_kind(function):
            context["pto.kernel_kind"] = kind
        if function in self._reach.entries:
            places = {each.name: str(at) for at, each in enumerate(self._signature.parameters)}
            names = (places.get(name, name) for name in argument_names(function))
            context["parameters"] = f"[{', '.join(names)}]"
        return context

    def _symbol(self, symbol: SymbolRefAttr) -> str:
        names = [function.sym_name.data for function in self._reach.functions]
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
