"""`t81-quantize`, from its arguments to the files that it leaves."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from checkpoint_samples import (
    QUANTIZED,
    VECTORS,
    assert_same_tensors,
    files_in,
    model_tensors,
    normal,
    write_gguf,
    write_model,
)
from safetensors import safe_open
from safetensors.numpy import save_file

from t81 import arrays as mx
from t81.checkpoints import Checkpoint, Recipe, Selection, convert, load, measure, save, swizzle
from t81.checkpoints.layouts import LAYOUTS
from t81.tools.quantize import LAYOUT_NAMES, main

FIRST_SHARD = "model/model-00001-of-00002.safetensors"
SECOND_SHARD = "model/model-00002-of-00002.safetensors"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_model(Path("model"))


@pytest.fixture
def run(capsys):
    def printed(command, status=0):
        try:
            found = main(shlex.split(command))
        except SystemExit as error:
            found = error.code
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return printed


def quantized(tensors, names, format="mxfp4", **options):
    return tensors | {
        name: mx.quantize(tensors[name].astype(np.float32), format, **options) for name in names
    }


def test_a_sharded_model_keeps_its_shape(run, model):
    (model / "pytorch_model.bin").touch()
    (model / "pooling").mkdir()
    (model / "pooling/config.json").write_text("[]")
    printed = run("model -o out")
    assert_same_tensors(load("out"), quantized(model_tensors(), QUANTIZED))
    assert "router of experts: 1" in printed and "links: pytorch_model.bin" in printed
    assert set(os.listdir("out")) == set(os.listdir(model)) - {"pytorch_model.bin"}
    assert Path("out/pooling/config.json").read_text() == "[]"

    index, sizes = json.loads(Path("out/model.safetensors.index.json").read_text()), []
    for name, file in index["weight_map"].items():
        with safe_open(f"out/{file}", "numpy") as shard:
            assert shard.metadata().items() >= {"format": "pt", "origin": "test"}.items()
            sizes.append(shard.get_tensor(name).nbytes)
    assert index["metadata"] == {"total_size": sum(sizes), "total_parameters": 9}
    assert "layers.0.q_proj.weight_packed" in index["weight_map"]

    config = json.loads(Path("out/config.json").read_text())["quantization_config"]
    assert (config["quant_method"], config["format"]) == (
        "compressed-tensors",
        "mxfp4-pack-quantized",
    )
    assert {"lm_head", "layers.0.mlp.gate"} <= set(config["ignore"])
    assert "not yet quantized" in run("out -o again", 1)


def test_shards_merge_into_one_file_and_later_runs_keep_what_is_done(run):
    run("model -o a.safetensors --only *.q_proj.* --format mxint8 --scale-rule rceil")
    run("a.safetensors -o b.safetensors --skip *k_proj*")
    first = quantized(model_tensors(), QUANTIZED[1:2], "mxint8", scale_rule="rceil")
    assert_same_tensors(load("b.safetensors"), quantized(first, QUANTIZED[:1]))


def test_another_programs_tensors_are_copied_or_repacked():
    source = VECTORS / "peers.safetensors"
    convert(source, "native.safetensors", layout="native")
    assert_same_tensors(load("native.safetensors"), load(source))
    parts = {"e_blocks": np.ones((2, 1, 16), np.uint8), "e_scales": np.ones((2, 1), np.uint8)}
    save_file(parts | {"w": normal(1, 32)}, "mixed.safetensors")
    for output in ("copied.safetensors", "repacked.gguf"):
        convert("mixed.safetensors", output)
        assert_same_tensors(load(output), quantized(load("mixed.safetensors"), ["w"]))
    with Checkpoint("copied.safetensors") as copied:
        assert parts.keys() <= copied.entries.keys()


def test_fused_projections_share_a_tensor_scale(run):
    run("model -o out --format nvfp4")
    found, tensors = load("out"), model_tensors()
    for name, widest in zip(QUANTIZED, (0, 2, 2), strict=True):
        x = tensors[QUANTIZED[widest]].astype(np.float32)
        scale = mx.quantize(x, "nvfp4", tensor_scale="amax").tensor_scale
        tensors_now = quantized(tensors, [name], "nvfp4", tensor_scale=scale)
        assert_same_tensors({name: found[name]}, {name: tensors_now[name]})


def test_a_series_of_gguf_files_keeps_its_metadata(run):
    tensors = {name: normal(2, 64) for name in ("output.weight", "blk.0.attn_output.weight")}
    write_gguf("in.gguf", tensors, split_max_tensors=1)
    run("in-00001-of-00002.gguf -o out --format nvfp4")
    first, second = (gguf.GGUFReader(path) for path in sorted(Path("out").iterdir()))
    fields = {key: field.contents() for key, field in first.fields.items()}
    assert fields["tokenizer.ggml.tokens"] == ["a", "é", ""]
    assert fields["general.file_type"] == gguf.LlamaFileType.MOSTLY_NVFP4
    assert fields["split.tensors.count"] == 3
    blocks, scale = second.tensors
    assert scale.name == "blk.0.attn_output.scale"
    values = gguf.dequantize(blocks.data, blocks.tensor_type) * scale.data
    np.testing.assert_allclose(values, mx.dequantize(load("out")[blocks.name]), rtol=2**-22)


def test_weights_stored_the_other_way_round(run):
    write_model(Path("gpt2"), model_type="gpt2")
    assert "transformers does not load" in run("gpt2 -o out --only *.down_proj.*")
    expected = mx.quantize(model_tensors()[QUANTIZED[0]].T.astype(np.float32), "mxfp4").T
    assert_same_tensors(load("out"), model_tensors() | {QUANTIZED[0]: expected})


@pytest.mark.parametrize("shape", [(3, 70_001), (700, 100), (3, 300, 96)])
def test_pieces_change_no_bit_and_no_figure(shape):
    x = normal(*shape)
    save_file({"w": x}, "a.safetensors")
    (loss,) = convert("a.safetensors", "b.safetensors").report.losses[Recipe()].values()
    whole = mx.quantize(x, "mxfp4")
    assert_same_tensors(load("b.safetensors"), {"w": whole})
    error = mx.dequantize(whole).astype(float) - x
    assert loss.snr == pytest.approx(10 * np.log10(np.sum(x.astype(float) ** 2) / np.sum(error**2)))
    limits = np.repeat(6 * 2.0 ** (whole.scales - 127.0), 32, axis=-1)[..., : shape[-1]]
    assert loss.clipped_share == np.mean(np.abs(x) > limits) > 0


def test_a_comparison_has_the_known_figures_of_normal_data(run):
    save_file({"w": normal(1024, 1024), "zeros\x1b": np.zeros((1, 32), "f4")}, "$a$.safetensors")
    command = "--format mxfp4,nvfp4 --scale-rule floor,rceil --report r.json --plot p.svg"
    printed = run(f"$a$.safetensors {command}")
    recipes = json.loads(Path("r.json").read_text())["recipes"]
    # As torchao's quantizers give them.
    for recipe, snr in zip(recipes, (18.79, 18.76, 20.44), strict=True):
        assert recipe["total"]["snr_db"] == pytest.approx(snr, abs=0.03)
        assert f"{recipe['total']['snr_db']:.2f}" in printed
        assert f"<!-- {recipe['total']['snr_db']:.2f} -->" in Path("p.svg").read_text()
    assert [each["total"]["clipped_share"] > 0 for each in recipes] == [True, False, True]
    assert recipes[0]["tensors"]["zeros\x1b"]["snr_db"] is None
    assert "zeros\\x1b" in run("$a$.safetensors")


def test_progress_reaches_its_total():
    for job in (
        lambda note: convert("model", "out", Recipe("nvfp4"), progress=note),
        lambda note: measure("model", [Recipe(), Recipe("nvfp4")], progress=note),
    ):
        calls = []
        job(lambda *counts, calls=calls: calls.append(counts))
        assert len(calls) > 6 and calls == sorted(calls) and calls[-1][0] == calls[-1][1]


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["model"]) == 0
    assert "B/s" in capsys.readouterr().err


@pytest.mark.parametrize("axis", [-1, -2])
def test_memory_follows_the_largest_tensor(axis):
    x = np.ones((2, 1024, 2048), ml_dtypes.bfloat16)
    save_file(dict.fromkeys("abc", x), "a.safetensors")
    convert("model", "compiled", Recipe("mxfp8_e4m3"))
    tracemalloc.start()
    convert("a.safetensors", "b.safetensors", Recipe("mxfp8_e4m3"), Selection(axis=axis))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * x.nbytes


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_memory_of_repacking_follows_the_largest_tensor(format):
    array = mx.quantize(normal(2048, 2048), format)
    save("a.safetensors", {"a": array, "b": array})
    tracemalloc.start()
    convert("a.safetensors", "b.gguf")
    convert("b.gguf", "c.safetensors")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * array.nbytes
    assert_same_tensors(load("c.safetensors"), {"a": array, "b": array})


def test_one_pattern_is_not_taken_for_its_letters():
    with pytest.raises(TypeError, match="a list of patterns"):
        Selection(skip="*")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("model -o model", 1, "found the input"),
        ("model -o folder-link", 1, "found the input"),
        (f"model -o {FIRST_SHARD}", 1, "found the input"),
        (f"{FIRST_SHARD} -o soft.safetensors", 1, "found the input"),
        (f"{FIRST_SHARD} -o hard.safetensors", 1, "found the input"),
        ("model --report model/config.json", 1, "found the input"),
        ("model --report soft.safetensors", 1, "found the input"),
        (f"{FIRST_SHARD} --report {SECOND_SHARD}", 1, "found a checkpoint's"),
        (f"{FIRST_SHARD} -o model", 1, "a new or empty folder"),
        ("model -o pipe.safetensors", 1, "a plain file"),
        ("model -o absent/out", 1, "a folder to write it in"),
        ("model -o out --report absent/r.json", 1, "an existing folder"),
        ("model -o out --skip typo", 1, "matches 'typo'"),
        ("model -o out --only position_ids", 1, "a weight to quantize"),
        ("model -o out.gguf --format mxint8", 1, "found mxint8 in gguf"),
        ("model -o out --layout gpt-oss --swizzle", 1, "for swizzled scales"),
        ("model -o out --layout gguf", 1, "for a .gguf file"),
        ("absent -o out", 1, "absent: error: cannot read"),
        ("model -o out --compare", 2, "one format"),
        ("model -o out --report out", 2, "a name of its own"),
        ("model --format mxfp5", 2, "found 'mxfp5'"),
        ("model --format nvfp4 --scale-rule ceil", 2, "which has none"),
    ],
)
def test_a_refusal_changes_no_file(run, command, status, message):
    os.symlink("model", "folder-link")
    os.symlink(FIRST_SHARD, "soft.safetensors")
    os.link(FIRST_SHARD, "hard.safetensors")
    os.mkfifo("pipe.safetensors")
    before = files_in(Path())
    assert message in run(command, status)
    assert files_in(Path()) == before


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_weight_that_is_not_finite_is_refused(run, format, value):
    x = normal(2, 32)
    x[1, 3] = value
    save_file({"good": normal(2, 32), "mask": x}, "a.safetensors")
    assert "finite values for 'mask'" in run(f"a.safetensors -o out --format {format}", 1)
    assert sorted(os.listdir()) == ["a.safetensors", "model"]


def test_a_missing_extra_is_named_before_any_work(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "t81.tools.quantize_plot", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    assert "pip install '.[plot]'" in run("model -o out --plot p.png", 1)
    assert os.listdir() == ["model"]


def run_apart(setup, output):
    """Gives the exit status and stderr, having checked that no file changed."""
    Path("old.safetensors").write_text("old")
    before = files_in(Path())
    script = f"import os, resource, sys, t81.tools.quantize as tool; {setup}; sys.exit(tool.main())"
    command = [sys.executable, "-c", script, "model", "-o", output]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert files_in(Path()) == before
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("number", "output"), [(signal.SIGINT, "out"), (signal.SIGTERM, "old.safetensors")]
)
def test_a_signal_after_the_first_shard_leaves_nothing(number, output):
    setup = f"os.fsync = lambda _: os.kill(os.getpid(), {number.value})"
    assert run_apart(setup, output) == (-number, "")


@pytest.mark.parametrize("output", ["out", "old.safetensors"])
def test_a_write_that_fails_leaves_nothing(output):
    status, error = run_apart("resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))", output)
    assert (status, error.count("\n")) == (1, 1)
    assert error.startswith(output) and "cannot write it: File too large" in error


def test_swizzled_scales_are_laid_out_plainly_on_request(run):
    array = mx.quantize(normal(128, 128), "mxfp4")
    codes, scales = array.to_packed()
    parts = {"w": codes.reshape(128, -1), "w_scale": swizzle(scales).reshape(128, 4)}
    save_file(parts, "a.safetensors")
    run("a.safetensors -o b.gguf --swizzled-input")
    assert_same_tensors(load("b.gguf"), {"w": array})


def test_the_commands_of_the_manual(run):
    write_gguf("model.gguf", {"blk.0.ffn_up.weight": normal(2, 64)})
    page = (Path(__file__).parents[2] / "docs" / "checkpoints.md").read_text()
    commands = re.findall(r"^t81-quantize ([^#\n]*)", page, re.MULTILINE)
    assert commands
    for command in commands:
        assert "SNR dB" in run(command)


def test_the_help_names_every_layout():
    assert tuple(LAYOUTS) == LAYOUT_NAMES
