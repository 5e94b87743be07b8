"""Compiles a kernel and the loop that serves `guest.py`'s requests into objects to be linked."""

from collections.abc import Iterable, Iterator
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ...backends.cpu import object_code
from ...backends.fields import fields_of
from ...backends.frame import Context
from ...backends.host import AARCH64_LINUX
from ...backends.llvm.support import call, load_word, stack_slot
from ...backends.llvm.untyped import ir
from ...backends.llvm.values import I32, I64, VOID
from ...dialects import det
from ...dialects.entry import find_entry
from ...dialects.storage import shape_of
from .calls import FrameLayout, Place
from .guest import ANSWER, REQUEST, Function


@cache
def server_object() -> bytes:
    """Defines `_start`. The dynamic loader has set up the C library by then."""
    module = ir.Module("server")
    module.triple = AARCH64_LINUX.triple
    start = ir.Function(module, ir.FunctionType(VOID, []), "_start")
    b = ir.IRBuilder(start.append_basic_block())
    request, serve = stack_slot(b, I64, I64(REQUEST.size // 8)), b.append_basic_block()
    b.branch(serve)
    b.position_at_end(serve)
    received = call(b, "read", I64, I32(0), request, I64(REQUEST.size))
    with b.if_then(b.icmp_unsigned("!=", received, I64(REQUEST.size))):
        call(b, "_exit", VOID, I32(0))
        b.unreachable()
    number, *arguments = (load_word(b, request, at) for at in range(REQUEST.size // 8))
    for function in Function:
        with b.if_then(b.icmp_unsigned("==", number, I64(function.value))):
            # All take and return words in registers, and ignore those that they do not need.
            b.store(call(b, function.name, I64, *arguments), request)
    call(b, "write", I64, I32(1), request, I64(ANSWER.size))
    b.branch(serve)
    return object_code(module, AARCH64_LINUX)


def frame_layout(lowered: ModuleOp, entry: str) -> FrameLayout:
    function, size = find_entry(lowered, entry), int(Context.SIZE)

    def places(types: Iterable[Attribute]) -> Iterator[Place]:
        nonlocal size
        for field in (field for each in types for field in fields_of(each)):
            if field.role == "data":
                yield Place(size, len(shape_of(field.holder)), det.element_bytes(field.holder))
            size += 1

    keeps: dict[int, list[Place]] = {}
    for op in function.body.block.ops:
        if isinstance(op, det.KeepOp):
            slot, size = size, size + 1
            keeps[slot] = list(places(op.result_types))
    arguments = list(places(function.function_type.inputs))
    results = list(places(function.function_type.outputs))
    return FrameLayout(size, keeps, arguments, results)
