"""What a user asks of a run: a back end, a policy, and what to do if the back end fails."""

import os
from typing import NamedTuple

from ...dialects.diagnostics import Fault
from ..engine import Engine, load_engine
from ..source import Source
from .failures import GuardedEngine
from .policy import Policy, decide, rulings_on
from .registry import Backend, find_backend
from .semantics import semantics_of
from .trace import Decision

PolicyOrPath = Policy | str | os.PathLike[str]


class Admission(NamedTuple):
    decisions: tuple[Decision, ...]
    denial: Fault | None
    may_fall_back: bool


class Terms:
    def __init__(
        self,
        backend: str | Backend,
        policy: PolicyOrPath | None,
        fallback: bool,
        timeout: float | None,
    ) -> None:
        if fallback not in (True, False, "cpu"):
            raise ValueError(f"expected True or False for fallback, found {fallback!r}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"expected a timeout above 0 seconds, found {timeout}")
        if not (policy is None or callable(policy)):
            from .policy_file import read_policy

            policy = read_policy(policy)
        self.backend, self._policy, self._timeout = find_backend(backend), policy, timeout
        self._fallback = bool(fallback) and self.backend is not find_backend("cpu")

    def admit(self, source: Source) -> Admission:
        if self._policy is None:
            return Admission((), None, self._fallback)
        rulings = rulings_on(semantics_of(source), self._policy)
        may_fall_back = self._fallback and not decide(rulings, find_backend("cpu"))[1]
        return Admission(*decide(rulings, self.backend), may_fall_back)

    def load(self, source: Source, admission: Admission | None = None) -> Engine:
        _, denial, may_fall_back = admission or self.admit(source)
        if denial:
            raise denial
        if may_fall_back or self._timeout is not None:
            return GuardedEngine(source, self.backend, may_fall_back, self._timeout)
        return load_engine(source, self.backend)


def governed(
    backend: str | Backend = "cpu",
    *,
    policy: PolicyOrPath | None = None,
    fallback: bool = False,
    timeout: float | None = None,
) -> Backend:
    """The back end under these terms, to pass as `backend=` wherever a name may stand."""
    terms = Terms(backend, policy, fallback, timeout)
    return Backend(terms.backend.name, terms.load, platform=terms.backend.platform)
