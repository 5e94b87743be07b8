"""The attributes that ops understand: as plain values, and as ops write them outside `{…}`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute
from xdsl.printer import Printer

from .attributes import ENUMS, EnumAttr, EpilogueAttr
from .scanning import Scanner

Plain = str | int | float | bool | tuple[Any, ...] | None

_INTEGER = re.compile(r"(-?(?:0x[0-9a-fA-F]{1,16}|\d{1,19}))\b(?:\s*:\s*i\d+\b)?")
_INTEGERS = re.compile(r"\[\s*((?:-?\d{1,18}\s*,\s*)*-?\d{1,18})\s*\]")
_WORD = re.compile(r"\w+")
_CHOICE = re.compile(r'(?:#pto\.(\w+))?<\s*(\w+)\s*>|"(\w+)"')


class Option(ABC):
    expected: str

    def __init__(self, default: Plain = None, *, required: bool = False) -> None:
        self.default = default
        self.required = required

    @abstractmethod
    def plain(self, attribute: Attribute) -> Plain:
        """None if the attribute is not a value of this option."""

    @abstractmethod
    def attribute(self, value: Any) -> Attribute: ...

    def read(self, scanner: Scanner) -> Attribute | None:
        found = scanner.delegate(scanner.parser.parse_optional_attribute)
        if found is None:
            scanner.fail(self.expected)
        return found

    def write(self, printer: Printer, attribute: Attribute) -> None:
        printer.print_attribute(attribute)


class Integer(Option):
    def __init__(
        self,
        default: int | None = None,
        among: Collection[int] = range(1 << 31),
        *,
        width: int = 32,
        required: bool = False,
    ) -> None:
        super().__init__(default, required=required)
        self.among = among
        self.width = width
        if isinstance(among, range):
            self.expected = f"an integer from {among[0]} to {among[-1]}"
        else:
            self.expected = f"one of {', '.join(map(str, among))}"

    def plain(self, attribute: Attribute) -> Plain:
        is_legal = isinstance(attribute, IntegerAttr) and attribute.value.data in self.among
        return cast(IntegerAttr, attribute).value.data if is_legal else None

    def attribute(self, value: Any) -> Attribute:
        return IntegerAttr(value, self.width)

    def read(self, scanner: Scanner) -> Attribute | None:
        start = scanner.position
        if not (written := scanner.match(_INTEGER, self.expected)):
            return None
        if (value := int(written[1], 16 if "x" in written[1] else 10)) in self.among:
            return self.attribute(value)
        scanner.position = start
        return scanner.fail(self.expected, value)

    def write(self, printer: Printer, attribute: Attribute) -> None:
        printer.print_string(str(self.plain(attribute)))


class Integers(Option):
    expected = "a list of integers"

    def plain(self, attribute: Attribute) -> Plain:
        items = cast(ArrayAttr[Attribute], attribute) if isinstance(attribute, ArrayAttr) else ()
        numbers = tuple(item.value.data for item in items if isinstance(item, IntegerAttr))
        return numbers if numbers and len(numbers) == len(items) else None

    def attribute(self, value: Any) -> Attribute:
        return ArrayAttr(IntegerAttr(number, i64) for number in value)

    def read(self, scanner: Scanner) -> Attribute | None:
        written = scanner.match(_INTEGERS, self.expected)
        return self.attribute(map(int, written[1].split(","))) if written else None

    def write(self, printer: Printer, attribute: Attribute) -> None:
        printer.print_string(str(list(cast(tuple[int, ...], self.plain(attribute)))))


class Boolean(Option):
    expected = "true or false"

    def plain(self, attribute: Attribute) -> Plain:
        if not isinstance(attribute, IntegerAttr):
            return None
        flag = cast(IntegerAttr[IntegerType], attribute)
        return bool(flag.value.data) if flag.type == i1 else None

    def attribute(self, value: Any) -> Attribute:
        return IntegerAttr.from_bool(value)


class Number(Option):
    """Has a type of its own, so `create` takes it as an attribute."""

    expected = "a number"

    def plain(self, attribute: Attribute) -> Plain:
        return attribute.value.data if isinstance(attribute, IntegerAttr | FloatAttr) else None

    def attribute(self, value: Any) -> Attribute:
        return value


class Text(Option):
    def __init__(self, *among: str, default: str | None = None, required: bool = False) -> None:
        super().__init__(default, required=required)
        self.among = among
        self.expected = f"one of {', '.join(among)}" if among else "a string"

    def plain(self, attribute: Attribute) -> Plain:
        text = attribute.data if isinstance(attribute, StringAttr) else None
        return text if not self.among or text in self.among else None

    def attribute(self, value: Any) -> Attribute:
        return StringAttr(value)


class Keyword(Text):
    def read(self, scanner: Scanner) -> Attribute | None:
        word = _WORD.match(scanner.text, scanner.position)
        if not word or word[0] not in self.among:
            return scanner.fail(self.expected)
        scanner.move_to(word.end())
        return StringAttr(word[0])

    def write(self, printer: Printer, attribute: Attribute) -> None:
        printer.print_string(str(self.plain(attribute)))


class Symbol(Option):
    expected = "the name of a function"

    def plain(self, attribute: Attribute) -> Plain:
        return attribute.string_value() if isinstance(attribute, SymbolRefAttr) else None

    def attribute(self, value: Any) -> Attribute:
        return SymbolRefAttr(value)


class Epilogue(Option):
    expected = "a #pto.acc_push_epilogue"

    def plain(self, attribute: Attribute) -> Plain:
        return attribute.data if isinstance(attribute, EpilogueAttr) else None

    def attribute(self, value: Any) -> Attribute:
        return EpilogueAttr(tuple(value))

    def read(self, scanner: Scanner) -> Attribute | None:
        if scanner.at("<"):
            return EpilogueAttr(
                scanner.delegate(lambda: EpilogueAttr.parse_parameter(scanner.parser))
            )
        return super().read(scanner)


class Choice(Option):
    """A value of one of `enums`. Pipes lose their `PIPE_`, and events are numbers.

    An op that prints it `bare` leaves out the enumeration's name, as in `<PIPE_V>`.
    """

    def __init__(
        self, enums: str, default: str | None = None, *, required: bool = False, bare: bool = False
    ) -> None:
        super().__init__(default, required=required)
        self.enums = [ENUMS[name] for name in enums.split()]
        self.expected = " or ".join(f"a #{enum.name}" for enum in self.enums)
        self.bare = bare

    def plain(self, attribute: Attribute) -> Plain:
        if not isinstance(attribute, EnumAttr) or type(attribute) not in self.enums:
            return None
        word = attribute.data
        return int(word[-1]) if word.startswith("EVENT_ID") else word.removeprefix("PIPE_")

    def attribute(self, value: Any) -> Attribute:
        for word in (value, f"PIPE_{value}", f"EVENT_ID{value}"):
            if found := self._spelled(word):
                return found
        raise ValueError(f"expected {self.expected}, found {value}")

    def _spelled(self, word: str, name: str | None = None) -> Attribute | None:
        for enum in self.enums:
            if word in enum.values and name in (None, enum.__name__):
                return enum(word)
        return None

    def read(self, scanner: Scanner) -> Attribute | None:
        written = _CHOICE.match(scanner.text, scanner.position)
        if not written:
            return super().read(scanner) if scanner.at("#") else scanner.fail(self.expected)
        if not (found := self._spelled(written[2] or written[3], written[1])):
            choices = dict.fromkeys(word for enum in self.enums for word in enum.values)
            return scanner.fail(f"one of {', '.join(choices)}", written[0])
        scanner.move_to(written.end())
        return found

    def write(self, printer: Printer, attribute: Attribute) -> None:
        if self.bare:
            cast(EnumAttr, attribute).print_parameter(printer)
        else:
            printer.print_attribute(attribute)
