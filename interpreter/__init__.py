"""The oracle: what every op means, stated plainly and apart from its lowering."""

from .oracle import run

__all__ = ["run"]
