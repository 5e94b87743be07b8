"""A timeline in a few lines of text."""

from collections import defaultdict

from ..machine import Site
from .spans import Stall, Timeline, Track

_STALLS_SHOWN = 5


def summarize(timeline: Timeline) -> str:
    """Each pipe's use and the longest stalls, in the block that ends last."""
    last = max(timeline.spans, key=lambda span: span.end, default=None)
    block = last.track.block if last else 0
    lines = [f"{timeline.cycles} modelled cycles, which are not a measurement of any device"]
    if any(span.track.block for span in timeline.spans):
        lines.append(f"in block {block}, which ends last:")
    lines += (
        f"  {_name(track):<24}{busy:>10} cycles {busy / timeline.cycles:5.0%}"
        for track, busy in timeline.busy.items()
        if track.block == block
    )
    alike = defaultdict[tuple[Track, Site, Track, Site], list[Stall]](list)
    for stall in timeline.stalls:
        if (waiter := stall.span).track.block == block:
            alike[waiter.track, waiter.site, stall.cause.track, stall.cause.site].append(stall)
    totals = {key: sum(each.cycles for each in stalls) for key, stalls in alike.items()}
    if totals:
        lines.append("longest stalls, summed for each op:")
    for key in sorted(totals, key=totals.__getitem__, reverse=True)[:_STALLS_SHOWN]:
        track, site, cause_track, cause = key
        lines.append(
            f"  {totals[key]:>8} cycles in {len(alike[key])}: {_name(track)} waits in {site}"
            f" for {cause} on {_name(cause_track, track)}"
        )
    return "\n".join(lines)


def _name(track: Track, beside: Track | None = None) -> str:
    """Leaves out what it shares with the other."""
    if beside and track[:2] == beside[:2]:
        return track.pipe
    block = f" of block {track.block}" if beside and track.block != beside.block else ""
    return f"{track.pipe} of {track.core}{block}"
