"""Writes kernels of many moves, in which every tile starts as noise and ends in an output."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .....interpreter.pto.elements import dtype_of
from ..cases import Rng
from ..data import Array, random_bits
from ..writer import Named, Writer, names_of, types_of

ND, DN = "blayout=row_major", "blayout=col_major"
NZ, ZN = f"{DN}, slayout=row_major", f"{ND}, slayout=col_major"
ZZ, NN = f"{ND}, slayout=row_major", f"{DN}, slayout=col_major"
ACC = f"{NZ}, fractal=1024"


Sizes = Sequence[int]


class Late(int):
    """A number that the kernel gets as an argument."""


def size_of(element: str) -> int:
    return dtype_of(element.removeprefix("!pto.")).itemsize


class MoveKernel(Writer):
    def __init__(self, kind: str = "vector", target: str = "a2a3", rng: Rng | None = None) -> None:
        super().__init__()
        self.kind, self.target, self.rng = kind, target, rng or np.random.default_rng(0)
        self.arguments: list[Any] = []
        self._ends: dict[str, int] = {}

    def parameter(self, written: str, argument: Any) -> Named:
        self.arguments.append(argument)
        return self.declare(written)

    def number(self, number: int, written: str = "index") -> Named:
        if isinstance(number, Late):
            return self.parameter(written, int(number))
        return self.define(f"arith.constant {number} : {written}", written)

    def _listed(self, numbers: Sizes) -> str:
        return ", ".join(self.number(each).name for each in numbers)

    def view(
        self,
        element: str,
        shape: Sizes,
        strides: Sizes | None = None,
        order: str | None = None,
        data: Array | None = None,
        offset: Named | None = None,
    ) -> Named:
        """Of a new array, of noise unless `data` is given, that is just large enough."""
        strides = strides or [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
        reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
        if data is None:
            data = random_bits(self.rng, sum(map(abs, reaches)) + 1, f"u{size_of(element)}")
        pointer = self.parameter(
            f"!pto.ptr<{element}>", data.view(dtype_of(element.removeprefix("!pto.")))
        )
        if back := -sum(reach for reach in reaches if reach < 0):
            offset = self.number(back)
        if offset:
            text = f"pto.addptr {pointer}, {offset} : {pointer.type}"
            pointer = self.define(f"{text} -> {pointer.type}", pointer.type)
        sizes, fields = self._listed(shape), "?x" * len(shape) + element
        layout = f"{{layout = #pto.layout<{order}>}}" if order else ""
        whole = self.define(
            f"pto.make_tensor_view {pointer.name}, shape = [{sizes}], "
            f"strides = [{self._listed(strides)}] {layout} : !pto.tensor_view<{fields}>",
            f"!pto.tensor_view<{fields}>",
        )
        part = f"!pto.partition_tensor_view<{fields}>"
        return self.define(
            f"pto.partition_view {whole.name}, offsets = [{self._listed([0] * len(shape))}], "
            f"sizes = [{sizes}] : {whole.type} -> {part}",
            part,
        )

    def tile(
        self,
        memory: str,
        element: str,
        shape: Sizes,
        layout: str = ND,
        valid: Sizes | None = None,
        at: int | None = None,
    ) -> Named:
        """By default, in bytes of its own."""
        if at is None:
            at = self._ends.get(memory, 0)
            self._ends[memory] = at + -(-math.prod(shape) * size_of(element) // 512) * 512
        extents = f"valid=?x?, {layout}" if valid else layout
        written = f"!pto.tile_buf<{memory}, {shape[0]}x{shape[1]}x{element}, {extents}>"
        clauses = [f"addr = {self.number(at, 'i64').name}"]
        for name, extent in zip(("valid_row", "valid_col"), valid or (), strict=False):
            clauses.append(f"{name} = {self.number(extent).name}")
        return self.define(f"pto.alloc_tile {' '.join(clauses)} : {written}", written)

    def subview(self, tile: Named, corner: Sizes, shape: Sizes) -> Named:
        memory, whole, *rest = tile.type.split(", ")
        part = ", ".join([memory, f"{shape[0]}x{shape[1]}x{whole.split('x', 2)[2]}", *rest])
        place = f"[{self._listed(corner)}] sizes [{shape[0]}, {shape[1]}]"
        return self.define(f"pto.subview {tile.name}{place} : {tile.type} -> {part}", part)

    def op(
        self,
        mnemonic: str,
        ins: Sequence[Named],
        outs: Named | Sequence[Named],
        options: str = "",
        extra: str = "",
    ) -> None:
        def spelled(operands: Sequence[Named]) -> str:
            return f"{names_of(operands)} : {types_of(operands)}"

        outs = [outs] if isinstance(outs, Named) else outs
        attributes = options and f" {{{options}}}"
        line = f"pto.{mnemonic} ins({spelled(ins)}{extra}) outs({spelled(outs)}){attributes}"
        self.lines.append(line)

    def loaded(
        self, memory: str, element: str, data: Array, layout: str = ND, valid: Sizes | None = None
    ) -> Named:
        """A tile that holds this array, by way of mat if it has to."""
        near = memory if memory == "vec" else "mat"
        at, shape = self._ends.get(near, 0), data.shape
        staging = NZ if memory in ("left", "right") and "f4" not in element else layout
        whole = self.tile(near, element, shape, staging)
        self.op("tload", [self.view(element, shape, data=data)], whole)
        if memory == near:
            return self.tile(memory, element, shape, layout, valid, at)
        at = self._ends.get(memory, 0)
        self.op("tmov", [whole], self.tile(memory, element, shape, layout))
        return self.tile(memory, element, shape, layout, valid, at)

    def keep(
        self, tile: Named, element: str, shape: Sizes, options: str = "", extra: str = ""
    ) -> None:
        self.op("tstore", [tile], self.view(element, shape), options, extra)

    def text(self) -> str:
        kind = self.kind and f"attributes {{pto.kernel_kind = #pto.kernel_kind<{self.kind}>}}"
        function = self.function(attributes=kind)
        return f'module attributes {{pto.target_arch = "{self.target}"}} {{\n{function}}}\n'

    def surround(self, memory: str, words: Array | None = None) -> None:
        """Fills what is used of a memory first, by default with noise, and stores it last."""
        body, self.lines = self.lines, []
        shape = (self._ends[memory] if words is None else words.nbytes) // 512, 128
        whole = self.tile(memory, "i32", shape, at=0)
        self.op("tload", [self.view("i32", shape, data=words)], whole)
        self.lines += body
        self.keep(whole, "i32", shape)
