"""The quick form of `benchmarks/fuzz.py`, and proof that it notices a broken command."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_no_changed_input_breaks_a_command(tmp_path):
    command = [sys.executable, BENCHMARKS / "fuzz.py", "--inputs=150", "--jobs=1", "--keep"]
    done = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(outcome in done.stdout for outcome in ("refused", "accepted", "sent on"))


def test_an_internal_error_is_a_failure(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("t81.tools.run_driver.run_program", lambda options: [][0])
    shell = import_module("fuzzing.shell")
    with pytest.raises(shell.Broken, match="IndexError"):
        shell.command("run", "program.mlir")
    assert (tmp_path / shell.HISTORY).read_text() == "t81-run program.mlir\n"
