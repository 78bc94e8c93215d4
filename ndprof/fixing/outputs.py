"""Compares what runs print, up to rounding and to what varies between runs of one program."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property

from ndprof.model.fixes import Agreement

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?", re.ASCII)
#: Spaces are left out, since NumPy pads numbers to fit their digits. An address is one token.
_TOKEN = re.compile(rf"0x[0-9a-f]+|{_NUMBER.pattern}|[^\W\d]+|\S")
#: Where NumPy breaks a row of numbers also depends on their digits.
_WRAP = re.compile(r"(?<=[\d.,j]) *\n +(?=[-.\d]|nan|inf|dtype|shape)")
#: A progress bar redraws its line, and a warning names a line of the source and quotes it.
_NOT_RESULTS = re.compile(r"^.*\r.*\n?|^\S.*:\d+: \w*Warning: .*\n(?:  .*\n)?", re.MULTILINE)
#: A sum that cancels leaves this many rounding errors of the largest number in the output.
_CANCELLED_ERRORS = 1000
#: Beside a number that varies, one of so few characters may have stayed the same by chance.
_FEW_CHARACTERS = 5
#: Cutting `1.5e-07` short can leave this many tokens.
_CUT_TOKENS = 3

Line = list[str]


class Printed:
    """The text of one stream or file."""

    def __init__(self, content: bytes) -> None:
        self.text = _NOT_RESULTS.sub("", content.decode(errors="replace").replace("\r\n", "\n"))

    @cached_property
    def lines(self) -> list[Line]:
        return list(map(_TOKEN.findall, _WRAP.sub(" ", self.text).splitlines()))

    @cached_property
    def largest(self) -> float:
        sizes = (abs(float(token)) for line in self.lines for token in line if _is_real(token))
        return max([1.0, *filter(math.isfinite, sizes)])

    @cached_property
    def unique_lines(self) -> dict[str, Line]:
        """The lines that their words alone tell from all others."""
        words = [_NUMBER.sub("#", " ".join(line)) for line in self.lines]
        counts = Counter(words)
        return {key: line for key, line in zip(words, self.lines, strict=True) if counts[key] == 1}


def worst(agreements: Iterator[Agreement | None]) -> Agreement | None:
    order = [*Agreement, None]
    return max(agreements, key=order.index, default=Agreement.SAME)


def agreement(actual: Printed, originals: Sequence[Printed], tolerance: float) -> Agreement | None:
    """Return how text agrees with that of the original program's runs; None if it does not."""
    first = originals[0]
    if actual.text == first.text:
        return Agreement.SAME
    others = [each for each in originals if each.text != first.text]

    def compare(line: Line, expected: Line, *variants: Line) -> Agreement | None:
        return _line_agreement(line, expected, variants, tolerance, first)

    if any(_has_other_lines(each, first) for each in others):
        rows = (
            compare(*(each.unique_lines.get(key, []) for each in (actual, first, *others)))
            for key in first.unique_lines
        )
        return worst(rows) and Agreement.VARIES
    lines, expected = _without_cut_end(actual, first)
    if len(lines) != len(expected):
        return None
    return worst(map(compare, lines, expected, *(each.lines for each in others)))


def _has_other_lines(one: Printed, other: Printed) -> bool:
    """Whether there are more or fewer, or the same ones in another order."""
    is_shuffled = one.lines != other.lines and sorted(one.lines) == sorted(other.lines)
    return is_shuffled or len(one.lines) != len(other.lines)


def _without_cut_end(actual: Printed, expected: Printed) -> tuple[list[Line], list[Line]]:
    """Text that is cut at a fixed length ends elsewhere once a number has other digits."""
    if len(actual.text) != len(expected.text) or not (actual.lines and expected.lines):
        return actual.lines, expected.lines
    last = min(len(actual.lines), len(expected.lines)) - 1
    kept = max(min(len(actual.lines[last]), len(expected.lines[last])) - _CUT_TOKENS, 0)
    new, old = ([*each.lines[:last], each.lines[last][:kept]] for each in (actual, expected))
    lengths = ([len(token) for line in lines for token in line] for lines in (new, old))
    return (actual.lines, expected.lines) if next(lengths) == next(lengths) else (new, old)


def _line_agreement(
    line: Line, expected: Line, variants: Sequence[Line], tolerance: float, whole: Printed
) -> Agreement | None:
    if line == expected:
        return Agreement.SAME
    variants = [each for each in variants if each[: len(expected)] != expected]
    if len(line) != len(expected) or any(len(each) < len(expected) for each in variants):
        return Agreement.VARIES if variants else None
    found = Agreement.ROUNDING
    for position, (token, wanted) in enumerate(zip(line, expected, strict=True)):
        if token == wanted:
            continue
        if any(each[position] != wanted for each in variants):
            found = Agreement.VARIES
        elif not _is_close(token, wanted, tolerance, whole):
            # As the minutes of a time, or its unit.
            if not variants or len(token) > _FEW_CHARACTERS:
                return None
            found = Agreement.VARIES
    return found


def _is_real(token: str) -> bool:
    return bool(_NUMBER.fullmatch(token)) and not token.lstrip("+-").isdigit()


def _is_close(token: str, wanted: str, tolerance: float, whole: Printed) -> bool:
    pair = token, wanted
    if not (tolerance and all(map(_NUMBER.fullmatch, pair)) and any(map(_is_real, pair))):
        return False
    first, second = map(float, pair)
    # One rounding error can turn the last digit that is printed.
    exponent = min(int(Decimal(each).as_tuple().exponent) for each in pair)
    last_digit = 1.5 * 10.0**exponent if exponent < 0 else 0
    noise = _CANCELLED_ERRORS * tolerance**2 * whole.largest
    return abs(first - second) <= max(tolerance * abs(second), last_digit, noise)
