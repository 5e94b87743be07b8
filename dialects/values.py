"""Run-time values as every engine holds them. This module does not import xDSL."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DTYPES: dict[str, np.dtype[Any]] = {
    "i1": np.dtype(np.bool_),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "index": np.dtype(np.int64),
    "f16": np.dtype(np.float16),
    # NumPy has no bfloat16, and ml_dtypes is slow to import.
    "bf16": np.dtype(np.uint16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}
"""The NumPy type that holds each of `det`'s scalar types."""


class Stored(NamedTuple):
    """A tensor of any kind: its logical shape and the row-major buffers that `det.open` gives."""

    shape: tuple[int, ...]
    parts: tuple[NDArray[Any], ...]
