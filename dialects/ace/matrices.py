"""Ops on whole matrices: products by ACE's rules, the panels that feed them, and epilogues."""

from typing import NamedTuple

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    f32,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.utils.hints import isa

from ..formats import ACE_PROFILES
from ..storage import format_shape, may_equal, shape_of
from ..verification import (
    NoStrayOptions,
    expect,
    expect_one_of,
    expect_product_shapes,
    product_type,
)

_BYTES = ("i8", "ui8")
_FP8 = ("f8E4M3FN", "f8E5M2")


class MatrixOp(IRDLOperation):
    traits = traits_def(NoStrayOptions())
    irdl_options = (ParsePropInAttrDict(),)


def element_name(value: SSAValue) -> str:
    return str(value.type.element_type if isa(value.type, TensorType) else value.type)


def _expect_elements(value: SSAValue, names: tuple[str, ...]) -> None:
    expect(element_name(value) in names, f"elements of {' or '.join(names)}", value.type)


@irdl_op_definition
class MatmulOp(MatrixOp):
    """Multiplies [..., M, K] by [K, N] or [..., K, N] as a chain of outer products does.

    Each side is `i8` or `ui8`, giving i32, or both are bf16, giving f32. A tile starts at zero
    and takes one instruction for each 4 elements of K, or 2 for bf16, in ascending order; K is
    padded with zeros to that multiple. For MX formats use `mx.matmul` with the accumulation
    `ace`. Sizes that disagree are a `shape` fault.

    ```mlir
    %c = ace.matmul %a, %b : tensor<?x?xui8>, tensor<?x?xi8> -> tensor<?x?xi32>
    ```
    """

    name = "ace.matmul"
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    profile = prop_def(StringAttr, default_value=StringAttr("spec"))
    result = result_def(TensorType)
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)"

    def __init__(self, lhs: SSAValue, rhs: SSAValue, *, profile: str = "spec") -> None:
        super().__init__(
            operands=[lhs, rhs],
            result_types=[product_type(lhs, rhs, f32 if element_name(lhs) == "bf16" else i32)],
            properties={"profile": StringAttr(profile)},
        )

    def verify_(self) -> None:
        expect_one_of("a profile", ACE_PROFILES, self.profile.data)
        _expect_elements(self.lhs, (*_BYTES, "bf16"))
        is_float = element_name(self.lhs) == "bf16"
        _expect_elements(self.rhs, ("bf16",) if is_float else _BYTES)
        expect_product_shapes(self.lhs, self.rhs, self.result, f32 if is_float else i32)


@irdl_op_definition
class PackOp(MatrixOp):
    """Lays a matrix out as tract's panels, [..., panels, bytes], with K along `axis`.

    A panel holds 16 lanes: rows of a left side, or columns of a right one. Every 64 bytes are
    one operand of an outer product, in which lane m has the dword at byte 4m. K is padded with
    zeros to a multiple of 4 for bytes (`PackedI8K4`), 2 for bf16 (`PackedAceBf16K2`), or 32 for
    bytes with scales (`PackedAceScaledBlock`); call that Kp. Missing lanes are zeros too.

    Scales have the matrix's shape, with one for each block of 32 along K; any other is a `shape`
    fault. Lane m's scale for block t is at byte 16 Kp + 16t + m, missing lanes get 127, and zeros
    round the panel up to a multiple of 64 bytes. `axis` is one of the last two.

    ```mlir
    %panels = ace.pack %codes scales(%scales : tensor<?x?xui8>) {axis = 1}
        : tensor<?x?xf8E4M3FN> -> tensor<?x?xi8>
    ```
    """

    name = "ace.pack"
    input = operand_def(TensorType)
    scales = opt_operand_def(TensorType)
    axis = prop_def(IntegerAttr)
    result = result_def(TensorType)
    assembly_format = (
        "$input (`scales` `(` $scales^ `:` type($scales) `)`)? "
        "attr-dict `:` type($input) `->` type($result)"
    )

    def verify_(self) -> None:
        shape, axis = shape_of(self.input), self.axis.value.data
        expect(len(shape) >= 2, "a matrix or a batch of them", self.input.type)
        expect(axis in (len(shape) - 2, len(shape) - 1), "one of the last two axes", axis)
        _expect_elements(self.input, (*_BYTES, *(_FP8 if self.scales else ("bf16",))))
        if self.scales is not None:
            _expect_elements(self.scales, (*_BYTES, "f8E8M0FNU"))
            expect(
                len(shape_of(self.scales)) == len(shape), f"{len(shape)}-D scales", self.scales.type
            )
        _expect_elements(self.result, _BYTES)
        wanted = (*shape[:-2], DYNAMIC_INDEX, DYNAMIC_INDEX)
        expect(
            shape_of(self.result) == wanted, f"the shape {format_shape(wanted)}", self.result.type
        )


class Step(NamedTuple):
    operands: tuple[str, ...]
    """Each is a `scalar`, one value `per_row` or `per_column`, a `matrix`, or `any` of the first
    three, as the op's `along` says."""
    accumulators: tuple[Attribute, ...] = (i32, f32)
    options: tuple[str, ...] = ()


STEPS = {
    **dict.fromkeys(
        ("add", "mul", "min", "max", "sub", "sub_f"), Step(("any",), options=("along",))
    ),
    "leaky_relu": Step(("scalar",)),
    "add_row_col_products": Step(("per_row", "per_column")),
    "add_unicast": Step(("matrix",), options=("transposed",)),
    "shift_left": Step((), (i32,), ("shift",)),
    "rounding_shift_right": Step((), (i32,), ("shift", "ties")),
    "q_scale": Step(("scalar",), (i32,), ("shift", "ties")),
    "store": Step((), options=("transposed",)),
}
TIES = ("zero", "away", "minus_inf", "plus_inf", "even", "odd")
_MEMORY_ELEMENTS: dict[Attribute, tuple[str, ...]] = {
    i32: ("i32", "i16", "ui16", *_BYTES),
    f32: ("f32", "f16"),
}


@irdl_op_definition
class EpilogueOp(MatrixOp):
    """One of tract's fused steps on each element x of an i32 or f32 product, [..., M, N].

    `convert-mx-to-ace` moves a chain of them into the kernel, before its store. Floats follow
    IEEE, with the one NaN, and integers wrap.

    | step | x becomes |
    |---|---|
    | `add`, `mul`, `min`, `max` | that of x and v; float `min` and `max` skip a lone NaN, and order −0 below +0 |
    | `sub`; `sub_f` | v − x; x − v |
    | `leaky_relu` | x if x > 0, else x × v |
    | `add_row_col_products` | x + r[i] × c[j], with the product rounded first |
    | `add_unicast` | x + u[i, j], with u widened; this also adds a loaded tile or a second product |
    | `shift_left` | x × 2^`shift` |
    | `rounding_shift_right` | x / 2^`shift`, rounded |
    | `q_scale` | x × v / 2^(`shift` + 31), computed exactly and rounded |
    | `store` | x in the result's type: f16 to nearest even, or an integer's low bits; an f32 keeps its bits, a NaN's too |

    In the first two rows v is a scalar, or a vector `along = "rows"` (one value for each row) or
    `"columns"`. `shift` is from 0 to 31. Rounding is to nearest, with `ties` going to `zero`,
    `away`, `minus_inf`, `plus_inf`, `even` (the default) or `odd`. With `transposed`, u or the
    result is [..., N, M]. Vectors and u are shared by a batch unless u has its rank. Sizes that
    disagree are a `shape` fault.

    ```mlir
    %biased = ace.epilogue "add" %c (%bias : tensor<?xi32>) {along = "columns"}
        : tensor<?x?xi32> -> tensor<?x?xi32>
    %bytes = ace.epilogue "store" %biased : tensor<?x?xi32> -> tensor<?x?xi8>
    ```
    """  # noqa: E501

    name = "ace.epilogue"
    step = prop_def(StringAttr)
    input = operand_def(TensorType)
    values = var_operand_def()
    along = opt_prop_def(StringAttr)
    shift = opt_prop_def(IntegerAttr)
    ties = opt_prop_def(StringAttr)
    transposed = opt_prop_def(UnitAttr)
    result = result_def(TensorType)
    assembly_format = (
        "$step $input (`(` $values^ `:` type($values) `)`)? "
        "attr-dict `:` type($input) `->` type($result)"
    )

    @property
    def roles(self) -> list[str]:
        """For each of `values`: `scalar`, `per_row`, `per_column` or `matrix`."""
        along = self.along.data if self.along else None
        chosen = {None: "scalar", "rows": "per_row", "columns": "per_column"}[along]
        return [chosen if role == "any" else role for role in STEPS[self.step.data].operands]

    @property
    def tie_rule(self) -> str:
        return self.ties.data if self.ties else "even"

    def verify_(self) -> None:
        expect_one_of("a step", STEPS, self.step.data)
        step, shape = STEPS[self.step.data], shape_of(self.input)
        expect(len(shape) >= 2, "a matrix or a batch of them", self.input.type)
        _expect_elements(self.input, tuple(map(str, step.accumulators)))
        self._verify_options(step)
        accumulator = f32 if element_name(self.input) == "f32" else i32
        in_memory = _MEMORY_ELEMENTS[accumulator]
        laid_out = (*shape[:-2], *shape[:-3:-1]) if self.transposed else shape

        expect(
            len(self.values) == len(step.operands), f"{len(step.operands)} values", len(self.values)
        )
        for value, role in zip(self.values, self.roles, strict=True):
            is_tensor = isa(value.type, TensorType)
            if "along" in step.options:
                choices = "a scalar without 'along', or a vector with it"
                expect(is_tensor == (self.along is not None), choices, value.type)
            if role == "scalar":
                expect(value.type == accumulator, accumulator, value.type)
                continue
            expect(is_tensor, "a tensor", value.type)
            _expect_elements(value, in_memory if role == "matrix" else (str(accumulator),))
            matrix = laid_out[-2:] if len(shape_of(value)) == 2 else laid_out
            wanted = {"per_row": shape[-2:-1], "per_column": shape[-1:], "matrix": matrix}[role]
            expect(
                may_equal(shape_of(value), wanted), f"the shape {format_shape(wanted)}", value.type
            )

        stores = self.step.data == "store"
        _expect_elements(self.result, in_memory if stores else (str(accumulator),))
        wanted = laid_out if stores else shape
        expect(
            shape_of(self.result) == wanted, f"the shape {format_shape(wanted)}", self.result.type
        )

    def _verify_options(self, step: Step) -> None:
        for name in self.properties:
            expect(name in ("step", *step.options), f"no '{name}' for step {self.step}", "one")
        if self.along is not None:
            expect_one_of("a direction", ("rows", "columns"), self.along.data)
        expect_one_of("a rule for ties", TIES, self.tie_rule)
        if "shift" in step.options:
            shift = "none" if self.shift is None else self.shift.value.data
            expect(shift in range(32), "a shift from 0 to 31", shift)
