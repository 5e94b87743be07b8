"""The comparison of runs, and the search for the pass that changes one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

from t81.dialects import det
from t81.passes.convert_arith_to_det import ConvertArithToDet
from t81.passes.machine import Machine
from t81.passes.pipelines import det_passes
from t81.runtime.checking import Mismatch, check_passes
from t81.runtime.source import Source

QUANTIZE = """func.func @main(%x: tensor<1x2xf32>) -> !mx.tensor<1x2xmxfp4, axis = 1> {
  %q = mx.quantize %x : tensor<1x2xf32> -> !mx.tensor<1x2xmxfp4, axis = 1>
  func.return %q : !mx.tensor<1x2xmxfp4, axis = 1>
}"""
INCREMENT = """func.func @main(%cells: memref<2xi32>, %i: index) {
  %one = arith.constant 1 : i32
  %old = det.load %cells[%i] : memref<2xi32>
  %new = arith.addi %old, %one : i32
  det.store %new, %cells[%i] : memref<2xi32>
  func.return
}"""


@dataclass(frozen=True)
class Planted(ModulePass):
    name = "planted"
    op_name: str
    damage: Callable

    def apply(self, ctx, op):
        self.damage(next(inner for inner in op.walk() if inner.name == self.op_name))


def check_increment(position, *planted):
    # Faults are planted after `arith` has gone.
    first, rest = ConvertArithToDet(), det_passes(Machine())
    arguments = [np.int32([5, 7]), position]
    return check_passes(Source(INCREMENT, "f"), arguments, [first, *planted, *rest]), arguments


def test_correct_passes_each_start_from_the_same_arguments():
    outcome, (cells, _) = check_increment(1)
    assert (outcome.values[0][1].tolist(), cells.tolist()) == ([5, 8], [5, 7])


def make_two(constant):
    constant.data = det.pack_bits([2], constant.result.type)


def forget_position(op):
    op.location = op.parent_op().location


def sink(op):
    block = op.parent
    op.detach()
    block.insert_op_before(op, block.last_op)


@pytest.mark.parametrize(
    ("position", "planted", "message"),
    [
        (1, Planted("det.constant", make_two), r"changes .* cells\[1\] = 8 .*, found 9 "),
        (2, Planted("det.load", forget_position), "changes .* bounds fault at f:3:3, .* at f:1:1"),
        (1, Planted("det.load", sink), "leaves an invalid program: .* before its definition"),
    ],
    ids=["bits", "fault", "invalid"],
)
def test_a_wrong_pass_is_named(position, planted, message):
    with pytest.raises(Mismatch, match=f"pass 2, planted, {message}"):
        check_increment(position, planted)


def test_a_difference_in_an_mx_tensor_is_named_by_its_code():
    def round_toward_zero(quantize):
        quantize.rounding = StringAttr("zero")

    planted = Planted("mx.quantize", round_toward_zero)
    with pytest.raises(Mismatch, match=r"result0.codes\[0, 1\] = 7 \(0x07\), found 6 "):
        check_passes(Source(QUANTIZE, "f"), [np.float32([[1, 5.5]])], [planted])
