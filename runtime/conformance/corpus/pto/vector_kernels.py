"""Writes kernels of many vector ops, each on tiles of its own within one image of vec memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .....dialects.pto.elements import element_bytes, element_spelled
from ..cases import Rng
from ..data import Array, limits_of, random_bits
from ..writer import Named
from .move_kernels import DN, ND, NZ, Late, MoveKernel, Sizes

FLOATS: dict[str, Any] = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
_OPAQUE = ("hif8", "f4E2M1x2", "f4E1M2x2")
_LINE = 512
_MOST_BYTES = 120 << 10

Data = Callable[[Rng, str, int], Array]
"""It takes an element type and a count."""


class Geometry(NamedTuple):
    """How a case lays out its tiles."""

    shape: tuple[int, int]
    valid: tuple[int, int] | None = None
    layout: str = ND
    parent: tuple[int, int] | None = None
    """The tiles are subviews of such tiles."""
    shift: int | None = None
    """The destination lies so many bytes after the first source."""


GEOMETRIES = {
    "whole": Geometry((3, 32)),
    "tail": Geometry((3, 64), (2, 37)),
    "dynamic": Geometry((4, 64), (Late(3), Late(43))),
    "in place": Geometry((3, 32), (3, Late(29)), shift=0),
    "overlapping": Geometry((3, 32), shift=32),
    "subview": Geometry((2, 21), parent=(4, 64)),
    "no columns": Geometry((2, 32), (2, Late(0))),
    "no rows": Geometry((2, 32), (Late(0), 32)),
    "columns": Geometry((32, 3), (Late(27), 2), DN),
    "boxes": Geometry((16, 32), (Late(5), 27), NZ),
}


def spelling(element: str) -> str:
    return f"!pto.{element}" if element in _OPAQUE else element


def size_of(element: str) -> int:
    return element_bytes(element_spelled(spelling(element)))


def awkward(rng: Rng, element: str, count: int) -> Array:
    """Bits of ordinary numbers, ties and repeats, and here and there of special or any values."""
    size = size_of(element)
    noise = random_bits(rng, count, f"u{size}")
    if element in FLOATS:
        dtype, scale = FLOATS[element], 2.0 ** rng.choice([0, 0, 0, 3, 8, -20], count)
        numbers = rng.standard_normal(count) * scale
        numbers = np.where(rng.random(count) < 0.4, np.round(numbers * 2) / 2, numbers)
        most, least = float(limits_of(dtype).max), limits_of(dtype).smallest_subnormal
        edges = np.array([0.0, np.inf, np.nan, most, float(least), 1.0])
        edges = np.concatenate((edges, -edges)).astype(dtype).view(noise.dtype)
        edges = np.append(edges, edges[[1, 7]] + 1)
        usual = numbers.astype(dtype).view(noise.dtype)
    elif element[0] in "iu" and element[-2:] != "i4":
        top = 1 << 8 * size - 1
        edges = np.array([top, top - 1, 2 * top - 1, 0], noise.dtype)
        usual = rng.integers(-9, 10, count).astype(noise.dtype)
    else:
        return noise
    return np.choose(
        rng.choice(3, count, p=[0.8, 0.1, 0.1]), [usual, rng.choice(edges, count), noise]
    )


def tame(rng: Rng, element: str, count: int) -> Array:
    """Finite numbers of one size, so that the order of a sum shows in its rounding."""
    if element not in FLOATS:
        return awkward(rng, element, count)
    return rng.standard_normal(count).astype(FLOATS[element])


def among(*numbers: int) -> Data:
    return lambda rng, element, count: rng.choice(numbers, count).astype(f"i{size_of(element)}")


class VectorKernel(MoveKernel):
    def __init__(self, target: str, rng: Rng | None = None) -> None:
        super().__init__("vector", target, rng)
        self.image, self.end = random_bits(self.rng, 192 << 10, np.uint8), 0
        self.geometry, self._first_source = GEOMETRIES["whole"], None
        self.trials: list[tuple[int, Trial]] = []
        """Each with the end of its tiles."""

    def source(self, element: str, data: Data = awkward, **changes: Any) -> Named:
        """A tile of the case's geometry, but for `changes`."""
        shape, valid, layout, parent, _ = self.geometry._replace(**changes)
        at, count = self.end, int(np.prod(parent or shape))
        self.end += -(-(count * size_of(element) + 32) // _LINE) * _LINE
        values = data(self.rng, element, count).view(np.uint8)
        self.image[at : at + values.size] = values
        self._first_source = at if self._first_source is None else self._first_source
        return self._tile_at(at, element, shape, valid, layout, parent)

    def plain(
        self,
        element: str,
        shape: Sizes,
        data: Data = awkward,
        layout: str = ND,
        valid: Sizes | None = None,
    ) -> Named:
        return self.source(element, data, shape=shape, valid=valid, layout=layout, parent=None)

    def result(self, element: str, **changes: Any) -> Named:
        shape, valid, layout, parent, shift = self.geometry._replace(**changes)
        if shift is None or self._first_source is None:
            return self.source(element, **changes)
        self.end += int(np.prod(shape)) * size_of(element) // _LINE * _LINE + _LINE
        return self._tile_at(self._first_source + shift, element, shape, valid, layout, parent)

    def _tile_at(
        self,
        at: int,
        element: str,
        shape: Sizes,
        valid: Sizes | None,
        layout: str,
        parent: Sizes | None,
    ) -> Named:
        tile = self.tile("vec", spelling(element), parent or shape, layout, valid, at)
        return self.subview(tile, np.subtract(parent, shape).tolist(), shape) if parent else tile

    def scalar(self, element: str, number: float) -> Named:
        value = FLOATS[element](number) if element in FLOATS else number
        return self.parameter(element.removeprefix("u"), value)

    def emit(
        self,
        mnemonic: str,
        ins: Sequence[Named],
        outs: Named | Sequence[Named],
        options: str = "",
        inside: str = "",
    ) -> None:
        """`inside` are options that stand among the `ins`."""
        self.op(mnemonic, ins, outs, options)
        if inside:
            self.lines[-1] = self.lines[-1].replace(" : ", f" {inside} : ", 1)

    def add(self, case: Trial) -> None:
        self.geometry = (
            GEOMETRIES[case.geometry] if isinstance(case.geometry, str) else case.geometry
        )
        self._first_source = None
        case.write(self, *case.arguments)
        self.trials.append((self.end, case))

    def enclose(self) -> None:
        """Loads the image first, and stores it to the last argument at the end."""
        self.surround("vec", self.image[: self.end].view(np.uint32))


class Trial(NamedTuple):
    write: Callable[..., None]
    arguments: tuple[Any, ...]
    """The first is the op."""
    geometry: str | Geometry = "whole"
    target: str = "a5"

    def __str__(self) -> str:
        return " ".join(map(str, (*self.arguments, self.geometry, self.target)))


def kernels_of(cases: Sequence[Trial]) -> Iterator[VectorKernel]:
    for target in ("a2a3", "a5"):
        kernel = VectorKernel(target)
        for case in (case for case in cases if case.target == target):
            if kernel.end > _MOST_BYTES:
                yield kernel
                kernel = VectorKernel(target)
            kernel.add(case)
        if kernel.end:
            yield kernel
