"""The element types of tiles, views and pointers."""

from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer


class OpaqueType(Data[None], TypeAttribute):
    """A type that is only a name."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> None:
        return None

    def print_parameter(self, printer: Printer) -> None:
        pass


def opaque_type(name: str) -> OpaqueType:
    made: Any = type(name, (OpaqueType,), {"name": f"pto.{name}"})
    return made(None)


# An `x2` element is one byte that holds two FP4 values.
BYTE_FLOATS = {name: opaque_type(name) for name in ("f8E8M0", "hif8", "f4E2M1x2", "f4E1M2x2")}

_SIGNS = {
    "i": builtin.Signedness.SIGNLESS,
    "si": builtin.Signedness.SIGNED,
    "ui": builtin.Signedness.UNSIGNED,
}

_TABLE: list[tuple[str, Attribute, int]] = [
    ("f64", builtin.f64, 8),
    ("f32", builtin.f32, 4),
    ("f16", builtin.f16, 2),
    ("bf16", builtin.bf16, 2),
    ("f8E4M3FN", builtin.Float8E4M3FNType(), 1),
    ("f8E4M3", builtin.Float8E4M3Type(), 1),
    ("f8E5M2", builtin.Float8E5M2Type(), 1),
    *((f"!pto.{name}", element, 1) for name, element in BYTE_FLOATS.items()),
    *(
        (f"{prefix}{width}", builtin.IntegerType(width, sign), max(width // 8, 1))
        for prefix, sign in _SIGNS.items()
        for width in (1, 4, 8, 16, 32, 64)
    ),
]

ELEMENTS = {spelling: element for spelling, element, _ in _TABLE}
_BYTES = {element: size for _, element, size in _TABLE}
_NAMES = {
    element: spelling.removeprefix("!pto.").removeprefix("s") for spelling, element, _ in _TABLE
}


def is_element(attribute: Attribute) -> bool:
    return attribute in _NAMES


def element_name(element: Attribute) -> str:
    """`f32`, `ui8`, `hif8` and so on. Signless integers are signed, so `si8` is also `i8`."""
    return _NAMES[element]


def element_bytes(element: Attribute) -> int:
    return _BYTES[element]


def element_spelled(spelling: str) -> Attribute:
    if spelling not in ELEMENTS:
        raise ValueError(f"expected an element type, found '{spelling}'")
    return ELEMENTS[spelling]
