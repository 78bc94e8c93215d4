"""The dashboard's text, on profiles whose figures are chosen."""

import io
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_profile import Builder
from msgspec.structs import replace
from profile_strategies import profiles

from ndprof import Finding, NdprofError, PenaltyCause
from ndprof.model.calls import Array, Call, Family, Op
from ndprof.model.data import Source
from ndprof.model.rows import SectionTimes
from ndprof.model.stacks import Frame
from ndprof.reports.dashboard import DashboardOptions, write_dashboard
from ndprof.summaries.analysis import Analysis
from ndprof.text.terminal import columns

MAIN = Frame("main.py", 3, "<module>")
C = Array("<f8", 8, (2048, 2048), (16384, 8))
ADD = Call(Op("add", Family.UFUNC, inputs=2), (C, replace(C, strides=(8, 16384))), ("x1", "x2"))
MIXED = Finding(PenaltyCause.MIXED_ORDER, (), 0.412, 6.1, True, "Make b in F order.", ADD, 200)


def text_of(data, file=None, **options):
    file = file or io.StringIO()
    write_dashboard(Analysis(data), file, DashboardOptions(**{"width": 100} | options))
    file.seek(0)
    return file.read()


def frame_at(text, expression, filename="solver.py", lineno=41, **fields):
    """Return the frame that Python would give for `expression` in a line of source."""
    start = len(text[: text.index(expression)].encode())
    return Frame(
        filename, lineno, "step", lineno, start, start + len(expression.encode()), **fields
    )


def with_finding(lines, frame, **fields):
    builder = Builder()
    builder.op("add", [MAIN, frame], 200, 500_000_000)
    return builder.data(
        findings=(replace(MIXED, stack=(MAIN, frame), **fields),),
        sources=(Source(frame.filename, tuple(enumerate(lines, frame.lineno))),),
        wall_ns=1_084_000_000,
        process_ns=1_084_000_000,
    )


def test_a_finding_gives_the_loss_the_expression_the_origin_and_the_fix():
    line = "    r = (a * w + b.T) / n"
    origins = (("transpose", frame_at(line, "b.T")), ("zeros", Frame("model.py", 17, "build")))
    data = with_finding([line], frame_at(line, "a * w + b.T"), origins=origins)
    assert text_of(data, show="findings").splitlines()[2:] == [
        "1. 412 ms lost, 38% of the run    mixed C/F order    measured: 6.1x",
        "   solver.py:41:10 in step    r = (a * w + b.T) / n",
        "                                   ^^^^^^^^^^^",
        "   add, 200 calls: float64[2048,2048] C + float64[2048,2048] F",
        "   The operand comes from `b.T` here, and that from `zeros` at model.py:17.",
        "   Fix: Make b in F order.",
    ]


def test_a_finding_says_what_is_uncertain_and_which_of_the_users_lines_led_there():
    frame = frame_at("x + y", "x + y", "/v/site-packages/lib/core.py", library="lib")
    doubts = {"measured": False, "relative_error": 2e-16, "caveat": "C code may read it."}
    text = text_of(with_finding(["x + y"], frame, **doubts), show="findings")
    assert "estimated: 6.1x" in text
    assert "   lib/core.py:41:1 in step" in text
    assert "Your code gets there from main.py:3." in text
    assert "relative error 2.0e-16" in text
    assert "Caveat: C code may read it." in text


def test_code_in_advice_is_not_broken_over_lines():
    data = with_finding([], MAIN, advice="This is slow for a reason. Write `np.moveaxis(a, 2, 0)`.")
    assert "\n   `np.moveaxis(a, 2, 0)`.\n" in text_of(data, show="findings", width=60)


def test_a_wrong_result_claims_no_gain():
    text = text_of(with_finding([], MAIN, wrong_result=True), show="findings")
    assert "1. WRONG RESULT    mixed C/F order\n" in text


def underlined(text):
    """Return what stands above each run of carets, column by column as on a terminal."""
    lines, found = text.splitlines(), []
    for above, line in zip(lines, lines[1:]):  # noqa: B905, RUF007
        if carets := re.fullmatch(r" *(\^+)", line):
            span = range(*carets.span(1))
            found.append("".join(c for i, c in enumerate(above) if columns(above[:i]) in span))
    return found


@pytest.mark.parametrize("width", [40, 80, 200])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize(
    "before", ["\t\tr =\t", "größe = ", "結果 = ", "e\u0301 = ", "s = '\x1b[2J'; ", "x = 1; " * 40]
)
def test_carets_stay_under_the_expression(before, encoding, width):
    line = f"{before}(a + b) / n  # {'more ' * 9}"
    data = with_finding([line], frame_at(line, "a + b"))
    text = text_of(data, io.TextIOWrapper(io.BytesIO(), encoding), width=width, show="findings")
    assert underlined(text) == ["a + b"]
    assert f"solver.py:41:{len(before) + 2}" in text
    assert max(map(columns, text.splitlines())) <= width


def test_an_expression_over_several_lines_is_marked_on_each():
    lines = ["    r = f(a * w", "          + 結果) / n"]
    data = with_finding(lines, Frame("solver.py", 41, "step", 42, 10, 18))
    assert underlined(text_of(data)) == ["a * w", "+ 結果"]
    assert "a * w + 結果\n" in text_of(data, show="expressions")


def test_source_is_never_read_from_disk():
    text = text_of(with_finding([], Frame(__file__, 1, "step", 1, 0, 30)))
    assert "The dashboard's text" not in text
    assert "^" not in text


def test_the_users_text_cannot_steer_the_terminal():
    nasty = "x\x1b[2J\r\n\x9b\u202e\udcff"
    builder = Builder()
    frame = Frame(nasty, 1, nasty, 1, 0, 9)
    builder.op(nasty, [frame], 1, 10**6, inside=[nasty], allocated_bytes=8, held_bytes=8)
    data = builder.data(
        findings=(replace(MIXED, stack=(frame,), advice=nasty, origins=((nasty, MAIN),)),),
        sources=(Source(nasty, ((1, nasty),)),),
        sections=(SectionTimes(nasty, 1, 1, 1, 1),),
        notes=(nasty,),
    )
    text = text_of(data)
    assert text.replace("\n", "").isprintable()
    assert r"Note: x\x1b[2J\r\n" in text


@settings(derandomize=True, deadline=None, max_examples=25)
@given(profiles(), st.integers(40, 140), st.sampled_from([None, 0, 1]))
def test_any_profile_fits_any_width(data, width, limit):
    data = replace(data, findings=data.findings or ())
    assert max(map(columns, text_of(data, width=width, limit=limit).splitlines())) <= width


def test_sections_show_the_first_call_apart():
    builder = Builder()
    builder.op("add", [MAIN], 30, inside=["fit"], allocated_bytes=24_000_000, peak_bytes=8000)
    data = builder.data(sections=(SectionTimes("fit", 5, 900_000, 800_000, 500_000),))
    assert [
        re.split(r"  +", line.strip()) for line in text_of(data, show="sections").splitlines()
    ] == [
        ["Sections"],
        ["calls", "ops", "total", "self", "first", "steady", "allocated", "peak", "section"],
        ["5", "30", "900 us", "800 us", "500 us", "100 us", "24.0 MB", "8.00 kB", "fit"],
    ]


def test_a_section_without_its_first_call_shows_none():
    data = Builder().data(sections=(SectionTimes("fit", 4, 400_000, 400_000, 0, 0),))
    assert re.search(r"400 us +- +100 us", text_of(data, show="sections"))


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        ("<c16", "complex128"),
        (">i4", ">int32"),
        ("<M8[s]", "datetime64[s]"),
        ("|b1", "bool"),
        ("<U9", "U9"),
        ("<f" + "9" * 5000, "f999"),
    ],
    ids=lambda text: text[:8],
)
def test_dtypes_are_named_as_numpy_names_them(dtype, name):
    call = replace(ADD, arguments=(replace(C, dtype=dtype),))
    assert f" {name}" in text_of(with_finding([], MAIN, call=call), show="findings")


def test_sampled_times_are_marked_and_notes_are_never_left_out():
    builder = Builder()
    builder.op("add", [MAIN], 100, 50_000)
    assert "~" not in text_of(builder.data(), show="summary,ops,tree")
    (row,) = builder.rows
    builder.rows = [replace(row, timing=replace(row.timing, timed=7))]
    for part in ("summary", "expressions", "ops", "tree"):
        text = text_of(builder.data(notes=("A child was lost.",)), show=part)
        assert "~50.0 us" in text
        assert "Note: A child was lost." in text


def test_the_long_op_threshold_is_a_setting():
    builder = Builder()
    builder.op("add", [MAIN], 2, 100_000)
    assert text_of(builder.data(), show="long") == "Long ops (over 100 us): none\n"
    assert re.search(
        r"2 +50.0 us +add +main.py:3", text_of(builder.data(), show="long", long_op_us=20)
    )


def test_a_tree_puts_the_largest_first_and_folds_runners_and_libraries():
    runner = Frame("runner.py", 1, "call", library="pytest")
    outer, inner, small, large, tiny = (
        Frame("lib.py", n, f"f{n}", library="lib") for n in range(5)
    )
    builder = Builder()
    builder.op("exp", [runner, MAIN, outer, inner, small], 2, 2000)
    builder.op("log", [runner, MAIN, outer, inner, large], 3, 9000)
    builder.op("sin", [runner, MAIN, outer, inner, tiny], 1, 500)
    assert text_of(builder.data(), show="tree", limit=2).splitlines() == [
        "Call tree: 6 events, 3 unique branches, 11.5 us",
        "  11.5 us  6x  main.py:3",
        "  11.5 us  6x  `-[+1] lib.py:1 in f1",
        "  9.00 us  3x    |-lib.py:3 in f3",
        "                 |   log: float64[100]",
        "  2.00 us  2x    `-lib.py:2 in f2",
        "                     exp: float64[100]",
        "   500 ns  1x  (not drawn: 1 smaller branch)",
    ]
    assert "lib.py:0 in f0" in text_of(builder.data(), show="tree", fold=False)


def test_deep_recursion_takes_a_few_lines():
    builder = Builder()
    builder.op("exp", [MAIN] * 1500)
    assert len(text_of(builder.data(), show="tree").splitlines()) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"show": "findngs"}, "did you mean 'findings'"),
        ({"limit": -1}, "limit must be"),
        ({"width": 10}, "40 columns or more"),
        ({"long_op_us": float("nan")}, "threshold"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(NdprofError, match=message):
        DashboardOptions(**options)


@pytest.mark.parametrize(("no_color", "colored"), [("", True), ("1", False)])
def test_a_terminal_sets_the_width_and_the_color(monkeypatch, no_color, colored):
    termios = pytest.importorskip("termios")
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("COLUMNS", raising=False)
    screen, device = os.openpty()
    termios.tcsetwinsize(device, (24, 50))
    data = with_finding([], MAIN, advice="word " * 40)
    with open(screen, "rb", buffering=0) as reader, open(device, "w", encoding="utf-8") as terminal:  # noqa: PTH123
        write_dashboard(Analysis(data), terminal, DashboardOptions(show="findings"))
        terminal.write("END\n")
        terminal.flush()
        shown = "".join(line.decode() for line in iter(reader.readline, b"END\r\n"))
    plain = re.sub(r"\x1b\[[\d;]+m", "", shown)
    assert (plain != shown) == colored
    assert 45 < max(map(len, plain.splitlines())) <= 50
    assert "\x1b" not in text_of(data)
