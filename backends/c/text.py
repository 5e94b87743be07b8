"""Lines, identifiers, literals and comments. Whatever a user wrote passes through here."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager

_MAX_NAME = 40
_WIDTH = 100


class Lines(list[str]):
    def __init__(self) -> None:
        super().__init__()
        self._indent = ""

    def add(self, *lines: str) -> None:
        self.extend(self._indent + line if line else "" for line in lines)

    def add_list(self, opening: str, items: Sequence[str], closing: str) -> None:
        """Separates the items by commas, and breaks lines between them where needed."""
        line = opening
        for number, item in enumerate(items, 1):
            item += "," if number < len(items) else ""
            if len(f"{self._indent}{line} {item}{closing}") > _WIDTH:
                self.add(line)
                line = f"    {item}"
            else:
                line += f" {item}" if number > 1 else item
        self.add(line + closing)

    @contextmanager
    def indented(self) -> Generator[None]:
        outer, self._indent = self._indent, self._indent + "  "
        yield
        self._indent = outer

    @contextmanager
    def braces(self, head: str) -> Generator[None]:
        self.add(f"{head} {{")
        with self.indented():
            yield
        self.add("}")


class Names:
    """Distinct identifiers that resemble the program's names.

    Each is in lower case, and either ends in a number or starts with a prefix of ours. No keyword,
    macro or function of the headers looks like that.
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._counts = Counter[str]()

    def numbered(self, hint: str | None) -> str:
        stem = _stem(hint or "")
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        while True:
            self._counts[stem] += 1
            if (name := f"{stem}_{self._counts[stem]}") not in self.taken:
                self.taken.add(name)
                return name

    def prefixed(self, prefix: str, hint: str) -> str:
        if (name := prefix + _stem(hint)) in self.taken:
            return self.numbered(name)
        self.taken.add(name)
        return name


def _stem(hint: str) -> str:
    return re.sub("[^a-z0-9]+", "_", hint.lower())[:_MAX_NAME].strip("_")


def string_literal(text: str) -> str:
    """Octal escapes have a fixed length, and escaping `?` rules out trigraphs."""

    def spell(byte: int) -> str:
        is_plain = 0x20 <= byte < 0x7F and byte not in b'"\\?'
        return chr(byte) if is_plain else f"\\{byte:03o}"

    return f'"{"".join(map(spell, text.encode(errors="backslashreplace")))}"'


def comment(text: str) -> str:
    """Nothing in it can end the line, or continue it by a backslash or its trigraph."""
    return "// " + re.sub(r"[^ -~]|\\|(?<=\?\?)/", "_", text)


def integer_literal(number: int) -> str:
    """Of a number that is not negative. Small ones are `int`, which converts to any lane type."""
    return str(number) if number < 1 << 16 else f"{number:#x}u"
