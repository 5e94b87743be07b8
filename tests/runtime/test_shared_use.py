"""Threads, forks, kills and full disks leave results right and nothing damaged."""

import os
import resource
import signal
import threading
import traceback
from itertools import count

import numpy as np
import pytest

from t81.runtime import Fault, cache, compile
from t81.runtime.source import Source
from t81.tools.npz import read_npz, write_npz

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")

PROGRAM = "func.func @main(%x: i32) -> i32 {{ %c = det.constant {} : i32\n"
PROGRAM += "%y = det.addi %x, %c : i32\n return %y : i32 }}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("T81_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def adding(number, backend="cpu"):
    return compile(Source(PROGRAM.format(number), "test.mlir"), backend)


def forked(work):
    """Gives a function that waits for the exit status, which is 0 if `work` gave true."""
    if child := os.fork():
        return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.alarm(60)
        os._exit(0 if work() else 1)
    except BaseException:
        traceback.print_exc()
        os._exit(2)


def test_threads_and_forks_compile_the_same_programs_at_once(folder):
    """Each fork finds a thread in the middle of compiling."""
    is_done, results = threading.Event(), []

    def keep_compiling():
        for number in count():
            results.append(adding(number)(1) - number)
            if is_done.is_set():
                return

    threads = [threading.Thread(target=keep_compiling) for _ in range(2)]
    assert adding(0)(1) == 1
    for thread in threads:
        thread.start()
    try:
        children = []
        for _ in range(4):
            is_done.wait(0.01)
            children.append(forked(lambda: all(adding(n)(1) == n + 1 for n in range(6))))
    finally:
        is_done.set()
    for thread in threads:
        thread.join()
    assert ([wait() for wait in children], set(results)) == ([0] * 4, {1})
    assert all(cache.read(entry.stem) for entry in folder.iterdir())


@pytest.mark.parametrize("backend", ["cpu", "cpu-aarch64"])
def test_a_kernel_runs_on_both_sides_of_a_fork(backend):
    try:
        kernel = adding(1, backend)
    except Fault as fault:
        pytest.skip(fault.message)

    def counts_from(first):
        return all(kernel(n) == n + 1 for n in range(first, first + 100))

    assert kernel(0) == 1
    wait = forked(lambda: counts_from(1000))
    assert (counts_from(0), wait()) == (True, 0)


def with_room_for_100_bytes(work, *, is_killed):
    def limited():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        return work()

    return forked(limited)()


def test_a_full_disk_only_costs_time(folder):
    assert with_room_for_100_bytes(lambda: adding(1)(1) == 2, is_killed=False) == 0
    assert list(folder.iterdir()) == []


def test_a_kill_in_mid_write_leaves_no_entry(folder):
    adding(0)
    assert with_room_for_100_bytes(lambda: adding(1), is_killed=True) == -signal.SIGXFSZ
    (draft,) = (path for path in folder.iterdir() if path.stat().st_size == 100)
    assert (adding(1)(1), draft.stat().st_size) == (2, 100)


def test_a_kill_in_mid_write_leaves_the_earlier_output(tmp_path):
    write_npz(path := str(tmp_path / "out.npz"), {"x": np.arange(3)})
    status = with_room_for_100_bytes(lambda: write_npz(path, {"y": np.ones(99)}), is_killed=True)
    assert (status, read_npz(path)["x"].tolist()) == (-signal.SIGXFSZ, [0, 1, 2])


def test_a_read_only_folder_is_still_read(folder, monkeypatch):
    def refuse(**_):
        raise PermissionError

    adding(1)
    # A mode would not stop the superuser.
    monkeypatch.setattr("tempfile.NamedTemporaryFile", refuse)
    assert adding(2)(1) == 3
    monkeypatch.setattr("t81.runtime.native._compile", None)
    assert (adding(1)(1), len(list(folder.iterdir()))) == (2, 1)


def test_the_cache_drops_what_was_read_least_lately_and_only_its_own(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 250_000)
    for key, last_read in {"a": 3, "b": 1, "c": 4, "d": 2}.items():
        cache.write(key, bytes(100_000))
        os.utime(next(folder.glob(f"{key}.*")), (last_read, 0))
    (folder / "notes").write_bytes(bytes(300_000))
    cache.write("0", b"new")
    assert sorted(path.stem for path in folder.iterdir()) == ["0", "a", "c", "notes"]
