"""`t81-run` as a command: its inputs, outputs, checks and statuses."""

import signal
import subprocess
import sys
import time
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from t81 import arrays
from t81.runtime.native import NativeEngine
from t81.tools.run import main

COMMAND = str(Path(sys.executable).with_name("t81-run"))
EXAMPLE = Path(__file__).parents[2] / "examples" / "mx_matmul.mlir"

SCALE = """func.func @scale(%file: memref<?xf32>, %by: f32, %n: index) -> index {
  det.for %i < %n {
    %x = det.load %file[%i] : memref<?xf32>
    %y = det.mulf %x, %by : f32
    det.store %y, %file[%i] : memref<?xf32>
  }
  func.return %n : index
}
"""
NVFP4 = "!mx.tensor<?x20xnvfp4, axis = 1>"


def identity(*types):
    arguments = ", ".join(f"%{name}: {each}" for name, each in zip("abcdefgh", types, strict=False))
    names, results = ", ".join(f"%{name}" for name in "abcdefgh"[: len(types)]), ", ".join(types)
    return f"func.func @main({arguments}) -> ({results}) {{ func.return {names} : {results} }}"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(text, options="", **inputs):
    Path("f.mlir").write_text(text)
    if inputs:
        with ZipFile("in.npz", "w") as archive:
            for name, value in inputs.items():
                with archive.open(f"{name}.npy", "w") as stream:
                    np.save(stream, value)
        options += " --inputs in.npz"
    return main(["f.mlir", "--outputs", "out", *options.split()])


def outputs():
    with np.load("out") as archive:
        return dict(archive)


def test_the_demo(capsys):
    assert main([str(EXAMPLE), "--random", "0", "--check"]) == 0
    verdict, oracle, cpu, summary, *_ = capsys.readouterr().out.splitlines()
    assert verdict == "cpu and the oracle agree on every bit"
    assert oracle.split()[:2] + cpu.split()[:2] == ["oracle", "compile", "cpu", "compile"]
    assert summary == "result0: f32 of shape [32, 32]"


@pytest.mark.parametrize("backend", ["oracle", "cpu", "cpu-portable"])
def test_buffers_and_results_are_saved_and_checked_on_copies(backend):
    options = f"--backend {backend} --arg by=-2 --threads 2 --check"
    assert run(SCALE, options, file=np.array([1, 2, 3], ">f4"), by=100.0, n=2) == 0
    saved = outputs()
    assert list(saved) == ["file", "result0"]
    assert (saved["file"].tolist(), saved["result0"].tolist()) == ([-2, -4, 3], 2)


def test_a_buffer_with_only_a_size_is_zeros():
    assert run(SCALE, "--size file=3 --arg by=-1 --arg n=1") == 0
    assert outputs()["file"].view("u4").tolist() == [0x80000000, 0, 0]


def test_scalars_keep_their_bits():
    options = "--arg a=0x7F800001 --arg b=-inf --arg c=true --arg d=255 --arg %e=1.5 --arg f=-0"
    assert run(identity("f32", "f16", "i1", "i8", "bf16", "f64"), options) == 0
    bits = [value.view(f"u{value.itemsize}").item() for value in outputs().values()]
    assert bits == [0x7F800001, 0xFC00, 1, 255, 0x3FC0, 1 << 63]


def test_narrow_floats_travel_as_bits():
    program = identity("tensor<2xf8E5M2>", "tensor<1xbf16>")
    assert run(program, a=np.uint8([0x7D, 1]), b=np.uint16([0x7F81]).view("V2")) == 0
    found = [(value.dtype.name, value.tolist()) for value in outputs().values()]
    assert found == [("uint8", [0x7D, 1]), ("uint16", [0x7F81])]


def test_mx_tensors_travel_as_codes_and_scales():
    q = arrays.quantize(np.arange(40, dtype="f4").reshape(2, 20), "nvfp4", tensor_scale=0.25)
    parts = {"codes": q.codes, "scales": q.scales, "tensor_scale": q.tensor_scale}
    assert run(identity(NVFP4), "--check", **{f"a.{key}": parts[key] for key in parts}) == 0
    np.testing.assert_equal(outputs(), {f"result0.{key}": parts[key] for key in parts})


def test_random_arguments_depend_only_on_the_seed_and_their_place():
    program = identity("tensor<?x?xf32>", NVFP4, "tensor<?xui8>", "index", "tensor<2xi1>", "bf16")
    sizes = "--size a.0=50 --size a.1=40 --size b=3x20 --size c=500"

    def saved(options):
        assert run(program, f"{sizes} {options}") == 0
        return outputs()

    first = saved("--random 1")
    assert first["result0"].shape == (50, 40)
    assert abs(first["result0"].std() - 1) < 0.1
    assert first["result1.codes"].any()
    assert first["result2"].max() > 127
    assert 1 <= first["result3"] <= 16
    np.testing.assert_equal(saved("--random 1 --arg d=99"), first | {"result3": 99})
    assert (saved("--random 2")["result0"] != first["result0"]).all()


def test_the_summary_shows_each_kind_of_value(capsys):
    Path("f.mlir").write_text(identity("f32", NVFP4, "memref<0xbf16>"))
    assert main(["f.mlir", "--random", "0", "--size", "b.0=1", "--arg", "a=0.1"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("c: bf16 of shape [0]\n  []\nresult0: f32 = 0.1\n")
    assert "result1: nvfp4 of shape [1, 20] blocked on axis 1\n  result1.codes = [[" in out


ONES = np.ones(3, "f4")
CODES = np.zeros((1, 20), "u1")


@pytest.mark.parametrize(
    ("program", "options", "inputs", "message"),
    [
        (SCALE, "", {"file": ONES, "n": 1}, "f32 for 'by', found nothing; give --arg"),
        (SCALE, "--random 0", {"fiel": ONES}, "an argument (file, by, n), found 'fiel'"),
        (SCALE, "--random 0", {"file": np.ones(3)}, "found an array of float64"),
        (SCALE, "--random 0", {"file": ONES[None]}, "found the shape [1, 3]"),
        (SCALE, "--random 0", {"file": ONES, "n": 1.5}, "expected index for 'n', found 1.5"),
        (SCALE, "--random 0", {"file": ONES, "by": "two"}, "expected f32 for 'by'"),
        (SCALE, "--random 0", {"file": np.array([{}])}, "Object arrays cannot be loaded"),
        (SCALE, "--random 0 --size file=4", {"file": ONES}, "shape [4] for 'file', found the"),
        (SCALE, "--random 0", {}, "no size for '?'; give one, as in --size file=64"),
        (SCALE, "--random 0 --size file=2x2", {}, "found --size file=2x2"),
        (SCALE, "--random 0 --size file.1=2", {}, "(file, file.0), found 'file.1'"),
        (SCALE, f"--random 0 --size file={1 << 70}", {}, "too large for memory"),
        (SCALE, "--arg file=1", {}, "--arg to name a scalar (by, n), found 'file'"),
        (SCALE, "--inputs nowhere.npz", {}, "cannot read nowhere.npz: No such file"),
        (SCALE, "--inputs f.mlir", {}, "expected f.mlir to be an .npz file"),
        (SCALE, "--entry other", {}, "expected a function @other to run, found @scale"),
        (SCALE, "--backend cuda", {}, "cuda"),
        (identity("f32"), "--arg a=1e39", {}, "out of range"),
        (identity("f32"), "--arg a=0x100000000", {}, "out of range"),
        (identity("f32"), "--arg a=1,5", {}, "expected f32 for 'a', found '1,5'"),
        (identity("i8"), "--arg a=256", {}, "expected i8 for 'a', found 256"),
        (identity(NVFP4), "--random 0 --size a.1=21", {}, "found --size a.1=21"),
        (identity(NVFP4), "", {"a.codes": CODES}, "found no array 'a.scales'"),
        (identity(NVFP4), "", {"a.codes": CODES, "a.scales": CODES}, "'a': expected scales of"),
        (identity(NVFP4), "", {"a.codes": CODES + 16, "a.scales": CODES[:, :2]}, "arrays of 'a'"),
        (identity("memref<f32>").replace("%a", "%result0"), "--random 0", {}, "both be saved"),
    ],
    ids=lambda value: value if isinstance(value, str) and "func" not in value else "",
)
def test_bad_input_is_one_line_and_no_output(capsys, program, options, inputs, message):
    assert run(program, options, **inputs) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("out").exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_refused_or_read_correctly(capsys, save):
    save("good.npz", a=ONES)
    good = Path("good.npz").read_bytes()
    for at in range(0, len(good), 3):
        Path("bad.npz").write_bytes(good[:at] + bytes([good[at] ^ 0x11]) + good[at + 1 :])
        if run(identity("tensor<?xf32>"), "--inputs bad.npz --backend oracle") == 0:
            assert outputs()["result0"].tolist() == ONES.tolist()
        assert "internal" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", ["--threads 0", "--random -1", "--arg n", "--size a=4,4", "--backend gpu"]
)
def test_wrong_usage_is_status_2(options):
    with pytest.raises(SystemExit) as exit_info:
        run(SCALE, options)
    assert exit_info.value.code == 2


def test_a_fault_names_its_line_and_leaves_no_output(capsys):
    assert run(SCALE, "--check --check-passes", file=ONES, by=2.0, n=4) == 1
    out, err = capsys.readouterr()
    assert "passes agree on the fault\ncpu and the oracle agree on the fault" in out
    assert err.startswith("f.mlir:3:5: error: ")
    assert not Path("out").exists()


def test_a_mismatch_names_the_element_and_leaves_no_output(capsys, monkeypatch):
    correct_run = NativeEngine.run

    def wrong_run(engine, values, *others, **options):
        results = correct_run(engine, values, *others, **options)
        values[0][1:] = -0.0
        return results

    monkeypatch.setattr(NativeEngine, "run", wrong_run)
    assert run(SCALE, "--check", file=ONES, by=0.0, n=3) == 1
    assert capsys.readouterr().err == (
        "error: cpu differs from the oracle: expected file[1] = 0.0 (0x00000000), "
        "found -0.0 (0x80000000); 2 of 3 elements differ\n"
    )
    assert not Path("out").exists()


def test_a_cached_run_does_not_import_xdsl():
    Path("f.mlir").write_text(identity(NVFP4))
    argv = ["f.mlir", "--random", "0", "--size", "a.0=2"]
    assert main(argv) == 0
    script = f"import sys, t81.tools.run as r; sys.exit(r.main({argv}) or 'xdsl' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def test_ctrl_c_ends_a_compiled_kernel_quietly():
    endless = """func.func @main(%n: index, %x: f32) -> f32 {
      %sum = det.for %i < %n carry(%y = %x : f32) {
        %next = det.addf %y, %x : f32
        det.yield %next : f32
      }
      func.return %sum : f32
    }"""
    assert run(endless, "--arg n=1 --arg x=1") == 0
    command = [COMMAND, "f.mlir", "--arg", f"n={1 << 62}", "--arg", "x=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=10)
        finally:
            process.kill()
    assert (process.returncode, err) == (-signal.SIGINT, b"")
