"""The kinds of number that options take."""

import argparse
import re


def seconds(text: str) -> float:
    number = matching(r"(?=[0.]*[1-9])(\d+\.?\d*|\.\d+)([eE]-?\d\d?)?", text, "seconds above 0")
    return float(number[0])


def matching(pattern: str, text: str, expected: str) -> re.Match[str]:
    if not (match := re.fullmatch(pattern, text, re.ASCII)):
        raise argparse.ArgumentTypeError(f"expected {expected}, found {text!r}")
    return match


def whole_number(text: str) -> int:
    return int(matching(r"\d+", text, "a whole number")[0])


def count(text: str) -> int:
    return int(matching(r"0*[1-9]\d*", text, "a whole number above 0")[0])
