"""Limits that keep a short text from costing much time, memory or stack."""

import math
import re
from collections.abc import Callable
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import AnyDenseElement, RankedStructure
from xdsl.ir import Attribute, TypeAttribute
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.parser import Parser

from ..diagnostics import MAX_RANK
from .text import MAX_SOURCE_BYTES

# Parsers, printers and passes recurse. These leave them room under Python's default limit.
MAX_REGION_DEPTH = 64
MAX_BRACKET_DEPTH = 16
MAX_ALIAS_DEPTH = 64
MAX_AFFINE_OPERATORS = 64

MAX_INTEGER_BITS = 1024
MAX_DENSE_ELEMENTS = 1 << 22
"""In one constant. A file may hold four times as many."""

_TOO_MANY_DIMENSIONS = re.compile(
    rf"(?:(?:\d++|\?)(?:\s|//.*+)*+x(?:\s|//.*+)*+){{{MAX_RANK + 1}}}"
)
_AFFINE_OPERATOR = re.compile(r"[+*]|-(?!>)|\b(?:mod|floordiv|ceildiv)\b")


class _Aliases(dict[str, Attribute]):
    def __init__(self, note_use: Callable[[str], None]) -> None:
        self._note_use = note_use

    def __getitem__(self, name: str) -> Attribute:
        self._note_use(name)
        return super().__getitem__(name)


class BoundedParser(Parser):
    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, "", name)
        self.attribute_aliases = _Aliases(self._note_alias)
        self._bracket_starts: list[int] = []
        self._alias_extents: dict[str, tuple[int, int]] = {}
        """The length and the depth of each, with the aliases in it written out."""
        self._aliased_length = self._deepest = self._dense_elements = self._dense_start = 0

    def expect_at_most(self, most: int, what: str, found: int, start: int | None = None) -> None:
        if found > most:
            self.raise_error(f"expected at most {most} {what}, found more", start)

    def _parse_nested[Parsed](self, parse: Callable[[], Parsed]) -> Parsed:
        # A type is also tried as an attribute, at the same place, which is not a level deeper.
        if self._bracket_starts[-1:] == [self.pos]:
            return parse()
        self.expect_at_most(MAX_BRACKET_DEPTH, "nested brackets", len(self._bracket_starts))
        self._deepest = max(self._deepest, len(self._bracket_starts))
        self._bracket_starts.append(self.pos)
        parsed = parse()
        self._bracket_starts.pop()
        return parsed

    def parse_optional_attribute(self) -> Attribute | None:
        return self._parse_nested(super().parse_optional_attribute)

    def _parse_tensor_literal(self) -> tuple[list[Any], list[int]]:
        return self._parse_nested(super()._parse_tensor_literal)

    def _parse_alias_def(self) -> None:
        """Only a use outside any definition counts towards the file's total."""
        name, start, total = self._current_token.text, self.pos, self._aliased_length
        self._aliased_length = self._deepest = 0
        super()._parse_alias_def()
        self._alias_extents[name] = self.pos - start + self._aliased_length, self._deepest
        self._aliased_length = total

    def _note_alias(self, name: str) -> None:
        length, depth = self._alias_extents[name]
        self._aliased_length += length
        self._deepest = max(self._deepest, depth := depth + len(self._bracket_starts[1:]))
        start = self._bracket_starts[-1] if self._bracket_starts else None
        what = "once aliases are written out"
        self.expect_at_most(MAX_SOURCE_BYTES, f"characters {what}", self._aliased_length, start)
        self.expect_at_most(MAX_ALIAS_DEPTH, f"nested brackets {what}", depth, start)

    def parse_dimension_list(self) -> list[int]:
        if _TOO_MANY_DIMENSIONS.match(self.lexer.input.content, self.pos):
            self.raise_error(f"expected at most {MAX_RANK} dimensions, found more")
        return super().parse_dimension_list()

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start, parsed = self.pos, super()._parse_optional_integer_or_float_type()
        bits = getattr(parsed, "bitwidth", 0)
        self.expect_at_most(MAX_INTEGER_BITS, "bits in an integer", bits, start)
        return parsed

    def _parse_affine[Parsed](self, parse: Callable[[], Parsed]) -> Parsed:
        """A long sum is a deep tree."""
        start, parsed = self.pos, parse()
        text = self.lexer.input.content[start : self.pos]
        most = max(len(_AFFINE_OPERATOR.findall(each)) for each in text.split(","))
        self.expect_at_most(MAX_AFFINE_OPERATORS, "operators in an affine expression", most, start)
        return parsed

    def parse_affine_map(self) -> AffineMap:
        return self._parse_affine(super().parse_affine_map)

    def parse_affine_set(self) -> AffineSet:
        return self._parse_affine(super().parse_affine_set)

    def _parse_dense_literal_type(self) -> RankedStructure[AnyDenseElement]:
        start, dense_type = self.pos, super()._parse_dense_literal_type()
        if (count := math.prod(dense_type.get_shape())) > MAX_DENSE_ELEMENTS:
            message = f"expected at most {MAX_DENSE_ELEMENTS} dense elements, found {count}"
            self.raise_error(f"{message}; det.constant fills any shape with one number", start)
        # A literal may be read twice.
        if start > self._dense_start:
            self._dense_start, self._dense_elements = start, self._dense_elements + max(count, 0)
        what = "dense elements in a file"
        self.expect_at_most(4 * MAX_DENSE_ELEMENTS, what, self._dense_elements, start)
        return dense_type
