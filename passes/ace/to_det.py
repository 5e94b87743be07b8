"""The lowering of `ace` to `det`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ...dialects import ace
from ...dialects.ace_isa import Convert, OuterProduct, RowConvert
from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ..builder import Builder, replace
from ..machine import Machine
from ..machine_pass import MachinePass
from ..products import contract, product_shape, seal_result, update, with_indefinite_nan
from ..value import Value
from .converts import convert_row, lower_convert
from .epilogue import lower_epilogue
from .marshalling import lower_marshalling
from .outer_products import lower_outer_product
from .panels import lower_pack
from .state import Tile, give_each_tile_one_owner, line_of, lower_move

_CONTRACT_FORMATS = {"i8": "i8", "ui8": "u8", "bf16": "bf16"}


@dataclass(frozen=True)
class ConvertAceToDet(MachinePass):
    """Lowers every `ace` op, and `ace.matmul` to `det.contract`.

    A tile becomes a buffer that instructions update in place, and is copied only where its old
    value is still needed. The BSR becomes a vector. With `keep_instructions`, only the ops on
    whole matrices are lowered.
    """

    name = "convert-ace-to-det"

    keep_instructions: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in list(op.walk()):
            if isinstance(each, ace.MatmulOp):
                replace(each, [_lower_matmul(Builder(each), each)])
            elif isinstance(each, ace.PackOp):
                replace(each, lower_pack(Builder(each), each))
            elif isinstance(each, ace.EpilogueOp):
                replace(each, lower_epilogue(Builder(each), each))
        if not self.keep_instructions:
            give_each_tile_one_owner(op)
            machine = self.machine
            for each in [each for each in op.walk() if isinstance(each, ace.InstructionOp)]:
                replace(each, [_lower_instruction(Builder(each), each, machine)])


def _lower_instruction(b: Builder, op: ace.InstructionOp, machine: Machine) -> Value:
    instruction, operands = op.INSTRUCTION, b.wrap(op.operands)
    if isinstance(instruction, OuterProduct):
        return lower_outer_product(op, operands, machine)
    if isinstance(instruction, RowConvert):
        return convert_row(instruction, Tile(operands[0]).row(line_of(operands[1])))
    if isinstance(instruction, Convert):
        return lower_convert(op, *operands)
    if {"tile", "bsr"}.intersection((*instruction.operands.values(), instruction.result)):
        return lower_move(b, op, *operands)
    return lower_marshalling(op, *operands)


def _lower_matmul(b: Builder, op: ace.MatmulOp) -> Value:
    lhs, rhs = b.wrap(op.operands)
    lhs_format, rhs_format = (_CONTRACT_FORMATS[ace.element_name(each)] for each in op.operands)
    is_float = lhs_format == "bf16"
    if is_float and op.profile.data != "spec":
        message = f"expected convert-mx-to-ace to have run, found the profile {op.profile}"
        raise ProgramError(message, position_of(op))
    shape = product_shape(b, lhs, rhs)
    operands = [b.view(b.open(lhs)[0], shape.lhs), b.view(b.open(rhs)[0], shape.rhs)]
    step = ("pair", 2) if is_float else ("wrap", 4)
    sums = contract(b, step, (lhs_format, rhs_format), operands, shape)
    if is_float:
        update(b, sums, with_indefinite_nan)
    return seal_result(b, sums, op.result.type, shape)
