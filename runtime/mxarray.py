"""The block-scaled array that users hold."""

import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..dialects.diagnostics import Fault
from ..dialects.formats import BLOCK_FORMATS, BlockFormat
from ..dialects.values import Stored
from .arguments import as_held, as_numpy, as_scalar
from .cuda.array import on_host
from .dtypes import stands_for
from .engine import Engine, thread_count
from .memory import FrozenParts
from .programs import around_axis, load_program, mx_type, tensor_type
from .signature import Parameter

TENSOR_SCALE = Parameter("tensor_scale", "scalar", "f32")

Buffers = tuple[NDArray[np.uint8], NDArray[np.uint8]]


def block_format(name: str) -> BlockFormat:
    if name not in BLOCK_FORMATS:
        raise ValueError(f"expected a format among {', '.join(BLOCK_FORMATS)}, found {name!r}")
    return BLOCK_FORMATS[name]


def _with_buffers(name: str) -> BlockFormat:
    if (block := block_format(name)).has_tensor_scale:
        raise ValueError(f"expected a format that is only codes and scales, found {name!r}")
    return block


def block_axis(axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise ValueError(f"expected an axis of an array with {rank} dimensions, found {axis}")
    return operator.index(axis) % rank


@cache
def _from_codes(backend: str, format: str, rank: int) -> Engine:
    dense = tensor_type(rank, "ui8")
    arguments = {"codes": dense, "scales": dense}
    scaled, result = "", mx_type(rank, format)
    if BLOCK_FORMATS[format].has_tensor_scale:
        arguments["g"], scaled = "f32", "tensor_scale %g"
    line = f"%q = mx.from_codes %codes, %scales {scaled} : {dense}, {dense} -> {result}"
    return load_program(backend, arguments, [line], {"q": result})


@cache
def _to_codes(backend: str, format: str, rank: int) -> Engine:
    source, dense = mx_type(rank, format), tensor_type(rank, "ui8")
    line = f"%codes, %scales = mx.to_codes %q : {source} -> {dense}, {dense}"
    return load_program(backend, {"q": source}, [line], {"codes": dense, "scales": dense})


def _as_bytes(value: ArrayLike, name: str, narrow_type: str) -> NDArray[Any]:
    array = as_numpy(value, name)
    element = narrow_type if stands_for(array.dtype, narrow_type) else "ui8"
    return as_held(array, Parameter(name, "tensor", element, array.shape))


def _tensor_scale(block: BlockFormat, given: float | None) -> np.generic | None:
    if block.has_tensor_scale:
        return as_scalar(1.0 if given is None else given, TENSOR_SCALE)
    if given is not None:
        raise ValueError(f"expected no tensor scale for {block.name}, found {given!r}")
    return None


class MXArray:
    """An immutable array in a block format. `quantize` and `from_codes` make one.

    Codes are held packed. As the right side of a matmul it also keeps a copy in the order that
    the kernel reads, so that later products do not pack it again.
    """

    __slots__ = ("_axis", "_format", "_stored")

    def __init__(self, format: str, axis: int, stored: Stored) -> None:
        """Takes over the buffers of `stored`, which nothing else may write."""
        self._format, self._axis = format, axis
        is_frozen = type(stored.parts) is FrozenParts
        self._stored = stored if is_frozen else Stored(stored.shape, FrozenParts(stored.parts))

    @classmethod
    def from_codes(
        cls,
        codes: ArrayLike,
        scales: ArrayLike,
        format: str,
        axis: int = -1,
        *,
        tensor_scale: float | None = None,
        backend: str = "cpu",
        threads: int | None = None,
    ) -> MXArray:
        """Packs one code per element and one scale byte per block along `axis`."""
        block = block_format(format)
        code_bytes = _as_bytes(codes, "codes", block.element.mlir_type)
        scale_bytes = _as_bytes(scales, "scales", block.scale.mlir_type)
        shape, axis = code_bytes.shape, block_axis(axis, code_bytes.ndim)
        if scale_bytes.shape != (wanted := _scales_shape(block, shape, axis)):
            message = f"expected scales of shape {list(wanted)}, found {list(scale_bytes.shape)}"
            raise Fault("shape", message)
        dense = [each.reshape(around_axis(each.shape, axis)) for each in (code_bytes, scale_bytes)]
        values: list[Any] = [Stored(each.shape, (each,)) for each in dense]
        if (scale := _tensor_scale(block, tensor_scale)) is not None:
            values.append(scale)
        (stored,) = _from_codes(backend, format, dense[0].ndim).run(values, thread_count(threads))
        return cls(format, axis, Stored(shape, stored.parts))

    def to_codes(
        self, *, backend: str = "cpu", threads: int | None = None
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """New arrays of the codes, one to a byte, and of the scale bytes."""
        folded = Stored(around_axis(self.shape, self._axis), self._stored.parts)
        engine = _to_codes(backend, self._format, len(folded.shape))
        codes, scales = engine.run([folded], thread_count(threads))
        scales_shape = _scales_shape(BLOCK_FORMATS[self._format], self.shape, self._axis)
        return (
            codes.parts[0].view(np.uint8).reshape(self.shape),
            scales.parts[0].view(np.uint8).reshape(scales_shape),
        )

    @classmethod
    def from_packed(
        cls,
        codes: ArrayLike,
        scales: ArrayLike,
        format: str,
        shape: Sequence[int],
        axis: int = -1,
        *,
        tensor_scale: float | None = None,
    ) -> MXArray:
        """The reverse of `to_packed`. It copies the bytes, which may come in any shape."""
        block, axis = block_format(format), block_axis(axis, len(shape))
        parts: list[NDArray[Any]] = []
        for given, name, number, wanted in zip(
            (codes, scales),
            ("codes", "scales"),
            (block.element, block.scale),
            block.part_shapes(shape, axis),
            strict=False,
        ):
            array = _as_bytes(given, name, number.mlir_type if number.bits == 8 else "ui8")
            if array.size != math.prod(wanted):
                message = f"expected {math.prod(wanted)} bytes of {name}, found {array.size}"
                raise Fault("shape", message)
            parts.append(array.reshape(wanted).copy())
        whole_bytes, bits = divmod(shape[axis] % block.block_size * block.element.bits, 8)
        tail = parts[0][:, -1:, whole_bytes:].view(np.uint8)
        if (whole_bytes or bits) and ((tail[..., 0] >> bits).any() or tail[..., 1:].any()):
            raise Fault("value", "expected codes of 0 after the end of each line, found others")
        if (scale := _tensor_scale(block, tensor_scale)) is not None:
            if not 0 < scale.item() < math.inf:
                raise Fault("value", f"expected a positive, finite tensor scale, found {scale}")
            parts.append(np.array(scale))
        return cls(format, axis, Stored(tuple(shape), tuple(parts)))

    def to_packed(self) -> Buffers:
        """Read-only views of the codes, [lines, blocks, bytes], and the scales, [lines, blocks].

        A line is a run along the block axis. Codes are packed from the lowest bit up.
        """
        codes, scales = (part.view(np.uint8) for part in on_host(self._stored).parts[:2])
        codes.flags.writeable = scales.flags.writeable = False
        return codes, scales

    @staticmethod
    def new_buffers(format: str, shape: Sequence[int], axis: int = -1) -> Buffers:
        """Zeroed buffers, for a kernel to write an array of this shape into."""
        block = _with_buffers(format)
        lines, blocks, size = block.part_shapes(shape, block_axis(axis, len(shape)))[0]
        codes = np.zeros((lines, blocks * size), np.uint8)
        return codes, np.zeros((lines, blocks + blocks % 2), np.uint8)

    @classmethod
    def from_buffers(
        cls, codes: ArrayLike, scales: ArrayLike, format: str, shape: Sequence[int], axis: int = -1
    ) -> MXArray:
        """The reverse of `to_buffers`. It copies them."""
        block, axis = _with_buffers(format), block_axis(axis, len(shape))
        wanted = cls.new_buffers(format, shape, axis)
        packed, paired = as_numpy(codes, "codes"), as_numpy(scales, "scales")
        for array, like, name in zip((packed, paired), wanted, ("codes", "scales"), strict=True):
            if array.shape != like.shape:
                message = f"expected {name} of shape {list(like.shape)}, found {list(array.shape)}"
                raise Fault("shape", message)
        blocks = block.block_count(shape[axis])
        return cls.from_packed(packed, paired[:, :blocks], format, shape, axis)

    def to_buffers(self) -> Buffers:
        """The packed codes and the scales, read-only, as kernels of `convert-mx-to-pto` take them.

        Each has a row for every line along the block axis. They are the array's own storage, except
        that an odd number of scales is copied, and a 0 put after them.
        """
        _with_buffers(self._format)
        codes, scales = self.to_packed()
        lines, blocks, size = codes.shape
        codes = codes.reshape(lines, blocks * size)
        scales = np.pad(scales, [(0, 0), (0, 1)]) if blocks % 2 else scales
        scales.flags.writeable = False
        return codes, scales

    def _on_host(self) -> MXArray:
        return MXArray(self._format, self._axis, on_host(self._stored))

    @property
    def codes(self) -> NDArray[np.uint8]:
        return self._on_host().to_codes()[0]

    @property
    def scales(self) -> NDArray[np.uint8]:
        return self._on_host().to_codes()[1]

    @property
    def tensor_scale(self) -> np.float32 | None:
        """NVFP4's scale of the whole array."""
        has_one = BLOCK_FORMATS[self._format].has_tensor_scale
        return on_host(self._stored.parts[2]).flat[0] if has_one else None

    @property
    def format(self) -> str:
        return self._format

    @property
    def axis(self) -> int:
        return self._axis

    @property
    def stored(self) -> Stored:
        return self._stored

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stored.shape

    @property
    def ndim(self) -> int:
        return len(self._stored.shape)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._stored.parts)

    @property
    def T(self) -> MXArray:
        """The last two axes swapped, without moving data. One of them must be the block axis."""
        if self.ndim == 1:
            return self
        if self._axis < self.ndim - 2:
            raise ValueError(f"expected blocks along one of the last two axes, found {self._axis}")
        *batch, rows, columns = self.shape
        swapped = Stored((*batch, columns, rows), self._stored.parts)
        return MXArray(self._format, 2 * self.ndim - 3 - self._axis, swapped)

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        # NumPy would otherwise wrap it in an array of objects.
        raise TypeError("an MXArray must be dequantized before NumPy can use it")

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses and kept buffers mean nothing to a copy.
        return MXArray, (self._format, self._axis, Stored(self.shape, tuple(self._stored.parts)))

    def __repr__(self) -> str:
        return f"MXArray({self._format}, shape={self.shape}, axis={self._axis})"


def _scales_shape(block: BlockFormat, shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return (*shape[:axis], block.block_count(shape[axis]), *shape[axis + 1 :])


def expect_mxarray(value: object, name: str) -> None:
    if not isinstance(value, MXArray):
        raise Fault("value", f"expected an MXArray for '{name}', found {type(value).__name__}")
