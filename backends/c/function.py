"""The state of one C function under construction: values, references and faults."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.ir import Attribute, Operation, SSAValue

from ..checks import NOT_CANCELLED, Check
from ..emitter import Emitter
from ..fields import Field, fields_of
from .text import Lines, Names, integer_literal
from .types import declare

if TYPE_CHECKING:
    from .module import ModuleEmitter

Rule = Callable[["FunctionEmitter", Any], None]

Flat = list[str]
"""A name or a literal for each field of a value."""

NULL = "NULL"


class FunctionEmitter(Emitter[str]):
    """Its function has a parameter `status`, and returns the kind of its fault, or zero."""

    def __init__(self, module: ModuleEmitter) -> None:
        super().__init__()
        self.module, self.types = module, module.types
        self.lines, self.names = Lines(), Names(module.names.taken)
        self._owned: set[SSAValue] = set()

    def own(self, values: Sequence[SSAValue], flat: Sequence[str]) -> None:
        """Binds values that come with a reference, to be given up after their last use."""
        self.bind(values, flat)
        self._owned.update(values)

    def name(self, value: SSAValue, hint: str | None = None) -> str:
        """Binds a new name to a scalar or a vector."""
        self._values[value] = [self.names.numbered(value.name_hint or hint)]
        return self[value]

    def define(self, value: SSAValue, expression: str) -> str:
        self.lines.add(f"{self.types.of(value.type)} {self.name(value)} = {expression};")
        return self[value]

    def field_names(self, value_type: Attribute, hint: str | None) -> list[tuple[Field, str]]:
        """A new name for each field, or a literal for a size that the type declares."""

        def name(field: Field) -> str:
            if field.declared is not None:
                return integer_literal(field.declared)
            is_main = field.role in ("lanes", "data")
            return self.names.numbered(hint if is_main else f"{hint or ''}_{field.role}")

        return [(field, name(field)) for field in fields_of(value_type)]

    def variables(self, values: Sequence[SSAValue], initial: Flat | None = None) -> Flat:
        """Declares variables that can hold these values, and binds nothing."""
        named = [each for value in values for each in self.field_names(value.type, value.name_hint)]
        for (field, name), start in zip(named, initial or ["{0}"] * len(named), strict=True):
            if field.declared is None:
                c_type = "T81_OWNER *" if field.role == "owner" else self.types.of_field(field)
                self.lines.add(f"{declare(c_type, name)} = {start};")
        return [name for _, name in named]

    def assign(self, values: Sequence[SSAValue], targets: Flat, sources: Flat) -> None:
        """As if all at once. The targets hold no reference, and the sources' are passed to them."""
        fields = [field for value in values for field in fields_of(value.type)]
        moves = [
            (field, target, source)
            for field, target, source in zip(fields, targets, sources, strict=True)
            if field.declared is None and target != source
        ]
        overwritten = {target for _, target, _ in moves}
        saved = {
            source: self._temporary(field, source)
            for field, _, source in moves
            if source in overwritten
        }
        self.lines.add(*(f"{target} = {saved.get(source, source)};" for _, target, source in moves))

    def _temporary(self, field: Field, expression: str) -> str:
        name = self.names.numbered("next")
        self.lines.add(f"{declare(self.types.of_field(field), name)} = {expression};")
        return name

    def share(self, values: Sequence[SSAValue]) -> Flat:
        """The values, each with a new reference."""
        return [
            self._temporary(field, f"t81_retain({name})")
            if field.role == "owner" and name != NULL
            else name
            for value in values
            for field, name in zip(fields_of(value.type), self._values[value], strict=True)
        ]

    def fault_if(self, condition: str, op: Operation, check: Check, *values: str) -> None:
        arguments = ", ".join([str(self.module.site_number(check, op)), *(values or ["0"])])
        self.lines.add(f"if ({condition}) return T81_FAULT({arguments});")

    def poll(self, op: Operation) -> None:
        self.fault_if("t81_is_cancelled(status)", op, NOT_CANCELLED)

    def _emit(self, op: Operation) -> None:
        self.module.rule_for(op)(self, op)

    def _release(self, value: SSAValue) -> None:
        if value in self._owned:
            for field, name in zip(fields_of(value.type), self._values[value], strict=True):
                if field.role == "owner":
                    self.lines.add(f"t81_release(&{name});")
