"""Files of data that would ask for far more than their use needs."""

import os
import zipfile

import numpy as np
import pytest

from t81.checkpoints import CheckpointError, load
from t81.dialects.diagnostics import Diagnostic
from t81.runtime.governance.trace import read_trace
from t81.tools import run
from t81.tools.npz import read_npz


def sparse(path, size):
    path.touch()
    os.truncate(path, size)
    return path


def test_a_trace_has_at_most_256_mib(tmp_path):
    with pytest.raises(Diagnostic, match="at most 256 MiB"):
        read_trace(sparse(tmp_path / "trace.json", 1 << 36))


def test_an_index_has_at_most_100_mb(tmp_path):
    with pytest.raises(CheckpointError, match="at most 100000000 bytes of JSON"):
        load(sparse(tmp_path / "model.safetensors.index.json", 1 << 36))


def test_an_array_is_compressed_only_as_numpy_does_it(tmp_path):
    np.savez_compressed(path := tmp_path / "in.npz", x=np.arange(3))
    assert read_npz(path)["x"].tolist() == [0, 1, 2]
    with zipfile.ZipFile(path, "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("y.npy", archive.read("x.npy"))
    with pytest.raises(Diagnostic, match=r"'y\.npy'.*stored or deflated"):
        read_npz(path)


def test_a_shape_has_at_most_32_sizes(capsys):
    with pytest.raises(SystemExit):
        run.main(["kernel.pto", "--size", "x=1" + "x1" * 64])
    assert "at most 32 sizes, found 65" in capsys.readouterr().err
