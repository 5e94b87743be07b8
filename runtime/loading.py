"""The state in which a program is compiled or loaded."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from functools import cache
from threading import RLock, active_count
from typing import Any

from .float_mode import default_float_mode

_one_at_a_time = RLock()
HELD_OVER_FORKS: list[Any] = [_one_at_a_time]
"""A child would wait for ever for a lock that another of its parent's threads held."""


@contextmanager
def loading() -> Generator[None]:
    """A fork waits for it to end, since it takes LLVM's lock and those of imports."""
    if active_count() > 1:
        _make_forks_wait()
    with _one_at_a_time, default_float_mode():
        yield


@cache
def _make_forks_wait() -> None:
    # The latest hook runs first. Ours must run before logging's takes a lock that compiling needs.
    import logging  # noqa: F401  # pyright: ignore[reportUnusedImport]

    def acquire() -> None:
        for lock in HELD_OVER_FORKS:
            lock.__enter__()

    def release() -> None:
        for lock in reversed(HELD_OVER_FORKS):
            lock.__exit__(None, None, None)

    os.register_at_fork(before=acquire, after_in_parent=release, after_in_child=release)
