"""Back ends by name, and the status that evidence gives them."""

import dataclasses
from pathlib import Path

import pytest
from governed_support import (
    SCALE,
    SOURCE,
    clean_record,
    on_oracle,
    promoting_records,
    run_scale,
    scale_arguments,
    store,
)
from support import run_python

from t81.dialects.diagnostics import Diagnostic
from t81.runtime import Fault, compile
from t81.runtime.governance import Backend, Status, backends, registered, registry, status
from t81.runtime.governance.evidence import (
    GATES,
    Tally,
    check_boundary,
    judge,
    read_record,
)

DEVICE = Backend("device", on_oracle, is_accelerator=True, families=("det", "mx"))
TALLIED = [gate for gate in GATES if gate != "platforms"]


def with_findings(record, **changes):
    return dataclasses.replace(record, families={"det": record.families["det"]._replace(**changes)})


def test_an_accelerator_starts_governed_and_only_records_promote_it(records):
    with registered(DEVICE):
        assert [status("device", each) for each in ("det", "pto")] == [
            Status.GOVERNED,
            Status.OUT_OF_SCOPE,
        ]
        with pytest.raises(dataclasses.FrozenInstanceError):
            DEVICE.status = Status.DCP
        store(promoting_records("device"), records)
        assert (status("device", "det"), status("device", "mx")) == (Status.DCP, Status.GOVERNED)
        assert status(Backend("device", on_oracle), "det") == Status.GOVERNED
        later = clean_record("device", "A", "first", seed=7, is_complete=False)
        store([with_findings(later, memory=Tally(1, 1))], records)
        assert status("device", "det") == Status.EXPERIMENTAL
    assert "device" not in backends()


@pytest.mark.parametrize(
    "change",
    [
        {"compiler": "older"},
        {"corpus": "older"},
        {"backend_version": "older"},
        {"backend": "another"},
        {"is_complete": False},
        {"is_emulated": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_record_that_does_not_count(change):
    first, second = promoting_records("device")
    assert judge(DEVICE, "det", [first, second]) == (Status.DCP, {})
    verdict = judge(DEVICE, "det", [first, dataclasses.replace(second, **change)])
    assert verdict == (Status.GOVERNED, {"platforms": "no second vendor"})


@pytest.mark.parametrize("gate", TALLIED)
def test_each_gate_is_needed(gate):
    records = promoting_records("device")
    not_run = judge(DEVICE, "det", [with_findings(each, **{gate: Tally()}) for each in records])
    assert not_run.status == Status.GOVERNED and gate in not_run.unmet
    diverged = judge(DEVICE, "det", [*records, with_findings(records[0], **{gate: Tally(9, 1)})])
    assert diverged == (Status.EXPERIMENTAL, {gate: "a divergence on A device"})


def test_platforms_must_be_several_and_agree():
    def lack(backend, *records):
        return judge(backend, "det", records).unmet.get("platforms")

    first, second = promoting_records("device")
    assert lack(DEVICE, first, clean_record("device", "A", "second")) == "no second vendor"
    assert lack(DEVICE, first, clean_record("device", "B", "first")) == "no second architecture"
    assert lack(DEVICE, first, with_findings(second, outputs="x")) == "other outputs on B device"
    processor = dataclasses.replace(DEVICE, is_accelerator=False)
    emulated = [dataclasses.replace(each, is_emulated=True) for each in (first, second)]
    assert lack(processor, first, emulated[1]) is None
    assert lack(processor, *emulated) == "no real machine"


def test_a_record_round_trips_and_a_damaged_one_is_an_error(records):
    record, _ = promoting_records("device")
    store([record], records)
    path = records / record.file_name
    assert read_record(path) == record
    path.write_text(record.to_json().replace('"divergences": 0', '"divergences": "0"'))
    with pytest.raises(Diagnostic, match="expected an integer for 'divergences'"):
        status("cpu", "det")


def test_the_boundary_document_names_each_of_our_back_ends():
    for backend in map(backends().get, ("oracle", "cpu", "cpu-portable", "ace")):
        assert all(check_boundary(backend, family) == (1, 0) for family in backend.families)
    assert check_boundary(dataclasses.replace(DEVICE, boundary=backend.boundary), "det") == (0, 0)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    Path("vendor_device.py").write_text(
        "from t81.runtime.governance import Backend, load_engine\n"
        "GOOD = Backend('good', lambda source: load_engine(source, 'oracle'), True)\n"
    )
    (info := tmp_path / "vendor_device-2.5.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: vendor-device\nVersion: 2.5\n")
    points = "good = vendor_device:GOOD\nbroken = no_such_module:X\ncpu = vendor_device:GOOD\n"
    (info / "entry_points.txt").write_text(f"[t81.backends]\n{points}")
    monkeypatch.syspath_prepend(tmp_path)
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()


def test_another_package_adds_a_back_end(installed, capsys):
    listed = backends()
    assert (listed["good"].version, listed["cpu"].is_accelerator) == ("2.5", False)
    assert (status("good", "det"), status("broken", "det")) == (2, Status.EXPERIMENTAL)
    assert compile(SOURCE, "good")(*scale_arguments()) == 54
    assert run_scale("--backend good") == 0
    with pytest.raises(Fault, match="no_such_module"):
        compile(SOURCE, "broken")
    with pytest.raises(SystemExit, match="2"):
        run_scale("--backend godo")
    assert "good" in capsys.readouterr().err


def test_a_cached_run_loads_only_what_it_asks_for():
    Path("scale.mlir").write_text(SCALE)
    Path("policy.toml").write_text('default = "allow"\n[[rule]]\nop = "mx.*"\naction = "deny"\n')
    options = "--trace t.json --trace-ops --policy policy.toml --timeout 60"
    assert run_scale(options) == 0
    script = f"""
import sys
from t81.runtime.governance import Backend, load_engine, registry
from t81.tools.run import main
def loaded(*parts):
    return sorted(name for name in sys.modules if any(part in name for part in parts))
given = "scale.mlir --random 0 --size x=4 --arg n=4 --outputs out.npz "
assert main(given.split()) == 0
print(loaded("governance.", "xdsl", "tomllib"), registry._entry_points.cache_info().misses)
assert main((given + "{options}").split()) == 0
with registry.registered(Backend("device", lambda source: load_engine(source, "cpu"), True)):
    assert main((given + "--backend device").split()) == 0
print(loaded("xdsl"))"""
    assert run_python(script) == "['t81.runtime.governance.registry'] 0\n[]"
