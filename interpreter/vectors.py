"""The `det` ops that move or combine values across lanes."""

from functools import partial, reduce
from operator import itemgetter, methodcaller

import numpy as np

from ..dialects import det
from .engine import Binder, Kernel
from .floats import Lanes
from .lanewise import dtype_of, row_kernel


def _bind_broadcast(op: det.BroadcastOp) -> Kernel:
    return methodcaller("repeat", det.lanes_of(op.result.type))


def _bind_extract(op: det.ExtractOp) -> Kernel:
    return itemgetter(op.lane.data)


def _bind_shuffle(op: det.ShuffleOp) -> Kernel:
    return partial(_shuffle, np.array(op.picks.get_values()))


def _shuffle(picks: Lanes, first: Lanes, second: Lanes) -> Lanes:
    return np.concatenate((first, second))[picks]


def _bind_lookup(op: det.LookupOp) -> Kernel:
    return partial(_lookup, np.array(op.table.get_values()).astype(np.int8))


def _lookup(table: Lanes, keys: Lanes) -> Lanes:
    return table.take(keys & 0xF)


def _bind_reduce(op: det.ReduceOp) -> Kernel:
    combine = row_kernel(op.kind.data, op.result.type, op.result.type)
    return partial(_reduce_tree if op.order.data == "tree" else reduce, combine)


def _reduce_tree(combine: Kernel, level: Lanes) -> Lanes:
    while len(level) > 1:
        paired = len(level) // 2 * 2
        level = np.concatenate((combine(level[0:paired:2], level[1:paired:2]), level[paired:]))
    return level[0]


def _bind_pair_dot(op: det.PairDotOp) -> Kernel:
    return _pair_dot_i8 if dtype_of(op.lhs.type) == np.int8 else _pair_dot_i16


def _pair_dot_i8(unsigned: Lanes, signed: Lanes) -> Lanes:
    products = unsigned.view(np.uint8).astype(np.int32) * signed
    sums = products[0::2] + products[1::2]
    return np.minimum(np.maximum(sums, -0x8000), 0x7FFF).astype(np.int16)


def _pair_dot_i16(lhs: Lanes, rhs: Lanes) -> Lanes:
    products = lhs.astype(np.int32) * rhs
    return products[0::2] + products[1::2]


def _bind_quad_dot(op: det.QuadDotOp) -> Kernel:
    lhs_bytes = np.int8 if op.kind.data == "signed" else np.uint8

    def quad_dot(lhs: Lanes, rhs: Lanes, start: Lanes) -> Lanes:
        return start + sum(
            (lhs >> shift).astype(lhs_bytes).astype(np.int32) * (rhs >> shift).astype(np.int8)
            for shift in (0, 8, 16, 24)
        )

    return quad_dot


BINDERS: dict[str, Binder] = {
    det.BroadcastOp.name: _bind_broadcast,
    det.ExtractOp.name: _bind_extract,
    det.ShuffleOp.name: _bind_shuffle,
    det.LookupOp.name: _bind_lookup,
    det.ReduceOp.name: _bind_reduce,
    det.PairDotOp.name: _bind_pair_dot,
    det.QuadDotOp.name: _bind_quad_dot,
}
