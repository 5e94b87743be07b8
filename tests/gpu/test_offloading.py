"""The host's side of `cuda`, against a driver whose kernels do nothing."""

import gc
import sys

import numpy as np
import pytest
from fake_driver import FakeDriver
from support import assert_same_bits

from t81 import arrays as mx
from t81.runtime import Fault, compile
from t81.runtime.cuda.driver import the_device
from t81.runtime.governance.failures import Failure
from t81.runtime.source import Source

PROGRAM = Source(
    """
func.func @main(%x: memref<?xf32>, %y: tensor<?xf32>, %n: index)
    -> (memref<?xf32>, tensor<?xf32>, index) {
  %one = det.constant 1.0 : f32
  %size = det.dim %x[0] : memref<?xf32>
  det.for %step < %n {
    %scratch = det.alloc(%size) : memref<?xf32>
    det.parallel %i < %size {
      %zero = det.load %scratch[%i] : memref<?xf32>
      det.store %zero, %x[%i] : memref<?xf32>
    }
  }
  %new = det.alloc(%n) : memref<?xf32>
  return %new, %y, %size : memref<?xf32>, tensor<?xf32>, index
}""",
    "host.mlir",
)


@pytest.fixture
def install(monkeypatch):
    def install(driver):
        the_device.cache_clear()
        monkeypatch.setitem(sys.modules, "cuda.bindings.driver", driver)
        return driver

    yield install
    the_device.cache_clear()


def in_use(driver):
    """A request that finds no room makes the device give back its spare blocks."""
    assert the_device().allocate(driver.room + 1) is None
    return driver.blocks


def test_a_call_launches_downloads_and_frees(install):
    driver, x, y = install(FakeDriver()), np.ones(700, np.float32), np.arange(3, dtype=np.float32)
    results = compile(PROGRAM, "cuda")(x, y, 2)
    assert_same_bits(results, (np.zeros(2, np.float32), y, np.int64(700)))
    assert (driver.launches, in_use(driver)) == ([(3, 256)] * 2, {})


def test_results_stay_with_arguments_on_the_device(install):
    driver, y = install(FakeDriver()), np.arange(3, dtype=np.float32)
    given = mx.to_device(y)
    new, same, _ = compile(PROGRAM, "cuda")(np.ones(1, np.float32), given, 2)
    assert same.address != given.address
    assert_same_bits((new.to_host(), mx.to_host(same)), (np.zeros(2, np.float32), y))
    del new, same, given
    assert in_use(driver) == {}


def test_a_full_device_is_a_memory_fault(install):
    driver, x = install(FakeDriver(room=100)), np.ones(0, np.float32)
    with pytest.raises(Fault, match=r"host.mlir:13:3: error: expected a buffer that fits"):
        compile(PROGRAM, "cuda")(x, x, 26)
    gc.collect()
    assert in_use(driver) == {}


@pytest.mark.parametrize(
    ("driver", "failure", "text"),
    [
        (None, Failure.MISSING_DRIVER, "install the extra"),
        (FakeDriver(cuInit="CUDA_ERROR_NO_DEVICE"), Failure.UNSUPPORTED_DEVICE, "NO_DEVICE"),
        (FakeDriver(capability=(8, 9)), Failure.UNSUPPORTED_DEVICE, r"found 8.9 \(A GPU\)"),
        (FakeDriver(version=12040), Failure.UNSUPPORTED_DEVICE, "one for CUDA 12.4"),
        (FakeDriver(cuModuleLoadData="CUDA_ERROR_INVALID_PTX"), Failure.FAILED_COMPILATION, "PTX"),
        (FakeDriver(cuLaunchKernel="CUDA_ERROR_NO_DEVICE"), Failure.TIMEOUT, "cuLaunchKernel"),
    ],
)
def test_each_failure_is_a_fault_or_a_rerun(install, driver, failure, text):
    install(driver)
    x = np.ones(4, np.float32)
    with pytest.raises(Fault, match=text) as caught:
        compile(PROGRAM, "cuda")(x, x[:0], 1)
    assert (caught.value.failure, x.tolist()) == (failure, [1] * 4)
    compile(PROGRAM, "cuda", fallback=True)(x, x[:0], 1)
    assert x.tolist() == [0] * 4
