"""The device's LLVM module, with a kernel for each launch."""

import math
from collections.abc import Sequence
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ...dialects import det
from ...dialects.storage import shape_of
from ..frame import Site
from ..host import Target
from ..llvm.function import FunctionEmitter, Rule
from ..llvm.lanes import emit_constant
from ..llvm.memory import emit_stack_alloc
from ..llvm.module import FunctionAttributes, ModuleEmitter
from ..llvm.support import Support, counting, word
from ..llvm.untyped import IRBuilder, IRType, IRValue, ir
from ..llvm.values import I8, I32, I64, NULL, POINTER, VOID, Buffer, Flat, lane_type, shaped
from ..offload import ALIGNMENT, KernelFacts
from . import access, collectives, lanes
from .item import ItemEmitter
from .parameters import Parameters
from .spaces import SHARED, variable

HOPPER = Target("nvptx64-nvidia-cuda", "sm_90", ("ptx80",), "sm_90")


class _DeviceSupport(Support):
    """The host holds every reference."""

    def _nothing(self, name: str, *parameters: IRType) -> IRValue:
        function, b = self._define(name, VOID, *parameters)
        b.ret_void()
        return function

    @cached_property
    def change_references(self) -> IRValue:
        return self._nothing("change_references", POINTER, I64)

    @cached_property
    def release(self) -> IRValue:
        return self._nothing("release", POINTER)


class DeviceEmitter(ModuleEmitter):
    def __init__(self, source: ModuleOp, sites: dict[Site, int]) -> None:
        super().__init__(source, HOPPER)
        self.sites, self.support = sites, _DeviceSupport(self.module, HOPPER)
        self.kernels: list[KernelFacts] = []
        # The parts of a block would need a heap.
        self.cuts = {}

    def rule_for(self, op: Operation) -> Rule:
        return _RULES.get(type(op)) or super().rule_for(op)

    def one_nan(self, b: IRBuilder, value_type: IRType) -> IRValue:
        """A register hides it from LLVM more cheaply than memory does."""
        scalar = getattr(value_type, "element", value_type)
        text, register = _NAN_MOVES[str(scalar)]
        nan = b.asm(ir.FunctionType(scalar, []), text, register, [], side_effect=False)
        if scalar is value_type:
            return nan
        single = b.insert_element(shaped(scalar, 1)(None), nan, I32(0))
        return b.shuffle_vector(single, single, shaped(I32, value_type.count)(None))

    def add_kernel(self, op: det.LaunchOp, parameters: Parameters) -> int:
        """Gives its number."""
        name, record = f"kernel{len(self.kernels)}", ir.ArrayType(I64, parameters.words)
        function = ir.Function(self.module, ir.FunctionType(VOID, [POINTER]), name)
        function.calling_convention = "ptx_kernel"
        function.attributes = FunctionAttributes([f'"nvvm.reqntid"="{op.group_size}"'])
        function.args[0].attributes = _Verbatim(f"byval({record})", "align 8")
        f = ItemEmitter(self, function)
        f.leave_after_a_fault()
        f.bind(parameters.values, _unpack(f, parameters))
        for constant in parameters.constants:
            emit_constant(f, constant)
        _bind_point(f, op.group_variables, f.group, f.flat(*op.group_counts))
        _bind_point(f, op.item_variables, f.item, [I64(count) for count in op.item_shape])
        self.kernels.append(KernelFacts(name, op.group_size, _bind_shared(f, op)))
        f.emit_block(op.body.block)
        f.finish()
        return len(self.kernels) - 1


class _Verbatim(tuple[str, ...]):
    """llvmlite cannot give `byval` a type of its own."""

    def __new__(cls, *attributes: str) -> _Verbatim:
        return super().__new__(cls, attributes)

    def _to_list(self, _: IRType) -> list[str]:
        return list(self)


def _unpack(f: ItemEmitter, parameters: Parameters) -> Flat:
    b, flat = f.b, Flat()
    for field, at, held in parameters.places():
        if field.role in ("data", "owner"):
            flat.append(f.address_in(b, at) if field.role == "data" else NULL)
            continue
        value = b.load(word(b, f.context, at), typ=held, align=8)
        flat.append(value if field.role == "size" else b.trunc(value, lane_type(field.holder)))
    return flat


def _bind_point(
    f: ItemEmitter, variables: Sequence[SSAValue], number: IRValue, counts: Flat
) -> None:
    for inner, count in zip(variables[:0:-1], counts[:0:-1], strict=True):
        f[inner], number = f.b.urem(number, count), f.b.udiv(number, count)
    f[variables[0]] = number


def _bind_shared(f: ItemEmitter, op: det.LaunchOp) -> int:
    """Lays the group's buffers end to end, clears them, and gives their bytes."""
    b, total = f.b, 0
    if not op.shared:
        return 0
    start = variable(b, "t81_shared", ir.ArrayType(I8, 0), SHARED)
    for buffer in op.shared:
        data, shape = b.gep(start, [I64(total)], source_etype=I8), shape_of(buffer)
        f.bind([buffer], Buffer(data, NULL, [I64(size) for size in shape]).flat())
        total += -(-math.prod(shape) * det.element_bytes(buffer.type) // ALIGNMENT) * ALIGNMENT
    piece, pieces = ir.VectorType(I32, ALIGNMENT // 4), total // ALIGNMENT
    with counting(b, I64(0), I64(-(-pieces // op.group_size))) as step:
        number = b.add(b.mul(step, I64(op.group_size)), f.item)
        with b.if_then(b.icmp_unsigned("<", number, I64(pieces))):
            b.store(piece(None), b.gep(start, [number], source_etype=piece), align=ALIGNMENT)
    f.synchronize()
    return total


def _emit_alloc(f: FunctionEmitter, op: det.AllocOp) -> None:
    emit_stack_alloc(f, op, math.prod(shape_of(op.result)) * det.element_bytes(op.result.type))


_NAN_MOVES = {
    "half": ("mov.b16 $0, 0x7E00;", "=h"),
    "float": ("mov.b32 $0, 0x7FC00000;", "=f"),
    "double": ("mov.b64 $0, 0x7FF8000000000000;", "=d"),
}
_RULES: dict[type, Rule] = (
    {det.AllocOp: _emit_alloc} | access.RULES | collectives.RULES | lanes.RULES
)
