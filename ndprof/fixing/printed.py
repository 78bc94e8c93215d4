"""Compares what runs print, up to rounding and to what varies between runs of one program."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from functools import cached_property

from ndprof.model.fixes import Agreement

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?", re.ASCII)
#: Spaces are left out, since NumPy pads numbers to fit their digits. An address is one token.
_TOKEN = re.compile(rf"0x[0-9a-f]+|{_NUMBER.pattern}|[^\W\d]+|\S")
#: The innermost brackets of an array, and its dtype. Where they wrap depends on the digits.
_WRAPPED = re.compile(r"\[[^][]*\]?|,\n +(?=dtype=|shape=)")
#: A progress bar redraws its line, and a warning names a line of the source and quotes it.
_NOT_RESULTS = re.compile(r"^.*\r.*\n?|^\S.*:\d+: \w*Warning: .*\n(?:  .*\n)?", re.MULTILINE)
#: A time that is printed with few digits can be the same in every run until a patch shortens it.
_TIME = re.compile(r"\d ?(?:[mu]?s|sec|min)\b|seconds|elapsed|took|\d:\d\d", re.IGNORECASE)
#: Beside a number that varies, one of so few characters may have stayed the same by chance.
_FEW_CHARACTERS = 5
#: Where so many numbers of a line vary, it is an array of random values.
_MANY_NUMBERS = 5
#: A rounding error can turn a last digit, but is seldom to blame for one that is this coarse.
_COARSEST_DIGIT = 0.01
#: A sum that cancels leaves this many rounding errors of the largest number in the output.
_CANCELLED_ERRORS = 1000
#: Nobody cuts output shorter than this. Cutting `1.5e-07` short can leave so many tokens.
_SHORTEST_CUT, _CUT_TOKENS = 200, 3
#: A few runs show little of how far a number can move, so it may move this many times as far.
MOST_VARIATION = 1000


class Printed:
    """The text of one stream or file."""

    def __init__(self, content: bytes) -> None:
        self.text = _NOT_RESULTS.sub("", content.decode(errors="replace").replace("\r\n", "\n"))

    @cached_property
    def lines(self) -> list[str]:
        return _WRAPPED.sub(lambda row: row[0].replace("\n ", " "), self.text).splitlines()

    @cached_property
    def largest(self) -> float:
        sizes = (abs(float(each)) for each in filter(_is_real, _NUMBER.findall(self.text)))
        return max([1.0, *filter(math.isfinite, sizes)])

    @cached_property
    def unique_lines(self) -> dict[str, str]:
        """The lines that their words alone tell from all others."""
        words = list(map(_words, self.lines))
        counts = Counter(words)
        return {key: line for key, line in zip(words, self.lines, strict=True) if counts[key] == 1}


def worst(agreements: Iterable[Agreement | None]) -> Agreement | None:
    order = [*Agreement, None]
    return max(agreements, key=order.index, default=Agreement.SAME)


def agreement(actual: Printed, originals: Sequence[Printed], tolerance: float) -> Agreement | None:
    """Return how text agrees with that of the original program's runs; None if it does not."""
    first = originals[0]
    if actual.text == first.text:
        return Agreement.SAME
    others = [each for each in originals if each.text != first.text]

    columns = _varying_columns(first, others)

    def compare(line: str, expected: str, *variants: str) -> Agreement | None:
        if line == expected:
            return Agreement.SAME
        free = columns.get(_words(expected), ())
        return _line_agreement(line, expected, variants, free, tolerance, first)

    if any(_has_other_lines(each, first) for each in others):
        versions = [each.unique_lines for each in (actual, first, *others)]
        rows = (compare(*(each.get(key, "") for each in versions)) for key in first.unique_lines)
        return worst(rows) and Agreement.VARIES
    lines, expected = _without_cut_end(actual, first)
    if len(lines) != len(expected):
        return None
    return worst(map(compare, lines, expected, *(each.lines for each in others)))


def _words(line: str) -> str:
    return "".join(_NUMBER.sub("#", line).split())


def _varying_columns(first: Printed, others: Sequence[Printed]) -> dict[str, set[int]]:
    """Return, by the words of a line, the positions of the numbers that vary widely in such lines.

    In some rows of a table they may have stayed the same by chance.
    """
    columns = defaultdict(set)
    for other in others:
        for pair in zip(first.lines, other.lines, strict=False):
            if pair[0] != pair[1] and (words := _words(pair[0])) == _words(pair[1]):
                for position, (a, b) in enumerate(zip(*map(_TOKEN.findall, pair), strict=False)):
                    if _NUMBER.fullmatch(a) and _distance(a, b) * MOST_VARIATION > abs(float(a)):
                        columns[words].add(position)
    return columns


def _has_other_lines(one: Printed, other: Printed) -> bool:
    """Whether there are more or fewer, or the same ones in another order."""
    is_shuffled = one.lines != other.lines and sorted(one.lines) == sorted(other.lines)
    return is_shuffled or len(one.lines) != len(other.lines)


def _without_cut_end(actual: Printed, expected: Printed) -> tuple[list[str], list[str]]:
    """Text that is cut at a fixed length ends elsewhere once a number has other digits."""
    both = actual, expected
    if min(len(each.text) for each in both) < _SHORTEST_CUT:
        return actual.lines, expected.lines
    last = min(len(each.lines) for each in both) - 1
    ends = [list(_TOKEN.finditer("\n".join(each.lines[last:]))) for each in both]
    kept = min(map(len, ends)) - _CUT_TOKENS
    new, old = (
        [*each.lines[:last], each.lines[last][: end[kept].start()] if kept > 0 else ""]
        for each, end in zip(both, ends, strict=True)
    )
    longer, more = len(actual.text) - len(expected.text), len(ends[0]) - len(ends[1])
    is_cut = (not longer or longer * more < 0) and sum(map(len, new)) != sum(map(len, old))
    return (new, old) if is_cut else (actual.lines, expected.lines)


def _line_agreement(
    line: str,
    original: str,
    originals: Sequence[str],
    free: Collection[int],
    tolerance: float,
    whole: Printed,
) -> Agreement | None:
    tokens, expected = _TOKEN.findall(line), _TOKEN.findall(original)
    variants = [
        _TOKEN.findall(each)
        for each in originals
        if each != original
        and _line_agreement(each, original, (), (), tolerance, whole) is not Agreement.ROUNDING
    ]
    if any(len(each) != len(expected) for each in (tokens, *variants)):
        return Agreement.VARIES if variants else None
    found, is_time = Agreement.ROUNDING, bool(_TIME.search(original))
    for position, (token, wanted, *others) in enumerate(
        zip(tokens, expected, *variants, strict=True)
    ):
        if token == wanted or _is_close(token, wanted, tolerance, whole):
            continue
        is_short, change = len(token) <= _FEW_CHARACTERS, _distance(token, wanted)
        is_usual = any(change <= MOST_VARIATION * _distance(each, wanted) for each in others)
        # Any two of these make it likely that the number varies by itself.
        if (
            not (is_usual or position in free or len(free) >= _MANY_NUMBERS)
            and is_short + is_time + bool(variants) < 2
        ):
            return None
        found = Agreement.VARIES
    return found


def _distance(token: str, other: str) -> float:
    if _NUMBER.fullmatch(token) and _NUMBER.fullmatch(other):
        return abs(float(token) - float(other))
    return 0 if token == other else math.inf


def _is_real(number: str) -> bool:
    return not number.lstrip("+-").isdigit()


def _is_close(token: str, wanted: str, tolerance: float, whole: Printed) -> bool:
    pair = token, wanted
    if not (tolerance and all(map(_NUMBER.fullmatch, pair)) and any(map(_is_real, pair))):
        return False
    change, size = _distance(token, wanted), abs(float(wanted))
    last_digit = float(f"1.5e{min(Decimal(each).as_tuple().exponent for each in pair)}")
    allowed = max(tolerance * size, min(last_digit, _COARSEST_DIGIT * size))
    return change <= allowed or change <= _CANCELLED_ERRORS * tolerance**2 * whole.largest
