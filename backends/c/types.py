"""The C types of `det` values. Integers are unsigned, so that they wrap."""

from xdsl.dialects.builtin import f32, f64, i1
from xdsl.ir import Attribute

from ...dialects import det
from ..fields import Field

_FLOATS: dict[Attribute, str] = {f32: "float", f64: "double"}


def is_float(value_type: Attribute) -> bool:
    """f16 and bf16 are only moved, so they travel as their bits."""
    return det.element_of(value_type) in _FLOATS


def held_bits(value_type: Attribute) -> int:
    """An `i1` is a byte that holds 0 or 1."""
    return 8 * det.element_bytes(value_type)


def held_lanes(lanes: int) -> int:
    """A C vector's length is a power of two. Lanes past the value's own mean nothing."""
    return 1 << (lanes - 1).bit_length()


def scalar_type(value_type: Attribute) -> str:
    return _FLOATS.get(det.element_of(value_type)) or f"uint{held_bits(value_type)}_t"


def public_type(element: Attribute) -> str:
    """What the entry point's caller sees."""
    if element in det.FLOAT_BITS:
        return scalar_type(element)
    return "bool" if element == i1 else f"int{held_bits(element)}_t"


def declare(c_type: str, name: str) -> str:
    return c_type + name if c_type.endswith("*") else f"{c_type} {name}"


class Types:
    """Names types, and remembers which vector types need a `typedef`."""

    def __init__(self) -> None:
        self._vectors: dict[str, str] = {}

    def typedefs(self) -> list[str]:
        return sorted(self._vectors.values())

    def of(self, value_type: Attribute) -> str:
        return self._shaped(
            "f" if is_float(value_type) else "u", scalar_type(value_type), value_type
        )

    def integers(self, value_type: Attribute, *, signed: bool = False) -> str:
        """As many lanes of the same width."""
        letter, prefix = ("i", "") if signed else ("u", "u")
        return self._shaped(letter, f"{prefix}int{held_bits(value_type)}_t", value_type)

    def _shaped(self, letter: str, scalar: str, value_type: Attribute) -> str:
        if (lanes := det.lanes_of(value_type)) is None:
            return scalar
        name = f"{letter}{held_bits(value_type)}x{held_lanes(lanes)}"
        size = held_lanes(lanes) * det.element_bytes(value_type)
        self._vectors[name] = f"typedef {scalar} {name} __attribute__((vector_size({size})));"
        return name

    def of_field(self, field: Field) -> str:
        if field.role == "lanes":
            return self.of(field.holder)
        if field.role == "data":
            return f"{scalar_type(field.holder)} *"
        return "t81_owner *" if field.role == "owner" else "uint64_t"
