"""Reading ahead of xDSL's lexer, which is too slow for PTO's long and repetitive types."""

import re
from collections.abc import Callable
from typing import Any, cast

from xdsl.ir import Attribute, Data, SSAValue
from xdsl.parser import AttrParser, Parser

BRACKETED = r"<(?:[^<>]++|<(?:[^<>]++|<[^<>]*+>)*+>)*+>"

_SPACE = re.compile(r"(?:\s++|//.*+)*+")
_TOKEN = re.compile(r"[%#!@]?[\w$.]+|->|.")
_VALUE = re.compile(r"%([\w$.-]+)(?:#(\d+))?")
_TYPE = re.compile(rf"!?[\w.]++(?:\s*+{BRACKETED}|(?!\s*<))")
_DICTIONARY = re.compile(r'\{[^{}"]*+\}')
_ALIAS = re.compile(r"[!#](?!pto[.<])")

_MAX_REMEMBERED = 1 << 14
_remembered: dict[str, Any] = {}


def resume(parser: AttrParser, position: int) -> None:
    cast(Any, parser)._resume_from(position)


class Scanner:
    """A position in the text. What does not match is noted, and the furthest note is the error."""

    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.text: str = parser.lexer.input.content
        self.position = parser.pos
        self._failed_at = -1
        self._expected: list[str] = []
        self._found: object = None

    def fail(self, expected: str, found: object = None) -> None:
        if self.position > self._failed_at:
            self._failed_at, self._expected, self._found = self.position, [], None
        if self.position == self._failed_at:
            self._expected.append(expected)
            self._found = found or self._found

    def failure(self) -> tuple[str, int]:
        token = _TOKEN.match(self.text, self._failed_at)
        found = self._found or (token[0] if token else "the end of the file")
        expected = " or ".join(dict.fromkeys(self._expected))
        return f"expected {expected}, found {found}", self._failed_at

    def move_to(self, end: int) -> None:
        self.position = cast(re.Match[str], _SPACE.match(self.text, end)).end()

    def at(self, text: str) -> bool:
        return self.text.startswith(text, self.position)

    def take(self, text: str) -> bool:
        if not self.text.startswith(text, self.position):
            self.fail(f"'{text}'")
            return False
        self.move_to(self.position + len(text))
        return True

    def match(self, pattern: re.Pattern[str], expected: str) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.move_to(found.end())
        else:
            self.fail(expected)
        return found

    def value(self) -> SSAValue | None:
        start = self.position
        if not (use := self.match(_VALUE, "an operand")):
            return None
        try:
            return self.parser.ssa_values[use[1]][int(use[2] or 0)]
        except LookupError:
            self.parser.raise_error(f"{use[0]} is not defined", start)

    def parse_type(self, likely: type[Attribute]) -> Attribute | None:
        """ptoas leaves out the name of a type that the op's grammar implies."""
        if self.at("<") and issubclass(likely, Data):
            bare = cast(type[Data[object]], likely)
            return bare(self.delegate(lambda: bare.parse_parameter(self.parser)))
        found = self._remembering(_TYPE, self.parser.parse_optional_type)
        if found is None:
            self.fail("a type")
        return found

    def dictionary(self) -> dict[str, Attribute]:
        return self._remembering(_DICTIONARY, self.parser.parse_optional_attr_dict)

    def delegate[Parsed](self, parse: Callable[[], Parsed]) -> Parsed:
        """Lets xDSL read from here."""
        resume(self.parser, self.position)
        parsed = parse()
        self.position = self.parser.pos
        return parsed

    def _remembering[Parsed](self, extent: re.Pattern[str], parse: Callable[[], Parsed]) -> Parsed:
        written = extent.match(self.text, self.position)
        if written and (known := _remembered.get(written[0])) is not None:
            self.move_to(written.end())
            return known
        parsed = self.delegate(parse)
        is_whole = written and _SPACE.fullmatch(self.text, written.end(), self.position)
        if written and is_whole and parsed and not _ALIAS.search(written[0]):
            if len(_remembered) == _MAX_REMEMBERED:
                _remembered.clear()
            _remembered[written[0]] = parsed
        return parsed
