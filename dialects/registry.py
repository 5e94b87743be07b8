"""This package's dialects, each loaded on first use."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazily(package: str | None, paths: Mapping[str, str]) -> dict[str, Callable[[], Any]]:
    """A loader for each `module:member`."""

    def loader(module: str, member: str) -> Callable[[], Any]:
        return lambda: getattr(import_module(module, package), member)

    return {name: loader(*path.split(":")) for name, path in paths.items()}


DIALECTS = lazily(
    __package__,
    {"ace": ".ace:ACE", "det": ".det:Det", "mx": ".mx:MX", "pto": ".pto:PTO", "trit": ".trit:TRIT"},
)

EXTENDED = lazily(
    __package__, {"arith": ".upstream.arith:ARITH", "linalg": ".upstream.linalg:LINALG"}
)
"""These stand in for xDSL's in our own contexts. A plug-in cannot replace a dialect."""
