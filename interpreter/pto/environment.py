"""The values of the core that is running, as Python integers and descriptors of them."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ...dialects.diagnostics import Fault, fill_message
from ...dialects.pto import PTOOp
from ...dialects.pto.descriptors import within
from ...dialects.pto.program import Program
from ..engine import Engine
from .machine import Argument

_SIGN = 1 << 63


class Values:
    """The oracle's `Environment`."""

    def __init__(self, program: Program, engine: Engine, arguments: Sequence[Argument]) -> None:
        self.target = program.target
        self._names = dict(enumerate(program.parameters))
        self._private_addresses = program.private_addresses
        self._value_of = engine.value_of
        self._sizes = dict(enumerate(argument.size for argument in arguments))

    def __getitem__(self, value: SSAValue, /) -> Any:
        return self._value_of(value)

    def number(self, value: SSAValue | int, /) -> int:
        return value if isinstance(value, int) else int(self._value_of(value))

    def min(self, first: int, second: int, /) -> int:
        return first if first < second else second

    def max(self, first: int, second: int, /) -> int:
        return second if first < second else first

    def wrapped(self, number: int, /) -> int:
        return (number + _SIGN) % (2 * _SIGN) - _SIGN

    def require_within(self, number: int, low: int, high: int, what: str, /) -> None:
        if not low <= number <= high:
            raise Fault("bounds", fill_message(within(what), (low, high, number)))

    def argument_bytes(self, argument: int, /) -> int:
        return self._sizes.get(argument, 0)

    def argument_name(self, argument: int, /) -> str | None:
        return self._names.get(argument)

    def private_address(self, op: PTOOp, /) -> int:
        return self._private_addresses[op]
