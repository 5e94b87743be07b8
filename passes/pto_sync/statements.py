"""One core's code, reduced to its control flow and to what it asks of the machine."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects.pto import PTOOp
from ...dialects.pto_machine.actions import Access, Action, Work
from ...dialects.pto_machine.layouts import Number
from ...dialects.pto_machine.targets import Target
from .cases import possible_values
from .proofs import Facts
from .symbols import Atom

PRIVATE_SPACING = 1 << 32
"""The nth allocation without an address, counted from 1, lies at n times this."""


@dataclass(eq=False)
class Step:
    """An op that has actions."""

    op: Operation
    actions: Sequence[Action]
    loops: tuple[Loop, ...]
    """Those around it, the outermost first."""
    facts: Facts
    """What holds whenever it runs."""
    expectations: tuple[Number, ...] = ()
    """Each is at least 0 if the op's windows lie within their views."""

    @property
    def works(self) -> list[Work]:
        return [action for action in self.actions if isinstance(action, Work)]

    @property
    def touches(self) -> list[Touch]:
        return [touch for work in self.works for touch in touches_of(self, work)]


class Touch(NamedTuple):
    """Bytes that a step may read or write. A gather or scatter may touch all of its table."""

    step: Step
    pipe: str
    access: Access


def touches_of(step: Step, work: Work) -> list[Touch]:
    return [Touch(step, work.pipe, each) for each in (*work.accesses, work.indexed) if each]


class Carried(NamedTuple):
    """A number that a loop carries and that takes few values, such as a tile's address."""

    atom: Atom
    first: Number
    following: Number
    result: Atom


@dataclass(eq=False)
class Loop:
    op: Operation
    trip: Atom = field(init=False)
    """Counts from 0."""
    room: Number = 0
    """A trip runs only if this is at least 0."""
    repeats: Number = 1
    """For an `scf.while`: whether another trip follows. Its second region is a final `Branch`."""
    body: list[Statement] = field(default_factory=list["Statement"])
    carried: list[Carried] = field(default_factory=list[Carried])

    @property
    def blocks(self) -> tuple[list[Statement], ...]:
        return (self.body,)


@dataclass(eq=False)
class Branch:
    op: Operation
    condition: Number
    """1 or 0."""
    blocks: tuple[list[Statement], ...]
    """What runs if it holds, then what runs if not."""


@dataclass(eq=False)
class Scope:
    """A call, with the steps of its callee, or a region that runs just once."""

    op: Operation
    blocks: tuple[list[Statement], ...]


Statement = Step | Loop | Branch | Scope


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    """In program order, each before those inside it."""
    for statement in statements:
        yield statement
        for block in () if isinstance(statement, Step) else statement.blocks:
            yield from walk(block)


def is_flag(op: Operation) -> bool:
    return isinstance(op, PTOOp) and op.family in ("flag", "buffer_lock")


@dataclass
class Trace:
    function: FuncOp
    kind: str
    """`cube` or `vector`."""
    target: Target
    body: list[Statement]
    values: dict[SSAValue, Any]
    """The last number or descriptor of each value."""
    private: list[PTOOp]
    """The allocations that have no address."""
    arguments_may_overlap: bool

    @property
    def steps(self) -> list[Step]:
        return [each for each in walk(self.body) if isinstance(each, Step)]

    @property
    def has_flags(self) -> bool:
        """Without any, the core runs in program order."""
        return any(is_flag(step.op) for step in self.steps)

    def allocations_at(self, address: Number) -> list[PTOOp]:
        """Those without an address that a tile's or a part's address may lie in."""
        found = possible_values(address) or address.bounds
        places = [each // PRIVATE_SPACING for each in found]
        if isinstance(found, tuple):
            places = range(max(places[0], 0), min(places[1], len(self.private)) + 1)
        return [self.private[place - 1] for place in sorted(set(places)) if place > 0]
