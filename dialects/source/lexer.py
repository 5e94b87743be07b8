"""xDSL's lexer, with its two faults in string literals mended."""

import re
from contextlib import suppress

from xdsl.utils.lexer import Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind


class SourceLexer(MLIRLexer):
    # Possessive, since xDSL's pattern takes exponential time on a string that is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """Printers escape accents, as in a file's name. That must not turn text into bytes."""
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT:
            with suppress(UnicodeDecodeError):
                MLIRTokenKind.STRING_LIT.get_string_literal_value(token.span)
                return Token(MLIRTokenKind.STRING_LIT, token.span)
        return token
