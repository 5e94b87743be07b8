"""`arith.cmpi` and `arith.cmpf` on whole tensors, against NumPy."""

import numpy as np
import pytest
from support import agreed, assert_same_bits, awkward_floats, kernel_for

from t81.runtime import ProgramError


def program(op, element):
    return f"""func.func @main(%a: tensor<?x{element}>, %b: tensor<?x{element}>) -> tensor<?xi1> {{
      %c = arith.{op}, %a, %b : tensor<?x{element}>
      func.return %c : tensor<?xi1>
    }}"""


def test_floats():
    a, b = awkward_floats(np.random.default_rng(0), (2, 300))
    text = program("cmpf uge", "f32")
    assert_same_bits(agreed(text, a, b, backends=["cpu"]).results, ~(a < b))
    assert agreed(text, a, b[1:], backends=["cpu"]).kind == "shape"


def test_integers():
    a, b = np.random.default_rng(0).integers(0, 256, (2, 300), np.uint8)
    assert_same_bits(agreed(program("cmpi ult", "i8"), a, b, backends=["cpu"]).results, a < b)


@pytest.mark.parametrize("backend", ["oracle", "cpu"])
@pytest.mark.parametrize(("op", "element"), [("cmpi ult", "ui8"), ("cmpf olt", "f8E5M2")])
def test_types_that_are_only_stored_are_refused(op, element, backend):
    with pytest.raises(ProgramError, match=rf"mlir:2:7: error: .*found tensor<\?x{element}>"):
        kernel_for(program(op, element), backend)(*np.ones((2, 3), np.uint8))
