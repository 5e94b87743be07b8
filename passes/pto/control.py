"""Scalar code and control flow, through which descriptors pass as their numbers."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.locations import refuse_at
from ...dialects.pto import PTOOp
from ...dialects.pto_machine.templates import fill
from ..convert_arith_to_det import convert_arith
from ..value import Value
from .environment import Values, parted

_ALIKE = "tiles of one layout, and views of one order, on every path"


class ControlFlow:
    def __init__(self, env: Values, lower_pto: Callable[[PTOOp], None]) -> None:
        self._env, self._b, self._lower_pto = env, env.b, lower_pto

    def lower_block(self, block: Block | None) -> tuple[Any, ...]:
        """Gives what its terminator yields."""
        if block is None or block.last_op is None:
            return ()
        for op in block.ops:
            self._b.location = op.location
            if op is not block.last_op:
                self._lower(op)
        return self._bound(block.last_op.operands)

    def _bound(self, values: Sequence[SSAValue]) -> tuple[Any, ...]:
        return tuple(self._env[value] for value in values)

    def _bind(self, values: Sequence[SSAValue], template: Any, numbers: Sequence[Value]) -> None:
        for value, bound in zip(values, fill(template, iter(numbers)), strict=True):
            self._env.bind(value, bound)

    def _lower(self, op: Operation) -> None:
        if isinstance(op, PTOOp):
            self._lower_pto(op)
        elif isinstance(op, scf.IfOp):
            self._lower_if(op)
        elif isinstance(op, scf.ForOp):
            self._lower_for(op)
        elif isinstance(op, scf.WhileOp):
            self._lower_while(op)
        elif op.dialect_name() == "builtin":
            self._lower_cast(op)
        else:
            self._lower_arith(op)

    def _lower_arith(self, op: Operation) -> None:
        operands = self._bound(op.operands)
        if isinstance(op, arith.SelectOp):
            (template, firsts), seconds = (
                parted(operands[1:2]),
                _like(op, operands[1:2], operands[2:]),
            )
            chosen = [operands[0].select(*pair) for pair in zip(firsts, seconds, strict=True)]
            self._bind(op.results, template, chosen)
            return
        if not all(isinstance(each, Value) for each in operands):
            refuse_at(op, "scalar operands", "a descriptor")
        copy = op.clone_without_regions()
        copy.set_operands([each.ssa for each in operands])
        copy.location = op.location
        self._b.place(copy)
        self._env.bind(op.results[0], Value(self._b, convert_arith(copy).ssa))

    def _lower_cast(self, op: Operation) -> None:
        """It only changes the signedness of an integer."""
        for operand, result in zip(op.operands, op.results, strict=True):
            self._env.bind(result, self._env[operand])

    def _arm(
        self, source: Block | None, template: Any, types: Sequence[Any], skip: int = 0
    ) -> tuple[Block, tuple[Any, ...]]:
        """A block without its terminator, whose arguments past `skip` fill the template."""
        block = Block(arg_types=types)
        with self._b.inside(block) as arguments:
            if source is not None:
                for value, argument in zip(source.args[:skip], arguments, strict=False):
                    self._env.bind(value, argument)
                self._bind(source.args[skip:], template, arguments[skip:])
            return block, self.lower_block(source)

    def _end(self, block: Block, terminator: type[Operation], values: Sequence[Value]) -> None:
        with self._b.inside(block):
            self._b.emit(terminator, values)

    def _finish(
        self, op: Operation, operands: Sequence[Value], blocks: Sequence[Block], like: Any
    ) -> None:
        self._b.location = op.location
        template, numbers = parted(like)
        results = self._b.emit(type(op), operands, [each.type for each in numbers], blocks)
        self._bind(op.results, template, results)

    def _lower_if(self, op: scf.IfOp) -> None:
        condition = self._env[op.cond]
        arms = [self._arm(region.blocks.first, (), []) for region in op.regions]
        for block, yielded in arms:
            self._end(block, scf.YieldOp, _like(op, arms[0][1], yielded))
        self._finish(op, [condition], [block for block, _ in arms], arms[0][1])

    def _lower_for(self, op: scf.ForOp) -> None:
        bounds, initial = self._bound(op.operands[:3]), self._bound(op.iter_args)
        template, numbers = parted(initial)
        types = [each.type for each in (bounds[0], *numbers)]
        body, yielded = self._arm(op.body.block, template, types, skip=1)
        self._end(body, scf.YieldOp, _like(op, initial, yielded))
        self._finish(op, [*bounds, *numbers], [body], initial)

    def _lower_while(self, op: scf.WhileOp) -> None:
        template, numbers = parted(initial := self._bound(op.arguments))
        types = [each.type for each in numbers]
        before, tested = self._arm(op.before_region.block, template, types)
        self._end(before, scf.ConditionOp, parted(tested)[1])
        template, passed = parted(tested[1:])
        after, yielded = self._arm(op.after_region.block, template, [each.type for each in passed])
        self._end(after, scf.YieldOp, _like(op, initial, yielded))
        self._finish(op, numbers, [before, after], tested[1:])


def _like(op: Operation, model: Any, found: Any) -> list[Value]:
    """The numbers of descriptors that must agree with the model in all else."""
    template, numbers = parted(found)
    if template != parted(model)[0]:
        refuse_at(op, _ALIKE, "others")
    return numbers
