"""Functions that equal ops share, which keeps a long kernel quick to compile."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from ...dialects import det
from ...dialects.pto_machine.templates import Hole, map_leaves
from ..builder import Builder
from ..value import Value
from .environment import most


@dataclass(frozen=True)
class Passed:
    """An argument that the function must not be specialized for, even if it is constant."""

    value: Value


@dataclass(frozen=True)
class _Constant:
    number: int


class Outliner:
    def __init__(self, prefix: str) -> None:
        self.functions: list[FuncOp] = []
        self._prefix = prefix
        self._shared: dict[Hashable, FuncOp] = {}

    def call(
        self,
        b: Builder,
        name: str,
        key: Hashable,
        arguments: tuple[Any, ...],
        build: Callable[..., Sequence[Value] | None],
    ) -> list[Value]:
        """Calls `build(builder, *arguments)` as a function. Arguments are nested tuples.

        Constant indices are built in. A function that can fault serves one call only, so that the
        fault has its caller's position.
        """
        passed: list[Value] = []

        def part(leaf: Any) -> Any:
            if isinstance(leaf, Passed):
                passed.append(leaf.value)
                return Hole()
            if not isinstance(leaf, Value):
                return leaf
            if leaf.type == det.index and leaf.known is not None:
                return _Constant(leaf.known)
            passed.append(leaf)
            return Hole(most(leaf))

        template = map_leaves(arguments, part)
        key = name, key, template, *(value.type for value in passed)
        if (function := self._shared.get(key)) is None:
            function = self._define(b, name, template, passed, build)
            if not any(map(_can_fault, function.walk())):
                self._shared[key] = function
        results, callee = function.function_type.outputs.data, SymbolRefAttr(function.sym_name)
        return b.emit(CallOp, passed, results, callee=callee)

    def _define(
        self,
        caller: Builder,
        name: str,
        template: Any,
        passed: Sequence[Value],
        build: Callable[..., Sequence[Value] | None],
    ) -> FuncOp:
        block = Block([end := ReturnOp()], arg_types=[value.type for value in passed])
        end.location = caller.location
        b = Builder(end)
        arguments = iter(b.wrap(block.args))

        def restore(leaf: Any) -> Any:
            if isinstance(leaf, Hole):
                return next(arguments) if leaf.most is None else next(arguments).min(leaf.most)
            return b.index(leaf.number) if isinstance(leaf, _Constant) else leaf

        end.set_operands([value.ssa for value in build(b, *map_leaves(template, restore)) or ()])
        symbol = f"{self._prefix}.{name}.{len(self.functions)}"
        function = FuncOp(symbol, (block.arg_types, end.operand_types), Region(block), "private")
        function.location = caller.location
        self.functions.append(function)
        return function


def _can_fault(op: Operation) -> bool:
    """Accesses do not count, since the caller has checked them."""
    return isinstance(op, det.AssertOp | det.ArithmeticOp) and op.may_fault()
