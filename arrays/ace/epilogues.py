"""The steps that may follow a product, and their lines in its program."""

import json
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...dialects.diagnostics import Fault
from ...runtime.arguments import as_numpy, as_scalar
from ...runtime.dtypes import public_dtype
from ...runtime.programs import tensor_type
from ...runtime.signature import Parameter
from ..inputs import as_stored
from .programs import attribute_text

_ELEMENTS = {
    public_dtype(each).name: each for each in ("f32", "f16", "i32", "i16", "ui16", "i8", "ui8")
}


def _element(dtype: DTypeLike) -> str:
    if (name := np.dtype(dtype).name) not in _ELEMENTS:
        raise Fault("value", f"expected {', '.join(_ELEMENTS)} in an epilogue, found {name}")
    return _ELEMENTS[name]


class Form(NamedTuple):
    """What a program needs to know of a step. `None` stands for the accumulator's type."""

    name: str
    attributes: str
    value_types: tuple[str | None, ...]
    element: str | None


class Step:
    """One step of an epilogue, with the names and options that `ace.epilogue` defines.

    `values` are numbers, or arrays of the accumulator's type; `add_unicast` also takes narrower
    ones. `dtype` is what `store` writes.

    ```python
    steps = [Step("add", bias, along="columns"), Step("max", 0), Step("store", dtype="int8")]
    ```
    """

    def __init__(
        self,
        name: str,
        *values: ArrayLike,
        along: str | None = None,
        shift: int | None = None,
        ties: str | None = None,
        transposed: bool = False,
        dtype: DTypeLike | None = None,
    ) -> None:
        options = {
            "along": along,
            "shift": None if shift is None else operator.index(shift),
            "ties": ties,
            "transposed": bool(transposed) or None,
        }
        self._values = [as_numpy(value, name) for value in values]
        self.form = Form(
            name,
            attribute_text({key: value for key, value in options.items() if value is not None}),
            tuple(tensor_type(v.ndim, _element(v.dtype)) if v.ndim else None for v in self._values),
            None if dtype is None else _element(dtype),
        )

    def arguments(self, accumulator: str) -> list[Any]:
        scalar = Parameter(self.form.name, "scalar", accumulator)
        return [
            as_stored(v, _element(v.dtype), v.shape) if v.ndim else as_scalar(v, scalar)
            for v in self._values
        ]


def as_steps(epilogue: Iterable[object]) -> list[Step]:
    """Reads an iterator only once, so that a program and its arguments see the same steps."""
    steps: list[Step] = []
    for step in epilogue:
        if not isinstance(step, Step):
            raise TypeError(f"expected an ace.Step in the epilogue, found {step!r}")
        steps.append(step)
    return steps


class Epilogue(NamedTuple):
    lines: list[str]
    arguments: dict[str, str]
    results: dict[str, str]


def epilogue_of(forms: Sequence[Form], rank: int, accumulator: str) -> Epilogue:
    """The lines that follow the definition of `%c`."""
    lines, arguments = list[str](), dict[str, str]()
    x, x_type = "c", tensor_type(rank, accumulator)
    for number, form in enumerate(forms):
        values = {f"v{number}_{n}": each or accumulator for n, each in enumerate(form.value_types)}
        names, types = ", ".join(f"%{name}" for name in values), ", ".join(values.values())
        operands = f"%{x} ({names} : {types})" if values else f"%{x}"
        y, y_type = f"c{number}", tensor_type(rank, form.element or accumulator)
        op = f"ace.epilogue {json.dumps(form.name)} {operands} {form.attributes}"
        lines.append(f"%{y} = {op} : {x_type} -> {y_type}")
        x, x_type, arguments = y, y_type, arguments | values
    return Epilogue(lines, arguments, {x: x_type})
