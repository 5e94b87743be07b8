"""`t81-conform` as users run it, with other packages' back ends."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from t81.runtime.governance.evidence import Tally, read_record
from t81.tools.conform import main


@pytest.fixture
def run(tmp_path):
    package = tmp_path / "planted-1.5.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: planted\nVersion: 1.5\n")
    points = (f"{name} = planted_backends:{name.upper()}" for name in ("flushing", "troubled"))
    (package / "entry_points.txt").write_text("\n".join(["[t81.backends]", *points]))
    paths = [str(tmp_path), str(Path(__file__).parent), *sys.path]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(paths),
        "T81_EVIDENCE_DIR": str(tmp_path / "evidence"),
    }

    def run(command):
        tool, *arguments = shlex.split(command)
        path = Path(sys.executable).with_name(tool)
        return subprocess.run(
            [path, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def records(folder):
    return {(found := read_record(path)).backend: found for path in folder.iterdir()}


def test_a_divergence_is_recorded_and_its_command_reproduces_it(run, tmp_path):
    options = "--backend cpu,flushing --case mx.dequantize.1 --divergences 'to do' --jobs 1"
    done = run(f"t81-conform {options}")
    assert done.returncode == 1, done.stderr
    rows = [line.split() for line in done.stdout.splitlines()[1:3]]
    assert [row[:3] for row in rows] == [["cpu", "1", "pass"], ["flushing", "1", "DIVERGED"]]
    assert "2/2 in" in done.stderr

    found = records(tmp_path / "evidence")
    assert found["cpu"].families["mx"][:3] == (Tally(1, 0),) * 3
    assert found["flushing"].families["mx"][:3] == (Tally(1, 1), Tally(1, 0), Tally(1, 0))
    assert (found["flushing"].backend_version, found["cpu"].is_complete) == ("1.5", False)

    again = run(done.stdout.splitlines()[-1])
    assert "flushing differs from the oracle" in again.stderr
    assert "1 of 1 elements differ" in again.stderr


def test_refusals_and_crashes_are_told_apart(run, tmp_path):
    cases = "mx.codes.0,ace.matmul.0,trit.ops.0,det.kernels.4"
    done = run(f"t81-conform --backend troubled --case {cases} --jobs 1")
    assert done.returncode == 1, done.stderr
    row = " ".join(done.stdout.splitlines()[1].split())
    assert row == "troubled 1 ineligible unavailable 1 DIVERGED 1 pass 7"
    assert "troubled is ineligible for mx.codes.0: expected no blocks" in done.stdout
    assert "found a process that ended: Killed" in done.stdout
    assert list(records(tmp_path / "evidence")["troubled"].families) == ["trit", "det"]


@pytest.mark.parametrize(
    "options",
    ["--backend gpu", "--family x", "--case mx", "--case mx.cast.-1", "--quick --full", "--jobs 0"],
)
def test_wrong_usage(options, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(options.split())
    assert "error: " in capsys.readouterr().err


def test_filters(capsys):
    assert main(["--list", "--quick", "--family", "trit", "--case", "trit.ops,mx.cast.3"]) == 0
    assert capsys.readouterr().out.split() == ["trit.ops.0", "trit.ops.1"]
