"""A value for each argument, from `--arg`, `--inputs`, `--size` and `--random`, in that order."""

import argparse
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..dialects.diagnostics import MAX_BUFFER_BYTES, Diagnostic, Fault
from ..dialects.formats import BLOCK_FORMATS, E8M0
from ..dialects.formulas import evaluate
from ..runtime.arguments import as_scalar, check_shape, refusal
from ..runtime.dtypes import held_dtype, public_dtype
from ..runtime.mxarray import MXArray
from ..runtime.signature import Parameter
from .npz import read_npz

_LARGEST_RANDOM_COUNT = 16
_WHOLE_TILES = (64, 128)


def gather_arguments(
    parameters: Sequence[Parameter], options: argparse.Namespace, backend: str
) -> list[Any]:
    """`backend` packs and quantizes."""
    scalars: dict[str, str] = dict(options.arg)
    scalar_names = [parameter.name for parameter in parameters if parameter.kind == "scalar"]
    _expect_known("--arg to name a scalar", scalars, scalar_names)
    stored = {} if options.inputs is None else read_npz(options.inputs)
    keys = [key for parameter in parameters for key in _keys(parameter)]
    _expect_known(f"each array in {options.inputs} to name an argument", stored, keys)
    sized = _resized(parameters, options.size)
    is_kernel = any(parameter.is_pointer for parameter in parameters)

    def value_of(number: int, parameter: Parameter) -> Any:
        name = parameter.name
        if name in scalars:
            return _parse_scalar(scalars[name], parameter)
        if not stored.keys().isdisjoint(_keys(parameter)):
            value = _stored_value(parameter, stored, backend)
            check_shape(sized.get(name, parameter), value.shape)
            return value
        if options.random is not None:
            # A stream for each argument, so that giving one leaves the others as they were.
            generator = np.random.default_rng([options.random, number])
            if is_kernel and parameter.kind == "scalar" and not _is_float(parameter):
                # Other numbers seldom fit a kernel's tiles, or keep its offsets in range.
                fits = parameter.is_extent and held_dtype(parameter.element).itemsize > 1
                return as_scalar(int(generator.choice(_WHOLE_TILES)) if fits else 1, parameter)
            return _random_value(sized.get(name) or spanned(parameter), generator, backend)
        if parameter.kind == "buffer" and name in sized:
            return np.zeros(_full_shape(sized[name]), held_dtype(parameter.element))
        other = {"scalar": "--arg, ", "buffer": "--size for zeros, "}.get(parameter.kind, "")
        raise refusal(parameter, f"nothing; give {other}--inputs or --random")

    def spanned(parameter: Parameter) -> Parameter:
        """A pointer's array is as long as its views, given the scalars."""
        if parameter.length is None:
            return parameter
        integers = {
            each.name: int(as_scalar(value_of(number, each), each))
            for number, each in enumerate(parameters)
            if each.kind == "scalar" and not _is_float(each)
        }
        return parameter._replace(shape=(evaluate(parameter.length, integers),))

    return [value_of(number, parameter) for number, parameter in enumerate(parameters)]


def _expect_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise Diagnostic(f"expected {what} ({', '.join(known) or 'none'}), found {name!r}")


def _keys(parameter: Parameter) -> list[str]:
    """Its names in an `.npz` file."""
    if parameter.kind != "mx":
        return [parameter.name]
    has_tensor_scale = BLOCK_FORMATS[parameter.element].has_tensor_scale
    parts = ["codes", "scales", *(["tensor_scale"] if has_tensor_scale else [])]
    return [f"{parameter.name}.{part}" for part in parts]


def _stored_value(parameter: Parameter, stored: Mapping[str, NDArray[Any]], backend: str) -> Any:
    if parameter.kind != "mx":
        return stored[parameter.name]
    keys = _keys(parameter)
    for key in keys[:2]:
        if key not in stored:
            raise refusal(parameter, f"no array {key!r}")
    codes, scales = (stored[key] for key in keys[:2])
    check_shape(parameter, codes.shape)
    tensor_scale: Any = stored.get(keys[2]) if keys[2:] else None
    try:
        return MXArray.from_codes(
            codes,
            scales,
            parameter.element,
            parameter.axis,
            tensor_scale=tensor_scale,
            backend=backend,
        )
    except Fault as fault:
        raise Diagnostic(f"in the arrays of '{parameter.name}': {fault.message}") from None


def _parse_scalar(text: str, parameter: Parameter) -> np.generic:
    """As in source text, hexadecimal is a float's bit pattern and overflow is refused."""
    is_float, is_hex = _is_float(parameter), "0x" in text.lower()
    dtype = public_dtype(parameter.element)
    try:
        if is_float and is_hex:
            return np.array([int(text, 16)], f"u{dtype.itemsize}").view(dtype)[0]
        if is_float:
            value = as_scalar(float(text), parameter).view(dtype)
            if math.isinf(value.item()) and "inf" not in text.lower():
                raise OverflowError
            return value
        if parameter.element == "i1" and text.lower() in ("true", "false"):
            return np.bool_(text.lower() == "true")
        return as_scalar(int(text, 16 if is_hex else 10), parameter)
    except ValueError:
        raise refusal(parameter, repr(text)) from None
    except OverflowError:
        raise refusal(parameter, f"{text}, which is out of range") from None


def _is_float(parameter: Parameter) -> bool:
    return parameter.element.startswith(("f", "bf"))


def _resized(
    parameters: Sequence[Parameter], sizes: Iterable[tuple[str, tuple[int, ...]]]
) -> dict[str, Parameter]:
    """The parameters that `--size` names, with their shapes as it refines them."""
    shaped = {parameter.name: parameter for parameter in parameters if parameter.kind != "scalar"}
    dimensions = {
        f"{name}.{dim}": (name, dim)
        for name, parameter in shaped.items()
        for dim in range(len(parameter.shape))
    }
    sized: dict[str, Parameter] = {}
    for key, given in sizes:
        _expect_known("--size to name an array or a dimension", [key], [*shaped, *dimensions])
        name, dim = (key, None) if key in shaped else dimensions[key]
        parameter = sized.get(name, shaped[name])
        shape = (
            given if dim is None else (*parameter.shape[:dim], *given, *parameter.shape[dim + 1 :])
        )
        if parameter.is_pointer:
            sized[name] = parameter._replace(shape=shape)
            continue
        if len(shape) != len(parameter.shape) or any(
            wanted not in (None, size) for wanted, size in zip(parameter.shape, shape, strict=True)
        ):
            raise refusal(parameter, f"--size {key}={'x'.join(map(str, given))}")
        sized[name] = parameter._replace(shape=shape)
    return sized


def _full_shape(parameter: Parameter) -> tuple[int, ...]:
    name, shape = parameter.name, tuple(size for size in parameter.shape if size is not None)
    if len(shape) != len(parameter.shape):
        example = "x".join(str(64 if size is None else size) for size in parameter.shape)
        missing = "no size that the kernel implies" if parameter.is_pointer else "no size for '?'"
        raise refusal(parameter, f"{missing}; give one, as in --size {name}={example}")
    if math.prod(size or 1 for size in shape) > MAX_BUFFER_BYTES:
        raise Diagnostic(f"the shape {list(shape)} of '{name}' is too large for memory")
    return shape


def _random_value(parameter: Parameter, generator: np.random.Generator, backend: str) -> Any:
    shape, element = _full_shape(parameter), parameter.element
    if parameter.kind == "mx":
        from ..arrays import quantize

        normal = generator.standard_normal(shape, np.float32)
        return quantize(normal, element, parameter.axis, backend=backend)
    dtype = public_dtype(element)
    if _is_float(parameter):
        normal = generator.standard_normal(shape, np.float64 if element == "f64" else np.float32)
        return np.asarray(abs(normal) if element == E8M0.mlir_type else normal).astype(dtype)
    if element == "i1":
        return generator.integers(0, 2, shape, np.bool_)
    if element == "index" or parameter.kind == "scalar" or parameter.steers:
        # It may well be the count of a loop.
        return generator.integers(1, _LARGEST_RANDOM_COUNT, shape, dtype, endpoint=True)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
