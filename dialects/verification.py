"""Checks that the dialects' verifiers share."""

from collections.abc import Collection
from typing import NoReturn, cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.traits import OpTrait
from xdsl.utils.exceptions import VerifyException

from .storage import format_shape, may_equal, shape_of


def refuse(expected: object, found: object) -> NoReturn:
    """In place of `expect` where the message prints a type, which is too slow to do in advance."""
    raise VerifyException(f"expected {expected}, found {found}")


def expect(holds: bool, expected: object, found: object) -> None:
    if not holds:
        refuse(expected, found)


def expect_one_of(what: str, choices: Collection[str], found: str) -> None:
    expect(found in choices, f"{what} among {', '.join(choices)}", f"'{found}'")


class NoStrayOptions(OpTrait):
    """A misspelt option would pass for an annotation. Those carry a prefix, as in `my.note`."""

    def verify(self, op: Operation) -> None:
        declared = cast(IRDLOperation, op).get_irdl_definition().properties
        options = [name for name in declared if name != "operandSegmentSizes"]
        expected = f"an option among {', '.join(sorted(options))}" if options else "no option"
        for name in op.attributes:
            expect("." in name, expected, f"'{name}'")


def product_type(lhs: SSAValue, rhs: SSAValue, element: Attribute) -> TensorType:
    return TensorType(element, [*shape_of(lhs)[:-1], *shape_of(rhs)[-1:]])


def expect_product_shapes(
    lhs: SSAValue, rhs: SSAValue, result: SSAValue, element: Attribute
) -> None:
    """[..., M, K] times [K, N] or [..., K, N]."""
    left, right = list(shape_of(lhs)), list(shape_of(rhs))
    expect(len(left) >= 2, "a left side of rank 2 or more", lhs.type)
    ranks = "a right side of rank 2 or of the left side's rank"
    expect(len(right) in (2, len(left)), ranks, rhs.type)
    *batch, _, depth = left
    wanted = [*(batch if len(right) > 2 else []), depth, right[-1]]
    expect(may_equal(right, wanted), f"a right side of shape {format_shape(wanted)}", rhs.type)
    result_type = product_type(lhs, rhs, element)
    expect(result.type == result_type, result_type, result.type)
