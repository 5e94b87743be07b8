"""The words for races and misused flags, which a run and the static check share."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..diagnostics import Position
from .actions import Flag, GetToken
from .targets import FLAG_IDS

VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}


class Site(NamedTuple):
    mnemonic: str
    position: Position | None

    @property
    def line(self) -> str:
        return f"line {self.position.line}" if self.position else "an unknown line"

    def __str__(self) -> str:
        return f"pto.{self.mnemonic} at {self.line}"


def _flag(verb: str, flag: Flag) -> str:
    return f"pto.{verb}_flag[<PIPE_{flag.source}>, <PIPE_{flag.destination}>, <EVENT_ID{flag.id}>]"


def remedy(
    source: str, destination: str, earlier: Site, later: Site, used: Collection[Flag]
) -> str:
    """What would order two ops on these pipes of one core."""
    if source == destination:
        return f"pto.barrier <PIPE_{source}> before {later.line}"
    flags = [Flag(source, destination, id) for id in range(FLAG_IDS)]
    flag = next((each for each in flags if each not in used), flags[0])
    return f"{_flag('set', flag)} after {earlier.line} and its pto.wait_flag before {later.line}"


def set_twice(flag: Flag, again: Site, first: Site) -> str:
    return (
        f"expected {_flag('wait', flag)} after {first.line} and before {again.line}, "
        "found the flag set twice, which one wait would not tell from once"
    )


def left_set(flag: Flag) -> str:
    return (
        f"expected {_flag('wait', flag)} before the kernel ends, found the flag left set, "
        "where it would let a later kernel's wait pass too early"
    )


def waits(blocked: Iterable[tuple[Flag | GetToken, Site]]) -> list[str]:
    return [
        f"PIPE_{wanted.destination} waits in {site} for {_flag('set', wanted)}"
        if isinstance(wanted, Flag)
        else f"PIPE_{wanted.pipe} waits in {site} for a release of buffer {wanted.id}"
        for wanted, site in blocked
    ]


def stall(stalled_at: Site | None) -> str:
    """Why no set can come."""
    return f"nothing is issued after {stalled_at}" if stalled_at else "the kernel has ended"
