"""The benchmarks report what they should. No test here depends on a time."""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from t81 import arrays


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setattr("timing._LEAST_SECONDS", 0)

    def exit_status(*arguments):
        monkeypatch.setattr(sys, "argv", ["run.py", *arguments])
        return import_module("run").main()

    return exit_status


def test_a_row_is_selected_by_name(run, capsys):
    assert run("-k", "257x255x253") == 0
    *_, rule, row = capsys.readouterr().out.splitlines()
    assert rule.startswith("| ---")
    assert row.startswith("| matmul mxfp4 257x255x253 | ")


def test_one_wrong_bit_fails_the_run(run, capsys, monkeypatch):
    matmul = arrays.matmul

    def off_by_one_bit(*operands, backend="cpu", **options):
        product = matmul(*operands, backend=backend, **options)
        product.view(np.uint32)[-1, -1] ^= backend == "cpu"
        return product

    monkeypatch.setattr(arrays, "matmul", off_by_one_bit)
    assert run("untuned", "-k", "257x255x253") == 1
    assert "wrong bits" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("bounds", "status"),
    [({"at_least": 2}, 0), ({"at_least": 3}, 1), ({"at_most": 2}, 0), ({"at_most": 1}, 1)],
)
def test_a_miss_fails_the_run(run, monkeypatch, bounds, status):
    table = import_module("table")
    case = table.Case("two", lambda: table.Measurement(2, " s")).aiming(**bounds)
    monkeypatch.setattr("suites.targets.CASES", [case])
    assert run("targets") == status
