"""The way in from `linalg` on tensors."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ...dialects import det
from ...dialects.diagnostics import ProgramError
from ...dialects.formats import (
    ACCUMULATIONS,
    BLOCK_FORMATS,
    ROUNDINGS,
    SCALE_RULES,
    pairing_conflict,
)
from ...dialects.locations import position_of
from ...dialects.upstream.linalg import PRODUCTS
from ...dialects.verification import expect, expect_one_of
from ...dialects.walks import ops_in
from ..builder import Builder, replace
from .loops import is_unused, lower_to_loops
from .products import Recipe, lower_product


@dataclass(frozen=True)
class ConvertLinalgToMX(ModulePass):
    """Quantizes both sides of each named `linalg` product along K, and multiplies by `mx.matmul`.

    The sides are tensors of f32, bf16 or f16, under any indexing maps that permute or leave out
    loops. `outs` is added to the finished product in f32, unless it is known to be zero, and the
    sum is rounded to its type. A `linalg.transpose` of a side is folded into the product.

    So that the function can run, these become `det`, unquantized: `linalg.generic` on tensors with
    such maps; `linalg`'s `fill`, `copy`, `transpose`, `broadcast`, `add`, `sub`, `mul`, `min`,
    `max`, `select`, `exp`, `log` and `sqrt`; `math`'s `absf`, `exp`, `fma`, `log`, `powf`, `rsqrt`
    and `sqrt`, on scalars; `tensor`'s `empty`, which holds zeros, `dim`, `cast`, `collapse_shape`
    and `expand_shape`; and `cf.assert`, as a `value` fault.
    """

    name = "convert-linalg-to-mx"

    format: str = "mxfp8_e4m3"
    """The block format of both sides."""
    lhs_format: str | None = None
    """That of the first input, if it differs."""
    rhs_format: str | None = None
    """That of the second input, if it differs."""
    scale_rule: str = "floor"
    """As in `mx.quantize`."""
    rounding: str = "even"
    """As in `mx.quantize`, but not `stochastic`."""
    accumulate: str = "block"
    """As in `mx.matmul`."""

    @property
    def _formats(self) -> tuple[str, str]:
        return self.lhs_format or self.format, self.rhs_format or self.format

    def __post_init__(self) -> None:
        try:
            self._verify_options()
        except VerifyException as error:
            raise ValueError(str(error)) from None

    def _verify_options(self) -> None:
        for name in (self.format, *self._formats):
            expect_one_of("a format", BLOCK_FORMATS, name)
        roundings = [each for each in ROUNDINGS if each != "stochastic"]
        expect_one_of("a rounding", roundings, self.rounding)
        expect_one_of("an accumulation", ACCUMULATIONS, self.accumulate)
        lhs, rhs = (BLOCK_FORMATS[name] for name in self._formats)
        rules = SCALE_RULES[:1] if lhs.has_tensor_scale else SCALE_RULES
        expect_one_of(f"a scale rule for {lhs.name}", rules, self.scale_rule)
        conflict = pairing_conflict(lhs, rhs, self.accumulate)
        expect(conflict is None, conflict, f"{lhs.name} and {rhs.name}")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        recipe = Recipe(self._formats, self.scale_rule, self.rounding, self.accumulate)
        # Users go first, so that what they have folded is found unused.
        for each in reversed(ops_in(op)):
            try:
                if each.name in PRODUCTS:
                    replace(each, [lower_product(Builder(each), each, recipe)])
                elif is_unused(each):
                    Rewriter.erase_op(each)
                elif (results := lower_to_loops(Builder(each), each)) is not None:
                    replace(each, results)
            except VerifyException as error:
                raise ProgramError(f"{each.name}: {error}", position_of(each)) from None
        for constant in ops_in(op, det.ConstantOp):
            if not constant.result.first_use:
                Rewriter.erase_op(constant)
