"""The shapes of a tensor's buffers, for an emitter whose sizes are known only at run time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from xdsl.ir import Attribute

from ..dialects.storage import part_shapes

type Operator = Literal["+", "*", "/"]


@dataclass(frozen=True)
class _Size:
    """It has just the arithmetic that `part_shapes` does."""

    value: Any
    compute: Callable[[Operator, Any, Any], Any]

    def _with(self, operator: Operator, other: object) -> _Size:
        return _Size(self.compute(operator, self.value, _bare(other)), self.compute)

    def __add__(self, other: object) -> _Size:
        return self._with("+", other)

    def __mul__(self, other: object) -> _Size:
        return self if other == 1 else self._with("*", other)

    def __floordiv__(self, other: object) -> _Size:
        return self._with("/", other)

    __rmul__ = __mul__


def _bare(size: Any) -> Any:
    return size.value if isinstance(size, _Size) else size


def emit_part_shapes[Size](
    value_type: Attribute,
    shape: Sequence[Size],
    constant: Callable[[int], Size],
    compute: Callable[[Operator, Size, Size], Size],
) -> list[list[Size]]:
    def emitted(size: Any) -> Size:
        return constant(size) if isinstance(size, int) else size

    def apply(operator: Operator, left: Size, right: Size | int) -> Size:
        return compute(operator, left, emitted(right))

    parts = part_shapes(value_type, [_Size(size, apply) for size in shape])
    return [[emitted(_bare(size)) for size in part] for part in parts]
