"""The lowering of `det.tasks` to a scheduler around a state machine."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from ..dialects import det
from ..dialects.diagnostics import ProgramError
from ..dialects.locations import position_of
from ..dialects.walks import ops_in
from .builder import Builder, replace
from .convert_scf_to_det import convert_loop
from .task_frames import FramedCopy, Frames
from .value import Value

_STOP = -1
"""In place of a next state: the task is blocked or has ended, and keeps the state that it has."""


class DetResumeTasks(ModulePass):
    """Turns `det.tasks` into plain loops and branches, with the same schedule and faults.

    Each await, and each loop or branch that holds one, becomes a state of one machine that all
    tasks share, and the code between them appears once. A scalar or vector that another state
    needs goes through a buffer with a row for each task. Constants are shared, and views are
    made again.
    """

    name = "det-resume-tasks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        resume(op)


def resume(root: Operation) -> None:
    for tasks in reversed(ops_in(root, det.TasksOp)):
        for loop in [each for each in tasks.waiting_ops() if isinstance(each, scf.ForOp)]:
            convert_loop(loop)
        try:
            # Earlier passes may have built it, and nothing verifies their output.
            tasks.verify_()
        except VerifyException as error:
            raise ProgramError(f"{tasks.name}: {error}", position_of(tasks)) from None
        if tasks.waiting_ops():
            _schedule(tasks)
        else:
            b, body = Builder(tasks), tasks.detach_region(tasks.body)
            b.emit(det.ForOp, b.wrap([tasks.count]), (), [body.detach_block(0)])
        replace(tasks, [])


def _schedule(tasks: det.TasksOp) -> None:
    """Gives each task a turn, round after round.

    After a round in which none ran, the next is impatient: the first await that blocks faults.
    """
    b, outer = Builder(tasks), Builder(tasks)
    count = Value(outer, tasks.count).max(0)
    states, no = outer.alloc(det.index, [count]), outer.constant(0, i1)

    def give_round(is_patient: Value) -> Sequence[Value]:
        def give_turn(task: Value, any_ran: Value, any_left: Value) -> Sequence[Value]:
            frames = Frames(outer, count, task)
            machine = _Machine(tasks, b, frames, is_patient)

            def step(state: Value, any_ran: Value) -> Sequence[Value]:
                following = machine.dispatch(state, range(machine.ended + 1))
                b.location = tasks.location
                runs = following.ne(_STOP)
                return runs, runs.select(following, state), any_ran | runs

            state, any_ran = _repeat(b, [b.load(states, task), any_ran], step)
            b.store(state, states, task)
            machine.spill()
            frames.allocate()
            return any_ran, any_left | state.ne(machine.ended)

        any_ran, any_left = b.fold(count, b.adopt([no, no]), give_turn)
        return any_left, any_ran

    _repeat(b, [outer.constant(1, i1)], give_round)


def _repeat(
    b: Builder, initial: Sequence[Value], body: Callable[..., Sequence[Value]]
) -> list[Value]:
    """A loop whose body gives whether to run again, and then the values that it carries."""
    types = [value.type for value in initial]
    before, after = Block(arg_types=types), Block(arg_types=types)
    with b.inside(before) as carried:
        b.emit(scf.ConditionOp, body(*carried))
    with b.inside(after) as carried:
        b.emit(scf.YieldOp, carried)
    return b.emit(scf.WhileOp, initial, types, [before, after])


class _Machine(FramedCopy):
    """Copies the body of the tasks, state by state. The code of a state gives the next one.

    A task enters the state of an await to test it, that of a loop before each iteration, and that
    of a branch after either arm.
    """

    def __init__(self, tasks: det.TasksOp, b: Builder, frames: Frames, is_patient: Value) -> None:
        super().__init__(tasks, b, frames, tasks.waiting_ops())
        self._is_patient = is_patient
        self._ops: list[Operation] = [tasks, *self._stops]
        self._states = {op: state for state, op in enumerate(self._ops)}
        self.ended = len(self._ops)
        self._at_hand[tasks.body.block.args[0]] = frames.task.ssa

    def dispatch(self, state: Value, among: range) -> Value:
        if len(among) == 1:
            return self._state(_STOP) if among[0] == self.ended else self._enter(among[0])
        low, high = among[: len(among) // 2], among[len(among) // 2 :]
        is_low = state < self._state(high.start)
        return self._either(is_low, *(partial(self.dispatch, state, half) for half in (low, high)))

    def _state(self, number: int) -> Value:
        return self._frames.outer.index(number)

    def _enter(self, state: int) -> Value:
        b, op = self._b, self._ops[state]
        b.location = op.location
        if isinstance(op, det.AwaitOp):
            counters, place, least = map(self._fetch, op.operands)

            def block() -> Value:
                b.require(self._is_patient, "hang", op.HANG_MESSAGE, self._frames.task, place)
                return self._state(_STOP)

            is_short = b.load(counters, place) < least
            return self._either(is_short, block, partial(self._run_after, op))
        if isinstance(op, det.ForOp):
            goes_on = self._fetch(op.body.block.args[0]) < self._fetch(op.count)
            return self._either(goes_on, partial(self._run, op.body), partial(self._run_after, op))
        return self._run_after(op) if isinstance(op, scf.IfOp) else self._run(op.regions[0])

    def _run(self, region: Region) -> Value:
        if region.first_block is None:
            assert region.parent is not None
            return self._state(self._states[region.parent])
        return self._run_from(region.block.first_op)

    def _run_after(self, op: Operation) -> Value:
        return self._run_from(op.next_op)

    def _run_from(self, op: Operation | None) -> Value:
        assert op is not None
        while op not in self._states and op.next_op is not None:
            if not isinstance(op, det.ConstantOp):
                self._copy(op)
            op = op.next_op
        if op not in self._states:
            return self._leave(op)
        if isinstance(op, scf.IfOp):
            return self._either(self._fetch(op.cond), *(partial(self._run, r) for r in op.regions))
        if isinstance(op, det.ForOp):
            self._assign(op.body.block.args, op.initial, counter=self._state(0))
        elif isinstance(op, scf.WhileOp):
            self._assign(op.before_region.block.args, op.arguments)
        return self._state(self._states[op])

    def _leave(self, terminator: Operation) -> Value:
        op = terminator.parent_op()
        assert op is not None
        if isinstance(op, det.TasksOp):
            return self._state(self.ended)
        if isinstance(op, det.ForOp):
            counter = self._fetch(op.body.block.args[0]) + 1
            self._assign(op.body.block.args, terminator.operands, counter=counter)
        elif isinstance(terminator, scf.ConditionOp):
            goes_on, after = self._fetch(terminator.condition), op.regions[1]
            self._assign(after.block.args, terminator.args)
            return self._either(goes_on, partial(self._run, after), partial(self._run_after, op))
        else:
            targets = op.results if isinstance(op, scf.IfOp) else op.regions[0].block.args
            self._assign(targets, terminator.operands)
        return self._state(self._states[op])
