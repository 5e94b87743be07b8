"""The log in which a program digests what each of its ops gives. This does not import xDSL.

It is the last argument, an array of 64-bit words with an equal share for each core. A share holds
the number of steps, and then three words for each step that there is room for: the op's ordinal,
the digest of what it gave, and for a tile op the digest of what it read.
"""

from typing import Any

LOG_ARGUMENT = "t81.steps"
ORDINAL_KEY = "t81.ordinal"
"""The attribute that makes a PTO tile op or `pto.print` a step."""
STEP_WORDS = 3

SPREAD = 0x1E3779B97F4A7C15
_FACTORS = 0x3F58476D1CE4E5B9, 0x14D049BB133111EB


def mix(words: Any) -> Any:
    """A bijection of unsigned 64-bit words, be they NumPy's or `det`'s."""
    for factor in _FACTORS:
        words = (words ^ (words >> 31)) * factor
    return words ^ (words >> 31)


def term(words: Any, places: Any) -> Any:
    """A digest is the wrapping sum of these, so a change to any one word changes it."""
    return mix(words + (places + 1) * SPREAD)
