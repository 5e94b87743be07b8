"""The outer products. One instruction and a whole matrix product are the same chain of steps."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.ace_isa import INDEFINITE_NAN
from ...dialects.formats import BF16, F32, without_specials
from ..contraction import Side, fold
from ..floats import round_and_flush, widen
from ..steps import STEPS, Accumulator, Group, Step, add_and_flush, exact_products, outer

_QUIET_BIT = 1 << (F32.fraction_bits - 1)
_INDEFINITE, _POSITIVE_NAN = np.array([INDEFINITE_NAN, F32.nan_code], np.uint32).view(np.float32)


def chain(a: Side, b: Side, profile: str, start: Accumulator | None = None) -> Accumulator:
    """One instruction for each dword of K, ascending. The sides' formats say which instruction."""
    if a.scales is not None:
        # FP4 and FP6 widen to E4M3 exactly, so their own values serve.
        a, b = (side._replace(element=without_specials(side.element)) for side in (a, b))
        step = _scaled_sde if profile == "sde" else partial(_in_spec, STEPS["flush"])
        return fold(step, 4, a, b, start)
    if a.element is BF16:
        step = _bf16_sde if profile == "sde" else partial(_in_spec, STEPS["pair"])
        return fold(step, 2, a, b, start)
    return fold(STEPS["wrap"], 4, a, b, start)


def _with_first_nan(result: NDArray[Any], *inputs: NDArray[Any]) -> Accumulator:
    """The first NaN among the f32 inputs, made quiet. Any other NaN is the indefinite one."""
    result = np.where(np.isnan(result), _INDEFINITE, result)
    for x in reversed(inputs):
        result = np.where(np.isnan(x), (x.view(np.uint32) | _QUIET_BIT).view(np.float32), result)
    return result


def _in_spec(step: Step, c: Accumulator, a: Group, b: Group) -> Accumulator:
    return _with_first_nan(step(c, a, b))


def _scaled_sde(c: Accumulator, a: Group, b: Group) -> Accumulator:
    assert a.scale is not None and b.scale is not None
    has_nan_scale = outer(np.logical_or, np.isnan(a.scale), np.isnan(b.scale))
    return np.where(has_nan_scale, _POSITIVE_NAN, _with_first_nan(STEPS["flush"](c, a, b), c))


def _bf16_sde(c: Accumulator, a: Group, b: Group) -> Accumulator:
    a0, a1 = (widen(a.codes[:, :, None, k]) for k in (0, 1))
    b0, b1 = (widen(b.codes[:, None, :, k]) for k in (0, 1))
    first, second = exact_products(a.values, b.values)
    p0 = _with_first_nan(round_and_flush(first), a0, b0)
    s = _with_first_nan(add_and_flush(second, p0), a1, b1, p0)
    return _with_first_nan(add_and_flush(c, s), c, s)
