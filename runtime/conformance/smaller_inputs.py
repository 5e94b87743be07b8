"""Shrinks the arguments of a call: first their sizes, and then their elements, to zero."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...dialects.formats import BLOCK_FORMATS
from ..mxarray import MXArray
from ..signature import Parameter

_MOST_PIECES = 16

Arguments = Sequence[Any]


def _sizes(value: Any, parameter: Parameter) -> list[int | None]:
    """Those that the type leaves open. An `index` may well be one too."""
    if parameter.kind == "scalar":
        return [int(value)] if parameter.element == "index" else []
    if parameter.is_pointer:
        return []
    pairs = zip(value.shape, parameter.shape, strict=True)
    return [size if declared is None else None for size, declared in pairs]


def _cut(value: Any, parameter: Parameter, dims: Sequence[int], kept: range) -> Any:
    if not dims:
        return value
    if parameter.kind == "scalar":
        return len(kept)
    place = [
        slice(kept.start, kept.stop) if dim in dims else slice(None) for dim in range(value.ndim)
    ]
    if not isinstance(value, MXArray):
        return value[*place].copy()
    codes, scales = value.to_codes(backend="oracle")
    codes, block = codes[*place], BLOCK_FORMATS[value.format]
    first = (place[value.axis].start or 0) // block.block_size
    place[value.axis] = slice(first, first + block.block_count(codes.shape[value.axis]))
    scale: Any = value.tensor_scale
    return MXArray.from_codes(
        codes, scales[*place], value.format, value.axis, tensor_scale=scale, backend="oracle"
    )


def _shorter(arguments: Arguments, parameters: Sequence[Parameter]) -> Iterator[Arguments]:
    """Dimensions of one size may have to agree, so they are cut together before each alone."""
    pairs = list(zip(arguments, parameters, strict=True))
    places: dict[int, list[tuple[int, int]]] = {}
    for number, pair in enumerate(pairs):
        for dim, size in enumerate(_sizes(*pair)):
            if size is not None and size > 1:
                places.setdefault(size, []).append((number, dim))
    together = sorted(places.items(), reverse=True)
    alone = [(size, [each]) for size, group in together if group[1:] for each in group]
    for size, group in together + alone:
        dims = [[dim for at, dim in group if at == number] for number in range(len(pairs))]
        for ends in (0, size // 2), (size // 2, size), (0, size * 7 // 8), (-(-size // 8), size):
            yield [_cut(*pair, own, range(*ends)) for pair, own in zip(pairs, dims, strict=True)]


def shrink_sizes(
    arguments: Arguments, parameters: Sequence[Parameter], diverges: Callable[[Arguments], bool]
) -> Arguments:
    while shorter := next(filter(diverges, _shorter(arguments, parameters)), None):
        arguments = shorter
    return arguments


def zero_elements(arguments: Arguments, diverges: Callable[[Arguments], bool]) -> Arguments:
    for number, value in enumerate(arguments):
        size = value.size if type(value) is np.ndarray else 0
        step = size
        while step and step * _MOST_PIECES >= size:
            for start in range(0, size, step):
                plainer = arguments[number].copy()
                if (piece := plainer.reshape(-1)[start : start + step].view(np.uint8)).any():
                    piece[:] = 0
                    candidate = [*arguments[:number], plainer, *arguments[number + 1 :]]
                    arguments = candidate if diverges(candidate) else arguments
            step //= 2
    return arguments
