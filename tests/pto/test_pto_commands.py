"""`t81-run` and `t81-opt` on PTO files."""

import subprocess
import sys

import numpy as np
import pytest
from machine_kernels import kernel
from pto_support import EXAMPLES

from t81.tools import opt, run

GEMM, COLUMN_SUM = str(EXAMPLES / "gemm_f16.pto"), str(EXAMPLES / "spmd_colsum.pto")
SIZES = ["--arg", "m=64", "--arg", "n=128", "--arg", "k=192"]


def outputs_of(tmp_path, *options):
    assert run.main([*options, "--outputs", str(tmp_path / "out.npz")]) == 0
    with np.load(tmp_path / "out.npz") as saved:
        return dict(saved)


def test_random_arrays_are_as_long_as_their_views(tmp_path):
    saved = outputs_of(tmp_path, GEMM, "--random", "0", *SIZES, "--size", "c=64x128", "--check")
    assert [each.shape for each in saved.values()] == [(64 * 192,), (192 * 128,), (64, 128)]


def test_an_unknown_size_is_asked_for_and_offsets_are_small(tmp_path, capsys):
    (path := tmp_path / "k.pto").write_text("""
    func.func @k(%x: !pto.ptr<i32>, %y: !pto.ptr<i32>, %at: index) {
      %i = pto.load %x[%at] : !pto.ptr<i32>, index -> i32
      pto.store %i, %y[%i] : !pto.ptr<i32>, i32, i32
      return
    }""")
    assert run.main([str(path), "--random", "0"]) == 1
    assert "for 'y', found no size that the kernel implies; give one" in capsys.readouterr().err
    saved = outputs_of(tmp_path, str(path), "--random", "0", "--size", "y=17")
    _, offset = saved["x"]
    assert saved["y"][offset] == offset


def test_blocks_and_each_pass(tmp_path, capsys):
    options = ["--random", "0", "--arg", "rows=24", "--blocks", "2", "--check-passes"]
    outputs_of(tmp_path, COLUMN_SUM, *options)
    assert "passes agree on every bit" in capsys.readouterr().out


def test_the_target_can_be_overridden(capsys):
    assert run.main([str(EXAMPLES / "mx_matmul.pto"), "--random", "0", "--target", "a3"]) == 1
    assert "a2a3" in capsys.readouterr().err


def test_unwritten_bytes_are_a_warning(tmp_path, capsys):
    body = "%t = tile vec, 1x16xf32\n %out = part %y %0 %0 1x16\n tstore %t -> %out"
    (path := tmp_path / "k.pto").write_text(kernel(body))
    assert run.main([str(path), "--random", "0", "--backend", "oracle"]) == 0
    assert (
        "k.pto:7:1: warning: 64 bytes that no op had written reach 'y'" in capsys.readouterr().err
    )


def test_the_lowered_text_runs_alike(tmp_path):
    lowered = str(tmp_path / "lowered.mlir")
    assert opt.main([COLUMN_SUM, "-p", "convert-pto-to-det{blocks=3}", "-o", lowered]) == 0
    options = ["--random", "1", "--arg", "rows=40", "--size", "x=2560", "--size", "total=64"]
    found = outputs_of(tmp_path, lowered, *options)
    expected = outputs_of(tmp_path, COLUMN_SUM, *options, "--blocks", "3")
    assert found["total"].tobytes() == expected["total"].tobytes()


@pytest.mark.parametrize("name", ["spmd_colsum", "bad_pingpong_war"])
def test_a_cached_run_checks_without_xdsl(name):
    script = "import sys; from t81.tools.run import main; main(sys.argv[1:]); print(*sys.modules)"
    options = ["--random", "0", "--arg", "rows=32", "--blocks", "2"]
    for _ in range(2):
        command = [sys.executable, "-c", script, EXAMPLES / f"{name}.pto", *options]
        modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "t81.interpreter.pto.machine" in modules and "xdsl" not in modules
