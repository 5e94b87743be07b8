"""Seeded programs of cooperating tasks."""

import random
from collections.abc import Callable, Iterable
from itertools import count

import numpy as np

from ..cases import EITHER, Call, Case, Rng
from .windows import WORDS

TYPES = {"word": "i64", "row": "vector<3xi64>", "tile": "memref<3xi64>"}

_Scope = dict[str, list[str]]
_Starts = Iterable[tuple[str, str, str]]


class RandomProgram:
    """Tasks in a ring of bounded channels, with barriers, under random loops and branches.

    Every task passes the same sends and barriers, so only a task that `%quitter` names can cause
    a hang. A shared digest of all that happens depends on the order of every turn.
    """

    def __init__(self, seed: int) -> None:
        self.rng, self.numbers, self.lines = random.Random(seed), count(), list[str]()
        self.block({"word": ["%me"], "row": ["%ramp"], "tile": ["%first"]}, depth=3, length=4)
        body = "\n".join(self.lines)
        self.text = f"""
        func.func @main(%n: index, %quitter: index, %memory: memref<16xi64>, %digest: {WORDS}) {{
          %i0 = det.constant 0 : index
          %i1 = det.constant 1 : index
          %i2 = det.constant 2 : index
          %i3 = det.constant 3 : index
          %w1 = det.constant 1 : i64
          %w2 = det.constant 2 : i64
          %w63 = det.constant 63 : i64
          %prime = det.constant 1000003 : i64
          %ramp = det.constant [1, 2, 3] : vector<3xi64>
          %all = det.index_cast %n : index to i64
          %first = det.window %memory[%i0]() : memref<16xi64> to memref<3xi64>
          %sent = det.alloc(%n) : {WORDS}
          %taken = det.alloc(%n) : {WORDS}
          %met = det.alloc(%n) : {WORDS}
          %arrived = det.alloc(%i1) : {WORDS}
          %slots = det.alloc(%n) : memref<?x2xi64>
          det.tasks %task < %n {{
            %me = det.index_cast %task : index to i64
            %after = det.addi %task, %i1 : index
            %next = det.remui %after, %n : index
            %stays = det.cmpi ne, %task, %quitter : index
            scf.if %stays {{
              {body}
            }}
          }}
          return
        }}"""

    def name(self) -> str:
        return f"%v{next(self.numbers)}"

    def define(self, op: str) -> str:
        self.lines.append(f"{(name := self.name())} = {op}")
        return name

    def bump(self, counters: str, at: str) -> str:
        old = self.define(f"det.load {counters}[{at}] : {WORDS}")
        new = self.define(f"det.addi {old}, %w1 : i64")
        self.lines.append(f"det.store {new}, {counters}[{at}] : {WORDS}")
        return new

    def wait(self, counters: str, at: str, least: str) -> None:
        self.lines.append(f"det.await {counters}[{at}] >= {least} : {WORDS}")

    def slot(self, channel: str, number: str) -> str:
        parity = self.define(f"det.andi {number}, %w1 : i64")
        column = self.define(f"det.index_cast {parity} : i64 to index")
        return f"%slots[{channel}, {column}] : memref<?x2xi64>"

    def mix(self, word: str) -> str:
        old = self.define(f"det.load %digest[%i0] : {WORDS}")
        scaled = self.define(f"det.muli {old}, %prime : i64")
        new = self.define(f"det.addi {scaled}, {word} : i64")
        self.lines.append(f"det.store {new}, %digest[%i0] : {WORDS}")
        return new

    def pick(self, scope: _Scope, *kinds: str) -> list[str]:
        return [self.rng.choice(scope[kind][-4:]) for kind in kinds]

    def signature(self, kinds: Iterable[str]) -> str:
        return ", ".join(TYPES[kind] for kind in kinds)

    def block(self, outer: _Scope, depth: int, length: int = 2, in_step: bool = True) -> _Scope:
        scope = {kind: names.copy() for kind, names in outer.items()}
        simple: list[Callable[[_Scope, int, bool], None]] = [
            self.compute,
            self.touch,
            self.window,
            self.peek,
        ]
        simple += [self.pass_on, self.barrier] * 2 if in_step else []
        nested = [self.det_for, self.scf_for, self.scf_while, self.branch] * 2 if depth else []
        for _ in range(length):
            self.rng.choice(simple + nested)(scope, depth, in_step)
        self.touch(scope)
        return scope

    def compute(self, scope: _Scope, *_: object) -> None:
        word, row = self.pick(scope, "word", "row")
        spread = self.define(f"det.broadcast {word} : vector<3xi64>")
        scope["row"].append(self.define(f"det.addi {row}, {spread} : vector<3xi64>"))

    def touch(self, scope: _Scope, *_: object) -> None:
        word, row, tile, other = self.pick(scope, "word", "row", "tile", "tile")
        self.lines.append(f"det.store {row}, {tile}[%i0] : memref<3xi64>, vector<3xi64>")
        read = self.define(f"det.load {other}[%i1] : memref<3xi64>")
        scope["word"].append(self.mix(self.define(f"det.xori {read}, {word} : i64")))

    def window(self, scope: _Scope, *_: object) -> None:
        small = self.define(f"det.andi {self.pick(scope, 'word')[0]}, %w63 : i64")
        offset = self.define(f"det.index_cast {small} : i64 to index")
        made = self.define(f"det.window %memory[{offset}]() : memref<16xi64> to memref<3xi64>")
        scope["tile"].append(made)

    def peek(self, *_: object) -> None:
        """Waits for what this task has sent itself, which never blocks."""
        self.wait("%sent", "%next", self.define(f"det.load %sent[%next] : {WORDS}"))

    def pass_on(self, scope: _Scope, *_: object) -> None:
        number = self.define(f"det.load %sent[%next] : {WORDS}")
        self.wait("%taken", "%next", self.define(f"det.subi {number}, %w1 : i64"))
        self.lines.append(f"det.store {self.pick(scope, 'word')[0]}, {self.slot('%next', number)}")
        self.wait("%sent", "%task", self.bump("%sent", "%next"))
        scope["word"].append(self.mix(self.define(f"det.load {self.slot('%task', number)}")))
        self.bump("%taken", "%task")

    def barrier(self, *_: object) -> None:
        self.bump("%arrived", "%i0")
        everyone = self.define(f"det.muli {self.bump('%met', '%task')}, %all : i64")
        self.wait("%arrived", "%i0", everyone)

    def loop(
        self,
        scope: _Scope,
        depth: int,
        in_step: bool,
        head: Callable[[str, _Starts], str],
        end: str,
    ) -> None:
        """`head` takes the variable and each carried value with its start."""
        kinds, variable = ("word", "word", "row"), self.name()
        carried, results = ([self.name() for _ in kinds] for _ in range(2))
        starts = zip(carried, self.pick(scope, *kinds), kinds, strict=True)
        self.lines.append(f"{', '.join(results)} = {head(variable, starts)} {{")
        trip = self.define(f"det.index_cast {variable} : index to i64")
        own = {"word": [*scope["word"], trip, *carried[:2]], "row": [*scope["row"], carried[2]]}
        word, row = self.pick(self.block(scope | own, depth - 1, 2, in_step), "word", "row")
        self.lines += [f"{end} {word}, {carried[0]}, {row} : {self.signature(kinds)}", "}"]
        for kind, result in zip(kinds, results, strict=True):
            scope[kind].append(result)

    def trips(self, in_step: bool) -> str:
        return self.rng.choice(["%i0", "%i2", "%i3", "%i3" if in_step else "%task"])

    def det_for(self, scope: _Scope, depth: int, in_step: bool) -> None:
        def head(variable: str, starts: _Starts) -> str:
            carried = ", ".join(f"{name} = {at} : {TYPES[kind]}" for name, at, kind in starts)
            return f"det.for {variable} < {self.trips(in_step)} carry({carried})"

        self.loop(scope, depth, in_step, head, "det.yield")

    def scf_for(self, scope: _Scope, depth: int, in_step: bool) -> None:
        def head(variable: str, starts: _Starts) -> str:
            carried = ", ".join(f"{name} = {at}" for name, at, _ in starts)
            bounds = f"%i1 to {self.trips(in_step)} step %i1"
            return (
                f"scf.for {variable} = {bounds} iter_args({carried}) -> (i64, i64, vector<3xi64>)"
            )

        self.loop(scope, depth, in_step, head, "scf.yield")

    def scf_while(self, scope: _Scope, depth: int, in_step: bool) -> None:
        left, word, last, final, passed, kept = (self.name() for _ in range(6))
        carried = f"{left} = %w2, {word} = {self.pick(scope, 'word')[0]}"
        self.lines.append(f"{last}, {final} = scf.while ({carried}) : (i64, i64) -> (i64, i64) {{")
        before = self.block(scope | {"word": [word]}, depth - 1, 1, in_step)
        goes_on = self.define(f"det.cmpi sge, {left}, %w1 : i64")
        self.lines.append(
            f"scf.condition({goes_on}) {self.pick(before, 'word')[0]}, {left} : i64, i64"
        )
        self.lines += ["} do {", f"^bb0({kept}: i64, {passed}: i64):"]
        after = self.block(scope | {"word": [kept]}, depth - 1, 1, in_step)
        fewer = self.define(f"det.subi {passed}, %w1 : i64")
        self.lines += [f"scf.yield {fewer}, {self.pick(after, 'word')[0]} : i64, i64", "}"]
        scope["word"] += [last, final]

    def branch(self, scope: _Scope, depth: int, in_step: bool) -> None:
        in_step &= self.rng.random() < 0.5
        bit = self.define(f"det.trunci {'%all' if in_step else scope['word'][-1]} : i64 to i1")
        results, types = [self.name() for _ in TYPES], self.signature(TYPES)
        self.lines.append(f"{', '.join(results)} = scf.if {bit} -> ({types}) {{")
        for end in ("} else {", "}"):
            yielded = self.pick(self.block(scope, depth - 1, 2, in_step), *TYPES)
            self.lines += [f"scf.yield {', '.join(yielded)} : {types}", end]
        for kind, result in zip(TYPES, results, strict=True):
            scope[kind].append(result)


def tasks(number: int, rng: Rng) -> Case:
    memory, digest = np.arange(16), np.zeros(1, np.int64)
    calls = [Call([count, -1, memory, digest]) for count in (1, 2, 5)]
    calls += [Call([3, quitter, memory, digest], EITHER) for quitter in range(3)]
    return Case(RandomProgram(int(rng.integers(1 << 32))).text, calls)
