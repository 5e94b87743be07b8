"""Arithmetic in a tile's element type, so that an op's formula is written once for all types."""

from typing import NamedTuple

from xdsl.dialects.builtin import bf16

from ...dialects import det
from ..codes import F32_INF
from ..mx.rounding import magnitude_bits
from ..value import Value
from .elements import is_float, is_unsigned, narrow, widen

# The `det` op or predicate for floats, for signed integers and for unsigned ones.
_OPERATIONS = {
    "add": ("addf", "addi", "addi"),
    "sub": ("subf", "subi", "subi"),
    "mul": ("mulf", "muli", "muli"),
    "div": ("divf", "divsi", "divui"),
    "max": ("maximumf", "maxsi", "maxui"),
    "min": ("minimumf", "minsi", "minui"),
    "rem": ("", "remsi", "remui"),
    "shr": ("", "shrsi", "shrui"),
    "eq": ("oeq", "eq", "eq"),
    "ne": ("une", "ne", "ne"),
    **{order: (f"o{order}", f"s{order}", f"u{order}") for order in ("lt", "le", "gt", "ge")},
}


class Number(NamedTuple):
    """A scalar or a vector as a tile holds it. Every operation rounds to the element type."""

    held: Value
    element: str

    @property
    def is_float(self) -> bool:
        return is_float(self.element)

    @property
    def wide(self) -> Value:
        return widen(self.held, self.element)

    def like(self, wide: Value) -> Number:
        return Number(narrow(wide, self.element), self.element)

    def holding(self, held: Value) -> Number:
        return Number(held, self.element)

    def constant(self, number: float) -> Number:
        return self.like(self.held.builder.constant(number, self.wide.type))

    def _named(self, operation: str) -> str:
        kind = 0 if self.is_float else 1 + is_unsigned(self.element)
        return _OPERATIONS[operation][kind] if operation in _OPERATIONS else operation

    def apply(self, operation: str, *others: Number) -> Number:
        """A key of `_OPERATIONS`, or a `det` op."""
        return self.like(self.wide.apply(self._named(operation), *(each.wide for each in others)))

    def elementary(self, function: str, *others: Number) -> Number:
        """These take f16 as it is, since going through f32 would round twice."""
        if self.held.element == bf16:
            return self.apply(function, *others)
        return self.holding(self.held.apply(function, *(each.held for each in others)))

    def compare(self, predicate: str, other: Number) -> Value:
        return self.held.builder.compare(self._named(predicate), self.wide, other.wide)

    def where(self, mask: Value, otherwise: Number) -> Number:
        return self.holding(mask.select(self.held, otherwise.held))

    @property
    def settled(self) -> Number:
        """With the one NaN in place of any other."""
        return self.like(self.wide * 1.0) if self.is_float else self

    @property
    def rank(self) -> Value:
        """Signed integers in the order of sorts: NaNs tie above Inf, and −0 ties with +0."""
        if not self.is_float:
            sign_bit = 1 << det.BITS[self.held.element] - 1
            return self.held ^ sign_bit if is_unsigned(self.element) else self.held
        magnitude = magnitude_bits(self.wide).min(F32_INF + 1)
        return (self.wide < 0.0).select(0 - magnitude, magnitude)
