"""xDSL's lexer, made faster, and with its two faults in string literals mended."""

import re
from contextlib import suppress

from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

# White space, and then a value's name, a word or a mark. Most tokens are one of these.
_COMMON = re.compile(
    r"\s*+(?:(%(?:\d+|[a-zA-Z$._-][\w$.-]*))|([a-zA-Z_][\w$.]*)|([:,()}\[\]<>=]))", re.ASCII
)
_NAMED_KINDS = {1: MLIRTokenKind.PERCENT_IDENT, 2: MLIRTokenKind.BARE_IDENT}
_MARKS = {kind.value: kind for kind in MLIRTokenKind}


class SourceLexer(MLIRLexer):
    # Possessive, since xDSL's pattern takes exponential time on a string that is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"')

    def lex(self) -> MLIRToken:
        if not (found := _COMMON.match(self.input.content, self.pos)):
            return super().lex()
        group = found.lastindex or 0
        start, self.pos = found.span(group)
        kind = _NAMED_KINDS.get(group) or _MARKS[found[group]]
        return Token(kind, Span(start, self.pos, self.input))

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """Printers escape accents, as in a file's name. That must not turn text into bytes."""
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT:
            with suppress(UnicodeDecodeError):
                MLIRTokenKind.STRING_LIT.get_string_literal_value(token.span)
                return Token(MLIRTokenKind.STRING_LIT, token.span)
        return token
