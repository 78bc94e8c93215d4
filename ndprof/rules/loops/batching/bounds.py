"""Limits to a number's value, which show that it cannot overflow, be zero or be negative."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

#: No Python loop makes more passes, and so no array that one goes through is longer.
LONGEST = 2**31 - 1
#: A float is held to this before it becomes an integer. Beyond, it still compares rightly.
CLIPPED = 2**62


class Bounds(NamedTuple):
    """NaN is within any bounds."""

    low: float = -math.inf
    high: float = math.inf
    #: Conditions on the user's integers under which they hold.
    premises: frozenset[str] = frozenset()
    #: They hold since a float was clipped on its way to an integer, which it then equals no more.
    clips: bool = False

    def within(self, other: Bounds) -> bool:
        return other.low <= self.low and self.high <= other.high

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


ANY = Bounds()
COUNT = Bounds(0, LONGEST)


def limits(dtype: np.dtype[Any] | None) -> Bounds:
    if dtype is None or dtype.kind not in "biu":
        return ANY
    return Bounds(0, 1) if dtype.kind == "b" else Bounds(np.iinfo(dtype).min, np.iinfo(dtype).max)


def hull(*each: Bounds) -> Bounds:
    premises = frozenset[str]().union(*(bounds.premises for bounds in each))
    return Bounds(
        min(b.low for b in each), max(b.high for b in each), premises, any(b.clips for b in each)
    )


def absolute(bounds: Bounds) -> Bounds:
    return bounds._replace(low=max(0, bounds.low, -bounds.high), high=bounds.magnitude)


def combined(symbol: str, a: Bounds, b: Bounds) -> Bounds:
    """Return the bounds of an operator's result, as if nothing wrapped."""
    low, high = -math.inf, math.inf
    match symbol:
        case "+":
            low, high = a.low + b.low, a.high + b.high
        case "-":
            low, high = a.low - b.high, a.high - b.low
        case "*":
            corners = [x * y if x and y else 0 for x in a[:2] for y in b[:2]]
            low, high = min(corners), max(corners)
        case "/" if b.low >= 0:
            low, high = 0 if a.low >= 0 else low, 0 if a.high <= 0 else high
        case "//" | ">>" if b.low >= 1:
            least = b.low if symbol == "//" else 2 ** min(b.low, 64)
            low, high = min(0, a.low / least - (a.low < 0)), max(0, a.high / least)
        case "%":
            low, high = min(0, b.low), max(0, b.high)
        case "**" if b.low == b.high and b.low in range(65):
            a = absolute(a) if b.low % 2 == 0 else a
            if b.low:
                low, high = (
                    end ** int(b.low) if abs(end) < 1e4 * LONGEST else end * math.inf
                    for end in a[:2]
                )
                low = 0 if a.low >= 0 and math.isinf(low) else low
        case "**" if a.low >= 0:
            low = 0
        case "<<" if b.low >= 0 and b.high <= 64:
            low, high = min(0, a.low * 2**b.high), max(0, a.high * 2**b.high)
        case "&" if a.low >= 0 or b.low >= 0:
            low, high = 0, min(each.high for each in (a, b) if each.low >= 0)
        case "&" | "|" | "^" if math.isfinite(largest := max(a.magnitude, b.magnitude)):
            high = 2 ** int(largest).bit_length() - 1
            low = 0 if min(a.low, b.low) >= 0 else -high - 1
        case "max":
            low, high = max(a.low, b.low), max(a.high, b.high)
        case "min":
            low, high = min(a.low, b.low), min(a.high, b.high)
    if math.isnan(min(low, 0)) or math.isnan(max(high, 0)) or max(-low, high) > 1e300:
        low, high = 0 if low >= 0 else -math.inf, 0 if high <= 0 else math.inf
    clips = (a.clips or b.clips) and max(-low, high) > CLIPPED / 2
    return Bounds(low, high, a.premises | b.premises, clips)
