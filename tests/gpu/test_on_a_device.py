"""What only a real GPU can show: resident data, DLPack, faults among many items, and stopping."""

import pickle
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from gpu_support import needs_a_gpu
from support import assert_same_bits, awkward_floats, kernel_for, outcome

from t81 import arrays as mx
from t81.arrays import ace, trit
from t81.dialects.formats import BLOCK_FORMATS
from t81.runtime import Fault, compile
from t81.runtime.conformance.corpus import generate
from t81.runtime.conformance.trial import try_case
from t81.runtime.source import Source

pytestmark = needs_a_gpu

DIVIDE = """
func.func @main(%x: memref<?xi32>, %divisors: memref<?xi32>) {
  %n = det.dim %x[0] : memref<?xi32>
  det.parallel %i < %n {
    %a = det.load %x[%i] : memref<?xi32>
    %b = det.load %divisors[%i] : memref<?xi32>
    %q = det.divsi %a, %b : i32
    det.store %q, %x[%i] : memref<?xi32>
  }
  return
}"""

COUNT = """
func.func @main(%x: memref<?xf32>, %steps: index) {
  %n = det.dim %x[0] : memref<?xf32>
  det.parallel %i < %n {
    %first = det.load %x[%i] : memref<?xf32>
    %last = det.for %step < %steps carry(%value = %first : f32) {
      %next = det.fma %value, %value, %first : f32
      det.yield %next : f32
    }
    det.store %last, %x[%i] : memref<?xf32>
  }
  return
}"""


@pytest.mark.parametrize("format", BLOCK_FORMATS)
def test_data_stays_on_the_device(format):
    rng = np.random.default_rng(0)
    x, w = awkward_floats(rng, (70, 333)), rng.standard_normal((333, 90)).astype(ml_dtypes.bfloat16)

    def layer(x, w, backend):
        a, b = mx.quantize(x, format, backend=backend), mx.quantize(w, format, 0, backend=backend)
        return a, b.T, mx.matmul(a, b, backend=backend), mx.dequantize(b, backend=backend)

    found = layer(mx.to_device(x), mx.to_device(w), "cuda")
    assert "DeviceArray" in repr(found[2])
    assert_same_bits([mx.to_host(each) for each in found], list(layer(x, w, "cpu")))
    assert_same_bits(found[0].codes, mx.quantize(x, format).codes)
    assert_same_bits(mx.to_host(pickle.loads(pickle.dumps(found[0]))), mx.quantize(x, format))


def test_integer_products_on_the_device():
    rng = np.random.default_rng(0)
    x, w = rng.integers(-128, 128, (9, 173), np.int8), rng.integers(-1, 2, (173, 70), np.int8)
    on_device, expected = mx.to_device(x), x.astype(np.int32) @ w
    weights = mx.to_device(trit.pack(w, axis=0))
    assert_same_bits(trit.matmul(on_device, weights, backend="cuda").to_host(), expected)
    assert_same_bits(ace.matmul(on_device, w, backend="cuda").to_host(), expected)


@pytest.mark.parametrize("backend", ["cpu", "oracle"])
def test_the_host_refuses_what_is_on_the_device(backend):
    x = mx.to_device(np.ones((2, 32), np.float32))
    with pytest.raises(Fault, match="found one on the GPU"):
        mx.quantize(x, "mxfp4", backend=backend)
    with pytest.raises(Fault, match="found one on the GPU"):
        mx.dequantize(mx.quantize(x, "mxfp4", backend="cuda"), backend=backend)


def test_pytorch_shares_memory_both_ways():
    torch = pytest.importorskip("torch")
    # One element on, it is not aligned.
    x = torch.randn(64 * 96 + 1, device="cuda", dtype=torch.bfloat16)[1:].view(64, 96)
    expected = mx.dequantize(mx.quantize(x.cpu(), "mxfp4"), "bfloat16")
    y = mx.dequantize(mx.quantize(x, "mxfp4", backend="cuda"), "bfloat16", backend="cuda")
    tensor = torch.from_dlpack(y)
    assert (tensor.data_ptr(), tensor.dtype, tensor.is_cuda) == (y.address, torch.bfloat16, True)
    del y
    assert_same_bits(mx.to_host(tensor), expected)
    with pytest.raises(Fault, match="not contiguous"):
        mx.quantize(x.T, "mxfp4", backend="cuda")


def test_cupy_buffers_are_written_in_place_or_not_at_all():
    cupy = pytest.importorskip("cupy")
    x, divisors = cupy.full(1000, 42, np.int32), cupy.full(1000, 7, np.int32)
    kernel_for(DIVIDE, "cuda")(x, divisors)
    divisors[999] = 0
    with pytest.raises(Fault, match="nonzero divisor"):
        kernel_for(DIVIDE, "cuda")(x, divisors)
    assert (x == 6).all()
    assert (cupy.from_dlpack(mx.to_device(np.arange(5))) == cupy.arange(5)).all()


def test_the_first_of_millions_of_faults_is_reported():
    x, divisors = np.ones(1 << 23, np.int32), np.ones(1 << 22, np.int32)
    for zero in (None, (1 << 22) - 1):
        divisors[zero or 0] = zero is None
        expected = outcome(kernel_for(DIVIDE), x, divisors)
        assert outcome(kernel_for(DIVIDE, "cuda"), x, divisors) == expected
    with pytest.raises(Fault, match=f"below {1 << 20} in dimension 0, found {1 << 20}"):
        kernel_for(DIVIDE, "cuda")(x, divisors[: 1 << 20])


def test_an_endless_kernel_stops_and_the_next_runs():
    x = np.full(1000, 0.125, np.float32)
    with pytest.raises(Fault, match="still running"):
        compile(Source(COUNT, "count.mlir"), "cuda", timeout=0.2)(x, 1 << 62)
    kernel = kernel_for(COUNT, "cuda")
    threading.Timer(0.2, kernel.cancel).start()
    with pytest.raises(Fault, match="cancelled"):
        kernel(x, 1 << 62)
    assert_same_bits(outcome(kernel, x, 5000), outcome(kernel_for(COUNT), x, 5000))


def test_threads_share_the_device():
    x = np.random.default_rng(0).standard_normal((16, 64, 256), np.float32)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda each: mx.quantize(each, "mxfp4", backend="cuda"), x))
    assert_same_bits(found, [mx.quantize(each, "mxfp4") for each in x])


@pytest.mark.parametrize("name", ["det.lanes.0", "det.lanes.1"])
def test_lane_ops_on_edge_values(name):
    report = try_case(generate(name), "cuda")
    assert (report.divergences, report.refusal) == ((), None)


@pytest.mark.parametrize("height", [8, 2])
def test_the_wavelet_at_odd_sizes(height):
    text = runpy.run_path(str(Path(__file__).parents[2] / "examples/wavelet.py"))["program"]()
    source, rng = Source(text, "wavelet.mlir", f"wavelet_{height}"), np.random.default_rng(height)
    on_gpu, on_cpu = compile(source, "cuda"), compile(source)
    for shape in ((0, 4), (1, 1), (2, 3), (5, 7), (17, 121), (35, 238), (1081, 1921)):
        picture = rng.integers(-128, 384, shape).clip(0, 255).astype(np.uint8)
        assert_same_bits(on_gpu(picture), on_cpu(picture))
