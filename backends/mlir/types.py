"""The upstream types and literals of `det` values."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, bf16, f16, i1, i8, i16
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.storage import shape_of
from ..fields import Field

BYTES = "memref<?xi8>"


def held(element: Attribute) -> Attribute:
    """f16 and bf16 are only moved, and a target that widened them on the way would quiet NaNs."""
    return i16 if element in (f16, bf16) else element


def in_memory(element: Attribute) -> Attribute:
    """A vector of `i1` would be stored as packed bits."""
    return i8 if element == i1 else held(element)


def shaped(element: object, lanes: int | None) -> str:
    return f"{element}" if lanes is None else f"vector<{lanes}x{element}>"


def type_of(value_type: Attribute) -> str:
    """Of a scalar, a vector or a buffer."""
    element = det.element_of(value_type)
    if det.is_lane_type(value_type):
        return shaped(held(element), det.lanes_of(value_type))
    return memref_type(element, shape_of(value_type))


def memref_type(element: Attribute, shape: Sequence[int]) -> str:
    sizes = "".join("?x" if size == DYNAMIC_INDEX else f"{size}x" for size in shape)
    return f"memref<{sizes}{in_memory(element)}>"


def field_type(field: Field) -> str:
    return {"owner": BYTES, "size": "index"}.get(field.role) or type_of(field.holder)


def literal(bits: int, element: Attribute) -> str:
    width = det.BITS[element]
    bits %= 1 << width
    if element == i1:
        return "true" if bits else "false"
    if held(element) in det.FLOAT_BITS:
        return f"0x{bits:0{width // 4}X}"
    return str(bits - (bits >> width - 1 << width))


def string_literal(text: str) -> str:
    def spell(byte: int) -> str:
        return chr(byte) if 0x20 <= byte < 0x7F and byte not in b'"\\' else f"\\{byte:02X}"

    return f'"{"".join(map(spell, text.encode(errors="backslashreplace")))}"'
