"""`t81-opt` as a command: its statuses, its errors and its output file."""

import stat
import subprocess
import sys
from pathlib import Path

import pytest

from t81.tools.opt import main

COMMAND = str(Path(sys.executable).with_name("t81-opt"))
VALID = """func.func @f(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  func.return %y : f32
}
"""
INVALID = VALID.replace("arith.addf", "det.addi")


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "a program.txt"
    path.write_text(VALID)
    return path


@pytest.mark.parametrize(
    ("text", "flag", "place"),
    [(INVALID, "--parsing-diagnostics", "2:3"), (VALID + "}", "--verify-diagnostics", "5:1")],
)
def test_an_unexpected_error_is_one_line_and_status_1(program, capsys, text, flag, place):
    program.write_text(text)
    assert main([str(program), flag]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith(f"{program}:{place}: error: ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-p", "nothing"], "nothing"),
        (["-p", "cse{depth=1}"], "depth"),
        (["-p", "cse{"], "Error parsing"),
        (["-t", "nothing"], "invalid choice"),
        (["-t", "asm{fast=true}"], "fast"),
        (["-t", "{"], "Error parsing"),
        (["-f", "python"], "invalid choice"),
    ],
)
def test_wrong_usage_is_status_2(program, capsys, options, message):
    with pytest.raises(SystemExit) as exit_info:
        main([str(program), *options])
    assert exit_info.value.code == 2
    assert message in capsys.readouterr().err


def test_output_may_replace_the_input_through_a_link(program):
    link = program.with_name("link")
    link.symlink_to(program)
    program.chmod(0o640)
    assert main([str(link), "-p", "convert-arith-to-det", "-o", str(link)]) == 0
    assert "det.addf" in program.read_text()
    assert stat.S_IMODE(program.stat().st_mode) == 0o640
    assert set(program.parent.iterdir()) == {program, link}


@pytest.mark.parametrize(("flags", "status"), [([], 1), (["--verify-diagnostics"], 0)])
def test_no_output_is_written_after_an_error(program, flags, status):
    program.write_text(text := f"{VALID}// -----\n{INVALID}")
    assert main([str(program), "--split-input-file", "-o", str(program), *flags]) == status
    assert program.read_text() == text


def test_an_unwritable_output_is_an_error(program, capsys):
    assert main([str(program), "-o", str(program / "out")]) == 1
    assert capsys.readouterr().err == f"error: cannot write {program}/out: Not a directory\n"


def test_dev_stdout_appends_where_the_shell_points_it(program, tmp_path):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("a") as stream:
        subprocess.run([COMMAND, program, "-o", "/dev/stdout"], stdout=stream, check=True)
    assert log.read_text().startswith("before\nbuiltin.module {")


def test_a_closed_pipe_is_quiet():
    pipe = subprocess.PIPE
    with subprocess.Popen([COMMAND], stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdout.close()
        process.stdin.write(VALID.encode())
        process.stdin.close()
        assert process.stderr.read() == b""


def test_printing_between_passes(program, capsys):
    assert main([str(program), "-p", "cse,convert-arith-to-det", "--print-between-passes"]) == 0
    _, between, final = capsys.readouterr().out.split("builtin.module")
    assert "arith.addf" in between
    assert "det.addf" in final


@pytest.mark.parametrize(
    ("target", "expected"), [("llvm", "fadd float"), ("asm{portable=true}", ".globl")]
)
def test_targets_lower_the_module_themselves(program, capsys, target, expected):
    assert main([str(program), "-t", target]) == 0
    assert expected in capsys.readouterr().out
