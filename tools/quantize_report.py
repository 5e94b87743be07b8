"""The figures of `t81-quantize`, as tables and as JSON."""

import json
import math
from collections.abc import Iterator, Sequence

from ..checkpoints import Loss, Recipe, Report
from ..checkpoints.errors import printable
from ..dialects.formats import BLOCK_FORMATS

_NAMES_SHOWN = 2


def scale_rule_of(recipe: Recipe) -> str | None:
    return None if BLOCK_FORMATS[recipe.format].has_tensor_scale else recipe.scale_rule


def size_text(nbytes: int) -> str:
    power = min(len(str(nbytes)) - 1, 12) // 3
    return f"{nbytes / 1000**power:.4g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def describe(report: Report, *, is_brief: bool) -> Iterator[str]:
    if report.shapes and len(report.losses) == 1 and not is_brief:
        (losses,) = report.losses.values()
        rows = [
            [printable(name), "x".join(map(str, report.shapes[name])), *_figures(loss)]
            for name, loss in losses.items()
        ]
        yield from _table(["tensor", "shape", "SNR dB", "clipped"], rows, "<>>>")
        yield ""
    if report.shapes:
        heads = [
            "format",
            "rule",
            "tensors",
            "bits",
            "SNR dB",
            "clipped",
            "worst dB",
            "worst tensor",
        ]
        yield from _table(heads, [_totals(report, each) for each in report.losses], "<<>>>>><")
        yield ""
    for reason in dict.fromkeys(report.left.values()):
        names = [name for name, each in report.left.items() if each == reason]
        shown = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if names[_NAMES_SHOWN:] else "")
        yield f"Left alone, {reason}: {len(names)} ({shown})"


def as_json(report: Report) -> str:
    recipes = [
        {
            "format": recipe.format,
            "scale_rule": scale_rule_of(recipe),
            "rounding": recipe.rounding,
            "total": _fields(report.total(recipe)),
            "tensors": {
                name: {"shape": report.shapes[name], **_fields(loss)}
                for name, loss in losses.items()
            },
        }
        for recipe, losses in report.losses.items()
        if losses
    ]
    return json.dumps({"recipes": recipes, "left_alone": report.left}, indent=2) + "\n"


def _fields(loss: Loss) -> dict[str, float | None]:
    snr = loss.snr if math.isfinite(loss.snr) else None
    return {"snr_db": snr, "clipped_share": loss.clipped_share, "bits": loss.bits}


def _figures(loss: Loss) -> list[str]:
    return [f"{loss.snr:.2f}", f"{loss.clipped_share:.2%}"]


def _totals(report: Report, recipe: Recipe) -> list[str]:
    losses, total = report.losses[recipe], report.total(recipe)
    worst = min(losses, key=lambda name: losses[name].snr)
    names = [recipe.format, scale_rule_of(recipe) or "-"]
    figures = [str(len(losses)), f"{total.bits:.2f}", *_figures(total), f"{losses[worst].snr:.2f}"]
    return [*names, *figures, printable(worst)]


def _table(heads: list[str], rows: Sequence[list[str]], alignments: str) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    for row in (heads, *rows):
        cells = zip(row, alignments, widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()
