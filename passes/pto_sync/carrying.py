"""Finds what a loop's carried values are in each trip, by guessing and then checking the guess."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ...dialects.pto_machine.layouts import Number
from .cases import possible_values
from .environment import SymbolicEnvironment, numbers_in, outline, with_numbers
from .scalars import bits_of
from .statements import Carried, Loop
from .symbols import Atom, all_atoms, is_anywhere, signed_range, unwrapped, wrapped

_MAX_CHOICES = 16


class _Guess(NamedTuple):
    """A number grows by a step in each trip; or else is among some choices; or else is unknown."""

    step: int | None = 0
    choices: tuple[int, ...] = ()


class _Number:
    def __init__(self, first: Number, bits: int) -> None:
        self.first, self.bits, self.guess = first, bits, _Guess()
        self.now = self.following = first
        self.is_place = is_anywhere(first)

    def after(self, trips: Number, env: SymbolicEnvironment) -> Number:
        step, choices = self.guess
        if step is not None:
            return wrapped(self.first + trips * step, self.bits) if step else self.first
        if choices:
            return Atom("choice", choices[0], choices[-1], choices, env.loops).number
        return env.fresh("anywhere" if self.is_place else "unknown", signed_range(self.bits))

    def check(self, following: Number, may_retry: bool) -> bool:
        """Whether the guess held. If not, it makes a looser one."""
        self.following, (step, choices) = following, self.guess
        self.is_place |= is_anywhere(following)
        growth = unwrapped(following - self.now, self.bits)
        if growth == step or self.guess == _Guess(None):
            return True
        firsts, later = possible_values(self.first), possible_values(following)
        if later is not None and later <= set(choices):
            return True
        if may_retry and step == 0 and isinstance(growth, int) and self.bits > 1:
            self.guess = _Guess(growth)
        elif may_retry and firsts and (later or step) and len(choices) < _MAX_CHOICES:
            second = later or ({each + step for each in firsts} if step else set[int]())
            self.guess = _Guess(None, tuple(sorted(firsts | second | set(choices))))
        else:
            self.guess = _Guess(None)
        return False


def carry(
    env: SymbolicEnvironment,
    loop: Loop,
    names: Sequence[SSAValue],
    firsts: Sequence[Any],
    trips: Number,
    run_trip: Callable[[], tuple[list[Any], bool]],
) -> list[Any]:
    """The values after the loop. `run_trip` gives the next ones, and whether time allows more."""
    firsts, outer = list(firsts), env.loops

    def numbers_of(name: SSAValue, first: Any) -> list[_Number]:
        return [_Number(number, bits_of(name.type) or 64) for number in numbers_in(first)]

    groups = [numbers_of(*each) for each in zip(names, firsts, strict=True)]
    env.loops, is_stable = (*outer, loop), False
    while not is_stable:
        for name, first, group in zip(names, firsts, groups, strict=True):
            for number in group:
                number.now = number.after(loop.trip.number, env)
            env.values[name] = with_numbers(first, (number.now for number in group))
        (followings, may_retry), is_stable = run_trip(), True
        for at, following in enumerate(followings):
            if outline(following) == outline(firsts[at]):
                for number, new in zip(groups[at], numbers_in(following), strict=True):
                    is_stable &= number.check(new, may_retry)
            elif not all(number.guess == _Guess(None) for number in groups[at]):
                # Two layouts meet, so nothing is known about where its elements lie.
                groups[at], is_stable = numbers_of(names[at], firsts[at]), False
                for number in groups[at]:
                    number.guess, number.is_place = _Guess(None), True
    env.loops = outer
    results: list[Any] = []
    for first, group in zip(firsts, groups, strict=True):
        lasts = [number.after(trips, env) for number in group]
        results.append(with_numbers(first, iter(lasts)))
        for number, last in zip(group, lasts, strict=True):
            if len(number.guess.choices) > 1:
                (atom,), (result,) = all_atoms(number.now), all_atoms(last)
                loop.carried.append(Carried(atom, number.first, number.following, result))
    return results
