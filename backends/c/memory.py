"""Buffers and their elements. Each access is checked unless it is proved to be in bounds.

Elements move by `memcpy`, so buffers need no alignment and may overlap whatever their types.
"""

import math
from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import i1

from ...dialects import det
from ...dialects.storage import shape_of
from ...passes.indexing import lanes_along
from ..checks import (
    BUFFER_FITS,
    SAME_ELEMENT_COUNT,
    SIZE_NOT_NEGATIVE,
    WINDOW_FITS,
    index_in_bounds,
)
from .function import NULL, FunctionEmitter, Rule
from .text import integer_literal
from .types import held_bits, scalar_type


def saturated_product(sizes: Sequence[str]) -> str:
    factors = [size for size in sizes if size != "1"] or ["1"]
    return reduce(lambda left, right: f"t81_product({left}, {right})", factors)


def _sizes(f: FunctionEmitter, op: det.SizedOp) -> list[str]:
    sizes = (op.size(dim) for dim in range(len(shape_of(op.result))))
    return [integer_literal(size) if isinstance(size, int) else f[size] for size in sizes]


def _check_sizes(f: FunctionEmitter, op: det.SizedOp) -> None:
    for size in op.sizes:
        f.fault_if(f"(int64_t){f[size]} < 0", op, SIZE_NOT_NEGATIVE, f[size])


def _emit_alloc(f: FunctionEmitter, op: det.AllocOp) -> None:
    element, width = scalar_type(op.result.type), det.element_bytes(op.result.type)
    data, sizes = f.names.numbered(op.result.name_hint or "buffer"), _sizes(f, op)
    if (size := f.module.stack.take(op)) is not None:
        f.lines.add(f"_Alignas(64) {element} {data}[{max(size // width, 1)}] = {{0}};")
        f.bind([op.result], [data, NULL, *sizes])
        return
    _check_sizes(f, op)
    total, owner = f.names.numbered("bytes"), f.names.numbered(f"{op.result.name_hint or ''}_owner")
    f.lines.add(
        f"uint64_t {total} = {saturated_product([*sizes, str(width)])};",
        f"T81_OWNER *{owner} = t81_allocate({total});",
    )
    f.fault_if(f"!{owner}", op, BUFFER_FITS, total)
    f.lines.add(f"{element} *{data} = {owner}->data;")
    f.own([op.result], [data, owner, *sizes])


def emit_tensor_constant(f: FunctionEmitter, op: det.ConstantOp) -> None:
    shape, patterns = shape_of(op.result), [integer_literal(bits) for bits in op.patterns()]
    count, element = max(math.prod(shape), 1), scalar_type(op.element)
    table, data = f.names.numbered("table"), f.names.numbered(op.result.name_hint)
    items = patterns if len(patterns) > 1 else [f"[0 ... {count - 1}] = {(*patterns, 0)[0]}"]
    f.lines.add_list(f"static const uint{held_bits(op.element)}_t {table}[] = {{", items, "};")
    f.lines.add(f"{element} *{data} = ({element} *){table};")
    sizes = [integer_literal(size) for size in shape]
    f.bind([op.result], [*sizes, data, NULL, *sizes])


def _emit_view(f: FunctionEmitter, op: det.ViewOp) -> None:
    (data, owner, *old_sizes), sizes = f.flat(op.buffer), _sizes(f, op)
    if f.module.indexing.may_fault(op):
        _check_sizes(f, op)
        wanted, found = saturated_product(old_sizes), saturated_product(sizes)
        f.fault_if(f"{wanted} != {found}", op, SAME_ELEMENT_COUNT, wanted, found)
    f.bind([op.result], [data, owner, *sizes])


def _emit_window(f: FunctionEmitter, op: det.WindowOp) -> None:
    (whole, owner, *whole_sizes), offset, sizes = f.flat(op.buffer), f[op.offset], _sizes(f, op)
    if f.module.indexing.may_fault(op):
        _check_sizes(f, op)
        room = saturated_product([*whole_sizes, str(det.element_bytes(op.buffer.type))])
        size = saturated_product([*sizes, str(det.element_bytes(op.result.type))])
        f.fault_if(f"!t81_fits({offset}, {size}, {room})", op, WINDOW_FITS, room, size, offset)
    element, data = scalar_type(op.result.type), f.names.numbered(op.result.name_hint or "window")
    f.lines.add(f"{element} *{data} = (void *)((char *){whole} + {offset});")
    f.bind([op.result], [data, owner, *sizes])


def _emit_dim(f: FunctionEmitter, op: det.DimOp) -> None:
    first_size = 2 if det.is_buffer_type(op.source.type) else 0
    f.define(op.result, f.flat(op.source)[first_size + op.dim.data])


def _emit_seal(f: FunctionEmitter, op: det.SealOp) -> None:
    f.bind([op.result], [*_sizes(f, op), *f.flat(*op.parts)])


class _Access:
    def __init__(self, f: FunctionEmitter, op: det.AccessOp) -> None:
        self.f, self.op, self.indices = f, op, f.flat(*op.indices)
        self.data, _, *self.sizes = f.flat(op.buffer)
        self.lanes, self.width = det.lanes_of(op.value_type) or 1, det.element_bytes(op.value_type)
        dims = range(len(self.indices))
        self.doubtful = [dim for dim in dims if not f.module.indexing.in_bounds(op, dim)]

    def _fits(self, dim: int) -> str:
        index, size, lanes = self.indices[dim], self.sizes[dim], lanes_along(self.op, dim)
        return f"{index} < {size}" if lanes == 1 else f"t81_fits({index}, {lanes}, {size})"

    def _address(self, indices: Sequence[str]) -> str:
        offset = "".join(indices[:1])
        for index, size in zip(indices[1:], self.sizes[1:], strict=True):
            scaled = f"({offset}) * {size}" if "+" in offset else f"{offset} * {size}"
            offset = scaled if index == "0" else f"{scaled} + {index}"
        return f"&{self.data}[{offset or 0}]"

    def _check(self) -> None:
        for dim in self.doubtful:
            found, size = self.indices[dim], self.sizes[dim]
            if lanes_along(self.op, dim) > 1:
                found = f"{found} > {size} ? {found} : {size}"
            self.f.fault_if(f"!({self._fits(dim)})", self.op, index_in_bounds(dim), size, found)

    def copy(self, value: str, *, outward: bool) -> None:
        ends = [f"&{value}", self._address(self.indices)]
        whole = f"memcpy({ends[outward]}, {ends[not outward]}, {self.lanes * self.width});"
        lines, last = self.f.lines, len(self.indices) - 1
        if not (self.op.clip and self.doubtful):
            self._check()
            lines.add(whole)
            return
        lines.add(f"if ({' && '.join(map(self._fits, self.doubtful))})", f"  {whole}")
        if self.lanes == 1 or last not in self.doubtful:
            return
        row_fits = " && ".join(map(self._fits, self.doubtful[:-1]))
        # Taking the address of a copy lets the value itself stay in a register.
        part, row = self.f.names.numbered("part"), self._address([*self.indices[:last], "0"])
        place = [row, self.indices[last], str(self.lanes), self.sizes[last], str(self.width)]
        with lines.braces(f"else if ({row_fits})" if row_fits else "else"):
            lines.add(f"{self.f.types.of(self.op.value_type)} {part} = {value};")
            lines.add_list(
                f"t81_{'store' if outward else 'load'}_part(", [f"&{part}", *place], ");"
            )
            lines.add(*([] if outward else [f"{value} = {part};"]))


def _emit_load(f: FunctionEmitter, op: det.LoadOp) -> None:
    value = f.define(op.result, "{0}")
    _Access(f, op).copy(value, outward=False)
    if det.element_of(op.value_type) == i1:
        f.lines.add(f"{value} = ({f.types.of(op.value_type)})({value} != 0) & 1;")


def _emit_store(f: FunctionEmitter, op: det.StoreOp) -> None:
    _Access(f, op).copy(f[op.value], outward=True)


RULES: dict[type, Rule] = {
    det.AllocOp: _emit_alloc,
    det.ViewOp: _emit_view,
    det.WindowOp: _emit_window,
    det.DimOp: _emit_dim,
    det.OpenOp: FunctionEmitter.emit_open,
    det.SealOp: _emit_seal,
    det.LoadOp: _emit_load,
    det.StoreOp: _emit_store,
}
