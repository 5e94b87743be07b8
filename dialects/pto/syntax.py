"""One template gives an op's grammar, its printing and the roles of its operands.

| in a template | stands for |
|---|---|
| `%a`, `%a:left` | the operand in role `a`, of its usual kind or of the one named |
| `%sizes*` | any number of operands |
| `$split` | an option, written in place |
| `!`, `!a` | the types of the operands since the last `!`; the type of `a` |
| `^` | the result's type |
| `{..}` | the remaining attributes, if there are any |
| `<…>` | a part that is there when its operands and options are |
| `~<…>` | a part that is read but never printed |
| `fields($id %a)` | `id = 0, a = %x : type`, each optional, in any order |
| `body` | a region |
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from .kinds import USUAL_KINDS, Kind, kind_named
from .options import Option
from .scanning import Scanner
from .types import PointerType


class Reader(Scanner):
    """Collects the parts of an op. Lists only grow, so that a failed attempt can be cut off."""

    def __init__(self, parser: Parser) -> None:
        super().__init__(parser)
        self.operands: list[tuple[str, SSAValue]] = []
        self.attributes: list[tuple[str, Attribute]] = []
        self.results: list[Attribute] = []
        self.regions: list[Region] = []
        self.typed = 0

    def attempt(self, steps: Sequence[Step]) -> bool:
        position, typed = self.position, self.typed
        operands, attributes, results = len(self.operands), len(self.attributes), len(self.results)
        for step in steps:
            if not step.read(self):
                self.position, self.typed = position, typed
                del self.operands[operands:], self.attributes[attributes:], self.results[results:]
                return False
        return True

    def type_of(self, role: str, value: SSAValue) -> bool:
        start = self.position
        found = self.parse_type(type(value.type))
        if found is value.type or found == value.type:
            return True
        self.position = start
        self.fail(f"the type of {role}, {value.type}", found)
        return False


class Writer:
    def __init__(
        self,
        printer: Printer,
        operands: Mapping[str, Sequence[SSAValue]],
        attributes: Mapping[str, Attribute],
        loose: Mapping[str, Attribute],
        results: Sequence[Attribute],
        regions: Sequence[Region],
    ) -> None:
        self.printer = printer
        self.operands = operands
        self.attributes = attributes
        self.loose = loose
        self.results = results
        self.regions = regions
        self.untyped: list[SSAValue] = []


class Step(ABC):
    @abstractmethod
    def read(self, reader: Reader) -> bool: ...

    @abstractmethod
    def write(self, writer: Writer) -> None: ...

    def is_present(self, writer: Writer) -> bool:
        return True


class _Literal(Step):
    def __init__(self, text: str) -> None:
        self.text = text
        self.trimmed = text.strip()
        self.tokens = re.findall(r"\w+|->|\S", text)

    def read(self, reader: Reader) -> bool:
        if reader.at(self.trimmed):
            return reader.take(self.trimmed)
        return all(map(reader.take, self.tokens))

    def write(self, writer: Writer) -> None:
        writer.printer.print_string(self.text)


class Operand(Step):
    def __init__(self, role: str, kind: Kind, is_variadic: bool, is_optional: bool) -> None:
        self.name = role
        self.kind = kind
        self.is_variadic = is_variadic
        self.is_optional = is_optional or is_variadic
        self.leaves_last = False

    def read(self, reader: Reader) -> bool:
        if not self.is_variadic:
            return self._read_one(reader)
        ends = [reader.position]
        while (len(ends) == 1 or reader.take(",")) and self._read_one(reader):
            ends.append(reader.position)
        if self.leaves_last and len(ends) > 1:
            del ends[-1], reader.operands[-1]
        reader.position = ends[-1]
        return True

    def _read_one(self, reader: Reader) -> bool:
        start = reader.position
        if (value := reader.value()) is None:
            return False
        if not self.kind.admits(value.type):
            reader.position = start
            reader.fail(f"{self.kind.description} as {self.name}", value.type)
            return False
        reader.operands.append((self.name, value))
        return True

    def write(self, writer: Writer) -> None:
        values = writer.operands.get(self.name, ())
        writer.printer.print_list(values, writer.printer.print_ssa_value)
        writer.untyped += values

    def is_present(self, writer: Writer) -> bool:
        return self.name in writer.operands


class _InlineOption(Step):
    def __init__(self, name: str, option: Option) -> None:
        self.name = name
        self.option = option

    def read(self, reader: Reader) -> bool:
        if (attribute := self.option.read(reader)) is not None:
            reader.attributes.append((self.name, attribute))
        return attribute is not None

    def write(self, writer: Writer) -> None:
        attribute = writer.attributes.get(self.name)
        if attribute is None:
            attribute = self.option.attribute(self.option.default)
        self.option.write(writer.printer, attribute)

    def is_present(self, writer: Writer) -> bool:
        return self.name in writer.attributes


class _Types(Step):
    def read(self, reader: Reader) -> bool:
        for number, (role, value) in enumerate(reader.operands[reader.typed :]):
            if (number and not reader.take(",")) or not reader.type_of(role, value):
                return False
        reader.typed = len(reader.operands)
        return True

    def write(self, writer: Writer) -> None:
        printer = writer.printer
        printer.print_list((value.type for value in writer.untyped), printer.print_attribute)
        writer.untyped = []


class _TypeOf(Step):
    def __init__(self, role: str) -> None:
        self.role = role

    def read(self, reader: Reader) -> bool:
        return reader.type_of(self.role, dict(reader.operands)[self.role])

    def write(self, writer: Writer) -> None:
        writer.printer.print_attribute(writer.operands[self.role][0].type)


class _Result(Step):
    def read(self, reader: Reader) -> bool:
        if (found := reader.parse_type(PointerType)) is not None:
            reader.results.append(found)
        return found is not None

    def write(self, writer: Writer) -> None:
        writer.printer.print_attribute(writer.results[0])


class _Dictionary(Step):
    def read(self, reader: Reader) -> bool:
        if reader.at("{"):
            reader.attributes += reader.dictionary().items()
        return True

    def write(self, writer: Writer) -> None:
        writer.printer.print_op_attributes(writer.loose)


class _Body(Step):
    def read(self, reader: Reader) -> bool:
        region = reader.delegate(reader.parser.parse_region)
        reader.regions.append(region if region.blocks else Region(Block()))
        return True

    def write(self, writer: Writer) -> None:
        writer.printer.print_region(writer.regions[0], print_empty_block=False)


class _Group(Step):
    def __init__(self, steps: Sequence[Step], is_printed: bool = True) -> None:
        self.steps = steps
        self.is_printed = is_printed

    def read(self, reader: Reader) -> bool:
        reader.attempt(self.steps)
        return True

    def is_wanted(self, writer: Writer) -> bool:
        return self.is_printed and all(step.is_present(writer) for step in self.steps)

    def write(self, writer: Writer) -> None:
        for step in self.steps if self.is_wanted(writer) else ():
            step.write(writer)


class _Fields(Step):
    def __init__(self, members: Sequence[Operand | _InlineOption]) -> None:
        typed = [_Literal(" : "), _Types()]
        self.fields = [
            _Group(
                [_Literal(f"{each.name} = "), each, *(typed if isinstance(each, Operand) else ())]
            )
            for each in members
        ]

    def read(self, reader: Reader) -> bool:
        unread = list(self.fields)
        while field := next((each for each in unread if reader.attempt(each.steps)), None):
            unread.remove(field)
            if not reader.take(","):
                break
        return True

    def write(self, writer: Writer) -> None:
        wanted = (field for field in self.fields if field.is_wanted(writer))
        writer.printer.print_list(wanted, lambda field: field.write(writer))


class Form(NamedTuple):
    """One way to write an op."""

    name: str
    steps: Sequence[Step]
    operands: dict[str, Operand]
    outputs: tuple[str, ...]
    inline_options: frozenset[str]


_MARK = re.compile(r"(%\w+(?::[\w|]+)?\*?|\$\w+|!\w*|\^|\{\.\.\}|~?<|(?<!-)>|fields\(.*?\)|body)")


def compile_form(name: str, template: str, options: Mapping[str, Option]) -> Form:
    operands: dict[str, Operand] = {}
    inline: set[str] = set()

    def member(mark: str, is_optional: bool) -> Operand | _InlineOption:
        role, _, kind = mark[1:].removesuffix("*").partition(":")
        if mark[0] == "$":
            inline.add(role)
            return _InlineOption(role, options[role])
        admitted = kind_named(kind or USUAL_KINDS.get(role, "vec"))
        operands[role] = Operand(role, admitted, mark.endswith("*"), is_optional)
        operands[role].leaves_last = f"{mark}, %" in template
        return operands[role]

    def sequence(marks: Iterator[str], is_optional: bool) -> list[Step]:
        steps: list[Step] = []
        for mark in marks:
            if mark == ">":
                break
            if mark == "<":
                steps.append(_Group(sequence(marks, True)))
            elif mark == "~<":
                printed = set(inline)
                steps.append(_Group(sequence(marks, True), is_printed=False))
                inline.intersection_update(printed)
            elif mark[0] in "%$":
                steps.append(member(mark, is_optional))
            elif mark.startswith("fields("):
                steps.append(_Fields([member(each, True) for each in mark[7:-1].split()]))
            elif mark[0] == "!":
                steps.append(_TypeOf(mark[1:]) if mark[1:] else _Types())
            else:
                fixed = {"^": _Result, "{..}": _Dictionary, "body": _Body}.get(mark)
                steps.append(fixed() if fixed else _Literal(mark))
        return steps

    steps = sequence(filter(None, _MARK.split(template)), False)
    outs = template.partition("outs(")[2].partition(")")[0]
    return Form(name, steps, operands, tuple(re.findall(r"%(\w+)", outs)), frozenset(inline))
