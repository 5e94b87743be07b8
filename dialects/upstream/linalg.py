"""`linalg`, with its named products. xDSL's own `linalg.matmul` takes no mixed types."""

from collections.abc import Sequence
from enum import auto
from typing import ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import AffineMapAttr, AnyFloat, ArrayAttr, IntegerType, f32
from xdsl.dialects.linalg import Linalg
from xdsl.dialects.linalg.abstract_ops import NamedOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Block, Dialect, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import IRDLOperation, irdl_attr_definition, irdl_op_definition, opt_prop_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from ..verification import expect

PRODUCTS = {
    "linalg.matmul": "mnk: mk kn mn",
    "linalg.matmul_transpose_a": "mnk: km kn mn",
    "linalg.matmul_transpose_b": "mnk: mk nk mn",
    "linalg.batch_matmul": "bmnk: bmk bkn bmn",
    "linalg.batch_matmul_transpose_a": "bmnk: bkm bkn bmn",
    "linalg.batch_matmul_transpose_b": "bmnk: bmk bnk bmn",
    "linalg.batch_reduce_matmul": "bmnk: bmk bkn mn",
    "linalg.matvec": "mk: mk k m",
    "linalg.vecmat": "nk: k kn n",
    "linalg.batch_matvec": "bmk: bmk bk bm",
    "linalg.batch_vecmat": "bnk: bk bkn bn",
    "linalg.dot": "k: k k -",
    "linalg.contract": "",
}
"""The loops of each, and those that index its operands unless it is given maps."""

_SIGNED_CASTS = arith.ExtSIOp, arith.SIToFPOp, arith.FPToSIOp
_UNSIGNED_CASTS = arith.ExtUIOp, arith.UIToFPOp, arith.FPToUIOp

type _Number = AnyFloat | IntegerType


class TypeFn(StrEnum):
    CAST_SIGNED = auto()
    CAST_UNSIGNED = auto()


@irdl_attr_definition
class TypeFnAttr(EnumAttribute[TypeFn]):
    name = "linalg.type_fn"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TypeFn:
        with parser.in_angle_brackets():
            return super().parse_parameter(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            super().print_parameter(printer)


class ProductOp(NamedOperation):
    PRINT_ATTRS_IN_FRONT: ClassVar[bool] = True

    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])
    cast = opt_prop_def(TypeFnAttr)

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        if self.indexing_maps is not None:
            return [each.data for each in self.indexing_maps]
        loops, _, operands = PRODUCTS[self.name].partition(":")
        places = ([loops.index(loop) for loop in each.strip("-")] for each in operands.split())
        return [AffineMap(len(loops), 0, tuple(map(AffineDimExpr, each))) for each in places]

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        kept = self.get_default_indexing_maps()[-1].used_dims_bit_vector()
        kinds = IteratorTypeAttr.reduction(), IteratorTypeAttr.parallel()
        return ArrayAttr(kinds[is_kept] for is_kept in kept)

    def verify_(self) -> None:
        counts = len(self.inputs), len(self.outputs), len(self.get_default_indexing_maps())
        found = "{}, {} and {}".format(*counts)
        expect(counts == (2, 1, 3), "2 inputs, 1 output and 3 indexing maps", found)
        super().verify_()

    @classmethod
    def get_hidden_region(
        cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], *, is_signed: bool = True
    ) -> Region:
        expect((len(inputs), len(outputs)) == (2, 1), "2 inputs and 1 output", "other counts")
        types = cls.body_arg_types((*inputs, *outputs))
        block, target = Block(arg_types=types), types[-1]
        is_float = isinstance(target, AnyFloat)

        def added(op: Operation) -> SSAValue:
            block.add_op(op)
            return op.results[0]

        def converted(value: SSAValue, source: _Number) -> SSAValue:
            if source == target:
                return value
            if isinstance(source, AnyFloat) and is_float and source.bitwidth == target.bitwidth:
                return converted(added(arith.ExtFOp(value, f32)), f32)
            cast = _cast(source, target, is_signed=is_signed)
            return added(cast.build(operands=[value], result_types=[target]))

        add, multiply = (arith.AddfOp, arith.MulfOp) if is_float else (arith.AddiOp, arith.MuliOp)
        lhs, rhs, total = map(converted, block.args, types, strict=True)
        block.add_op(YieldOp(added(add(total, added(multiply(lhs, rhs))))))
        return Region(block)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        maps = None
        if parser.parse_optional_keyword("indexing_maps"):
            parser.parse_punctuation("=")
            maps = parser.parse_attribute()
        op = super().parse(parser)
        op.properties.update({} if maps is None else {"indexing_maps": maps})
        if op.cast == TypeFnAttr(TypeFn.CAST_UNSIGNED):
            op.body.erase_block(op.body.block)
            cls.get_hidden_region(op.inputs, op.outputs, is_signed=False).move_blocks(op.body)
        return op

    def print(self, printer: Printer) -> None:
        if self.indexing_maps is not None:
            printer.print_string(f" indexing_maps = {self.indexing_maps}")
        super().print(printer)


def _cast(source: _Number, target: _Number, *, is_signed: bool) -> type[IRDLOperation]:
    extend, to_float, to_integer = _SIGNED_CASTS if is_signed else _UNSIGNED_CASTS
    widens = source.bitwidth < target.bitwidth
    if isinstance(source, IntegerType):
        resize = extend if widens else arith.TruncIOp
        return resize if isinstance(target, IntegerType) else to_float
    resize = arith.ExtFOp if widens else arith.TruncFOp
    return to_integer if isinstance(target, IntegerType) else resize


def _define(name: str) -> type[Operation]:
    class_name = name.removeprefix("linalg.").title().replace("_", "") + "Op"
    return irdl_op_definition(type(class_name, (ProductOp,), {"name": name}))


LINALG = Dialect(
    "linalg",
    [*(op for op in Linalg.operations if op.name not in PRODUCTS), *map(_define, PRODUCTS)],
    [*Linalg.attributes, TypeFnAttr],
)
