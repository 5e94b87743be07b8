"""The launcher, below the checks that `Kernel` makes."""

import numpy as np
import pytest

from t81.runtime.engine import load_engine
from t81.runtime.source import Source

SECOND = "func.func @main(%a: i32, %b: i32) -> i32 { return %b : i32 }"


def test_a_frame_is_never_launched_short_of_an_argument():
    engine = load_engine(Source(SECOND, "test.mlir"), "cpu")
    assert engine.run([np.int32(1), np.int32(2)], 1) == [2]
    with pytest.raises(ValueError, match="longer"):
        engine.run([np.int32(1)], 1)
