"""What a trace's hash depends on, and which op a comparison names."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from governed_support import (
    EXAMPLES,
    SCALE,
    SOURCE,
    line_of,
    miscompiling,
    run_scale,
    scale_arguments,
)

from t81.dialects.values import Stored
from t81.runtime import Fault, MXArray
from t81.runtime.governance import Source, Tracer, compare_traces, read_trace, registered, tracer
from t81.tools.run import main

VERSION_1 = Path(__file__).with_name("trace-version-1.json")


def trace_of(text, *arguments, backend="oracle", **options):
    return Tracer(Source(text, "other.mlir"), backend, **options)(*arguments).trace


@pytest.mark.parametrize("count", [4, 5], ids=["result", "fault"])
def test_the_hash_is_the_same_on_every_back_end_and_at_either_level(count):
    ways = [("oracle", 1, False), ("oracle", 1, True), ("cpu", 1, True), ("cpu", 3, False)]
    traces = [
        Tracer(SOURCE, backend, threads=threads, ops=ops)(*scale_arguments(count)).trace
        for backend, threads, ops in ways
    ]
    assert len({trace.hash for trace in traces}) == 1
    assert traces[1].steps == traces[2].steps
    if count == 4:
        assert len(traces[1].steps) == 1 + 4 * 4
    else:
        assert (traces[0].fault, traces[0].outputs) == (("bounds", 3), ())


def test_names_comments_positions_and_unreached_code_do_not_count():
    renamed = re.sub(r"%(\w+)", r"%my_\1", SCALE).replace("@main", "@other")
    unused = "func.func private @unused() { func.return }\n"
    text = "// A comment.\n\n" + unused + renamed.replace("  ", "\t").replace("0.0", "0x00000000")
    for count in (4, 5):
        one, other = (trace_of(each, *scale_arguments(count)) for each in (SCALE, text))
        assert one.hash == other.hash and one.notes != other.notes


def test_a_fault_is_placed_even_if_ops_share_a_position():
    text = re.sub(r"(f32>?)\n", r'\1 loc("kernel.py":7:1)\n', SCALE)
    trace, outcome = Tracer(Source(text, "f.mlir"), "oracle")(*scale_arguments(5))
    assert trace.hash == trace_of(SCALE, *scale_arguments(5)).hash
    assert outcome.fault.position == ("kernel.py", 7, 1)


def test_all_that_means_something_counts():
    x, by, count = scale_arguments()
    edits = [("0.0", "-0.0"), ("%sum, %element", "%element, %sum"), ("x[%i] :", "x[%i] clip :")]
    traces = [trace_of(SCALE.replace(*edit), x.copy(), by, count) for edit in [("", ""), *edits]]
    traces += [trace_of(SCALE, -x, by, count), trace_of(SCALE, x.copy(), by, 3)]
    traces += [trace_of(SCALE, x.copy(), by, count, policy=lambda op: True), trace_of(SCALE, x)]
    assert len({trace.hash for trace in traces}) == len(traces)
    assert [compare_traces(traces[0], each).op for each in traces[1:4]] == [1, 4, 3]
    assert "input 'x'" in compare_traces(traces[0], traces[4]).message
    assert traces[-1].fault == ("value", 0)


def test_digests_do_not_see_padding_or_layout():
    mx = "!mx.tensor<1x3xmxfp6_e2m3, axis = 1>"
    text = f"func.func @main(%q: {mx}, %t: tensor<2x2xi1>) -> {mx} {{ func.return %q : {mx} }}"
    flags = np.array([[1, 0], [1, 1]], np.uint8)

    def hash_with(byte, bit, flags):
        codes = np.zeros((1, 1, 24), np.int8)
        codes[0, 0, byte] = 1 << bit
        q = MXArray("mxfp6_e2m3", 1, Stored((1, 3), (codes, np.zeros((1, 1), np.int8))))
        return trace_of(text, q, flags.view(bool)).hash

    assert hash_with(2, 2, flags) == hash_with(23, 0, np.asfortranarray(flags * 2))
    assert hash_with(2, 2, flags) != hash_with(2, 1, flags)


def test_the_op_that_differs_first_in_time_is_named():
    """The addition stands earlier in the loop, but goes wrong only on the next trip."""
    x = np.ones(4, np.float32)
    expected = trace_of(SCALE, x.copy(), 3.0, 4, ops=True)
    found = trace_of(SCALE, x, 3.0, 4, ops=True, backend=miscompiling("det.mulf", "det.divf"))
    difference = compare_traces(expected, found)
    assert f"det.mulf (op 5) at other.mlir:{line_of(SCALE, 'det.mulf')}:5" in difference.message


def test_steps_follow_a_while_loop_through_tiles_of_ace():
    text = """func.func @main(%row: i32, %limit: i32) -> i32 {
      %ones = det.constant 1 : vector<16xi32>
      %zeros = ace.tilezero
      %tile = ace.tilemovrow_write %zeros, %ones, %row : vector<16xi32>
      %end = scf.while (%i = %row) : (i32) -> i32 {
        %goes_on = det.cmpi slt, %i, %limit : i32
        scf.condition(%goes_on) %i : i32
      } do {
      ^body(%j: i32):
        %next = det.addi %j, %row : i32
        scf.yield %next : i32
      }
      func.return %end : i32
    }"""
    one, other = (trace_of(text, row, 2, ops=True).steps for row in (1, 15))
    assert [step.split()[0] for step in one] == ["1", "2", "3", "5", "7", "5"]
    assert one[:2] == other[:2] and one[2] != other[2]


def test_a_long_run_gets_a_longer_log_up_to_a_limit(monkeypatch):
    expected = trace_of(SCALE, *scale_arguments(), ops=True)
    monkeypatch.setattr(tracer, "_FIRST_STEPS", 3)
    assert trace_of(SCALE, *scale_arguments(), ops=True) == expected
    monkeypatch.setattr(tracer, "MAX_STEPS", 16)
    with pytest.raises(Fault, match="at most 16 steps"):
        trace_of(SCALE, *scale_arguments(), ops=True)


def record(name, program, options):
    given = [str(EXAMPLES / program), "--random", "0", "--outputs", "out.npz", *options.split()]
    assert main([*given, "--trace", name, "--trace-ops"]) == 0
    return read_trace(name)


@pytest.mark.parametrize(
    ("program", "options", "old", "new", "culprit"),
    [
        ("normalize_rows.mlir", "--size x=2x3", "det.sqrt", "det.rsqrt", "det.sqrt"),
        ("mx_matmul.mlir", "", "mx.quantize %b", 'mx.quantize %b {rounding = "zero"}', "%qb ="),
        ("pto/spmd_colsum.pto", "--blocks 2", "pto.tadd", "pto.tsub", "pto.tadd"),
    ],
    ids=["det", "mx", "pto"],
)
def test_steps_agree_with_compiled_code_and_show_a_wrong_op(
    program, options, old, new, culprit, capsys
):
    expected, found = (
        record(each, program, f"{options} --backend {each}") for each in ("cpu", "oracle")
    )
    assert expected.steps and compare_traces(expected, found) is None
    assert main(["--compare-traces", "cpu", "oracle"]) == 0
    with registered(miscompiling(old, new)):
        record("wrong", program, f"{options} --backend wrong")
    assert main(["--compare-traces", "cpu", "wrong"]) == 1
    line = line_of((EXAMPLES / program).read_text(), culprit)
    assert re.search(rf"first op to differ is .*{program}:{line}:", capsys.readouterr().err)


def test_the_core_that_errs_is_named_and_not_one_that_it_feeds():
    program, options = "pto/flash_attention.pto", "--arg keys=32 --backend"
    expected = record("expected", program, f"{options} oracle")
    with registered(miscompiling("pto.texp ", "pto.tabs ")):
        found = record("found", program, f"{options} wrong")
    assert expected.program[compare_traces(expected, found).op].startswith("pto.texp(")


def test_a_fault_leaves_a_trace_and_no_outputs():
    assert run_scale("--backend oracle --trace t.json", count=5) == 1
    assert read_trace("t.json").fault == ("bounds", 3) and not Path("out.npz").exists()


def test_a_stored_trace_of_version_1_opens_and_is_reproduced():
    stored = read_trace(VERSION_1)
    fresh = trace_of(SCALE, *scale_arguments(), ops=True, policy=lambda op: (True, "é"))
    assert stored.hash == json.loads(VERSION_1.read_text())["hash"] == fresh.hash
    assert stored.steps == fresh.steps


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "1:1: error: expected version 1 of t81-trace, found 2"),
        ("t81-trace", "t81-evidence", "expected the format 't81-trace'"),
        ('"blocks": 1', '"blocks": 2', "expected its contents' hash"),
        ('"blocks": 1', '"blocks": true', "expected an integer for 'blocks', found true"),
        ('"blocks": 1', '"blocks" 1', "error: expected JSON"),
        ('"notes"', '"other"', "expected an object for 'notes', found null"),
        ('"1 0000', '"x 0000', "expected an ordinal and a digest"),
    ],
)
def test_a_damaged_trace_is_refused(old, new, message, capsys):
    Path("t.json").write_text(VERSION_1.read_text().replace(old, new))
    assert main(["--compare-traces", str(VERSION_1), "t.json"]) == 1
    assert message in capsys.readouterr().err
