"""Shrinks a divergence to a small program and one small call."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, partial
from threading import Timer
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects.diagnostics import ProgramError
from ...dialects.source.printer import print_module
from ..checking import observe
from ..engine import load_engine
from ..frontend import parse
from ..governance.registry import Backend
from ..kernel import Kernel
from . import smaller_programs as edits
from .corpus.cases import EITHER, Call, Case
from .smaller_inputs import Arguments, shrink_sizes, zero_elements
from .trial import Divergence, Trial, source_for

_ORACLE_SECONDS = 5
"""An edit can make a loop endless."""


class Reproducer(NamedTuple):
    case: Case
    """It has one call."""
    divergence: Divergence


def unshrunk(case: Case, divergence: Divergence) -> Reproducer:
    return Reproducer(case._replace(calls=[case.calls[divergence.call]]), divergence)


class _Shrinker:
    def __init__(self, start: Reproducer, backend: str | Backend, seconds: float) -> None:
        self.best, self._backend = start, backend
        self._deadline = time.monotonic() + seconds
        self._loaded = lru_cache(2)(self._load)
        self._edited: set[str] = set()

    @property
    def arguments(self) -> Arguments:
        return self.best.case.calls[0].arguments

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def _load(self, text: str) -> tuple[Kernel, Trial]:
        source = source_for(self.best.case._replace(text=text))
        return Kernel(load_engine(source, "oracle")), Trial(source, self._backend)

    def accepts(self, arguments: Arguments, text: str | None = None) -> bool:
        """Keeps the candidate if it diverges in the same way."""
        if not self.has_time:
            return False
        case = self.best.case._replace(calls=[Call(arguments, EITHER)])
        case = case if text is None else case._replace(text=text)
        with suppress(ProgramError):
            oracle, trial = self._loaded(case.text)
            (timer := Timer(_ORACLE_SECONDS, oracle.cancel)).start()
            try:
                fault = observe(oracle, deepcopy(arguments)).fault
            finally:
                timer.cancel()
            is_endless = fault and fault.kind == "cancelled"
            for found in () if is_endless else trial.run(case.calls).divergences:
                if (found.gate, found.aspect) == self.best.divergence[:2]:
                    self.best = Reproducer(case, found)
                    return True
        return False

    def module(self) -> ModuleOp:
        return parse(source_for(self.best.case))

    def accepts_edit(self, edit: Callable[[ModuleOp], None]) -> bool:
        """With what the edit leaves unused, if that is needed to diverge, and otherwise without."""
        if not self.has_time:
            return False
        self._edited.add(print_module(module := self.module()))
        edit(module)
        tidy = module.clone()
        edits.remove_ops(tidy, range(len(edits.removable_ops(tidy))), only_unused=True)
        for candidate in (tidy, module) if self.best.divergence.aspect == "fault" else (tidy,):
            arguments = [self.arguments[at] for at in edits.drop_unused_arguments(candidate)]
            if (text := print_module(candidate)) not in self._edited:
                self._edited.add(text)
                if self.accepts(arguments, text):
                    return True
        return False

    def shrink_sizes(self) -> None:
        parameters = self._loaded(self.best.case.text)[0].signature.parameters
        shrink_sizes(self.arguments, parameters, self.accepts)

    def shrink_program(self) -> None:
        for number in (None, *range(len(edits.returnable_values(self.module())))):
            if self.accepts_edit(partial(edits.return_only, number=number)):
                break
        step = self._count()
        while step and self.has_time:
            end = self._count()
            # From the last op back, since an op can go once its users have.
            while end > 0 and self.has_time:
                start, count = max(end - step, 0), self._count()
                tried = [partial(edits.remove_ops, numbers=range(start, end))]
                tried += [
                    partial(edits.take_region, number=start, side=side)
                    for side in range(2 * (step == 1))
                ]
                if any(self.accepts_edit(edit) for edit in tried):
                    start = max(min(start, end - (count - self._count())), 0)
                end = min(start, self._count())
            step //= 2

    def _count(self) -> int:
        return len(edits.removable_ops(self.module()))


def shrink(
    case: Case, backend: str | Backend, divergence: Divergence, seconds: float
) -> Reproducer:
    """Gives the smallest that it has found when nothing more helps, or the time is up."""
    shrinker, before = _Shrinker(unshrunk(case, divergence), backend, seconds), None
    with warnings.catch_warnings(action="ignore"):
        while shrinker.best is not before and shrinker.has_time:
            before = shrinker.best
            shrinker.shrink_sizes()
            shrinker.shrink_program()
        zero_elements(shrinker.arguments, shrinker.accepts)
    return shrinker.best
