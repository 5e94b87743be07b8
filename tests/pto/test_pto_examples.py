"""The example kernels give the oracle's bits on the compiled back ends."""

import numpy as np
import pytest
from pto_support import EXAMPLES, RECORDED, agree, kernel_of
from support import COMPILED

RIGHT = sorted(path.stem for path in EXAMPLES.glob("*.pto") if not path.stem.startswith("bad_"))


@pytest.mark.parametrize("name", RIGHT)
def test_on_the_recorded_inputs(name):
    text, recorded = (EXAMPLES / f"{name}.pto").read_text(), np.load(RECORDED / f"{name}.npz")
    parameters = kernel_of(text, "oracle").signature.parameters
    inputs = [recorded[f"in_{parameter.name}"] for parameter in parameters]
    outputs = agree(text, *inputs, backends=COMPILED, blocks=int(recorded["block_num"]))
    assert any(
        before.tobytes() != after.tobytes() for before, after in zip(inputs, outputs, strict=True)
    )
