"""Back ends that are `cpu` but for one planted mistake."""

import os
import signal
from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from t81.backends import cpu
from t81.backends.frame import Image
from t81.backends.host import host_target
from t81.dialects import det
from t81.dialects.diagnostics import Fault, ProgramError
from t81.dialects.walks import ops_in
from t81.passes.builder import Builder
from t81.passes.value import Value
from t81.runtime.engine import load_engine
from t81.runtime.governance import Backend
from t81.runtime.linker import Library
from t81.runtime.native import NativeEngine


def fuse(module):
    for op in ops_in(module, det.ARITHMETIC_OPS["addf"]):
        for product, addend in (op.inputs, op.inputs[::-1]):
            if isinstance(product.owner, det.ARITHMETIC_OPS["mulf"]):
                operands = [*product.owner.inputs, addend]
                fused = det.ARITHMETIC_OPS["fma"].create(
                    operands=operands, result_types=op.result_types
                )
                Rewriter.replace_op(op, fused)
                break


def reverse(module):
    for loop in ops_in(module, det.ForOp):
        trip, uses = loop.body.block.args[0], list(loop.body.block.args[0].uses)
        b = Builder(loop.body.block.first_op)
        backwards = Value(b, loop.count) - 1 - Value(b, trip)
        for use in uses:
            use.operation.operands[use.index] = backwards.ssa


@dataclass(frozen=True)
class Toolchain:
    mistake: str
    machine = host_target().machine

    def build(self, module, entry):
        if self.mistake != "flushing":
            {"fusing": fuse, "reversing": reverse}[self.mistake](module)
        emitter = cpu._emit(module, host_target(), entry)
        text = str(emitter.module)
        if self.mistake == "flushing":
            text = text.replace(f"store i32 {0x1F80},", f"store i32 {0x9FC0},")
            text = text.replace('set.fpcr"(i64 0)', f'set.fpcr"(i64 {1 << 24})')
        return Image(cpu.object_code(text, host_target()), list(emitter.sites), emitter.keeps)

    def load(self, code):
        return Library(code)


def miscompiling(mistake):
    return Backend(mistake, lambda source: NativeEngine(source, Toolchain(mistake)))


class Meddler:
    """Runs on the oracle, and then calls `meddle(values, threads)`."""

    def __init__(self, source, meddle):
        self._engine, self._meddle = load_engine(source, "oracle"), meddle
        self.signature, self.cancel = self._engine.signature, self._engine.cancel

    def run(self, values, threads, *, overlapping=False):
        results = self._engine.run(values, threads)
        self._meddle(values, threads)
        return results


def meddling(meddle, name="meddling", **fields):
    return Backend(name, lambda source: Meddler(source, meddle), **fields)


def _troubled(source):
    """Each family meets another trouble."""
    if "trit." in source.text:
        os.kill(os.getpid(), signal.SIGKILL)
    if "mx." in source.text:
        raise ProgramError("expected no blocks, found some")
    if "ace." in source.text:
        raise Fault("unavailable", "expected a device, found it busy")
    return load_engine(source, "oracle")


FLUSHING = miscompiling("flushing")
TROUBLED = Backend("troubled", _troubled, is_accelerator=True)
