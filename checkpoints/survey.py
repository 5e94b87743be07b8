"""Measuring what recipes would do to a checkpoint's weights."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from .. import arrays as mx
from ..runtime.mxarray import block_format
from .entries import Entry, Shape
from .errors import AnyPath
from .reading import Checkpoint
from .selection import Selection
from .weights import Loss, Recipe, Weight

Progress = Callable[[int, int], object]
"""Takes the bytes that are done, and their total."""

_FUSED = re.compile(r"\b(?:([qkv]_proj)|(gate_proj|up_proj|w1|w3)|(q_a_proj|kv_a_proj_with_mqa))\b")


class Report(NamedTuple):
    losses: dict[Recipe, dict[str, Loss]]
    """For each quantized tensor."""
    shapes: dict[str, Shape]
    left: dict[str, str]
    """Why each of the other tensors was left alone."""

    def total(self, recipe: Recipe) -> Loss:
        return sum(self.losses[recipe].values(), Loss())


class Meter:
    """Counts the bytes that pass, for a `Progress`."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self._progress, self._done, self._total = progress, 0, total

    def count(self, entry: Entry) -> None:
        self._done += entry.nbytes
        if self._progress:
            self._progress(self._done, self._total)


def needs_tensor_scales(recipe: Recipe) -> bool:
    return block_format(recipe.format).has_tensor_scale


def tensor_scales(entries: Collection[Entry], meter: Meter) -> dict[str, float]:
    """NVFP4's, from the data. Projections that servers fuse into one matmul must share theirs."""
    groups = {each.name: _FUSED.sub(lambda at: f"<{at.lastindex}>", each.name) for each in entries}
    largest = dict.fromkeys(groups.values(), 0.0)
    for entry in entries:
        group = groups[entry.name]
        largest[group] = max(largest[group], Weight(entry, -1).largest_magnitude())
        meter.count(entry)
    probes = {
        group: mx.quantize(np.array([magnitude], np.float32), "nvfp4", tensor_scale="amax")
        for group, magnitude in largest.items()
    }
    return {name: float(probes[group].tensor_scale or 1) for name, group in groups.items()}


def measure(
    source: AnyPath,
    recipes: Sequence[Recipe],
    selection: Selection | None = None,
    *,
    progress: Progress | None = None,
) -> Report:
    """Tries each recipe on each chosen tensor, and writes nothing."""
    with Checkpoint(source) as checkpoint:
        choice = (selection or Selection()).choose(checkpoint)
        choice.expect_some(checkpoint.path)
        entries = [checkpoint.entries[name] for name in choice.axes]
        report = Report(
            {each: {} for each in recipes}, {each.name: each.shape for each in entries}, choice.left
        )
        is_scaled = any(map(needs_tensor_scales, recipes))
        passes = len(report.losses) + is_scaled
        meter = Meter(progress, passes * sum(entry.nbytes for entry in entries))
        scales = tensor_scales(entries, meter) if is_scaled else {}
        for entry in entries:
            weight = Weight(entry, choice.axes[entry.name])
            for recipe, losses in report.losses.items():
                scale = scales[entry.name] if needs_tensor_scales(recipe) else None
                losses[entry.name] = weight.measure(recipe, scale)
                meter.count(entry)
            del weight
        return report
