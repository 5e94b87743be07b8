"""The host's side of an offloaded program. It asks the service for memory, copies and launches."""

from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import det
from ...passes.overwriting import OVERWRITTEN
from ..checks import BUFFER_FITS
from ..host import Target
from ..llvm.control import either
from ..llvm.function import FunctionEmitter, Rule
from ..llvm.memory import byte_count, check_sizes, sizes_of
from ..llvm.module import ModuleEmitter
from ..llvm.support import Support, call, load_word, overloaded, saturated_product, stack_slot, word
from ..llvm.untyped import IRBuilder, IRValue, ir
from ..llvm.values import I1, I64, NULL, POINTER, Buffer, Flat, lanes_in
from ..offload import REQUEST_WORDS, SERVICE_SYMBOL, Request
from .kernel import DeviceEmitter
from .parameters import Parameters

_REQUEST = ir.ArrayType(I64, REQUEST_WORDS)


def _serve(b: IRBuilder, words: IRValue, *request: IRValue) -> IRValue:
    for number, value in enumerate(request):
        b.store(value, word(b, words, number))
    return call(b, SERVICE_SYMBOL, I1, words)


class _HostSupport(Support):
    def free(self, b: IRBuilder, owner: IRValue) -> None:
        _serve(b, stack_slot(b, _REQUEST), I64(int(Request.RELEASE)), owner)


class HostEmitter(ModuleEmitter):
    def __init__(self, source: ModuleOp, target: Target) -> None:
        super().__init__(source, target)
        self._source, self.support = source, _HostSupport(self.module, target)

    @cached_property
    def device(self) -> DeviceEmitter:
        return DeviceEmitter(self._source, self.sites)

    def rule_for(self, op: Operation) -> Rule:
        return _RULES.get(type(op)) or super().rule_for(op)


def _ask(f: FunctionEmitter, request: Request, *values: IRValue) -> IRValue:
    """Gives the address of the request's words."""
    words = f.stack_slot(_REQUEST)
    f.pass_on(_serve(f.b, words, I64(int(request)), *values))
    return words


def _given(f: FunctionEmitter, op: Operation, words: IRValue, total: IRValue) -> Flat:
    """The address and the owner of the buffer that answers a request."""
    owner = load_word(f.b, words, REQUEST_WORDS - 1, POINTER)
    f.require(f.b.icmp_unsigned("!=", owner, NULL), op, BUFFER_FITS, total)
    return [load_word(f.b, owner, 1, POINTER), owner]


def _emit_alloc(f: FunctionEmitter, op: det.AllocOp) -> None:
    check_sizes(f, op)
    total = byte_count(f.b, op.result, sizes := sizes_of(f, op))
    words = _ask(f, Request.ALLOCATE, total, I64(int(OVERWRITTEN not in op.attributes)))
    f.own(op.results, [*_given(f, op, words, total), *sizes])


def _extent(f: FunctionEmitter, value: SSAValue) -> tuple[IRValue, IRValue]:
    buffer = Buffer.of(f.flat(value))
    return buffer.data, byte_count(f.b, value, buffer.sizes)


def _emit_transfer(f: FunctionEmitter, op: det.TransferOp) -> None:
    source, (data, total) = Buffer.of(f.flat(op.source)), _extent(f, op.source)

    def copy(request: Request, *flags: bool) -> Flat:
        return _given(f, op, _ask(f, request, data, total, *(I64(int(n)) for n in flags)), total)

    if isinstance(op, det.DownloadOp):
        users = det.users_through_views(op.result)
        made = copy(Request.DOWNLOAD, any(isinstance(user, det.AccessOp) for user in users))
    elif det.is_written(op.result):
        made = copy(Request.UPLOAD)
    else:
        is_resident = f.b.icmp_unsigned("!=", source.owner, NULL)
        made = either(
            f, is_resident, [POINTER] * 2, lambda: [data, NULL], lambda: copy(Request.UPLOAD)
        )
    f.own(op.results, [*made, *source.sizes])


def _emit_write_back(f: FunctionEmitter, op: det.WriteBackOp) -> None:
    _ask(f, Request.WRITE_BACK, *_extent(f, op.source), f[op.target])


def _emit_launch(f: FunctionEmitter, op: det.LaunchOp) -> None:
    assert isinstance(f.module, HostEmitter)
    b, parameters = f.b, Parameters(op)
    record = f.stack_slot(ir.ArrayType(I64, parameters.words))
    for (field, at, held), value in zip(
        parameters.places(), f.flat(*parameters.values), strict=True
    ):
        if field.role != "owner":
            is_mask = (value.type.element if lanes_in(value) else value.type) == I1
            b.store(b.zext(value, held) if is_mask else value, word(b, record, at), align=8)
    groups = saturated_product(b, [overloaded(b, "smax", f[n], I64(0)) for n in op.group_counts])
    _ask(f, Request.LAUNCH, I64(f.module.device.add_kernel(op, parameters)), groups, record)


_RULES: dict[type, Rule] = {
    det.AllocOp: _emit_alloc,
    det.UploadOp: _emit_transfer,
    det.DownloadOp: _emit_transfer,
    det.WriteBackOp: _emit_write_back,
    det.LaunchOp: _emit_launch,
}
