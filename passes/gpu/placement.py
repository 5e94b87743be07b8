"""`det-place-buffers`: the transfers that put a function's data on the device, and fetch it."""

from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...dialects import det
from ...dialects.storage import is_stored
from ...dialects.walks import ops_in
from ..builder import Builder
from ..value import Value


class DetPlaceBuffers(ModulePass):
    """Uploads arguments and constant tensors, and downloads results.

    After `det-map-to-groups` only launches touch those and the buffers that the function
    allocates, so all of them can then lie on the device. Arguments that are written get their new
    contents last, by `det.write_back`, so a run that fails leaves them as they were.
    """

    name = "det-place-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in ops_in(op, FuncOp):
            for block in function.body.blocks:
                end = block.last_op
                assert block.first_op is not None and end is not None
                constants = [
                    each
                    for each in ops_in(function, det.ConstantOp)
                    if is_stored(each.result.type) and det.launch_around(each) is None
                ]
                b = Builder(end)
                end.set_operands([_moved(each, b.download).ssa for each in b.wrap(end.operands)])
                for constant in constants:
                    assert constant.next_op is not None
                    _use_upload(constant.result, constant.next_op)
                for argument in reversed(block.args):
                    is_written = det.is_buffer_type(argument.type) and det.is_written(argument)
                    copy = _use_upload(argument, block.first_op)
                    if is_written:
                        b.emit(det.WriteBackOp, b.wrap([copy, argument]))


def _moved(value: Value, transfer: Callable[[Value], Value]) -> Value:
    b = value.builder
    if is_stored(value.type):
        return b.seal([transfer(part) for part in b.open(value)], value.type, b.shape(value))
    return transfer(value) if det.is_buffer_type(value.type) else value


def _use_upload(value: SSAValue, anchor: Operation) -> SSAValue:
    users, b = {use.operation for use in value.uses}, Builder(anchor)
    copy = _moved(Value(b, value), b.upload).ssa if users else value
    if copy is not value:
        value.replace_uses_with_if(copy, lambda use: use.operation in users)
    return copy
