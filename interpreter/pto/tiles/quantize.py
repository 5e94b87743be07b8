"""Conversion and quantization."""

import numpy as np

from ....dialects.formats import E2M1, E4M3, E8M0, FloatFormat
from ....dialects.pto.regions import PAIRS, elements_per_column
from ...codes import Numbers, split_binade
from ..conversion import TO_INTEGRAL, convert, elements_of
from ..elements import Array, is_integer, numbers_of
from ..memories import Data
from .arithmetic import operation
from .marks import derived, interleaved, lines, moved, reshaped, runs
from .moves import write_in_scale_order
from .operands import Meaning, Run

_GROUP = 32
_MX_ELEMENTS = {"MXFP8": ("f8E4M3FN", E4M3), "MXFP4_E2M1": ("f4E2M1x2", E2M1)}


def _convert(run: Run) -> None:
    """`elements_of` states each mode and each overflow.

    From a float to f32 nothing saturates, and f32 to f32 rounds to an integral value. The region
    counts numbers, of which a byte may hold two.
    """
    a, d, mode = run.tile("a"), run.tile("d"), run.op.option("rmode")
    is_widening = d.element == "f32" and not is_integer(a.element)
    saturate = run.op.option("satmode") == "ON" and not is_widening
    packing = elements_per_column(a)
    source = run.read("a", cols=-(-run.cols // packing))
    x = numbers_of(source.values, a.element)[:, : run.cols]
    if a.element == d.element == "f32":
        x = TO_INTEGRAL[mode](x)
    spread = source.at(np.s_[:, np.arange(run.cols) // packing]) if packing > 1 else source
    _write_elements(run, elements_of(x, d.element, mode, saturate), spread)


def _write_elements(run: Run, values: Array, source: Data) -> None:
    run.write("d", derived(values, runs(source, 2) if run.tile("d").element in PAIRS else source))


def _per_row(run: Run, role: str) -> Data:
    column = run.read(role, cols=1)
    return derived(convert(column.values, run.tile(role).element, "f32"), column)


def _quantize(run: Run) -> None:
    """The product, and the sum for `INT8_ASYM`, are each rounded to f32. `a` keeps its bytes."""
    a, scale = run.read("a"), _per_row(run, "scale")
    x, target = derived(a.values * scale.values, a, scale), "i8"
    if run.op.option("quant_type") == "INT8_ASYM":
        offset = _per_row(run, "offset")
        x, target = derived(x.values + offset.values, x, offset), "ui8"
    run.write("d", derived(convert(x.values, "f32", target, saturate=True), x))


def _dequantize(run: Run) -> None:
    a, scale, offset = run.read("a"), _per_row(run, "scale"), _per_row(run, "offset")
    centred = convert(a.values, run.tile("a").element, "f32") - offset.values
    run.write("d", derived(operation("mul", "f32")(centred, scale.values), a, scale, offset))


def _shared_exponents(largest: Numbers, number: FloatFormat, algorithm: str) -> Array:
    """E8M0 codes from 0 to 254, or 255 for NaN.

    `ocp` takes the binade of the largest magnitude less the format's highest, counting Inf as
    2^128. `nv` takes the least power of two at or above the f32 product of the largest magnitude
    and the f32 reciprocal of the format's largest number.
    """
    if is_ocp := algorithm == "ocp":
        ideal = np.minimum(largest, 2.0**128) / 2**number.emax
    else:
        ideal = largest.astype(np.float32) * np.float32(1 / number.max_value)
    fraction, binade = split_binade(np.clip(ideal.astype(np.float64), 2.0**-127, 2.0**127))
    codes = binade + E8M0.bias + (not is_ocp) * (fraction > 1)
    return np.where(np.isnan(largest), E8M0.nan_code, codes).astype(np.uint8)


def _quantize_mx(run: Run) -> None:
    """Over the whole groups in the valid region of `a`. A NaN makes its group's `max` a NaN.

    `d` is the exact `a × 2^(127 − exp)`, rounded once and saturated, as `tcvt` would. `scaling` is
    that power of two in its tile's type. A side output of one physical row is filled flat, in
    row-major order. `interleave` puts the exponent of group g and column c at
    `[g / 2, 2c + g % 2]`. `exp_zz` gets the exponents as a repacking `tmov` would lay them.
    """
    a, axis = run.tile("a"), int(run.op.option("grpAxis") == "axis1")
    element, number = _MX_ELEMENTS[run.op.option("quant_type")]
    rows, cols = (a.rows, a.cols // _GROUP) if axis else (a.rows // _GROUP, a.cols)
    grouped = (rows, cols, _GROUP) if axis else (rows, _GROUP, cols)
    shape = (rows, cols * _GROUP) if axis else (rows * _GROUP, cols)
    source = reshaped(run.read("a", *shape), *grouped)
    x, groups = numbers_of(source.values, a.element), lines(source, axis + 1)

    largest = np.abs(x).max(axis + 1, keepdims=True)
    exponents = _shared_exponents(largest, number, run.op.option("quantScaleAlg"))
    scaling = 1 / numbers_of(exponents, "f8E8M0")
    scaled = reshaped(derived(x * scaling, groups), *shape)
    _write_elements(run, elements_of(scaled.values, element, saturate=True), scaled)

    exp = reshaped(derived(exponents, groups), rows, cols)
    if "exp_zz" in run.roles:
        by_line = exp if axis else moved(np.transpose, exp)
        write_in_scale_order(run.memories, run.tile("exp_zz"), by_line)
    if run.op.option("interleave"):
        exp = interleaved(exp.at(np.s_[:-1:2]), exp.at(np.s_[1::2]))
    outputs = {"exp": exp}
    for role, numbers in (("max", largest), ("scaling", scaling)):
        values = elements_of(numbers, run.tile(role).element)
        outputs[role] = reshaped(derived(values, groups), rows, cols)
    for role, data in outputs.items():
        is_flat = run.tile(role).shape[0] == 1
        run.write(role, reshaped(data, 1, data.values.size) if is_flat else data)


MEANINGS: dict[str, Meaning] = {
    "tcvt": _convert,
    "tquant": _quantize,
    "tdequant": _dequantize,
    "tquant.mx": _quantize_mx,
}
