"""A policy in TOML. Whatever it does not know is an error, so that no typo allows an op."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple, NoReturn

from ...dialects.diagnostics import Diagnostic, Position
from ...dialects.source.text import read_source
from .policy import Policy, Ruling
from .registry import Status
from .semantics import SemanticOp, remembered

_ACTIONS = {"allow": True, "deny": False}
_STATUSES = {"dcp": Status.DCP, "governed": Status.GOVERNED, "experimental": Status.EXPERIMENTAL}


class _Rule(NamedTuple):
    ops: frozenset[str]
    where: Mapping[str, str]
    ruling: Ruling

    def matches(self, op: SemanticOp) -> bool:
        return op.name in self.ops and self.where.items() <= op.attributes.items()


def read_policy(path: str | os.PathLike[str]) -> Policy:
    default, rules = _Reader(os.fspath(path), read_source(path)).read()
    return partial(_first_ruling, rules, default)


def _first_ruling(rules: list[_Rule], default: Ruling, op: SemanticOp) -> Ruling:
    return next((rule.ruling for rule in rules if rule.matches(op)), default)


def _op_names() -> list[str]:
    from .canonical import governed_op_names

    return governed_op_names()


class _Reader:
    def __init__(self, name: str, text: str) -> None:
        self._name, self._text, self._start = name, text, 0
        self._settled: set[str] = set()

    def read(self) -> tuple[Ruling, list[_Rule]]:
        try:
            table = tomllib.loads(self._text)
        except (ValueError, RecursionError) as error:
            message, _, place = str(error).partition(" (at ")
            numbers = re.findall(r"\d+", place) or [self._text.count("\n") + 1, 1]
            position = Position(self._name, *map(int, numbers))
            raise Diagnostic(f"expected TOML, found an error: {message}", position) from None
        self._expect_keys(table, ("default", "reason", "status", "rule"))
        default = self._ruling(table, "default", None)
        headers = re.finditer(r"^[ \t]*\[\[", self._text, re.MULTILINE)
        rules: list[_Rule] = []
        for rule in self._typed(table.get("rule", []), list, "rule", "[[rule]] tables"):
            self._start = header.start() if (header := next(headers, None)) else 0
            rules.append(self._rule(self._typed(rule, dict, "rule", "a table"), default.status))
        return default, rules

    def _rule(self, table: dict[str, Any], least: Status | None) -> _Rule:
        self._expect_keys(table, ("op", "action", "reason", "status", "where"))
        ruling = self._ruling(table, "action", least)
        given: Any = table.get("op")
        patterns: list[Any] = [*given] if type(given) is list and given else [given]
        known, ops = remembered(_op_names, "op names"), set[str]()
        for pattern in patterns:
            self._typed(pattern, str, "op", "a name or a list of names")
            if not (named := [name for name in known if fnmatchcase(name, pattern)]):
                nearest = get_close_matches(str(pattern), known, 1)
                hint = "".join(f"; {each} exists" for each in nearest)
                self._refuse("the name of an op", f"{pattern!r}{hint}", pattern)
            if self._settled.issuperset(named):
                self._refuse("an op that no earlier rule settles", repr(pattern), pattern)
            ops.update(named)
        where = self._typed(table.get("where", {}), dict, "where", "a table")
        for key, value in where.items():
            self._typed(value, str, key, "a string")
        # A misspelt value matches nothing, which must never lift a restriction.
        if where and (not ruling.allow or "status" in table):
            found = "it in one that restricts; allow the other values, and then restrict the op"
            self._refuse("'where' in a rule that only allows", found, "where")
        self._settled.update(() if where else ops)
        return _Rule(frozenset(ops), where, ruling)

    def _ruling(self, table: dict[str, Any], key: str, least: Status | None) -> Ruling:
        allow = _ACTIONS[self._choice(table, key, _ACTIONS)]
        if "status" in table:
            own = _STATUSES[self._choice(table, "status", _STATUSES)]
            least = max(own, least or own)
        reason = self._typed(table.get("reason", ""), str, "reason", "a string")
        return Ruling(allow, reason or ("no rule matches" if key == "default" else ""), least)

    def _choice(self, table: dict[str, Any], key: str, choices: Collection[str]) -> str:
        if not isinstance(value := table.get(key), str) or value not in choices:
            self._refuse(f"{' or '.join(map(repr, choices))} for {key!r}", _shown(value), key)
        return value

    def _typed(self, value: Any, kind: type, key: str, expected: str) -> Any:
        if type(value) is not kind:
            self._refuse(f"{expected} for {key!r}", _shown(value), key)
        return value

    def _expect_keys(self, table: dict[str, Any], known: Collection[str]) -> None:
        for key in table:
            if key not in known:
                self._refuse(f"a key among {', '.join(known)}", repr(key), key)

    def _refuse(self, expected: str, found: str, word: str) -> NoReturn:
        """`tomllib` keeps no positions, so this looks for the word from the table's start on."""
        written = re.compile(rf"^[^#\n]*?(?<!\w)({re.escape(word)})(?!\w)", re.MULTILINE)
        end = self._text.find("[[", self._start + 2) if self._start else -1
        match = written.search(self._text, self._start, end if end > 0 else len(self._text))
        lines = self._text[: match.start(1) if match else self._start].split("\n")
        position = Position(self._name, len(lines), len(lines[-1]) + 1)
        raise Diagnostic(f"expected {expected}, found {found}", position)


def _shown(value: object) -> str:
    return "nothing" if value is None else f"{value!r:.60}"
