"""Which tensors of a checkpoint are quantized, and why the others are left alone."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from .entries import Entry
from .errors import CheckpointError
from .model_folder import input_axis, read_config
from .reading import Checkpoint
from .weights import STORED_AS

_SHORTEST_LINE = 32

_LEFT_BY_NAME = {
    "embedding or output head": (
        r"emb(ed|d)|(^|[._])(emb|wte|wpe|lm_head|classifier|score)\b|^(shared|output|head)\.weight$"
    ),
    "router of experts": r"router|gate_inp|(\.|expert_)gate\.weight$",
    "norm, bias, scale or convolution": r"norm\w*(\.weight)?$|bias|scale|conv(\d|\b)|A_log|ssm_a$",
}
"""These are small, or cost much accuracy, or are no operand of a matmul."""


class Choice(NamedTuple):
    axes: dict[str, int]
    """The block axis of each tensor that is to be quantized."""
    left: dict[str, str]
    """Why each of the other entries is left alone."""

    def expect_some(self, path: Path) -> None:
        if not self.axes:
            counts = Counter(self.left.values()).most_common()
            found = "; ".join(f"{count} {reason}" for reason, count in counts) or "no tensors"
            raise CheckpointError(path, f"expected a weight to quantize, found {found}")


@dataclass(frozen=True)
class Selection:
    """Patterns are a shell's, and must match a whole name."""

    only: Sequence[str] = ()
    """If given, they choose the tensors in place of the rules about names."""
    skip: Sequence[str] = ()
    axis: int | None = None
    """By default the last, unless the model is known to store its weights the other way round."""

    def __post_init__(self) -> None:
        for patterns in (self.only, self.skip):
            if isinstance(patterns, str):
                raise TypeError(f"expected a list of patterns, found {patterns!r}")

    def choose(self, checkpoint: Checkpoint) -> Choice:
        for pattern in (*self.only, *self.skip):
            if not any(fnmatchcase(name, pattern) for name in checkpoint.entries):
                message = f"expected a tensor whose whole name matches {pattern!r}, found none"
                raise CheckpointError(checkpoint.path, message)
        parts = {name for packing in checkpoint.packings.values() for name in packing.names}
        config, choice = read_config(checkpoint.path), Choice({}, {})
        for name, entry in checkpoint.entries.items():
            rank = len(entry.shape)
            axis = input_axis(config, rank) if self.axis is None else self.axis
            if reason := "already quantized" if name in parts else self._reason(entry, axis):
                choice.left[name] = reason
            else:
                choice.axes[name] = axis % rank
        return choice

    def _reason(self, entry: Entry, axis: int) -> str | None:
        name, shape = entry.name, entry.shape
        if any(fnmatchcase(name, pattern) for pattern in self.skip) or (
            self.only and not any(fnmatchcase(name, pattern) for pattern in self.only)
        ):
            return "not chosen"
        if entry.type not in STORED_AS:
            return f"not {', '.join(STORED_AS)}"
        if 0 in shape or not -len(shape) <= axis < len(shape):
            return "not a matrix or a stack of them"
        if self.only:
            return None
        if len(shape) not in (2, 3):
            return "not a matrix or a stack of them"
        if shape[axis] < _SHORTEST_LINE:
            return "shorter than a block"
        return next((why for why, rule in _LEFT_BY_NAME.items() if re.search(rule, name)), None)
