"""From text to a verified module in which every op knows its place in the source."""

import re
import sys
from array import array
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import AttributeInvT, Dialect, Operation, Region, SSAValue, TypeAttribute
from xdsl.parser import ForwardDeclaredValue, Parser, ParserState, UnresolvedOperand
from xdsl.universe import Universe
from xdsl.utils.exceptions import ParseError
from xdsl.utils.hints import isa
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from ..diagnostics import Position, ProgramError
from ..registry import DIALECTS, EXTENDED
from ..walks import ops_in
from .lexer import SourceLexer
from .limits import MAX_REGION_DEPTH
from .literals import ExactFloatParser
from .names import set_argument_name
from .omissions import Omissions
from .verifier import verify_module

_BRACKETED_TYPE = re.compile(r"[!\w.]+<(?:[^<>]|<[^<>]*>)*>")


_installed = cache(Universe.get_multiverse)


def make_context() -> Context:
    """Knows xDSL's dialects and those of every installed plug-in, and loads each on first use."""
    return _context_of(_installed().all_dialects)


def _context_of(dialects: Mapping[str, Callable[[], Dialect]]) -> Context:
    context = Context()
    for name, load in {**dialects, **EXTENDED}.items():
        context.register_dialect(name, load)
    return context


def parse_module(text: str, name: str) -> ModuleOp:
    """Parses and verifies. Whatever is wrong with the text is a `ProgramError` with a position."""
    try:
        module = parse_unverified(text, name, _context_of(get_all_dialects() | DIALECTS))
    except ProgramError:
        # The search for plug-ins is slow, so it waits until the text might need one.
        module = parse_unverified(text, name, make_context())
    verify_module(module)
    return module


def parse_unverified(
    text: str, name: str, context: Context, *, implicit_module: bool = True, first_line: int = 1
) -> ModuleOp:
    parser = _SourceParser(context, text, name, first_line)
    try:
        return parser.parse_source(implicit_module)
    except ParseError as error:
        raise ProgramError(error.msg, parser.position(error.span.start)) from None
    except RecursionError:
        raise ProgramError("this is nested too deeply", parser.position(parser.pos)) from None
    except Exception as error:
        # Constructors and the parsers of xDSL's dialects let all kinds of exception through.
        message = str(error) or "this cannot be parsed"
        raise ProgramError(message, parser.position(parser.construct_start)) from error


class _SourceParser(ExactFloatParser):
    def __init__(self, context: Context, text: str, name: str, first_line: int) -> None:
        super().__init__(context, name)
        self._input = Input(text, name)
        self._file = StringAttr(name)
        self._first_line, self._line_starts = first_line, array("q", [0])
        self._number = cache(IntAttr)
        self._first_uses: dict[SSAValue, Span[str]] = {}
        self._written_names: dict[SSAValue, str] = {}
        self._enter(ChainMap())
        self._op_starts = [0]
        self._types: dict[str, TypeAttribute] = {}
        # MLIR prints the aliases of ops' locations at the end of the file.
        self._early_aliases: list[tuple[LocationAttr, Span[str]]] = []
        self._awaiting_alias: dict[Operation, str] = {}

    def position(self, offset: int) -> Position:
        starts, text = self._line_starts, self._input.content
        # Lines are found as they are reached, so that an early error does not wait for all.
        while starts[-1] <= offset:
            starts.append(text.find("\n", starts[-1]) + 1 or sys.maxsize)
        line = bisect_right(starts, offset) - 1
        return Position(self._file.data, self._first_line + line, offset - starts[line] + 1)

    @property
    def construct_start(self) -> int:
        """Where the innermost unfinished attribute, type or op begins."""
        return (self._bracket_starts or self._op_starts)[-1]

    def parse_source(self, implicit_module: bool) -> ModuleOp:
        try:
            self._resume_from(ParserState(SourceLexer(self._input)))
            start = self.pos
            module = self.parse_module(implicit_module)
        except ParseError as error:
            raise self._reworded(error) from None
        if self._current_token.kind is not MLIRTokenKind.EOF:
            self.raise_error(f"expected the end of the file, found {self._current_token.text}")
        self._resolve_early_aliases()
        for op in ops_in(module):
            for operand in op.operands:
                # Defined in the op's own region, so xDSL resolved it before the op existed.
                if isinstance(operand, ForwardDeclaredValue):
                    use = self._first_uses[operand]
                    self.raise_error(f"{use.text} is used before its definition", use)
            # What is left without a place was implied: the module, and omitted terminators.
            if not isinstance(op.location, FileLineColLoc):
                parent = op.parent_op()
                op.location = parent.location if parent else self._location(start)
        return module

    def _resolve_early_aliases(self) -> None:
        for _, alias in self._early_aliases:
            if not isa(self.attribute_aliases.get(alias.text), LocationAttr):
                self.raise_error(f"{alias.text} is not defined as a location", alias)
        for op, name in self._awaiting_alias.items():
            if isinstance(location := self.attribute_aliases.get(name), FileLineColLoc):
                op.location = location

    def _reworded(self, error: ParseError) -> ParseError:
        if error.msg.startswith("values used but not defined"):
            name, values = next(iter(self.forward_ssa_references.items()))
            first_use = self._first_uses[next(iter(values.values()))]
            return ParseError(first_use, f"%{name} is not defined")
        if error.msg.startswith("Could not parse entire input"):
            found = self._current_token.text or "the end of the file"
            return ParseError(error.span, f"expected an op, found {found}")
        unknown = re.fullmatch("'(.*)' is not registered", error.msg)
        if unknown and (omission := self._omission(unknown[1])):
            return ParseError(Span(self.construct_start, self.pos, self._input), omission)
        if error.msg.startswith("Unexpected character"):
            # It may be invisible, as a no-break space is.
            return ParseError(error.span, f"unexpected character {error.span.text!r}")
        return error

    def _location(self, offset: int) -> FileLineColLoc:
        _, line, column = self.position(offset)
        # The constructor's checks would take a tenth of the time spent parsing.
        location = object.__new__(FileLineColLoc)
        vars(location).update(
            filename=self._file, line=self._number(line), column=self._number(column)
        )
        return location

    def parse_operation(self) -> Operation:
        self._op_starts.append(self.pos)
        op = super().parse_operation()
        start = self._op_starts.pop()
        for stand_in, alias in self._early_aliases[-1:]:
            if op.location is stand_in:
                self._awaiting_alias[op] = alias.text
        if not isinstance(op.location, FileLineColLoc):
            op.location = self._location(start)
        if isinstance(op, FuncOp) and op.regions and op.regions[0].blocks:
            for argument in op.regions[0].blocks[0].args:
                set_argument_name(argument, self._written_names[argument])
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            return super()._get_op_by_name(name)
        except ParseError:
            message = self._omission(name) or f"expected the name of an op, found {name}"
            self.raise_error(message, self._op_starts[-1])

    def _omission(self, name: str) -> str | None:
        dialect = self.ctx.get_optional_dialect(name.partition(".")[0])
        omissions = dialect and dialect.get_interface(Omissions)
        reason = omissions and omissions.reason(name)
        return f"{name} {reason}" if reason else None

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        value = super().resolve_operand(operand, type)
        self._first_uses.setdefault(value, operand.span)
        return value

    def _register_ssa_definition(
        self, name_spelling: str, values: Sequence[SSAValue], span: Span
    ) -> None:
        super()._register_ssa_definition(name_spelling, values, span)
        for value in values:
            self._written_names[value] = name_spelling

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        self.expect_at_most(MAX_REGION_DEPTH, "nested regions", len(self._scope.maps))
        outer = self._scope
        self._enter(outer.new_child())
        region = super().parse_optional_region(arguments)
        self._enter(outer)
        return region

    def _enter(self, scope: ChainMap[str, tuple[SSAValue, ...]]) -> None:
        """xDSL copies its table of values for each region. A chain copies just its newest link."""
        self._scope = scope
        self.ssa_values = cast(Any, scope)

    def parse_optional_type(self) -> TypeAttribute | None:
        """Programs repeat a few long types many times, so each spelling is parsed once."""
        text = self._input.content
        spelling = _BRACKETED_TYPE.match(text, self.pos)
        if spelling and (known := self._types.get(spelling[0])) is not None:
            self._resume_from(spelling.end())
            return known
        aliased, parsed = self._aliased_length, self._parse_nested(super().parse_optional_type)
        if (
            spelling
            and parsed is not None
            and aliased == self._aliased_length
            and text[spelling.start() : self.pos].rstrip() == spelling[0]
        ):
            self._types[spelling[0]] = parsed
        return parsed

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases:
            self._early_aliases.append((stand_in := UnknownLoc(), self._consume_token().span))
            return stand_in
        return self._parse_nested(super()._parse_location)
