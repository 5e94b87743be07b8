"""The state of one function under construction: values, references and faults."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import det
from ...dialects.diagnostics import Fault, fill_message
from ...dialects.locations import position_of
from ..c.text import Lines, Names
from ..checks import Check
from ..emitter import Emitter
from ..fields import Field, fields_of
from .types import BYTES, field_type, held, literal, shaped, string_literal

if TYPE_CHECKING:
    from .module import ModuleEmitter

Rule = Callable[["FunctionEmitter", Any], None]


class Typed(NamedTuple):
    name: str
    type: str

    def __str__(self) -> str:
        return self.name


Flat = list[Typed]


def names_of(values: Sequence[Typed]) -> str:
    return ", ".join(value.name for value in values)


def types_of(values: Sequence[Typed]) -> str:
    return ", ".join(value.type for value in values)


def listed(values: Sequence[Typed]) -> str:
    return f" {names_of(values)} : {types_of(values)}" if values else ""


def assigned(results: Sequence[Typed]) -> str:
    return f"{names_of(results)} = " if results else ""


def passed_fields(values: Sequence[SSAValue]) -> list[tuple[SSAValue, Field]]:
    """A size that a type declares is not passed to a block or a function."""
    pairs = ((value, field) for value in values for field in fields_of(value.type))
    return [(value, field) for value, field in pairs if field.declared is None]


class FunctionEmitter(Emitter[Typed]):
    def __init__(self, module: ModuleEmitter) -> None:
        super().__init__()
        self.module = module
        self.top, self.lines, self._names = Lines(), Lines(), Names()
        self._at_top: dict[str, Typed] = {}
        self._owned: set[SSAValue] = set()

    def __setitem__(self, value: SSAValue, emitted: Typed) -> None:
        self._values[value] = [emitted]

    def receive(self, values: Sequence[SSAValue], passed: Flat, *, owned: bool = True) -> None:
        """Owned values come with a reference, to be given up after their last use."""
        remaining = iter(passed)
        for value in values:
            self._values[value] = [
                next(remaining) if field.declared is None else self.index(field.declared)
                for field in fields_of(value.type)
            ]
        self._owned.update(values if owned else ())

    def passed(self, values: Sequence[SSAValue]) -> Flat:
        fields = (field for value in values for field in fields_of(value.type))
        pairs = zip(fields, self.flat(*values), strict=True)
        return [each for field, each in pairs if field.declared is None]

    def new(self, value_type: str, hint: str | None = None) -> Typed:
        return Typed(f"%{self._names.numbered(hint)}", value_type)

    def variables(self, values: Sequence[SSAValue]) -> Flat:
        """A new name for each field that is passed."""
        return [
            self.new(field_type(field), each.name_hint) for each, field in passed_fields(values)
        ]

    def define(self, text: str, result_type: str, hint: str | None = None) -> Typed:
        self.lines.add(f"{(result := self.new(result_type, hint))} = {text}")
        return result

    def at_top(self, text: str, result_type: str, hint: str, *, shared: bool = True) -> Typed:
        if not shared or text not in self._at_top:
            self._at_top[text] = self.new(result_type, hint)
            self.top.add(f"{self._at_top[text]} = {text}")
        return self._at_top[text]

    def constant(self, bits: int | Sequence[int], element: Attribute, lanes: int | None) -> Typed:
        patterns = [bits] if isinstance(bits, int) else bits
        text = ", ".join(literal(each, element) for each in patterns)
        value_type = shaped(held(element), lanes)
        if lanes is not None:
            text = f"dense<{text}>" if len(patterns) == 1 else f"dense<[{text}]>"
        suffix = "" if value_type == str(i1) else f" : {value_type}"
        return self.at_top(f"arith.constant {text}{suffix}", value_type, "c")

    def index(self, number: int) -> Typed:
        return self.constant(number, det.index, None)

    @property
    def no_owner(self) -> Typed:
        return self.at_top(
            f"func.call {self.module.support('no_owner')}() : () -> {BYTES}", BYTES, "none"
        )

    def arith(self, mnemonic: str, *operands: Typed) -> Typed:
        return self.define(
            f"arith.{mnemonic} {names_of(operands)} : {operands[0].type}", operands[0].type
        )

    def convert(self, op_name: str, value: Typed, target: str) -> Typed:
        if value.type == target:
            return value
        return self.define(f"{op_name} {value} : {value.type} to {target}", target)

    def compare(self, predicate: str, lhs: Typed, rhs: Typed, kind: str = "cmpi") -> Typed:
        mask = f"{lhs.type.partition('x')[0]}xi1>" if lhs.type.startswith("vector") else "i1"
        return self.define(f"arith.{kind} {predicate}, {lhs}, {rhs} : {lhs.type}", mask)

    def select(self, mask: Typed, if_true: Typed, if_false: Typed) -> Typed:
        types = if_true.type if mask.type == "i1" else types_of([mask, if_true])
        return self.define(f"arith.select {mask}, {if_true}, {if_false} : {types}", if_true.type)

    def lane(self, vector: Typed, lane: int, element: Attribute) -> Typed:
        text = f"vector.extract {vector}[{lane}] : {element} from {vector.type}"
        return self.define(text, str(element))

    def call(self, routine: str, *arguments: Typed, gives: str = "") -> Flat:
        """Of `support.py`."""
        results = [self.new(gives)] if gives else []
        self.call_symbol(self.module.support(routine), arguments, results)
        return results

    def count(self, owner: Typed, change: int) -> Typed:
        """Changes an owner's references, and gives how many are left."""
        return self.call("count", owner, self.index(change), gives="index")[0]

    def call_symbol(self, symbol: str, arguments: Sequence[Typed], results: Flat) -> None:
        signature = f"({types_of(arguments)}) -> ({types_of(results)})"
        self.lines.add(
            f"{assigned(results)}func.call {symbol}({names_of(arguments)}) : {signature}"
        )

    def require(self, holds: Typed, op: Operation, check: Check) -> None:
        if holds.type != "i1":
            holds = self.define(f"vector.reduction <and>, {holds} : {holds.type} into i1", "i1")
        fault = Fault(check.kind, fill_message(check.message, repeat("?")), position_of(op))
        self.lines.add(f"cf.assert {holds}, {string_literal(f'{fault} [{check.kind}]')}")

    def _owners(self, value: SSAValue) -> Flat:
        pairs = zip(fields_of(value.type), self._values[value], strict=True)
        return [each for field, each in pairs if field.role == "owner" and each != self.no_owner]

    def share(self, values: Sequence[SSAValue]) -> Flat:
        """The fields that are passed, each owner with a new reference."""
        for owner in (owner for value in values for owner in self._owners(value)):
            self.count(owner, 1)
        return self.passed(values)

    def _emit(self, op: Operation) -> None:
        self.module.rule_for(op)(self, op)

    def _release(self, value: SSAValue) -> None:
        for owner in self._owners(value) if value in self._owned else ():
            self.count(owner, -1)

    @contextmanager
    def counting(
        self, variable: SSAValue, count: SSAValue, results: Flat, carry: str = ""
    ) -> Generator[None]:
        self[variable] = self.new("index", variable.name_hint or "i")
        bounds = f"{self[variable]} = {self.index(0)} to {self[count]} step {self.index(1)}"
        with self.lines.braces(f"{assigned(results)}scf.for {bounds}{carry}"):
            yield
