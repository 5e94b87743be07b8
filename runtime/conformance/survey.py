"""A run of the corpus over several back ends, and the evidence that it gives."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version

from ...dialects.diagnostics import Fault
from ..governance.evidence import (
    Findings,
    Record,
    Tally,
    check_boundary,
    compiler_digest,
    corpus_digest,
)
from ..governance.registry import FAMILIES, Backend, Platform, find_backend
from .corpus import case_names, family_of, generate
from .shrinking import Reproducer, shrink, unshrunk
from .trial import Divergence, Gate, Refusal, Report, try_case
from .workers import Lost, Workers


def _try(name: str, seed: int, backend: str) -> Report:
    return try_case(generate(name, seed), backend)


def _shrink(
    name: str, seed: int, backend: str, divergence: Divergence, seconds: float
) -> Reproducer:
    return shrink(generate(name, seed), backend, divergence, seconds)


def _spoils(report: Report) -> bool:
    """A device that has failed once may fail whatever that process asks of it."""
    return any(each.aspect in ("fault", "error") for each in report.divergences)


class Survey:
    def __init__(self, backends: Sequence[Backend], names: Sequence[str], seed: int) -> None:
        self.backends, self.names, self.seed = backends, names, seed
        self.families = [each for each in FAMILIES if each in map(family_of, names)]
        self.reports: dict[tuple[str, str], Report] = {}
        """By the names of the back end and the case."""
        self._lost: set[tuple[str, str]] = set()
        # The source may change while a long run goes on.
        self._digests = compiler_digest(), corpus_digest()
        self.platforms: dict[str, Platform] = {}
        for backend in backends:
            try:
                self.platforms[backend.name] = backend.platform()
            except Fault as fault:
                refused = Report(refusal=Refusal("unavailable", fault.message))
                self.reports |= {(backend.name, name): refused for name in names}

    def run(self, workers: Workers, seconds: float) -> Iterator[tuple[str, str]]:
        """Gives each key of `reports` as it is filled."""
        jobs = {
            (backend, name): partial(_try, name, self.seed, backend)
            for name in self.names
            for backend in self.platforms
        }
        for key, report in workers.run(jobs, seconds, _spoils):
            if isinstance(report, Lost):
                self._lost.add(key)
                message = f"expected a result or a fault, found {report.reason}"
                report = Report((Divergence("equivalence", "error", message),))
            self.reports[key] = report
            yield key

    def reports_of(self, backend: str, family: str | None = None) -> dict[str, Report]:
        names = (name for name in self.names if family in (None, family_of(name)))
        return {name: self.reports[backend, name] for name in names}

    def reproducers(
        self, workers: Workers, seconds: float, limit: float
    ) -> Iterator[tuple[tuple[str, str], Reproducer]]:
        """For each back end, of the first divergence in each family.

        Shrinking takes about `seconds`. What crashes or outlasts `limit` is given as it was.
        """
        chosen: dict[tuple[str, str], Divergence] = {}
        for backend in self.platforms:
            for family in self.families:
                reports = self.reports_of(backend, family).items()
                diverged = [
                    (name, each.divergences[0]) for name, each in reports if each.divergences
                ]
                shrinkable = [pair for pair in diverged if (backend, pair[0]) not in self._lost]
                chosen |= {(backend, name): each for name, each in shrinkable[:1]}
        jobs = {
            (backend, name): partial(_shrink, name, self.seed, backend, divergence, seconds)
            for (backend, name), divergence in chosen.items()
        }
        for key, found in workers.run(jobs, seconds + limit, lambda _: True):
            if isinstance(found, Lost):
                found = unshrunk(generate(key[1], self.seed), chosen[key])
            yield key, found

    def record(self, backend: Backend) -> Record | None:
        """`None` if it ran nothing."""
        subject = find_backend(backend.emulates) if backend.emulates else backend
        families = {
            family: findings
            for family in self.families
            if (findings := self._findings(backend.name, subject, family)).equivalence.cases
        }
        if not families:
            return None
        full = {name for name in case_names("full") if family_of(name) in families}
        answered = {
            name
            for name, report in self.reports_of(backend.name).items()
            if family_of(name) in families
            and not (report.refusal and report.refusal.kind == "unavailable")
        }
        return Record(
            subject.name,
            subject.version,
            version("t81-dialects"),
            self.platforms[backend.name],
            backend.emulates is not None,
            *self._digests,
            self.seed,
            answered == full,
            families,
        )

    def _findings(self, backend: str, subject: Backend, family: str) -> Findings:
        reports = [each for each in self.reports_of(backend, family).values() if not each.refusal]

        def tally(gate: Gate) -> Tally:
            gates = [found.gate for report in reports for found in report.divergences]
            return Tally(len(reports), gates.count(gate))

        outputs = hashlib.sha256("".join(each.outputs for each in reports).encode()).hexdigest()
        boundary = check_boundary(subject, family)
        return Findings(
            tally("equivalence"), tally("memory"), tally("scheduling"), boundary, outputs
        )
