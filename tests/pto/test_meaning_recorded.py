"""The oracle against the outputs of pto-isa's simulator. See tests/vectors/pto/README.md."""

import json
from pathlib import Path

import numpy as np
import pytest
from meaning_support import Bench, assert_bits

from t81.runtime import compile

ROOT = Path(__file__).parents[2]
VECTORS = ROOT / "tests" / "vectors" / "pto"
TOLERANCES = {"row_softmax": 6e-8, "flash_attention": 1.8e-4}


def load(name):
    with np.load(VECTORS / f"{name}.npz", allow_pickle=False) as arrays:
        return dict(arrays)


def named(arrays, prefix):
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


SINGLE_OPS = load("single_ops")


@pytest.mark.parametrize("case", sorted({key.split("/")[0] for key in SINGLE_OPS}))
def test_single_ops(case):
    bench, roles = Bench(), {}
    for role, given in named(SINGLE_OPS, f"{case}/in_").items():
        order = "col_major" if given.shape[1:] == (1,) else "row_major"
        roles[role] = bench.tile(given, f"blayout={order}") if given.ndim else given[()]
    if lists := list(named(roles, "lists").values()):
        roles = {"lists": lists, "d": roles["d"], "counts": bench.counts()}
    bench.run(case.split("-")[1], json.loads(SINGLE_OPS[f"{case}/options"].item()), **roles)
    for role, expected in named(SINGLE_OPS, f"{case}/out_").items():
        assert_bits(bench.read(roles[role]), expected.view(f"u{expected.itemsize}"))


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in VECTORS.glob("*.npz") if path.stem != "single_ops")
)
def test_examples(name):
    recorded = load(name)
    path, blocks = ROOT / "examples" / "pto" / f"{name}.pto", int(recorded["block_num"])
    arguments = named(recorded, "in_")
    compile(path, "oracle", blocks=blocks)(**arguments)
    for role, expected in named(recorded, "out_").items():
        found = arguments[role]
        if name == "rmsnorm":
            np.testing.assert_array_max_ulp(found, expected, 1)
        elif name in TOLERANCES:
            np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCES[name])
        else:
            assert_bits(found, expected)
