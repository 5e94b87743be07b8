"""The NumPy types that stand for MLIR's element types."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ..dialects.formats import BF16, INT8, NARROW_FORMATS
from ..dialects.values import DTYPES

_FROM_ML_DTYPES = {
    number.mlir_type: number.dtype
    for number in (*NARROW_FORMATS.values(), BF16)
    if number is not INT8
}


@cache
def held_dtype(element: str) -> np.dtype[Any]:
    """How the engines hold it: signless, and narrow floats as bytes."""
    signless = element.removeprefix("u").removeprefix("s")
    return DTYPES.get(signless, DTYPES["i8"])


@cache
def public_dtype(element: str) -> np.dtype[Any]:
    """What users get. ml_dtypes is imported only for a type that needs it."""
    if element in _FROM_ML_DTYPES:
        return np.dtype(getattr(import_module("ml_dtypes"), _FROM_ML_DTYPES[element]))
    held = held_dtype(element)
    return np.dtype(f"u{held.itemsize}") if element.startswith("u") and held.kind == "i" else held


def stands_for(dtype: np.dtype[Any], element: str) -> bool:
    """Integers may have either sign, and narrow floats may come as their bits."""
    held = held_dtype(element)
    if dtype.itemsize != held.itemsize:
        return False
    if element in _FROM_ML_DTYPES:
        is_raw = dtype.kind == "u" or (dtype.type is np.void and dtype.fields is None)
        return is_raw or dtype.name == _FROM_ML_DTYPES[element]
    return dtype.kind in "iu" if held.kind == "i" else dtype.type is held.type
