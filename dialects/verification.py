"""Checks that the dialects' verifiers share."""

from collections.abc import Collection

from xdsl.utils.exceptions import VerifyException


def expect(holds: bool, expected: object, found: object) -> None:
    if not holds:
        raise VerifyException(f"expected {expected}, found {found}")


def expect_one_of(what: str, choices: Collection[str], found: str) -> None:
    expect(found in choices, f"{what} among {', '.join(choices)}", f"'{found}'")
