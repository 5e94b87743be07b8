"""Reading a type from its text."""

import re
from abc import abstractmethod
from collections.abc import Collection, Sequence
from functools import cache, cached_property

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from .elements import element_spelled
from .scanning import BRACKETED, resume

_ALIAS = re.compile(r"[!#][\w.$-]+")
_BODY = re.compile(BRACKETED)
_IGNORED = re.compile(r'//.*|[\s"]')
_SHAPED = re.compile(r"((?:(?:\d+|\?)x)*)(.*)")


class TextType[Fields](Data[Fields], TypeAttribute):
    """Read from its text, since MLIR's lexer takes the `0x8` of `valid=0x8` for a number."""

    @classmethod
    @abstractmethod
    def read(cls, parts: list[str]) -> Fields:
        """`parts` is what the commas separate."""

    @abstractmethod
    def spell(self) -> str: ...

    @cached_property
    def _spelling(self) -> str:
        return f"<{self.spell()}>"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Fields:
        start = parser.pos
        if not (body := _BODY.match(parser.lexer.input.content, start)):
            parser.raise_error(f"expected the fields of !{cls.name}, between < and >")
        aliases, spell = parser.attribute_aliases, cache(str)
        text = _ALIAS.sub(
            lambda name: spell(aliases[name[0]]) if name[0] in aliases else name[0], body[0][1:-1]
        )
        try:
            fields = cls.read(_IGNORED.sub("", text).split(","))
        except ValueError as error:
            parser.raise_error(f"!{cls.name}: {error}", start)
        resume(parser, body.end())
        return fields

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self._spelling)


def require(holds: object, expected: str, found: object) -> None:
    if not holds:
        raise ValueError(f"expected {expected}, found '{found}'")


def read_choice(what: str, choices: Collection[str], found: str) -> str:
    require(found in choices, f"{what} among {', '.join(choices)}", found)
    return found


def read_number(what: str, text: str, least: int, most: int = (1 << 63) - 1) -> int:
    bounds = f"from {least} to {most}" if most < 1 << 62 else f"of at least {least}"
    require(text.isdecimal() and least <= int(text) <= most, f"{what} {bounds}", text)
    return int(text)


def read_shaped(text: str) -> tuple[list[str], Attribute]:
    parts = _SHAPED.fullmatch(text)
    assert parts
    return parts[1].split("x")[:-1], element_spelled(parts[2])


def spell_shape(shape: Sequence[int | None]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape)
