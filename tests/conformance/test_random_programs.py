"""The quick forms of the scripts that check random programs and guard pages."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest

from t81.dialects import det
from t81.dialects.walks import ops_in
from t81.passes.det_simplify import DetSimplify
from t81.runtime.conformance.corpus import family_of
from t81.runtime.conformance.random_programs import check_program, names_in
from t81.runtime.governance.registry import FAMILIES

QUICK = ["mx.chains.6", "ace.pairs.0", "pto.pairs.0", "trit.chains.0", "det.expressions.0"]
QUICK += [f"det.indices.{number}" for number in range(6)]


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")


@pytest.fixture
def campaign(monkeypatch, capsys, tmp_path):
    def run(*names):
        monkeypatch.setattr(sys, "argv", ["script", *names, "--jobs=1", f"--log={tmp_path}/log"])
        status = import_module("check_random_programs").main()
        rows = [line.split() for line in capsys.readouterr().out.splitlines()]
        return status, {row[0]: int(row[1]) for row in rows if row[0] in FAMILIES}

    return run


def test_programs_of_each_dialect_agree_and_are_not_run_again(campaign, tmp_path):
    counts = {"mx": 1, "ace": 1, "pto": 1, "trit": 1, "det": 7}
    assert campaign(*QUICK) == (0, counts)
    log = (tmp_path / "log").read_text()
    assert campaign(*QUICK) == (0, counts)
    assert (tmp_path / "log").read_text() == log


def test_only_distinct_programs_that_were_compared_count(campaign, tmp_path):
    passed = {"digest": "a", "results": 1, "faults": 0, "divergence": "", "seconds": 0}
    records = [
        {**passed, "name": "det.indices.0"},
        {**passed, "name": "det.indices.1"},
        {**passed, "name": "det.indices.2", "digest": "b", "results": 0},
        {**passed, "name": "det.indices.3", "digest": "", "results": 0, "divergence": "an abort"},
    ]
    (tmp_path / "log").write_text("\n".join([*map(json.dumps, records), '{"name": "cut sh']))
    assert campaign("det.indices.0") == (1, {"det": 1})


def test_rounds_hold_every_dialect_and_share_no_program():
    assert {*map(family_of, names_in(7))} == {*FAMILIES}
    assert len({*names_in(7), *names_in(8)}) == 200


def test_a_wrong_pass_is_named(monkeypatch):
    def drop_stores(self, ctx, module):
        for store in ops_in(module, det.StoreOp):
            store.detach()
            store.erase()

    monkeypatch.setattr(DetSimplify, "apply", drop_stores)
    monkeypatch.setenv("T81_CACHE_DIR", "/dev/null")
    assert "det-simplify, changes the outcome" in check_program("det.expressions.0").divergence


def test_ragged_products_stay_between_guard_pages(monkeypatch):
    script = import_module("check_guard_pages")
    monkeypatch.setattr(script, "SHAPES", [(1, 33, 9), (7, 127, 33), (2, 0, 1)])
    assert script.check("arrays.products.nvfp4", portable=False) == ("", 6, 0, "")
