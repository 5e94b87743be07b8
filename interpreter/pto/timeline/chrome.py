"""A timeline as Chrome's trace events, which Perfetto opens. A cycle shows as a microsecond."""

import json
from collections.abc import Iterator
from typing import Any

from ....dialects.pto_machine.targets import PIPES
from .spans import Span, Timeline, Track


def chrome_trace(timeline: Timeline) -> str:
    events = ",\n".join(map(json.dumps, _events(timeline)))
    return f'{{"otherData": {{"unit": "modelled cycles"}}, "traceEvents": [\n{events}\n]}}\n'


def _events(timeline: Timeline) -> Iterator[dict[str, Any]]:
    """Each core is a process, and each of its pipes a thread."""
    processes: dict[tuple[int, str], int] = {}
    places: dict[Track, dict[str, int]] = {}
    for track in sorted({span.track for span in timeline.spans}):
        block, core, pipe = track
        if (block, core) not in processes:
            pid = processes[block, core] = len(processes) + 1
            name = f"block {block}, {core}"
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        # Viewers want thread ids to differ between processes too.
        pid = processes[block, core]
        places[track] = {"pid": pid, "tid": pid * len(PIPES) + PIPES.index(pipe)}
        yield {"ph": "M", "name": "thread_name", **places[track], "args": {"name": pipe}}

    def at(phase: str, name: str, category: str, span: Span, time: int) -> dict[str, Any]:
        return {"ph": phase, "name": name, "cat": category, **places[span.track], "ts": time}

    for stall in timeline.stalls:
        event = at("X", "stall", "stall", stall.span, stall.start)
        details = _source(stall.span) | {"waits for": str(stall.cause.site)}
        yield event | {"dur": stall.cycles, "args": details}
    for number, span in enumerate(timeline.spans):
        event = at("X", span.site.mnemonic, "work" if span.is_work else "sync", span, span.start)
        yield event | {"dur": span.end - span.start, "args": _source(span)}
        if signal := span.follows:
            yield at("s", "flag", "sync", signal, signal.start) | {"id": number}
            yield at("f", "flag", "sync", span, span.start) | {"id": number, "bp": "e"}


def _source(span: Span) -> dict[str, Any]:
    position = span.site.position
    return {"file": position.file, "line": position.line} if position else {}
