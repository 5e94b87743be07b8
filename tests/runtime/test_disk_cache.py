"""The cache saves time, and whatever is wrong with it changes no result."""

import stat

import pytest
from support import run_python

from t81.runtime import compile

PROGRAM = "func.func @main() -> i32 {{\n %x = det.constant {} : i32\n return %x : i32\n}}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("T81_CACHE_DIR", str(tmp_path / "nested" / "cache"))
    return tmp_path / "nested" / "cache"


@pytest.fixture
def run(tmp_path):
    def returning(number, backend="cpu"):
        (tmp_path / "program.mlir").write_text(PROGRAM.format(number))
        return compile(tmp_path / "program.mlir", backend)()

    return returning


def test_a_new_process_finds_the_code_and_imports_no_compiler(folder):
    script = """
import sys, numpy as np
from t81 import arrays as mx
print(mx.quantize(np.float32([1, -6]), "mxfp4").codes, {"xdsl", "ml_dtypes"} & set(sys.modules))
"""
    assert "xdsl" in run_python(script)
    assert run_python(script) == "[ 2 15] set()"


def test_each_program_and_target_has_its_own_private_entry(folder, run):
    assert [run(1), run(2), run(2, "cpu-portable"), run(1)] == [1, 2, 2, 1]
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())]
    assert modes == [0o700, 0o600, 0o600, 0o600]


def test_a_sound_entry_is_left_alone(folder, run):
    run(1)
    (entry,) = folder.iterdir()
    inode = entry.stat().st_ino
    assert (run(1), entry.stat().st_ino) == (1, inode)


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[:-100],
    "one bit flipped": lambda data: data[:-200] + bytes([data[-200] ^ 1]) + data[-199:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(folder, run, damage):
    run(1)
    (entry,) = folder.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(DAMAGE[damage](sound))
    assert (run(1), entry.read_bytes()) == (1, sound)


def test_an_entry_under_another_programs_name_is_not_run(folder, run):
    run(1)
    (first,) = folder.iterdir()
    run(2)
    (second,) = set(folder.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert run(2) == 2


def test_an_entry_that_others_can_write_is_replaced(folder, run):
    run(1)
    (entry,) = folder.iterdir()
    entry.chmod(0o666)
    assert (run(1), stat.S_IMODE(entry.stat().st_mode)) == (1, 0o600)


def test_a_folder_that_cannot_be_made_only_costs_time(folder, run):
    # Unlike a mode, a file in the way stops the superuser too.
    folder.parent.write_text("")
    assert run(1) == 1


def test_a_failed_write_leaves_nothing_behind(folder, run):
    run(1)
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert (run(1), list(folder.iterdir())) == (1, [entry])


def test_the_default_folder_follows_xdg(tmp_path, monkeypatch, run):
    monkeypatch.delenv("T81_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    run(1)
    assert len(list((tmp_path / "t81").iterdir())) == 1
