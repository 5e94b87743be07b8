"""Back ends that run the GPU's passes without a GPU, and the real one where there is one."""

from functools import cache

import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import i8
from xdsl.passes import PassPipeline

from t81.dialects import det
from t81.dialects.source.printer import print_module
from t81.dialects.source.verifier import verify_module
from t81.dialects.walks import ops_in
from t81.passes.builder import Builder
from t81.passes.gpu.pipeline import gpu_passes
from t81.passes.overwriting import OVERWRITTEN
from t81.passes.tensors import product
from t81.runtime import Fault
from t81.runtime.frontend import parse
from t81.runtime.governance.registry import Backend, find_backend


def _fill_with_garbage(alloc):
    b = Builder(alloc.next_op)
    (buffer,) = b.wrap(alloc.results)
    if det.BITS[buffer.element] > 1:
        size = product(b, b.shape(buffer)) * det.element_bytes(buffer.type)
        with b.parallel(size) as (byte,):
            b.store(b.constant(0x5A, i8), b.window(buffer, 0, i8, [size]), byte)


def mapped(source):
    """The program as the emitter would get it, with garbage in each buffer that is not cleared."""
    module = parse(source)
    PassPipeline(gpu_passes(source.entry)).apply(Context(), module)
    verify_module(module)
    for alloc in ops_in(module, det.AllocOp):
        if OVERWRITTEN in alloc.attributes:
            _fill_with_garbage(alloc)
    return source._replace(text=print_module(module, locations=True))


def _mapped_on(name):
    return Backend(f"mapped-{name}", lambda source: find_backend(name).load(mapped(source)))


MAPPED_CPU, MAPPED_ORACLE = _mapped_on("cpu"), _mapped_on("oracle")


@cache
def _why_no_gpu():
    try:
        find_backend("cuda").platform()
    except Fault as fault:
        return fault.message
    return None


needs_a_gpu = pytest.mark.skipif(_why_no_gpu() is not None, reason=_why_no_gpu() or "")
CUDA = pytest.param("cuda", marks=needs_a_gpu)
