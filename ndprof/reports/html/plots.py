"""Log-log plots of one time against another. Both axes have one scale, so the diagonal is a tie."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ndprof.text.wording import duration

_MOST_TICKS = 6


class Point(NamedTuple):
    x_ns: float
    y_ns: float
    tip: tuple[str, ...]
    estimated: bool = False


class Plot(NamedTuple):
    #: Each with its place along the two axes, from 0 to 100. No time at all lies at 0.
    dots: list[tuple[float, float, Point]]
    ticks: list[tuple[float, str]]


def log_plot(points: Sequence[Point]) -> Plot:
    times = [ns for point in points for ns in (point.x_ns, point.y_ns) if ns >= 1]
    lowest = math.ceil(math.log10(min(times, default=1))) - 1
    highest = math.floor(math.log10(max(times, default=1))) + 1

    def place(ns: float) -> float:
        return round(100 * (math.log10(ns) - lowest) / (highest - lowest), 2) if ns >= 1 else 0

    decades = range(max(lowest, 0), highest + 1, math.ceil((highest - lowest) / (_MOST_TICKS - 1)))
    return Plot(
        [(place(point.x_ns), place(point.y_ns), point) for point in points],
        [(place(10**power), re.sub(r"\.0+ ", " ", duration(10**power))) for power in decades],
    )
