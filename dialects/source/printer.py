"""From a module to text that parses back to the same bits, argument names and positions."""

import math
from io import StringIO
from typing import IO, Any

from xdsl.dialects.builtin import (
    AnyFloat,
    ComplexType,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    ModuleOp,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.printer import Printer, SSANameState
from xdsl.utils.hints import isa

from .names import argument_names


def print_module(module: ModuleOp, *, locations: bool = False) -> str:
    stream = StringIO()
    SourcePrinter(stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"


class _Names(SSANameState):
    def claim(self, value: SSAValue, spelling: str) -> None:
        self._ssa_value_spellings[value] = spelling
        self._ssa_allocators[-1].used_spellings.add(spelling)


class SourcePrinter(Printer):
    def __init__(self, stream: IO[str], **options: Any) -> None:
        super().__init__(stream, **options)
        self.ssa_name_state = self._names = _Names()

    def print_op(self, op: Operation) -> None:
        if isinstance(op, FuncOp) and not op.is_declaration:
            self.enter_scope()
            for argument, name in zip(op.args, argument_names(op), strict=True):
                self._names.claim(argument, name)
            super().print_op(op)
            self.exit_scope()
        else:
            super().print_op(op)

    def print_operation_type(self, op: Operation) -> None:
        """xDSL adds the location, which in `scf.while`'s own form would precede its regions."""
        if op.name == "scf.while" and not self.print_generic_format:
            self.print_function_type(op.operand_types, op.result_types)
        else:
            super().print_operation_type(op)

    def print_region(self, region: Region, *flags: bool, **named: bool) -> None:
        """xDSL would leave out the terminator of `scf.execute_region`, and not read that back."""
        if region.parent and region.parent.name == "scf.execute_region":
            named["print_block_terminators"] = True
        super().print_region(region, *flags, **named)

    def print_float(self, value: float, type: AnyFloat) -> None:
        """Finite numbers are always decimal: inside `dense`, xDSL reads hex as an integer."""
        if not math.isfinite(value):
            return super().print_float(value, type)
        digits = next(n for n in (6, 8, 16) if type.round(float(f"{value:.{n}e}")) == value)
        self.print_string(f"{value:.{digits}e}")

    def print_attribute(self, attribute: Attribute) -> None:
        # `isa` is too slow to ask of every type in the module.
        if attribute.name not in ("dense", "array"):
            super().print_attribute(attribute)
        elif isa(attribute, DenseIntOrFPElementsAttr) and _needs_bytes(attribute):
            data = attribute.data.data
            first = data[: attribute.type.element_type.compile_time_size]
            shortest = first if data == first * len(attribute) else data
            self.print_string(f'dense<"0x{shortest.hex().upper()}"> : ')
            self.print_attribute(attribute.type)
        elif isa(attribute, DenseArrayBase[AnyFloat]) and len(attribute):
            self._print_float_array(attribute.data.data, attribute.elt_type)
        else:
            super().print_attribute(attribute)

    def _print_float_array(self, data: bytes, float_type: AnyFloat) -> None:
        def print_element(raw: bytes) -> None:
            if math.isfinite(value := float_type.unpack(raw, 1)[0]):
                self.print_float(value, float_type)
            else:
                self.print_string(f"0x{raw[::-1].hex().upper()}")

        size = float_type.compile_time_size
        self.print_string(f"array<{float_type}: ")
        self.print_list((data[at : at + size] for at in range(0, len(data), size)), print_element)
        self.print_string(">")


def _needs_bytes(dense: DenseIntOrFPElementsAttr) -> bool:
    """Whether numbers would lose bits: Inf, NaN, or zeros of both signs taken for a splat."""
    element_type, data = dense.type.element_type, dense.data.data
    part_type = element_type.element_type if isa(element_type, ComplexType) else element_type
    if not isinstance(part_type, AnyFloat) or not data:
        return False
    numbers = list(part_type.iter_unpack(data))
    if not all(map(math.isfinite, numbers)) or part_type.pack(numbers) != data:
        return True
    return dense.is_splat() and data != data[: element_type.compile_time_size] * len(dense)
