"""Runs a function once, on symbols, to find each op's pipe and bytes. It changes nothing."""

from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from ...dialects.locations import refuse_at
from ...dialects.pto import PointerType, PTOOp, as_arith, target_of
from ...dialects.pto.descriptors import DESCRIBERS, REBINDERS, Pointer, describe
from ...dialects.pto.effects import actions, has_actions
from ...dialects.pto.handshakes import is_handshake
from ...dialects.pto.inlining import LAUNCH_ARGUMENTS, MAX_OPS, callee_of, declared_kind
from ...dialects.pto.program import Program, kinds_of, prepare
from ...dialects.pto_machine.layouts import Number
from ...dialects.source.names import argument_names
from ..dependence import ARGUMENTS_MAY_OVERLAP
from .carrying import carry
from .environment import SymbolicEnvironment, merge_queues, numbers_in, outline, with_numbers
from .neighbours import Neighbours, transfer_actions
from .scalars import bits_of, compute, select
from .statements import Branch, Loop, Scope, Statement, Step, Trace
from .symbols import Atom, bounds, is_tame, maximum, terms_of

_MAX_TRIPS = 1 << 40
"""No run lasts for more trips of one loop."""
_MAX_BLOCKS = 1 << 31
_LAUNCH_RANGES = {
    "get_block_idx": (0, _MAX_BLOCKS - 1),
    "get_block_num": (1, _MAX_BLOCKS),
    "get_subblock_idx": (0, 1),
    "get_subblock_num": (1, 2),
}
_BINDERS = (*REBINDERS, "tpop", "talloc")


def defined_functions(module: Operation) -> list[FuncOp]:
    """Also those of nested modules."""
    found: list[FuncOp] = []
    for op in (op for region in module.regions for op in region.ops):
        if isinstance(op, ModuleOp):
            found += defined_functions(op)
        elif isinstance(op, FuncOp) and not op.is_declaration:
            found.append(op)
    return found


def called_functions(functions: Sequence[FuncOp]) -> set[FuncOp]:
    ops = (op for each in functions for op in each.walk()) if len(functions) > 1 else ()
    return {callee_of(op, functions) for op in ops if isinstance(op, CallOp)}


def traces(function: FuncOp) -> list[Trace]:
    """One for each kind of core that runs a function of a module, with the function's own ops."""
    functions = defined_functions(function.get_toplevel_object())  # pyright: ignore[reportArgumentType]
    kinds = sorted(kinds_of(function, functions))
    return [_Tracer(function, kind, functions, None).trace() for kind in kinds]


def trace_of(function: FuncOp, program: Program) -> Trace:
    """For one of a program's functions."""
    return _Tracer(function, "cube" if function is program.cube else "vector", [], program).trace()


class _Tracer:
    def __init__(
        self, function: FuncOp, kind: str, functions: Sequence[FuncOp], program: Program | None
    ) -> None:
        self._function, self._kind, self._functions = function, kind, functions
        self._program, self._neighbours = program, None
        self._env = SymbolicEnvironment(program.target if program else target_of(function))
        self._expectations: dict[SSAValue, tuple[Number, ...]] = {}
        self._launch = {
            name: self._env.fresh("unknown", ends) for name, ends in _LAUNCH_RANGES.items()
        }
        self._callers = [function]
        self._count = 0

    def trace(self) -> Trace:
        function, env = self._function, self._env
        is_called = function in called_functions(self._functions)
        names = argument_names(function)
        for at, (name, argument) in enumerate(zip(names, function.args, strict=True)):
            if isinstance(argument.type, PointerType):
                env.values[argument] = Pointer(at, 0)
            elif name in LAUNCH_ARGUMENTS and (bits_of(argument.type) or 0) >= 32 and not is_called:
                env.values[argument] = self._launch[LAUNCH_ARGUMENTS[name]]
            else:
                env.values[argument] = env.unknown(argument.type, "input")
        body, _ = self._region(function.body)
        may_overlap = is_called or ARGUMENTS_MAY_OVERLAP in function.attributes
        private = list(env.private)
        return Trace(function, self._kind, env.target, body, env.values, private, may_overlap)

    def _region(self, region: Region, *known: Number) -> tuple[list[Statement], list[Any]]:
        """Its statements, and the operands of its terminator."""
        if len(region.blocks) > 1:
            refuse_at(region.parent, "one block in each region", len(region.blocks))
        env, facts, statements = self._env, self._env.facts, list[Statement]()
        env.learn(*known)
        results: list[Any] = []
        for op in region.ops if region.blocks else ():
            self._count += 1
            if op.next_op is None and op.has_trait(IsTerminator, value_if_unregistered=False):
                results = [env.values[operand] for operand in op.operands]
            elif statement := self._op(op):
                statements.append(statement)
        env.facts = facts
        return statements, results

    def _op(self, op: Operation) -> Statement | None:
        if isinstance(op, PTOOp):
            return self._pto_op(op)
        if isinstance(op, scf.ForOp):
            return self._for(op)
        if isinstance(op, scf.WhileOp):
            return self._while(op)
        if isinstance(op, scf.IfOp):
            return self._if(op)
        if isinstance(op, CallOp):
            return self._call(op)
        if isinstance(op, scf.ExecuteRegionOp):
            return self._scope(op, op.regions[0])
        if op.regions:
            refuse_at(op, "an op of pto, arith, func or scf", f"'{op.name}'")
        return self._scalar(op)

    def _scalar(self, op: Operation, kind: Any = "unknown") -> None:
        env, found = self._env, None
        values = (*op.operands, *op.results)
        if op.name.startswith("arith.") and len(op.results) == 1:
            if all(bits_of(value.type) for value in values):
                found = compute(op, [env.values[each] for each in op.operands], env.facts)
            elif op.name == "arith.select":
                found = self._merged(op.results[0], *(env.values[each] for each in op.operands))
        for result in op.results:
            env.values[result] = env.unknown(result.type, kind) if found is None else found

    def _pto_op(self, op: PTOOp) -> Statement | None:
        env = self._env
        if op.family == "section":
            return self._scope(op, op.regions[0]) if self._runs(op) else None
        if (replacement := as_arith(op)) is not None:
            for each in replacement:
                self._scalar(each)
            env.values[op.results[0]] = env.values[replacement[-1].results[0]]
            for each in reversed(replacement):
                each.drop_all_references()
            return None
        if op.mnemonic in DESCRIBERS:
            env.values.update(describe(op, env))
            if op.mnemonic == "partition_view":
                self._expect_within(op)
            return None
        if op.mnemonic in _LAUNCH_RANGES:
            env.values[op.results[0]] = self._launch[op.mnemonic]
            return None
        if is_handshake(op):
            found = self._neighbourhood().actions(op, env)
        else:
            self._scalar(op, "input")
            is_transfer = op.family == "comm"
            find = actions if has_actions(op) else transfer_actions if is_transfer else None
            found = find(op, env) if find else []
        expected = tuple(
            each for value in op.operands for each in self._expectations.get(value, ())
        )
        return Step(op, found, env.loops, env.facts, expected) if found else None

    def _expect_within(self, op: PTOOp) -> None:
        env, (view,), (window,) = self._env, op.operands[:1], op.results
        sides = zip(env[view].sizes, op.group("offsets"), env[window].sizes, strict=False)
        self._expectations[window] = tuple(
            whole - env.number(offset) - size for whole, offset, size in sides
        )

    def _runs(self, op: Operation) -> bool:
        """Whether this kind of core enters a section or makes a call."""
        if isinstance(op, CallOp):
            kind = declared_kind(callee_of(op, self._functions))
            return kind in (None, self._kind) or bool(op.results)
        return not op.name.startswith("pto.section.") or op.name == f"pto.section.{self._kind}"

    def _reached(self, holder: Operation, depth: int = 0) -> Iterator[Operation]:
        blocks = (block for region in holder.regions for block in region.blocks)
        for op in (op for block in blocks for op in block.ops if self._runs(op)):
            yield op
            if isinstance(op, CallOp) and depth < len(self._functions):
                yield from self._reached(callee_of(op, self._functions), depth + 1)
            else:
                yield from self._reached(op, depth)

    def _neighbourhood(self) -> Neighbours:
        if self._neighbours is None:
            module = self._function.get_toplevel_object()
            program = self._program or prepare(module, self._function.sym_name.data)  # pyright: ignore[reportArgumentType]
            self._neighbours = Neighbours(program, self._kind, self._reached(self._function))
        return self._neighbours

    def _scope(self, op: Operation, region: Region) -> Scope:
        body, results = self._region(region)
        self._env.values.update(zip(op.results, results, strict=False))
        return Scope(op, (body,))

    def _call(self, op: CallOp) -> Scope | None:
        callee, values = callee_of(op, self._functions), self._env.values
        if not self._runs(op):
            return None
        if callee in self._callers:
            refuse_at(callee, "no recursion", f"that @{callee.sym_name.data} calls itself")
        if self._count > MAX_OPS:
            refuse_at(op, f"at most {MAX_OPS} ops with every call inlined", "more")
        values.update(zip(callee.args, [values[each] for each in op.operands], strict=True))
        self._callers.append(callee)
        scope = self._scope(op, callee.body)
        self._callers.pop()
        # A callee that rebinds its argument changes the caller's value.
        values.update(zip(op.operands, [values[each] for each in callee.args], strict=True))
        return scope

    def _rebound(self, holder: Operation) -> list[SSAValue]:
        """The values from outside whose descriptors the ops inside may change."""
        changed: list[SSAValue] = []
        for op in holder.walk():
            if isinstance(op, CallOp):
                changed += op.operands
            elif isinstance(op, PTOOp) and op.mnemonic in _BINDERS:
                changed.append(op.operands[0])
        outside = (each for each in changed if not holder.is_ancestor(each.owner))
        return list(dict.fromkeys(outside))

    def _merged(self, name: SSAValue, condition: Number, chosen: Any, other: Any) -> Any:
        if outline(chosen) == outline(other):
            pairs = zip(numbers_in(chosen), numbers_in(other), strict=True)
            numbers = [select(condition, *pair) for pair in pairs]
            if all(map(is_tame, numbers)):
                return with_numbers(chosen, iter(numbers))
        return self._env.unknown(name.type)

    def _if(self, op: scf.IfOp) -> Branch:
        env, rebound = self._env, self._rebound(op)
        condition, before = env.values[op.cond], [env.values[each] for each in rebound]
        queues, blocks, ends = env.queues, list[list[Statement]](), list[Any]()
        for region, holds in ((op.true_region, condition), (op.false_region, 1 - condition)):
            env.values.update(zip(rebound, before, strict=True))
            env.queues = queues
            body, results = self._region(region, *_implied_by(holds))
            blocks.append(body)
            ends.append(([*results, *(env.values[each] for each in rebound)], env.queues))
        (chosen, first_queues), (other, second_queues) = ends
        for name, *values in zip((*op.results, *rebound), chosen, other, strict=True):
            env.values[name] = self._merged(name, condition, *values)
        env.queues = merge_queues(first_queues, second_queues)
        return Branch(op, condition, tuple(blocks))

    def _for(self, op: scf.ForOp) -> Loop:
        env, loop, (variable, *carried) = self._env, Loop(op), op.body.block.args
        start, stop, step = (env.number(each) for each in (op.lb, op.ub, op.step))
        env.learn(step - 1)
        step = maximum(step, 1)
        most = min(max(bounds(stop - start - 1)[1] // bounds(step)[0], 0), _MAX_TRIPS)
        loop.trip = Atom("counter", 0, most, loops=(*env.loops, loop))
        env.values[variable] = start + step * loop.trip.number
        loop.room = stop - 1 - env.values[variable]

        def run_trip() -> list[Any]:
            loop.body, results = self._region(op.body, loop.room)
            return results

        trips = maximum((stop - start + step - 1) // step, 0)
        results = self._repeat(loop, carried, op.iter_args, trips, run_trip)
        env.values.update(zip(op.results, results, strict=True))
        return loop

    def _while(self, op: scf.WhileOp) -> Loop:
        env, loop, after = self._env, Loop(op), op.after_region
        loop.trip = Atom("counter", 0, _MAX_TRIPS, loops=(*env.loops, loop))

        def run_trip() -> list[Any]:
            loop.body, (loop.repeats, *passed) = self._region(op.before_region)
            env.values.update(zip(after.block.args, passed, strict=True))
            body, results = self._region(after, *_implied_by(loop.repeats))
            loop.body.append(Branch(op, loop.repeats, (body, [])))
            return results

        rebound = self._rebound(op)
        self._repeat(loop, op.before_region.block.args, op.operands, env.fresh("unknown"), run_trip)
        loop.carried.clear()
        env.values.update((each, env.unknown(each.type)) for each in (*op.results, *rebound))
        return loop

    def _repeat(
        self,
        loop: Loop,
        names: Sequence[SSAValue],
        firsts: Sequence[SSAValue],
        trips: Number,
        run_trip: Any,
    ) -> list[Any]:
        env, rebound = self._env, self._rebound(loop.op)

        def run_until_steady() -> tuple[list[Any], bool]:
            before = [env.values[each] for each in rebound]
            while True:
                env.values.update(zip(rebound, before, strict=True))
                queues, results = env.queues, run_trip()
                env.queues = merge_queues(queues, env.queues)
                if all(queues.get(fifo, ()) == queue for fifo, queue in env.queues.items()):
                    return [
                        *results,
                        *(env.values[each] for each in rebound),
                    ], self._count < MAX_OPS

        values = [env.values[each] for each in (*firsts, *rebound)]
        lasts = carry(env, loop, [*names, *rebound], values, trips, run_until_steady)
        env.values.update(zip(rebound, lasts[len(names) :], strict=True))
        return lasts[: len(names)]


def _implied_by(condition: Number) -> list[Number]:
    """What is at least 0 where a condition holds: a test, its opposite, or an equality."""
    terms = dict(terms_of(condition))
    constant, signs = terms.pop((), 0), list(terms.values())
    if any(atom.kind != "test" for monomial in terms for atom in monomial):
        return []
    if constant == 0 and signs == [1]:
        return [atom.operands[0] for monomial in terms for atom in monomial]
    if all(len(monomial) == 1 for monomial in terms) and (constant, sorted(signs)) in (
        (1, [-1]),
        (0, [-1, 1]),
    ):
        return [
            atom.operands[0] if sign > 0 else -atom.operands[0] - 1
            for (atom,), sign in terms.items()
        ]
    return []
