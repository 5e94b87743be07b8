"""When each op of a launch would run, under the cost model. It does not import xDSL."""

from .chrome import chrome_trace
from .simulation import Simulation
from .spans import Span, Stall, Timeline, Track
from .summary import summarize

__all__ = ["Simulation", "Span", "Stall", "Timeline", "Track", "chrome_trace", "summarize"]
