"""IEEE rounding of exact fractions, written without NumPy's arithmetic."""

import math
from fractions import Fraction

import numpy as np


def round_to_bits(exact, precision, least_exponent=-math.inf):
    """To nearest even, at this many significant bits, or fewer below 2^least_exponent."""
    if exact == 0:
        return exact
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, least_exponent) - precision + 1)
    return round(exact / step) * step


def nearest(exact, dtype):
    """The float nearest a fraction. An exact zero gives +0, and an underflow keeps its sign."""
    info = np.finfo(dtype)
    magnitude = round_to_bits(abs(Fraction(exact)), info.nmant + 1, info.minexp)
    value = float(magnitude) if magnitude < 2**info.maxexp else math.inf
    return dtype(-value if exact < 0 else value)
