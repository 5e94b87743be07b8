"""One op for each row of the instruction table, and the types of ACE's state."""

from collections.abc import Mapping
from typing import Any, ClassVar, cast

from xdsl.dialects.builtin import (
    IntegerAttr,
    StringAttr,
    VectorType,
    bf16,
    f16,
    f32,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, OpResult, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import NoMemoryEffect
from xdsl.utils.hints import isa

from ..ace_isa import INSTRUCTIONS, OPTIONS, TILE_SIZE, Instruction, Kind, Lanes
from ..verification import NoStrayOptions, expect, expect_one_of


@irdl_attr_definition
class TileType(ParametrizedAttribute, TypeAttribute):
    """The contents of a tile register: 16 × 16 dwords, with no element type.

    Loops and branches may carry a tile. As on the hardware, it enters and leaves a function only
    through row moves.

    ```mlir
    !ace.tile
    ```
    """

    name = "ace.tile"


@irdl_attr_definition
class BsrType(ParametrizedAttribute, TypeAttribute):
    """The contents of the block scale register: four groups of 16 E8M0 scales for each side.

    Byte 4j + g scales column j in group g, and byte 64 + 4i + g row i. Like a tile, it stays
    within one function.

    ```mlir
    !ace.bsr
    ```
    """

    name = "ace.bsr"


TILE, BSR = TileType(), BsrType()
ROW_TYPES = (VectorType(i32, [TILE_SIZE]), VectorType(f32, [TILE_SIZE]))

_ELEMENTS = {str(element): element for element in (i8, i16, i32, f16, bf16, f32)}


def type_of(kind: Kind) -> Attribute:
    """For a `row`, the type with integer lanes."""
    if isinstance(kind, Lanes):
        return VectorType(_ELEMENTS[kind.element], [kind.lanes])
    types: dict[str, Attribute] = {"tile": TILE, "bsr": BSR, "index": i32, "row": ROW_TYPES[0]}
    return types[kind]


class InstructionOp(IRDLOperation):
    """Types follow from the instruction, except that a row's is written after a colon."""

    INSTRUCTION: ClassVar[Instruction]

    traits = traits_def(NoMemoryEffect(), NoStrayOptions())
    irdl_options = (ParsePropInAttrDict(),)

    @property
    def result(self) -> OpResult:
        return self.results[0]

    @property
    def named_operands(self) -> Mapping[str, SSAValue]:
        return dict(zip(self.INSTRUCTION.operands, self.operands, strict=True))

    @property
    def options(self) -> dict[str, Any]:
        """Each of the instruction's options, as a string or an integer, defaults included."""
        options: dict[str, Any] = {name: OPTIONS[name][0] for name in self.INSTRUCTION.options}
        for name, value in self.properties.items():
            options[name] = value.value.data if isa(value, IntegerAttr) else cast(Any, value).data
        return options

    @staticmethod
    def option_attributes(**options: str | int) -> dict[str, Attribute]:
        return {
            name: StringAttr(value) if isinstance(value, str) else IntegerAttr(value, i64)
            for name, value in options.items()
        }

    def verify_(self) -> None:
        instruction = self.INSTRUCTION
        kinds = (*instruction.operands.values(), instruction.result)
        for kind, value in zip(kinds, (*self.operands, self.result), strict=True):
            if kind == "row":
                expect(value.type in ROW_TYPES, " or ".join(map(str, ROW_TYPES)), value.type)
        for name, value in self.options.items():
            if isinstance(choices := OPTIONS[name], range):
                expect(value in choices, f"{name} from 0 to {choices[-1]}", value)
            else:
                expect_one_of(f"a {name}", choices, value)
        expect("imm8" not in instruction.options or "imm8" in self.properties, "an imm8", "none")


def _example(instruction: Instruction) -> str:
    words = [
        f"%result = ace.{instruction.mnemonic}",
        ", ".join(f"%{each}" for each in instruction.operands),
    ]
    settings = (f"{name} = {OPTIONS[name][-1]!r}" for name in instruction.options)
    words += ["{" + ", ".join(settings).replace("'", '"') + "}"] if instruction.options else []
    kinds: dict[str, Kind] = {**instruction.operands, "result": instruction.result}
    words += [f": {ROW_TYPES[1]}"] if "row" in kinds.values() else []
    types = ", ".join(f"%{name}: {type_of(kind)}" for name, kind in kinds.items() if kind != "row")
    return f"```mlir\n// {types}\n{' '.join(filter(None, words))}\n```"


def _define(instruction: Instruction) -> type[InstructionOp]:
    def constraint(kind: Kind) -> Any:
        return AnyAttr() if kind == "row" else type_of(kind)

    kinds: dict[str, Kind] = {**instruction.operands, "output": instruction.result}
    operands = " `,` ".join(f"${name}" for name in instruction.operands)
    row_type = "".join(f" `:` type(${name})" for name, kind in kinds.items() if kind == "row")
    members: dict[str, Any] = {
        "name": f"ace.{instruction.mnemonic}",
        "__doc__": f"{instruction.summary}\n\n{_example(instruction)}",
        "__module__": __name__,
        "__annotations__": {"INSTRUCTION": ClassVar},
        "INSTRUCTION": instruction,
        "assembly_format": f"{operands} attr-dict{row_type}",
        "output": result_def(constraint(instruction.result)),
    }
    members |= {name: operand_def(constraint(kind)) for name, kind in instruction.operands.items()}
    for name in instruction.options:
        members[name] = opt_prop_def(
            IntegerAttr if isinstance(OPTIONS[name], range) else StringAttr
        )
    class_name = f"{instruction.mnemonic.title().replace('_', '')}Op"
    return irdl_op_definition(
        cast(type[InstructionOp], type(class_name, (InstructionOp,), members))
    )


INSTRUCTION_OPS = {mnemonic: _define(instruction) for mnemonic, instruction in INSTRUCTIONS.items()}
