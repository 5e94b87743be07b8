"""The record of one call, its hash, and where two records first differ."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import NamedTuple

from ...dialects.diagnostics import Diagnostic, Position
from .documents import plain, read_json, to_json

_FORMAT, _VERSION = "t81-trace", 1


class ValueDigest(NamedTuple):
    type: str
    shape: tuple[int, ...]
    sha256: str


class Decision(NamedTuple):
    op: int
    """Its ordinal: its place in `Trace.program`."""
    allow: bool
    reason: str


class Ending(NamedTuple):
    kind: str
    op: int | None


class Notes(NamedTuple):
    """For people to read. None of it is hashed or compared."""

    backend: str
    positions: tuple[str, ...]
    """Of each op."""
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    message: str | None
    """The fault's."""


@dataclass(frozen=True)
class Trace:
    program: tuple[str, ...]
    """One line for each op, in canonical form."""
    blocks: int
    inputs: tuple[ValueDigest, ...]
    decisions: tuple[Decision, ...]
    outputs: tuple[ValueDigest, ...]
    """The buffer arguments, and then the results. A fault leaves none."""
    fault: Ending | None
    steps: tuple[str, ...] | None
    """At op level, each op that ran: its ordinal, and digests of what it gave and what it read."""
    notes: Notes

    @property
    def hash(self) -> str:
        """It leaves out the steps, so that it is the same at either level."""
        names = "program", "blocks", "inputs", "decisions", "outputs", "fault"
        hashed = {name: plain(getattr(self, name)) for name in names}
        text = json.dumps({"version": _VERSION, **hashed}, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    def to_json(self) -> str:
        return to_json(_FORMAT, _VERSION, {"hash": self.hash, **plain(self)})

    def describe_op(self, ordinal: int | None) -> str:
        if ordinal is None or not 0 <= ordinal < min(len(self.program), len(self.notes.positions)):
            return "no op"
        name, position = self.program[ordinal].partition("(")[0], self.notes.positions[ordinal]
        return f"{name} (op {ordinal})" + (f" at {position}" if position else "")


def read_trace(path: str | os.PathLike[str]) -> Trace:
    trace, fields = read_json(path, _FORMAT, _VERSION, Trace)
    start = Position(os.fspath(path), 1, 1)
    if (found := fields.get("hash")) != trace.hash:
        raise Diagnostic(f"expected its contents' hash {trace.hash}, found {found!r:.70}", start)
    for step in trace.steps or ():
        if not re.fullmatch(r"[0-9]{1,9}( [0-9a-f]{16}){1,2}", step):
            raise Diagnostic(f"expected an ordinal and a digest, found {step!r:.40}", start)
    return trace


class Difference(NamedTuple):
    message: str
    op: int | None = None
    """The ordinal of the op in which it lies, if the traces tell."""


def compare_traces(expected: Trace, found: Trace) -> Difference | None:
    """The earliest difference. Steps are compared if both have them."""
    if (at := _first(expected.program, found.program)) is not None:
        one, other = expected.describe_op(at), found.describe_op(at)
        return Difference(f"the programs first differ in {one}, against {other}", at)
    if expected.blocks != found.blocks:
        return Difference(f"expected {expected.blocks} blocks, found {found.blocks}")
    if (at := _first(expected.inputs, found.inputs)) is not None:
        return Difference(f"the input {_name(expected.notes.input_names, at)} differs")
    if (at := _first(expected.decisions, found.decisions)) is not None:
        op = min(each.decisions[at].op for each in (expected, found) if each.decisions[at:])
        return Difference(f"the policy decided otherwise on {expected.describe_op(op)}", op)
    has_steps = expected.steps is not None and found.steps is not None
    if has_steps and (at := _first(expected.steps or (), found.steps or ())) is not None:
        return _step_difference(expected, found, at)
    if expected.fault != found.fault:
        ops = [each.op for each in (expected.fault, found.fault) if each and each.op is not None]
        message = f"expected {_ending(expected)}, found {_ending(found)}"
        return Difference(message, min(ops, default=None))
    if (at := _first(expected.outputs, found.outputs)) is not None:
        hint = "though no step does" if has_steps else "and traces at op level would name the op"
        return Difference(f"the output {_name(expected.notes.output_names, at)} differs, {hint}")
    return None


def _first(one: Sequence[object], other: Sequence[object]) -> int | None:
    return next((at for at, (a, b) in enumerate(zip_longest(one, other)) if a != b), None)


def _name(names: tuple[str, ...], at: int) -> str:
    return repr(names[at]) if at < len(names) else str(at)


def _ending(trace: Trace) -> str:
    fault = trace.fault
    return f"a {fault.kind} fault in {trace.describe_op(fault.op)}" if fault else "no fault"


def _step_difference(expected: Trace, found: Trace, first: int) -> Difference:
    """Cores are listed one after another, so a step may differ because a later core's did."""
    at, pairs = first, zip_longest(expected.steps or (), found.steps or (), fillvalue="")
    for number, (one, other) in islice(enumerate(pairs), first, None):
        one, other = one.split(), other.split()
        if one[:1] != other[:1]:
            break
        if one != other and one[2:] == other[2:]:
            at = number
            break
    one, other = (
        int(steps[at].split()[0]) if steps and at < len(steps) else None
        for steps in (expected.steps, found.steps)
    )
    if one == other:
        message = f"the first op to differ is {expected.describe_op(one)}, in step {at}"
        return Difference(message, one)
    message = f"expected step {at} to run {expected.describe_op(one)}"
    return Difference(f"{message}, found {found.describe_op(other)}", other if one is None else one)
