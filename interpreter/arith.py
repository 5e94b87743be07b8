"""Upstream `arith` ops: rows of the lane-wise table, on scalars, vectors and tensors."""

from functools import partial
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, TensorType, bf16, f16, f32, i1
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ..dialects import det
from ..dialects.diagnostics import ProgramError
from ..dialects.storage import held_as, shape_of
from ..dialects.upstream.arith import ScalingExtFOp, ScalingOp, ScalingTruncFOp
from ..dialects.values import Stored
from .buffers import expect_shape
from .engine import Binder, Kernel
from .lanewise import ROWS, bitcast_kernel, row_kernel
from .scaling import scaled

_PREDICATES = {"cmpi": arith.CMPI_COMPARISON_OPERATIONS, "cmpf": arith.CMPF_COMPARISON_OPERATIONS}
_MOVES = ("select", "bitcast")
_CASTS_THROUGH_F32 = ("extf", "fptosi", "fptoui")


def _bind(op: Operation) -> Kernel:
    mnemonic = op.name.removeprefix("arith.")
    source, target = op.operands[-1].type, op.results[0].type
    if not _has_meaning(mnemonic, source, target):
        raise ProgramError(f"expected types that {op.name} can run on, found {source} to {target}")
    if mnemonic == "bitcast":
        kernel = bitcast_kernel(_as_held(target))
    else:
        kernel = row_kernel(_row_key(mnemonic, op), source, target)
    return partial(_on_tensors, kernel) if isinstance(target, TensorType) else kernel


def _bind_scaling(op: ScalingOp) -> Kernel:
    op.formats()
    kernel = partial(scaled, op)
    return partial(_on_tensors, kernel) if isinstance(op.result.type, TensorType) else kernel


def _row_key(mnemonic: str, op: Operation) -> str:
    if mnemonic not in _PREDICATES:
        return mnemonic
    predicates, code = _PREDICATES[mnemonic], op.properties["predicate"]
    assert isa(code, IntegerAttr)
    if not 0 <= code.value.data < len(predicates):
        raise ProgramError(f"expected a predicate below {len(predicates)}, found {code.value.data}")
    return f"{mnemonic} {predicates[code.value.data]}"


def _as_held(value_type: Attribute) -> Attribute:
    if isa(value_type, TensorType):
        return TensorType(held_as(value_type.element_type), value_type.get_shape())
    return value_type


def _has_meaning(mnemonic: str, source: Attribute, target: Attribute) -> bool:
    if mnemonic in _MOVES:
        source, target = _as_held(source), _as_held(target)
    if not (_is_numeric(source) and _is_numeric(target)):
        return False
    # xDSL's verifiers let some ops change a value's shape, or turn a vector into a tensor.
    if _container(source) != _container(target):
        return False
    source, target = det.element_of(source), det.element_of(target)
    if cast := det.CAST_OPS.get("index_cast" if mnemonic == "index_castui" else mnemonic):
        pairs = cast.PAIRS
        widens_first = mnemonic in _CASTS_THROUGH_F32 and source in (f16, bf16)
        return (source, target) in pairs or (widens_first and (f32, target) in pairs)
    if mnemonic in _MOVES:
        return det.BITS[source] == det.BITS[target]
    takes_floats = mnemonic.endswith("f")
    result_element = i1 if mnemonic in _PREDICATES else source
    return takes_floats == (source in det.FLOAT_BITS) and target == result_element


def _container(value_type: Attribute) -> tuple[bool, tuple[int, ...]]:
    return isa(value_type, TensorType), shape_of(value_type)


def _is_numeric(value_type: Attribute) -> bool:
    if isa(value_type, TensorType):
        return value_type.element_type in det.BITS
    return det.is_lane_type(value_type)


def _on_tensors(kernel: Kernel, *operands: Any) -> Stored:
    """Treats each tensor as one long vector. Only the condition of a select can be a scalar."""
    first, *others = (operand for operand in operands if isinstance(operand, Stored))
    for other in others:
        expect_shape("an operand", first.shape, other.shape)
    lanes = (x.parts[0].reshape(-1) if isinstance(x, Stored) else x for x in operands)
    return Stored(first.shape, (kernel(*lanes).reshape(first.shape),))


BINDERS: dict[str, Binder] = {f"arith.{key.split()[0]}": _bind for key in (*ROWS, "bitcast")}
BINDERS.update(dict.fromkeys((ScalingExtFOp.name, ScalingTruncFOp.name), _bind_scaling))
