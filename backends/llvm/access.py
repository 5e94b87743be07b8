"""Loads and stores. Each is checked unless it is proved to be in bounds."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, i1
from xdsl.ir import SSAValue

from ...dialects import det
from ...dialects.storage import shape_of
from ...passes.indexing import lanes_along
from ..checks import index_in_bounds
from .function import FunctionEmitter, Rule
from .lanes import broadcast
from .support import call, overloaded
from .untyped import IRType, IRValue, ir
from .values import I1, I8, I32, I64, VOID, Buffer, lane_type, shaped

_MAX_SPLITS = 4
_CACHE_LINE = 64
_BYTES_AHEAD, _ROWS_AHEAD = 4096, 32
_READ_INTO_NEAREST_CACHE = I32(0), I32(3), I32(1)


class _Term(NamedTuple):
    """A part of an offset: a factor, times the dynamic sizes from `first_dim` on, times a value."""

    factor: int
    first_dim: int
    value: SSAValue | None


class _Run(NamedTuple):
    """The lanes of an access that are in bounds."""

    first: IRValue
    count: IRValue


def _summands(index: SSAValue, factor: int, splits: int) -> list[tuple[int, SSAValue | None]]:
    if (number := det.constant_integer(index)) is not None:
        return [(factor * number, None)]
    if splits and isinstance(op := index.owner, det.ArithmeticOp):
        if op.mnemonic == "addi":
            return [term for each in op.inputs for term in _summands(each, factor, splits - 1)]
        if op.mnemonic == "muli" and (number := det.constant_integer(op.inputs[1])) is not None:
            return _summands(op.inputs[0], factor * number, splits - 1)
    return [(factor, index)]


def _address(f: FunctionEmitter, op: det.AccessOp, element: IRType) -> IRValue:
    """Adds each part of the offset in the outermost loop that can know it.

    An inner loop is left with its own variable and a constant, which addressing modes absorb.
    """
    b, buffer, shape = f.b, Buffer.of(f.flat(op.buffer)), shape_of(op.buffer)
    terms: list[_Term] = []
    constant = 0
    for dim, index in enumerate(op.indices):
        stride = math.prod(size for size in shape[dim + 1 :] if size != DYNAMIC_INDEX)
        summands = _summands(index, stride, _MAX_SPLITS)
        if not all(value is None or value in f for _, value in summands):
            summands = [(stride, index)]
        for factor, value in summands:
            if value is None and DYNAMIC_INDEX not in shape[dim + 1 :]:
                constant += factor
            elif factor:
                terms.append(_Term(factor, dim + 1, value))

    def depth_of(term: _Term) -> int:
        return max(f.depth(op.buffer), f.depth(term.value) if term.value else 0)

    def stride_of(term: _Term) -> IRValue:
        sizes = zip(buffer.sizes[term.first_dim :], shape[term.first_dim :], strict=True)
        dynamic = (size for size, declared in sizes if declared == DYNAMIC_INDEX)
        return reduce(b.mul, dynamic, I64(term.factor % 2**64))

    def advance(pointer: IRValue, stride: IRValue, term: _Term) -> IRValue:
        offset = b.mul(f[term.value], stride) if term.value else stride
        return b.gep(pointer, [offset], source_etype=element)

    pointer = buffer.data
    for term in sorted(terms, key=depth_of):
        stride = f.hoisted(f.depth(op.buffer), (op.buffer, *term[:2]), partial(stride_of, term))
        key = op.buffer, id(pointer), term
        pointer = f.hoisted(depth_of(term), key, partial(advance, pointer, stride, term))
    return b.gep(pointer, [I64(constant % 2**64)], source_etype=element) if constant else pointer


class Access:
    def __init__(self, f: FunctionEmitter, op: det.AccessOp) -> None:
        self.f, self.b, self.op = f, f.b, op
        self.buffer, self.indices = Buffer.of(f.flat(op.buffer)), f.flat(*op.indices)
        self.is_bool = det.element_of(op.value_type) == i1
        self.element = I8 if self.is_bool else lane_type(det.element_of(op.value_type))
        self.type: IRType = shaped(self.element, det.lanes_of(op.value_type))
        self.bytes = det.element_bytes(op.value_type) * (det.lanes_of(op.value_type) or 1)
        self.address = _address(f, op, self.element)
        dims = range(len(self.indices))
        self.doubtful = [dim for dim in dims if not f.module.indexing.in_bounds(op, dim)]

    def _fits(self, dim: int) -> IRValue:
        b, index, size = self.b, self.indices[dim], self.buffer.sizes[dim]
        if (lanes := lanes_along(self.op, dim)) > 1:
            size = overloaded(b, "usub.sat", size, I64(lanes - 1))
        return b.icmp_unsigned("<", index, size)

    def all_fit(self, dims: Sequence[int]) -> IRValue:
        holds = I1(1)
        for dim in dims:
            holds = self.b.and_(holds, self._fits(dim))
        return holds

    def check(self) -> None:
        for dim in self.doubtful:
            index, size, lanes = (
                self.indices[dim],
                self.buffer.sizes[dim],
                lanes_along(self.op, dim),
            )
            if self.f.is_new_check((self.op.indices[dim], size.get_reference(), lanes)):
                found = overloaded(self.b, "umax", index, size) if lanes > 1 else index
                self.f.require(self._fits(dim), self.op, index_in_bounds(dim), size, found)

    def prefetch(self, distance: IRValue) -> None:
        b = self.b
        for offset in range(0, self.bytes, _CACHE_LINE):
            ahead = b.gep(self.address, [b.add(distance, I64(offset))], source_etype=I8)
            call(b, "llvm.prefetch.p0", VOID, ahead, *_READ_INTO_NEAREST_CACHE)

    def run_that_fits(self) -> _Run:
        b, last = self.b, len(self.indices) - 1
        index, size, lanes = self.indices[last], self.buffer.sizes[last], lanes_along(self.op, last)
        first, end = (
            overloaded(
                b,
                "smin",
                overloaded(b, "smax", overloaded(b, "ssub.sat", edge, index), I64(0)),
                I64(lanes),
            )
            for edge in (I64(0), size)
        )
        return _Run(first, b.select(self.all_fit(range(last)), b.sub(end, first), I64(0)))

    def copy(self, run: _Run, target: IRValue, source: IRValue) -> None:
        """Between a whole value on the stack and its place in the buffer."""
        b = self.b
        ends = (b.gep(base, [run.first], source_etype=self.element) for base in (target, source))
        size = b.mul(run.count, I64(det.element_bytes(self.op.value_type)))
        call(b, "llvm.memcpy.p0.p0.i64", VOID, *ends, size, I1(0))

    def _lies_in_buffer(self) -> IRValue:
        """Whether the whole value's bytes are the buffer's, even if they are another row's."""
        b = self.b
        offset = b.sub(*(b.ptrtoint(each, I64) for each in (self.address, self.buffer.data)))
        room = reduce(b.mul, self.buffer.sizes, I64(det.element_bytes(self.op.value_type)))
        return b.icmp_unsigned("<", offset, overloaded(b, "usub.sat", room, I64(self.bytes - 1)))

    def load_what_fits(self) -> IRValue:
        """Reading on into the next row is far quicker than reading what was just copied."""
        b, lanes = self.b, det.lanes_of(self.op.value_type)
        if lanes is None:
            return self.type(None)
        run, slot = self.run_that_fits(), self.f.passing_slot(self.type)
        is_readable = self._lies_in_buffer()
        with b.if_then(b.not_(is_readable), likely=False):
            self.copy(run, slot, self.address)
        whole = b.load(b.select(is_readable, self.address, slot), typ=self.type, align=1)
        return b.select(self._mask(run, lanes), whole, self.type(None))

    def _mask(self, run: _Run, lanes: int) -> IRValue:
        b = self.b
        counter = ir.IntType(max(8 * self.bytes // lanes, 8 if lanes < 256 else 32))
        first, count = (broadcast(b, b.trunc(each, counter), lanes) for each in run)
        numbers = ir.VectorType(counter, lanes)(list(range(lanes)))
        return b.icmp_unsigned("<", b.sub(numbers, first), count)


def _emit_load(f: FunctionEmitter, op: det.LoadOp) -> None:
    access, b = Access(f, op), f.b
    if op.stream:
        access.prefetch(I64(_BYTES_AHEAD))
    if op.descend and op.indices:
        row_length = access.buffer.sizes[-1]
        access.prefetch(b.mul(row_length, I64(_ROWS_AHEAD * det.element_bytes(op.value_type))))
    if op.clip and access.doubtful:
        with b.if_else(access.all_fit(access.doubtful), likely=True) as (whole, partial):
            with whole:
                inside, inside_block = b.load(access.address, typ=access.type, align=1), b.block
            with partial:
                clipped, clipped_block = access.load_what_fits(), b.block
        value = b.phi(access.type)
        value.add_incoming(inside, inside_block)
        value.add_incoming(clipped, clipped_block)
    else:
        access.check()
        value = b.load(access.address, typ=access.type, align=1)
    f[op.result] = b.icmp_unsigned("!=", value, access.type(None)) if access.is_bool else value


def _emit_store(f: FunctionEmitter, op: det.StoreOp) -> None:
    access, b, value = Access(f, op), f.b, f[op.value]
    value = b.zext(value, access.type) if access.is_bool else value
    if op.clip and access.doubtful:
        with b.if_else(access.all_fit(access.doubtful), likely=True) as (whole, partial):
            with whole:
                b.store(value, access.address, align=1)
            with partial:
                slot = f.passing_slot(access.type)
                b.store(value, slot)
                access.copy(access.run_that_fits(), access.address, slot)
    else:
        access.check()
        b.store(value, access.address, align=1)


RULES: dict[type, Rule] = {det.LoadOp: _emit_load, det.StoreOp: _emit_store}
