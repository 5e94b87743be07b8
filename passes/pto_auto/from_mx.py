"""Functions of `mx` ops as PTO kernels."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass

from ...dialects import mx, pto
from ...dialects.locations import refuse_at
from ...dialects.pto.attributes import ENUMS
from ...dialects.source.names import argument_names
from ...dialects.storage import is_stored
from ...dialects.walks import ops_in
from .builder import KernelBuilder
from .mx_matmul import check_matmul, emit_matmul, product_shape
from .mx_quantize import check_quantize, emit_quantize
from .mx_tensors import Blocked, Dense, Signature

_TARGET = "a5"
_Work = mx.MatmulOp | mx.QuantizeOp


class ConvertMXToPTO(ModulePass):
    """Turns each function of `mx.matmul` or of `mx.quantize` into an a5 kernel with the same bits.

    A function may return several products or several quantized tensors, each made from its
    arguments, with `mx.transpose` before or after. The kernel has no addresses and no flags, and
    any number of blocks can share its tiles.

    It takes a pointer `x` for a tensor `%x`, and `a_codes` and `a_scales` for a block-scaled `%a`,
    laid out as `MXArray.to_buffers` gives them. An index such as `a_dim0` follows for each dynamic
    size. Pointers to the results come last: `result0`, or `result0_codes` and `result0_scales`.

    Products take the accumulation `block`, and two MXFP8 or two MXFP4 sides. Quantization takes
    the rounding `even`. Under the scale rule `floor` it gives `mxfp8_e4m3`, or `mxfp4` from f16 or
    bf16. Under `rceil` it gives `mxfp8_e4m3` from f16 or bf16. All else is refused with the reason.
    """

    name = "convert-mx-to-pto"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = [
            function
            for function in op.ops
            if isinstance(function, FuncOp)
            and any(isinstance(each, _Work) for each in function.walk())
        ]
        if not functions:
            return
        if "pto.target_arch" in op.attributes and (target := pto.target_of(op).name) != _TARGET:
            refuse_at(
                functions[0], f"the target {_TARGET}, which alone has MX instructions", target
            )
        names = {function.sym_name.data for function in functions}
        for call in ops_in(op, CallOp):
            if call.callee.string_value() in names:
                refuse_at(
                    call, "no call of a function that becomes a kernel", f"one of {call.callee}"
                )
        for function, kernel in [(each, _kernel(each)) for each in functions]:
            op.body.block.insert_op_before(kernel, function)
            op.body.block.erase_op(function)
        pto.set_target(op, _TARGET)


def _origin(value: SSAValue) -> SSAValue:
    """The tensor whose storage this shares."""
    return _origin(op.input) if isinstance(op := value.owner, mx.TransposeOp) else value


def _checked_work(function: FuncOp) -> list[_Work]:
    """The op that makes each result."""
    if len(function.body.blocks) > 1:
        refuse_at(function, "one block in each region", "several")
    *ops, end = function.body.block.ops
    for op in ops:
        if isinstance(op, mx.MatmulOp):
            check_matmul(op)
        elif isinstance(op, mx.QuantizeOp):
            check_quantize(op)
    for op in ops:
        if not isinstance(op, _Work | mx.TransposeOp):
            refuse_at(
                op, "only mx.matmul, mx.quantize and mx.transpose in a kernel", f"'{op.name}'"
            )
    products = [op for op in ops if isinstance(op, mx.MatmulOp)]
    if products and any(isinstance(op, mx.QuantizeOp) for op in ops):
        expected = "mx.quantize and mx.matmul in separate functions, since they run on different "
        refuse_at(products[0], f"{expected}cores, and one launch must end before the other", "both")
    work: list[_Work] = []
    for position, result in enumerate(end.operands):
        if not isinstance(op := _origin(result).owner, _Work):
            refuse_at(end, f"a product or a quantized tensor as result {position}", "an argument")
        work.append(op)
    return work


def _kernel(function: FuncOp) -> FuncOp:
    work, body = _checked_work(function), Block()
    b = KernelBuilder(body, function.location)
    signature = Signature(b, body, function)
    tensors: dict[SSAValue, Dense | Blocked] = {}
    for name, argument in zip(argument_names(function), function.args, strict=True):
        if is_stored(argument.type):
            tensors[argument] = signature.input(name, argument.type)
        else:
            signature.scalar(name, argument.type)

    def side(value: SSAValue) -> Blocked:
        if isinstance(op := value.owner, mx.TransposeOp):
            return side(op.input).transposed
        tensor = tensors[value]
        assert isinstance(tensor, Blocked)
        return tensor

    for position, op in enumerate(work):
        name, b.location = f"result{position}", op.location
        if isinstance(op, mx.MatmulOp):
            lhs, rhs = side(op.lhs), side(op.rhs)
            result = signature.output(name, op.result.type, product_shape(b, lhs, rhs))
            assert isinstance(result, Dense)
            emit_matmul(b, lhs, rhs, result)
        else:
            source = tensors[op.input]
            result = signature.output(name, op.result.type, source.shape)
            assert isinstance(source, Dense) and isinstance(result, Blocked)
            emit_quantize(b, source, result, op.scale_rule.data)
    b.add(ReturnOp())

    inputs = [argument.type for argument in body.args]
    kernel = FuncOp(function.sym_name.data, (inputs, []), Region(body), function.sym_visibility)
    kind = "cube" if any(isinstance(op, mx.MatmulOp) for op in work) else "vector"
    kernel.attributes["pto.kernel_kind"] = ENUMS["kernel_kind"](kind)
    kernel.location = function.location
    return kernel
