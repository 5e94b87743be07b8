"""The picture of `t81-quantize`: a row for each recipe, and in it a dot for each tensor."""

# Matplotlib leaves its keyword arguments untyped.
# pyright: reportUnknownMemberType=false

import math
import warnings
from collections.abc import Callable
from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..checkpoints import Loss, Recipe, Report
from ..dialects.formats import SCALE_RULES
from .quantize_report import scale_rule_of

_COLOURS = dict[str | None, str](
    zip((*SCALE_RULES, None), ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#666666"), strict=True)
)
_GAP_BETWEEN_FORMATS = 0.6


def draw(report: Report, title: str, kind: str) -> bytes:
    formats = list(dict.fromkeys(recipe.format for recipe in report.losses))
    rows = {
        recipe: place + _GAP_BETWEEN_FORMATS * formats.index(recipe.format)
        for place, recipe in enumerate(report.losses)
    }
    last = max(rows.values())
    figure = Figure((10, 2 + 0.26 * last), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(5, 2))
    _panel(left, report, rows, lambda loss: loss.snr)
    _panel(right, report, rows, lambda loss: 100 * loss.clipped_share)
    left.set_xlabel("Signal-to-noise ratio in dB (higher is better)")
    right.set_xlabel("Clipped elements in %")
    left.set_yticks(list(rows.values()), [_label(report, recipe) for recipe in rows])
    left.set_ylim(last + 0.8, -0.8)
    key = f"Each dot is one of {len(report.shapes)} tensors; the bar and the number are their total"
    figure.suptitle(f"{title}\n{key}", fontsize=11, parse_math=False)
    picture = BytesIO()
    # The font may lack a letter of the title.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(picture, format=kind, dpi=130)
    return picture.getvalue()


def _label(report: Report, recipe: Recipe) -> str:
    rule = scale_rule_of(recipe)
    return f"{recipe.format} ({report.total(recipe).bits:.3g} bits){f', {rule}' if rule else ''}"


def _panel(
    axes: Axes, report: Report, rows: dict[Recipe, float], figure_of: Callable[[Loss], float]
) -> None:
    for recipe, row in rows.items():
        values = [figure_of(loss) for loss in report.losses[recipe].values()]
        # From the first tensor down to the last, so that dots do not hide each other.
        heights = row + np.linspace(-0.35, 0.35, len(values) + 2)[1:-1]
        colour, opacity = _COLOURS[scale_rule_of(recipe)], 0.35 if len(values) > 20 else 0.9
        axes.scatter(values, heights, s=12, color=colour, alpha=opacity, linewidths=0)
        if math.isfinite(total := figure_of(report.total(recipe))):
            axes.vlines(total, row - 0.42, row + 0.42, color="black", linewidth=1.2)
        place = axes.get_yaxis_transform()
        axes.text(1.01, row, f"{total:.2f}", transform=place, va="center", fontsize=9)
    axes.grid(color="#E4E4E4")
    axes.set_axisbelow(True)
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
