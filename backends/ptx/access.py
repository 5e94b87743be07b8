"""Loads and stores on a GPU, whose accesses must be aligned to their width.

An access moves in the widest pieces that its size allows if its address is proved or found to be
aligned, and it lies wholly in its buffer. Otherwise it goes one lane at a time.
"""

import math

from ...dialects import det
from ...dialects.storage import shape_of
from ...passes.indexing import lanes_along
from ..llvm.access import Access
from ..llvm.control import either
from ..llvm.function import FunctionEmitter, Rule
from ..llvm.support import counting
from ..llvm.untyped import IRValue, ir
from ..llvm.values import I1, I32, I64, Flat
from ..offload import ALIGNMENT
from .spaces import GLOBAL, alignment_of, variable

_MAX_SPELLED_OUT = 32
_ZEROS = ir.ArrayType(I64, det.MAX_LANES)


class _DeviceAccess(Access):
    def __init__(self, f: FunctionEmitter, op: det.AccessOp) -> None:
        super().__init__(f, op)
        self._lanes, width = det.lanes_of(op.value_type), det.element_bytes(op.value_type)
        size = width * (self._lanes or 1)
        self._known = alignment_of(f.module.indexing, op.buffer, op.indices)
        self._lane_alignment = math.gcd(self._known, width)
        self.wanted = math.gcd(size, ALIGNMENT) if self._lanes else self._lane_alignment
        # LLVM would take narrow lanes apart.
        self.moved = ir.VectorType(I32, size // 4) if width < 4 <= self.wanted else self.type
        self.clipped = self.doubtful if op.clip else []
        if not op.clip:
            self.check()

    @property
    def is_all_or_nothing(self) -> bool:
        last = len(self.indices) - 1
        is_whole = last not in self.clipped or lanes_along(self.op, last) == 1
        return is_whole and self._known >= self.wanted

    def is_plain(self) -> IRValue:
        b = self.b
        past = b.and_(b.ptrtoint(self.address, I64), I64(self.wanted - 1))
        is_aligned = I1(1) if self._known >= self.wanted else b.icmp_unsigned("==", past, I64(0))
        return b.and_(self.all_fit(self.clipped), is_aligned)

    def load(self, address: IRValue) -> IRValue:
        return self.b.bitcast(self.b.load(address, typ=self.moved, align=self.wanted), self.type)

    def store(self, value: IRValue) -> Flat:
        self.b.store(self.b.bitcast(value, self.moved), self.address, align=self.wanted)
        return []

    def or_zeros(self, fits: IRValue, address: IRValue) -> IRValue:
        """Unlike a branch, this lets later loads start before the data has come."""
        return self.b.select(fits, address, variable(self.b, "t81_zeros", _ZEROS, GLOBAL))

    def _lane(self, lane: IRValue) -> tuple[IRValue, IRValue]:
        """Whether it lies in the buffer, and its address."""
        b, last = self.b, len(shape_of(self.op.buffer)) - 1
        fits = self.all_fit([dim for dim in self.clipped if dim != last])
        if last in self.clipped:
            index = b.add(self.indices[last], lane)
            fits = b.and_(fits, b.icmp_unsigned("<", index, self.buffer.sizes[last]))
        return fits, b.gep(self.address, [lane], source_etype=self.element)

    def _load_lane(self, lane: IRValue) -> IRValue:
        fits, address = self._lane(lane)
        address = self.or_zeros(fits, address) if self.clipped else address
        return self.b.load(address, typ=self.element, align=self._lane_alignment)

    def _store_lane(self, lane: IRValue, element: IRValue) -> None:
        fits, address = self._lane(lane)
        with self.b.if_then(fits):
            self.b.store(element, address, align=self._lane_alignment)

    def load_lanes(self) -> IRValue:
        b, lanes = self.b, self._lanes or 1
        if lanes > _MAX_SPELLED_OUT:
            slot = self.f.stack_slot(self.type)
            with counting(b, I64(0), I64(lanes)) as lane:
                b.store(self._load_lane(lane), b.gep(slot, [lane], source_etype=self.element))
            return b.load(slot, typ=self.type)
        value = self.type(None)
        for lane in range(lanes):
            value = b.insert_element(value, self._load_lane(I64(lane)), I32(lane))
        return value

    def store_lanes(self, value: IRValue) -> Flat:
        b, lanes = self.b, self._lanes or 1
        if lanes > _MAX_SPELLED_OUT:
            with counting(b, I64(0), I64(lanes)) as lane:
                self._store_lane(lane, b.extract_element(value, lane))
        for lane in range(lanes if lanes <= _MAX_SPELLED_OUT else 0):
            self._store_lane(I64(lane), b.extract_element(value, I32(lane)))
        return []


def _emit_load(f: FunctionEmitter, op: det.LoadOp) -> None:
    access = _DeviceAccess(f, op)
    if not access.is_all_or_nothing:
        arms = lambda: [access.load(access.address)], lambda: [access.load_lanes()]
        (value,) = either(f, access.is_plain(), [access.type], *arms)
    elif access.clipped:
        value = access.load(access.or_zeros(access.is_plain(), access.address))
    else:
        value = access.load(access.address)
    f[op.result] = f.b.icmp_unsigned("!=", value, access.type(None)) if access.is_bool else value


def _emit_store(f: FunctionEmitter, op: det.StoreOp) -> None:
    access = _DeviceAccess(f, op)
    value = f.b.zext(f[op.value], access.type) if access.is_bool else f[op.value]
    if not access.is_all_or_nothing:
        either(
            f, access.is_plain(), [], lambda: access.store(value), lambda: access.store_lanes(value)
        )
    elif access.clipped:
        either(f, access.is_plain(), [], lambda: access.store(value), list)
    else:
        access.store(value)


RULES: dict[type, Rule] = {det.LoadOp: _emit_load, det.StoreOp: _emit_store}
