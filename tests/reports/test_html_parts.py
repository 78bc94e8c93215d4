"""What the page works out for itself: marks in source lines, pictures of memory, and scales."""

from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ndprof import OpProfiler, PenaltyCause
from ndprof.reports.html.code import Mark, highlight_lines
from ndprof.reports.html.pictures import pictures_of
from ndprof.reports.html.plots import Point, log_plot
from ndprof.text.terminal import printable

C, F = np.ones((20, 30)), np.ones((20, 30), order="F")
quick = settings(derandomize=True, max_examples=150, deadline=None)


def parsed(text, *marks):
    return ElementTree.fromstring(f"<code>{highlight_lines({1: text}, {1: marks})[1]}</code>")


def captions(op, cause):
    with OpProfiler() as run:
        op()
    context = run.profile.context
    pictures = pictures_of(context.call(context.ops[-1]), cause)
    return [f"{picture.step}, {picture.extent}" for picture in pictures]


@quick
@given(
    st.text("ab1 (#'\"<>&é日\x1b", min_size=1, max_size=30).filter(lambda text: text[0] != " "),
    st.lists(st.tuples(st.integers(0, 35), st.integers(0, 35)), max_size=5),
)
def test_any_marks_give_well_formed_markup_with_the_same_text(text, spans):
    code = parsed(text, *(Mark(*span) for span in spans))
    assert "".join(code.itertext()) == printable(text)
    starts = [start for start, end in spans if start < min(end, len(text))]
    assert len(code.findall(".//mark")) == len(starts)


def test_a_very_long_line_is_cut_around_its_expression():
    text = "x = [" + "1, " * 100_000 + "a + b" + ", 2" * 100_000 + "]"
    code = parsed(text, Mark(text.index("a"), text.index("b") + 1))
    assert code.find("mark").text == "a + b"
    assert len("".join(code.itertext())) < 500


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (lambda: C + F, ["steps of 8 B, 30 along axis 1", "jumps of 160 B, 30 along axis 1"]),
        (lambda: F + F, ["steps of 8 B, 20 along axis 0"]),
        (
            lambda: np.add(C, C, out=F.copy("F")),
            ["steps of 8 B, 30 along axis 1", "jumps of 160 B, 30 along axis 1"],
        ),
        (
            lambda: F.copy("F").__setitem__(..., C),
            ["steps of 8 B, 20 along axis 0", "jumps of 240 B, 20 along axis 0"],
        ),
        (
            lambda: np.ascontiguousarray(F),
            ["jumps of 160 B, 30 along axis 1", "steps of 8 B, 30 along axis 1"],
        ),
        (lambda: -C[0, ::2], ["jumps of 16 B, 15 along axis 0"]),
        (lambda: C * C[:, :1], ["steps of 8 B, 30 along axis 1", "broadcast, 1 along axis 1"]),
        (lambda: C.argmax(axis=0), ["jumps of 240 B, 20 along axis 0"]),
        (lambda: C.sum(axis=0), ["steps of 8 B, 30 along axis 1"]),
        (lambda: np.trace(C), ["8 B apart, 30 along axis 1"]),
        (lambda: C[3, 4], ["one element, in each call"]),
        (lambda: np.arange(5), []),
    ],
)
def test_a_picture_follows_the_axis_that_numpy_does(op, expected):
    assert captions(op, PenaltyCause.MIXED_ORDER) == expected


def test_a_picture_shows_what_its_cause_is_about():
    points, square = np.ones((100, 3)), np.ones((9, 9), np.int64)
    assert captions(lambda: points.max(axis=1), PenaltyCause.SHORT_INNER_LOOP) == [
        "restarts every 3, 3 along axis 1"
    ]
    assert captions(lambda: square @ square, PenaltyCause.BLAS_FALLBACK) == [
        "steps of 8 B, 9 along axis 1",
        "jumps of 72 B, 9 along axis 0",
    ]


@quick
@given(st.lists(st.tuples(st.integers(0, 10**15), st.integers(0, 10**15)), max_size=6))
def test_dots_lie_inside_the_plot_and_on_their_side_of_the_diagonal(times):
    plot = log_plot([Point(x, y, ()) for x, y in times])
    assert 1 <= len(plot.ticks) <= 6
    assert plot.ticks[0][1].startswith("1")
    for x, y, point in plot.dots:
        assert 0 <= min(x, y) <= max(x, y) <= 100
        assert (x - y) * (point.x_ns - point.y_ns) >= 0
        assert (x == 0) == (point.x_ns == 0)
