"""Loads and stores, through views of every stride and into tiles of every layout."""

from collections.abc import Sequence
from typing import Any

from ..cases import Call, Case, Rng, in_turn
from .move_kernels import DN, ND, NZ, ZN, Late, MoveKernel

ATOMIC = "atomicType = #pto<atomic_type atomic_add>"

# An element, a tile's shape and layout, its valid shape, and the view.
VEC_TRANSFERS: list[Any] = [
    ("f32", (8, 64), ND, None, ((8, 64), (100, 1))),
    ("f16", (4, 48), ND, (3, 37), ((3, 37), (Late(41), 1))),
    ("f32", (8, 24), f"{ND}, pad=3", (Late(5), Late(19)), ((Late(6), Late(19)), (-20, 1))),
    ("bf16", (32, 4), f"{DN}, pad=2", (Late(21), 3), ((21, 3), (1, 23), "dn")),
    ("i8", (4, 64), f"{ND}, pad=3", (2, 33), ((33,), (-1,))),
    ("f32", (16, 1), DN, None, ((16, 1), (1, 1))),
    ("i32", (8, 8), ND, (Late(0), 8), ((8, 8), (8, 1))),
    ("f32", (8, 8), f"{ND}, pad=2", (8, Late(0)), ((8, 8), (8, 1))),
    ("i16", (12, 16), ND, None, ((2, 1, 3, 2, 16), (200, 7, 16, 64, 1))),
    ("f32", (12, 8), ND, None, ((Late(4), Late(3), 8), (8, 40, 1))),
    ("f32", (8, 6), DN, None, ((2, 8, 3), (50, 1, 9), "dn")),
    ("f32", (24, 24), ND, (Late(19), Late(21)), ((19, 21), (1, 19), "dn")),
    ("f16", (16, 16), DN, None, ((16, 16), (16, 1))),
    ("f32", (8, 16), ND, None, ((8, 16), (Late(3), 1))),
    ("f32", (8, 16), DN, None, ((8, 16), (1, 2), "dn")),
    ("ui64", (2, 12), ND, None, ((2, 12), (0, Late(2)))),
]
MAT_TRANSFERS: list[Any] = [
    ("bf16", (32, 64), NZ, None, ((32, 64), (80, 1))),
    ("f32", (32, 24), NZ, (Late(17), Late(19)), ((17, 19), (Late(19), 1))),
    ("f16", (48, 32), ZN, (37, 20), ((37, 20), (1, 40), "dn")),
    ("i8", (64, 32), ZN, None, ((64, 32), (32, 1))),
    ("f16", (32, 32), NZ, (20, 27), ((1, 2, 2, 16, 16), (1024, 512, 256, 16, 1), "nz")),
]


def transfer_kernel(memory: str, transfers: Sequence[Any], rng: Rng | None = None) -> MoveKernel:
    k = MoveKernel("vector" if memory == "vec" else "cube", rng=rng)
    for element, shape, layout, valid, view in transfers:
        tile = k.tile(memory, element, shape, layout, valid)
        k.op("tstore", [tile], k.view(element, *view))
        k.op("tload", [k.view(element, *view)], tile)
    k.surround(memory)
    return k


def moves(number: int, rng: Rng) -> Case:
    memory, transfers = in_turn(number, [("vec", VEC_TRANSFERS), ("mat", MAT_TRANSFERS)])
    k = transfer_kernel(memory, [transfers[at] for at in rng.permutation(len(transfers))[:5]], rng)
    return Case(k.text(), [Call(k.arguments)])
