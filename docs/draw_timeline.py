"""Draws timelines as SVG. Run it to redraw the picture in pto-timeline.md."""

from collections.abc import Iterator
from html import escape
from itertools import count
from pathlib import Path

import numpy as np

from t81.dialects.pto.program import pto_ops
from t81.dialects.source.parser import parse_module
from t81.interpreter.pto.timeline import Timeline, Track
from t81.runtime import model_timeline

DOCS = Path(__file__).parent
PICTURE = DOCS / "pingpong-timeline.svg"

_WIDTH, _MARGIN, _LABELS, _ROW, _BAR = 860, 16, 56, 26, 18
_COLOURS = {"MTE2": "#4477aa", "V": "#228833", "MTE3": "#cc6633", "M": "#aa3377"}
_FLOW = ("S", "MTE2", "MTE1", "M", "V", "FIX", "MTE3")


def draw(timelines: dict[str, Timeline]) -> str:
    """One under the other, to one scale. A line joins each stall's end to what it waited for."""
    longest = max(timeline.cycles for timeline in timelines.values())
    scale = (_WIDTH - 2 * _MARGIN - _LABELS) / longest
    shapes, top = list[str](), _MARGIN
    for title, timeline in timelines.items():
        shapes.append(_text(_MARGIN, top + 12, f"{title}: {timeline.cycles} modelled cycles"))
        tracks = sorted(timeline.busy, key=lambda each: (*each[:2], _FLOW.index(each.pipe)))
        tops = dict(zip(tracks, count(top + _ROW, _ROW), strict=False))
        shapes += _panel(timeline, tops, scale)
        top += (len(tracks) + 1) * _ROW + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {top}"'
            ' font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(timeline: Timeline, tops: dict[Track, int], scale: float) -> Iterator[str]:
    def x(cycle: int) -> str:
        return f"{_MARGIN + _LABELS + cycle * scale:.1f}"

    def bar(track: Track, start: int, end: int, colour: str) -> str:
        size = f'width="{(end - start) * scale:.1f}" height="{_BAR}"'
        return f'<rect x="{x(start)}" y="{tops[track]}" {size} fill="{colour}" stroke="white"/>'

    for track, top in tops.items():
        yield _text(_MARGIN, top + 14, track.pipe)
        yield bar(track, 0, timeline.cycles, "#eeeeee")
    for span in timeline.spans:
        if span.is_work:
            yield bar(span.track, span.start, span.end, _COLOURS.get(span.track.pipe, "#777777"))
    for stall in timeline.stalls:
        cause, waiter = stall.cause, stall.span
        if cause.track in tops and waiter.track in tops:
            ends = (
                f"{x(cycle)} {tops[span.track] + _BAR // 2}"
                for span, cycle in ((cause, cause.end), (waiter, waiter.end))
            )
            yield f'<path d="M {" L ".join(ends)}" stroke="black"/>'


def _text(x: int, y: int, text: str) -> str:
    return f'<text x="{x}" y="{y}">{escape(text)}</text>'


def picture() -> str:
    path = DOCS.parent / "examples/pto/pingpong.pto"
    module = parse_module(path.read_text(), path.name)
    arguments = *np.empty((2, 64, 64), np.float32), 64
    with_flags = model_timeline(module, arguments)
    for op in list(pto_ops(module)):
        if op.family in ("flag", "barrier"):
            op.detach()
    in_order = model_timeline(module, arguments)
    return draw({"pingpong with its flags": with_flags, "The same ops in program order": in_order})


if __name__ == "__main__":
    PICTURE.write_text(picture())
