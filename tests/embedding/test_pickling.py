"""Kernels and MXArrays go to other processes, and results and faults come back."""

import multiprocessing
import operator
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_bits, awkward_floats, random_mx

from t81.backends import host
from t81.dialects.formats import BLOCK_FORMATS
from t81.runtime import Fault, compile
from t81.runtime.governance import Backend, backends, governed
from t81.runtime.source import Source

EXAMPLES = Path(__file__).parents[2] / "examples"
LINEAR = EXAMPLES / "linear.mlir"


def become_another_machine(cache):
    os.environ["T81_CACHE_DIR"] = cache
    host.host_target = host.portable_target


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Calls a function in a new process, with a cold cache and a plainer processor."""
    cache, spawn = str(tmp_path_factory.mktemp("cache")), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, become_another_machine, (cache,)) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result(120)


@pytest.fixture(scope="module")
def inputs():
    rng = np.random.default_rng(0)
    return awkward_floats(rng, (3, 70)), random_mx(rng, "mxfp4", (5, 70))


@pytest.mark.parametrize("backend", ["cpu", "oracle", governed("cpu-portable", timeout=100)])
def test_a_kernel_needs_neither_its_file_nor_its_code(backend, elsewhere, inputs, tmp_path):
    kernel = compile(path := shutil.copy(LINEAR, tmp_path), backend)
    os.remove(path)
    expected = kernel(*inputs)
    assert_same_bits(elsewhere(kernel, *inputs), expected)


def test_a_fault_comes_back_whole(elsewhere, inputs):
    with pytest.raises(Fault) as caught:
        elsewhere(compile(LINEAR, "oracle"), np.ones((1, 5), np.float32), inputs[1])
    assert (caught.value.kind, caught.value.position[:2]) == ("shape", (str(LINEAR), 12))


def test_options_travel(elsewhere, tmp_path):
    (policy := tmp_path / "policy.toml").write_text('default = "allow"')
    endless = Source("func.func @main(%n: index) { det.for %i < %n {} return }", "endless.mlir")
    kernel = compile(endless, "oracle", threads=7, policy=policy, timeout=0.01)
    policy.unlink()
    assert elsewhere(operator.attrgetter("threads"), kernel) == 7
    with pytest.raises(Fault, match=r"oracle to finish within 0\.01 s"):
        elsewhere(kernel, 1 << 62)


def load_only_in_the_first_process(source):
    if multiprocessing.parent_process():
        raise Fault("unavailable", "expected a device, found none")
    return backends()["oracle"].load(source)


def test_a_missing_back_end_fails_the_call_and_not_the_pool(elsewhere, inputs):
    with pytest.raises(Fault, match="expected a device"):
        elsewhere(compile(LINEAR, Backend("local", load_only_in_the_first_process)), *inputs)
    assert elsewhere(abs, -1) == 1


def test_an_installed_back_end_stays_itself():
    for backend in backends().values():
        assert pickle.loads(pickle.dumps(backend)) is backend


@pytest.mark.parametrize("format", BLOCK_FORMATS)
def test_an_array_goes_there_and_back(format, elsewhere):
    array = random_mx(np.random.default_rng(1), format, (3, 45))
    assert_same_bits(elsewhere(operator.attrgetter("T"), array), array.T)
