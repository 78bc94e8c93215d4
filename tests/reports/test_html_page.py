"""The page, driven in Chromium and Firefox. Any console error, alert or request fails a test."""

import base64
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from browser import BROWSERS, browser, page, shared_tab  # noqa: F401
from made_profile import SAMPLE, Builder
from msgspec.structs import replace

from ndprof import Finding, OpProfiler, PenaltyCause, Profile, print_dashboard, section
from ndprof.commands import main
from ndprof.model.data import Source
from ndprof.model.ending import EndedBy, Ending
from ndprof.model.findings import InnerLoss, Safety
from ndprof.model.fixes import Agreement, Change, Checks, FixResult, Outcome, Rejection, Timing
from ndprof.model.lines import LibraryCall, LineTime
from ndprof.model.stacks import Frame
from ndprof.reports.html import fix_page

pytestmark = pytest.mark.parametrize("browser", BROWSERS, indirect=True, scope="module")

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}\u202e\x1b"
SHOWN = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}\\u202e\\x1b"
DATE = r"\d{4}-\d\d-\d\d \d\d:\d\d \S+"


def blend(a, b):
    größe = (a + b.T) * 2.0
    return größe.sum(axis=0)


def many_small(v):
    for _ in range(50):
        v = np.sqrt(v)


def with_finding(profile, **fields):
    """Gives the mixed-order op a finding with known figures."""
    row = min(profile.penalty_tree(PenaltyCause.MIXED_ORDER).rows)
    finding = Finding(
        cause=PenaltyCause.MIXED_ORDER,
        stack=profile.context.stack(row),
        lost_seconds=0.000412,
        speedup=6.1,
        measured=True,
        advice='Make `b` with `order="F"`.',
        call=profile.context.call(row),
        calls=3,
    )
    return Profile(replace(profile.data, findings=(replace(finding, **fields),)))


@pytest.fixture(scope="module")
def profile():
    a, b, v = np.ones((512, 512)), np.ones((512, 512)), np.ones(4)
    with OpProfiler() as run:
        for _ in range(3):
            with section("blend"):
                blend(a, b)
        with section("small"):
            many_small(v)
    return with_finding(run.profile)


@pytest.fixture
def show(page, tmp_path):  # noqa: F811
    def open_page(subject):
        path = subject
        if isinstance(subject, Profile):
            subject.save_html(path := tmp_path / "report.html")
        page.goto(path.as_uri())
        return page

    page.set_default_timeout(10_000)
    yield open_page
    assert page.problems == []


def table_of(tab, title):
    return tab.get_by_role("region", name=title, exact=True)


def rows_of(table):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return table.locator("tbody tr").evaluate_all(cells)


def op_widths(tab):
    widths = "all => all.map(box => [box.firstChild.textContent, parseFloat(box.style.width)])"
    return dict(tab.locator("#flame-boxes .op").evaluate_all(widths))


def test_a_finding_shows_its_expression_price_fix_and_layout(show, profile):
    tab = show(profile)
    headings = ["Findings", "Source", "Flame graph", "Totals", "Flow", "Overhead"]
    assert tab.locator("h2").all_inner_texts() == headings
    assert tab.inner_text("h1").startswith("412 us lost in 1 finding")
    card = tab.locator(".card")
    assert card.locator("mark").inner_text() == "a + b.T"
    assert card.locator(".gain").inner_text() == "measured: 6.1x"
    assert card.locator(".fix code").all_inner_texts() == ["b", 'order="F"']
    assert card.locator("figcaption b").all_inner_texts() == ["steps of 8 B", "jumps of 4.10 kB"]
    card.locator("summary").click()
    assert not card.locator(".fix").is_visible()


def test_an_estimate_and_a_wrong_result_say_so(show, profile):
    tab = show(with_finding(profile, measured=False))
    assert tab.inner_text("h1").startswith("~412 us lost")
    assert tab.inner_text(".gain") == "estimated: 6.1x"
    tab = show(with_finding(profile, wrong_result=True))
    assert tab.inner_text("h1").startswith("1 wrong result")
    assert tab.inner_text(".card .loss") == "Wrong result"


def test_each_sub_expression_has_its_figures_on_hover_and_focus(show, profile):
    tab = show(profile)
    marks = tab.locator(".function", has_text="blend").locator("mark")
    assert marks.all_inner_texts() == ["(a + b.T) * 2.0", "a + b.T", "b.T", "größe.sum(axis=0)"]
    marks.nth(1).hover(position={"x": 3, "y": 8})
    assert "add, 3 calls: float64[512,512] C + float64[512,512] F" in tab.inner_text("#tip")
    assert "6.29 MB allocated" in tab.inner_text("#tip")
    marks.first.focus()
    tab.keyboard.press("ArrowDown")
    assert "sum, 3 calls" in tab.inner_text("#tip")
    tab.keyboard.press("Escape")
    assert not tab.is_visible("#tip")


def test_the_flame_graph_changes_measure_and_penalty(show, profile):
    tab = show(profile)
    tab.get_by_label("Choose a view").select_option("ops")
    wall = {group.key: profile.account.clock.of_rows(group.rows) for group in profile.by_op}
    assert op_widths(tab)["add"] == pytest.approx(100 * wall["add"] / sum(wall.values()), abs=0.01)
    tab.get_by_label("Count").check()
    assert op_widths(tab)["sqrt"] == pytest.approx(100 * 50 / 62, abs=0.01)
    tab.get_by_label("Bytes").check()
    assert "transpose" not in op_widths(tab)
    tab.get_by_label("Choose a view").select_option(label="mixed C/F order (3)")
    assert op_widths(tab) == {"add": 100}


def test_the_flame_graph_zooms_and_searches(show, profile):
    tab = show(profile)
    tab.get_by_label("Count").check()
    tab.get_by_role("searchbox").fill("MANY_small")
    assert tab.inner_text("#flame-matches") == "80.6% of all ops matches"
    assert set(tab.locator("#flame-boxes .match b").all_inner_texts()) == {"many_small"}
    tab.get_by_role("searchbox").fill("no such (thing")
    assert tab.inner_text("#flame-matches") == "no match"
    tab.locator("#flame-boxes .user", has_text="blend(a, b)").click()
    assert op_widths(tab) == dict.fromkeys(["transpose", "add", "multiply", "sum"], 25)
    tab.keyboard.press("ArrowDown")
    tab.keyboard.press("Enter")
    assert list(op_widths(tab).values()) == [100]
    tab.keyboard.press("Escape")
    assert "sqrt" in op_widths(tab)
    tab.locator("#flame-boxes .user", has_text="blend(a, b)").click()
    assert "sqrt" not in op_widths(tab)
    tab.get_by_role("button", name="Zoom out").click()
    assert "sqrt" in op_widths(tab)
    assert tab.get_by_role("button", name="Zoom out").is_disabled()


def test_library_frames_that_pass_a_call_on_are_folded_until_asked_for(show):
    made = Builder()
    inner = [Frame("lib.py", 1, name, library="lib") for name in ("wrapper", "kernel")]
    made.op("add", [Frame("mine.py", 1, "main"), *inner])
    tab = show(Profile(made.data(findings=())))
    names = tab.locator("#flame-boxes b")
    assert names.all_inner_texts() == ["all ops", "main", "kernel", "add"]
    tab.get_by_role("searchbox").fill("wrap")
    assert "wrapper" in names.all_inner_texts()
    tab.get_by_role("searchbox").fill("")
    tab.get_by_label("Fold library calls").uncheck()
    assert names.count() == 5


def test_tables_sort_by_value_and_not_by_text(show):
    made = Builder()
    for name, count, total_ns in [("b", 9, 2_000_000), ("c", 1000, 30_000), ("a", 80, 900_000)]:
        made.op(name, [], count, total_ns)
    ops = table_of(show(Profile(made.data(findings=()))), "Ops")
    for header, order in [("count", "cab"), ("count", "bac"), ("op", "abc"), ("total", "bac")]:
        ops.get_by_role("button", name=re.compile(f"^{header}")).press("Enter")
        assert "".join(row[0] for row in rows_of(ops)) == order
    assert ops.locator("[aria-sort=descending]").inner_text() == "total"


def test_the_tables_agree_with_the_dashboard(show, profile):
    print_dashboard(profile, file=(text := io.StringIO()), limit=0, width=200)
    lines = {" ".join(line.split()) for line in text.getvalue().splitlines()}
    tab = show(profile)
    for title, columns in {"Ops": 6, "Classes": 6, "Sections": 8}.items():
        rows = rows_of(table_of(tab, title))
        assert rows
        for name, *figures in rows:
            assert " ".join([*figures[:columns], name]) in lines


def test_pairs_dataflow_and_overhead_explain_themselves(show, profile):
    tab = show(profile)
    tab.locator("#pairs .heat5").hover()
    assert tab.inner_text("#tip").startswith("sqrt → sqrt\n49 times")
    tab.locator("#chains li", has_text="größe.sum").hover()
    assert "6.29 MB from multiply at" in tab.inner_text("#tip")
    assert tab.locator("#chains .arc:not(.faded)").count() == 1
    tab.locator("#overhead circle").first.focus()
    assert "calls 3, fixed" in tab.inner_text("#tip")
    assert tab.locator("#overhead circle").count() == 5


def test_device_work_has_its_own_part(show):
    from opencl_device import SOURCE, cl, context, queue, record

    def work():
        host = np.ones(1000, np.float32)
        buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
        cl.enqueue_copy(queue, buffer, host)
        cl.Kernel(cl.Program(context, SOURCE).build(), "twice")(queue, (1000,), None, buffer)
        cl.enqueue_copy(queue, host[:500], buffer)

    tab = show(record(work).with_replay(0))
    assert "OpenCL 1 launch" in tab.inner_text(".summary")
    tab.locator("#device circle").hover()
    assert re.fullmatch(r"twice\nbuilt in .*\nran for .* in 1 launch", tab.inner_text("#tip"))
    transfers = table_of(tab, "Transfers")
    for expected in (["4.00 kB", "2.00 kB"], ["2.00 kB", "4.00 kB"]):
        transfers.get_by_role("button", name="direction").click()
        assert [row[3] for row in rows_of(transfers)] == expected
    assert rows_of(table_of(tab, "Host waits"))


def test_the_theme_follows_the_system_and_the_button(show, profile):
    tab = show(profile)

    def is_dark():
        colour = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0]) < 128

    assert not is_dark()
    tab.emulate_media(color_scheme="dark")
    # Firefox has no command for that, and stays light.
    prefers_dark = tab.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")
    assert is_dark() == prefers_dark
    tab.click("#theme")
    assert is_dark() != prefers_dark
    tab.emulate_media(color_scheme="light")


def test_users_text_stays_text_and_a_narrow_page_does_not_spill(show):
    made, line = Builder(), f"x = f('{HOSTILE}') + {'y' * 300}"
    frame = Frame(HOSTILE * 5, 1, HOSTILE, 1, 4, len(line.encode()))
    made.op(HOSTILE, [frame])
    finding = Finding(PenaltyCause.STRIDED, (frame,), 1e-7, 2, True, f"`{HOSTILE}`", made.calls[0])
    with OpProfiler() as run, section(HOSTILE):
        pass
    data = made.data(
        sources=(Source(frame.filename, ((1, line),)),),
        sections=run.profile.data.sections,
        notes=(HOSTILE,),
        findings=(finding,),
    )
    tab = show(Profile(data))
    tab.set_viewport_size({"width": 340, "height": 600})
    assert tab.locator("img").count() == 0
    for selector in (".notice", ".fix code", ".function b", "#flame-boxes .op b"):
        assert tab.inner_text(selector) == SHOWN
    assert rows_of(table_of(tab, "Sections"))[0][0] == SHOWN
    assert SHOWN in tab.inner_text(".excerpt mark")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 340


def test_an_empty_profile_says_what_to_do(show):
    with OpProfiler() as run:
        pass
    text = show(run.profile).inner_text("main")
    assert "No array ops were recorded" in text
    assert "ndprof run --html" in text


def test_a_large_profile_is_cut_and_says_so(show):
    made = Builder()
    for line in range(1, 701):
        made.op(f"op{line % 200}", [Frame("big.py", line, "f", line, 0, 5)], total_ns=1000 + line)
    source = Source("big.py", tuple((line, "a + b") for line in range(1, 601)))
    large = Profile(made.data(sources=(source,), findings=()))
    text = show(large).inner_text("main")
    for note in ("200 of 600 expressions", "no source for 100", "of 200 rows", "largest boxes"):
        assert note in text
    assert len(large.to_html().encode()) < 500_000


def test_several_views_share_a_notebook_and_leave_it_alone(show, profile, tmp_path):
    host = tmp_path / "notebook.html"
    views = with_finding(profile, patch=PATCH)._repr_html_()
    views += profile.only("small").with_replay(0)._repr_html_()
    host.write_text(f'<meta charset="utf-8"><h1>Mine</h1>{views}', "utf-8")
    tab = show(host)
    first, second = (tab.locator("iframe").nth(n).content_frame for n in range(2))
    first.get_by_role("button", name="Copy patch").click()
    assert first.locator(".patch output").inner_text() == "Copied"
    first.get_by_role("link", name="Flame graph").click()
    first.get_by_label("Count").check()
    assert "sqrt" in op_widths(first)
    assert first.locator("body").evaluate("() => location.href") == "about:srcdoc"
    assert list(op_widths(second)) == ["sqrt"]
    assert second.get_by_label("Time").first.is_checked()
    assert tab.locator("style, script").count() == 0
    assert tab.evaluate("getComputedStyle(document.body).margin") == "8px"


def test_the_diff_page_shows_what_went_and_what_came(show, profile, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_finding(profile, lost_seconds=4.12).save("before")  # a small one would count as noise
    after = with_finding(profile, lost_seconds=4.12, cause=PenaltyCause.STRIDED).data
    Profile(replace(after, wall_ns=after.wall_ns // 2)).save("after")
    assert main(["diff", "before", "after", "--html", "diff.html"]) == 0
    tab = show(tmp_path / "diff.html")
    assert tab.inner_text("h1 .less") == "-50%"
    assert "1 gone, 1 new, 0 remaining" in tab.inner_text("#findings")
    assert sorted(row[-1] for row in rows_of(table_of(tab, "Losses"))) == ["+4.12 s", "-4.12 s"]
    assert tab.inner_text(".card .badge") == "new"
    for text in (tab.title(), tab.inner_text("h1")):
        assert re.search(rf"before \(test_html_page.py, {DATE}\) → after \(test_html_page.py", text)
    assert rows_of(table_of(tab, "Your lines"))
    tab.locator(".card .place a").click()
    assert "a + b.T" in tab.inner_text(":target")


def test_run_writes_a_page_with_the_findings_that_it_priced(show, tmp_path):
    code = "import numpy as np\na = np.ones(9)\nfor n in range(300_000): a[n % 9]"
    line = [sys.executable, "-m", "ndprof", "run", "--no-replay", "--html", "run.html", "-c", code]
    subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
    card = show(tmp_path / "run.html").locator(".card", has_text="Scalar access")
    assert card.locator("mark").text_content() == "a[n % 9]"


def test_report_writes_a_narrowed_page_in_place_of_the_text(show, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLE, "a")
    assert main(["report", "a", "--section", "reduce", "--html", "a.html"]) == 0
    assert capsys.readouterr().out == ""
    assert "only the section 'reduce'" in show(tmp_path / "a.html").inner_text(".notice")
    assert main(["report", "a", "--cause", "mixed_order", "--html", "cause.html"]) == 0
    [view] = show(tmp_path / "cause.html").locator("#flame-view option").all_text_contents()
    assert view.startswith("mixed C/F order")
    assert main(["report", "a", "--html", "b.html", "-o", "b.txt"]) == 0
    assert "Total ops" in (tmp_path / "b.txt").read_text()

    assert main(["report", "a", "--html", "a"]) == 1
    assert (tmp_path / "a").read_bytes() == SAMPLE.read_bytes()
    with pytest.raises(SystemExit):
        main(["report", "a", "--html", "same", "-o", "./same"])
    assert not (tmp_path / "same").exists()


PROGRAM = [
    "fit(load(path))",
    "a = np.sqrt(x).sum()",
    "b = np.cumsum(a) / a",
    "c = signal.convolve(a, b)",
    "time.sleep(0.1)",
    "print(c)",
]
PATCH = (
    "--- a/job.py\n+++ b/job.py\n@@ -2,2 +2,2 @@\n a = np.sqrt(x).sum()\r\n"
    "-b = np.cumsum(a) / a\r\n+b = größe(a)\t# <b>\r\n"
)


def at(lineno, function="<module>", text=""):
    start = PROGRAM[lineno - 1].index(text)
    return Frame("job.py", lineno, function, lineno, start, start + len(text), first_lineno=1)


def job(**fields):
    """A run of 1 s: 350 ms of its own ops, 400 ms in SciPy, 100 ms asleep and 150 ms of Python."""
    ms, made = 10**6, Builder()
    fit = [at(1, text="fit(load(path))")]
    inner = Frame("signal.py", 7, "convolve", 7, 0, 5, library="scipy")
    made.op("sum", [at(1, text="load(path)"), at(2, "load", "np.sqrt(x).sum()")], 1, 50 * ms)
    made.op("sqrt", [at(1, text="load(path)"), at(2, "load", "np.sqrt(x)")], 1, 10)
    made.op("cumsum", [*fit, at(3, "fit", "np.cumsum(a)")], 1, 50 * ms)
    made.op("divide", [*fit, at(3, "fit", "np.cumsum(a) / a")], 1, 250 * ms)
    made.op("dot", [*fit, at(4, "fit", "signal.convolve(a, b)"), inner], 1, 150 * ms)
    calling = made.stacks[made.rows[-1].stack].parent
    lines = [LineTime(row.stack, 0, ops_ns=row.timing.total_ns) for row in made.rows[:4]]
    lines += [
        LineTime(calling, 0, library_ns=400 * ms),
        LineTime(made.stack([at(5, text="time.sleep(0.1)")]), 0, waiting_ns=100 * ms),
        LineTime(made.stack([at(6, text="print(c)")]), 0, interpreter_ns=150 * ms),
    ]
    finding = Finding(
        PenaltyCause.SLOW_IDIOM,
        (*fit, at(3, "fit", "np.cumsum(a) / a")),
        0.2,
        5,
        True,
        "Divide once.",
        origins=(("sum", at(2, "load", "np.sqrt(x).sum()")),),
        inside=(InnerLoss(PenaltyCause.STRIDED, inner, 0.01, "Pack it."),),
        rule="divide-once",
        safety=Safety.ASSUMES,
        assumption="`a` has no zero",
        patch=fields.pop("patch", PATCH),
    )
    sources = Source("job.py", tuple(enumerate(PROGRAM, 1))), Source("signal.py", ((7, "u @ v"),))
    defaults = {
        "wall_ns": 1000 * ms,
        "lines": tuple(lines),
        "library_calls": (LibraryCall("scipy.signal.convolve", calling, 0, 2, 400 * ms),),
        "busy_spans": ((1_700_049_600 * 10**9, 1_700_049_601 * 10**9),),
        "sources": sources,
        "findings": (finding,),
    }
    return Profile(made.data(**defaults | fields))


def search(tab, text):
    tab.get_by_role("searchbox").fill(text)
    return tab.inner_text("#flame-matches")


def is_in_view(locator):
    return locator.evaluate(
        """element => {
          const { left, top, width, height } = element.getBoundingClientRect();
          return element.contains(document.elementFromPoint(left + width / 2, top + height / 2));
        }"""
    )


def test_the_summary_and_source_cover_the_whole_run(show):
    tab = show(job())
    for text in (tab.title(), tab.inner_text("h1")):
        assert "job.py, 2023-11-1" in text
    assert [text.strip() for text in tab.locator(".shares .legend span").all_inner_texts()] == [
        *("your array ops 35%", "scipy.signal.convolve 40%", "the interpreter 15%", "waiting 10%"),
        *("divide 25%", "dot 15%", "sum 5.0%", "other ops 5.0%", "not in ops 50%"),
    ]
    assert tab.locator("#costliest a").all_inner_texts() == ["job.py:4", "job.py:3", "job.py:6"]
    remains = tab.locator("#remains a").all_inner_texts()
    assert remains[:3] == ["job.py:4", "job.py:6", "job.py:5"]
    times = [tab.text_content(f"[id='job.py:{line}'] .time") for line in range(3, 7)]
    assert times == ["~300 ms", "~400 ms", "~100 ms", "~150 ms"]
    tab.locator("mark.calls").hover()
    assert "40% of the run\nscipy.signal.convolve, calls: 2" in tab.inner_text("#tip")
    assert rows_of(table_of(tab, "Library calls")) == [
        ["scipy.signal.convolve", "2", "~400 ms", "40%", "~200 ms"]
    ]


def test_a_search_gives_the_figures_of_the_tables_and_shows_a_box(show):
    tab = show(job())
    assert search(tab, "load") == "5% of the run matches"
    for name, count, total, *_, share in rows_of(table_of(tab, "Ops")):
        assert search(tab, name) == f"{name}: {total}, {share} of the run, in {count} op"
        [box] = tab.locator("#flame-boxes .match").all()
        assert box.bounding_box()["width"] >= 5
    assert search(tab, "scipy.signal.convolve").endswith("~400 ms, 40% of the run")
    assert search(tab, "(waiting)") == "10% of the run matches"
    assert op_widths(tab)["divide"] == pytest.approx(25, abs=0.01)


def test_a_cut_page_still_finds_and_sorts_what_is_not_slow(show):
    made = Builder()
    for line in range(1, 701):
        made.op("sin", [Frame("big.py", line, "f")], 2, 1000 + line, allocated_bytes=100)
    made.op("zeros", [Frame("big.py", 701, "hog")], 1, 1, allocated_bytes=400_000_000)
    made.op("transpose", [Frame("big.py", 702, "chatty")], 300, 300)
    made.op("sqrt", [Frame("big.py", 703, "rare")], 1, 1)
    tab = show(Profile(made.data(findings=())))
    assert search(tab, "sin").endswith("in 1,400 ops")
    assert search(tab, "sqrt").endswith("in 1 op")
    assert tab.locator("#flame-boxes .match").count() == 1
    table = table_of(tab, "Expressions")
    for header, column, top in [("allocated", 4, "400 MB"), ("count", 1, "300")]:
        table.evaluate("table => table.scrollTop = 900")
        table.get_by_role("button", name=header).click()
        assert rows_of(table)[0][column] == top
        assert table.evaluate("table => table.scrollTop") == 0


def test_the_flame_graph_and_its_controls_come_back_together(show, profile):
    tab = show(profile)
    tab.get_by_label("Choose a view").select_option("mixed_order")
    tab.get_by_label("Bytes").check()
    address = tab.url.partition("#")[0]
    tab.goto("about:blank")
    tab.evaluate("setTimeout(() => history.back(), 100)")  # it must answer before it leaves
    tab.wait_for_selector("#flame-boxes .root")
    assert tab.url.startswith(address)
    assert tab.get_by_label("Bytes").is_checked()
    assert tab.get_by_label("Choose a view").input_value() == "mixed_order"
    assert tab.inner_text("#flame-boxes .root") == "mixed C/F order 6.29 MB"


@pytest.mark.parametrize("findings", [{}, {"findings": ()}])
def test_a_program_that_raised_says_so_first(show, findings):
    tab = show(job(endings=(Ending(EndedBy.EXCEPTION, name="KeyError"),), **findings))
    assert tab.inner_text("h1").startswith("The program ended with an uncaught KeyError.")


def test_every_place_on_a_card_links_to_source_and_back(show):
    tab = show(job())
    tab.get_by_text("Inside the library").click()
    links = tab.locator(".card a[href^='#']")
    assert links.all_inner_texts() == ["job.py:3:5", "job.py:2", "signal.py:7"]
    for link, text in zip(links.all(), (PROGRAM[2], PROGRAM[1], "u @ v"), strict=True):
        link.click()
        assert tab.inner_text(":target code") == text
        assert is_in_view(tab.locator(":target"))
        tab.evaluate("setTimeout(() => history.back(), 100)")  # it must answer before it leaves
        tab.wait_for_selector(":target", state="detached")
        assert is_in_view(link)
    tab.locator(".card > summary .badge").click()
    tab.locator("[id='job.py:3']").get_by_role("link", name="Finding 1").click()
    assert is_in_view(tab.locator(".card .fix"))

    sent = tab.url.partition("#")[0] + "#job.py:2"
    tab.goto("about:blank")
    tab.goto(sent)
    assert is_in_view(tab.locator("[id='job.py:2']"))


def test_selecting_text_leaves_a_card_open(show):
    tab = show(job())
    title = tab.locator(".card .what b")
    title.scroll_into_view_if_needed()
    box = title.bounding_box()
    tab.mouse.move(box["x"] + 1, box["y"] + 8)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] - 1, box["y"] + 8, steps=2)
    tab.mouse.up()
    assert tab.evaluate("String(getSelection())").startswith("Slow")
    assert tab.is_visible(".card .fix")
    title.dblclick()
    assert tab.is_visible(".card .fix")


def test_a_card_shows_its_patch_and_copies_it_exactly(show):
    tab = show(job())
    assert tab.inner_text(".patch .about span").strip() == "divide-once assumes a has no zero"
    assert tab.inner_text(".patch del code") == "b = np.cumsum(a) / a"
    assert tab.inner_text(".patch ins code") == "b = größe(a)    # <b>"
    tab.evaluate("addEventListener('copy', (e) => self.copied = e.clipboardData.getData('text'))")
    tab.locator(".card .place a").focus()
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert tab.inner_text(".patch output") == "Copied"
    assert tab.evaluate("copied") == PATCH

    in_latin1 = PATCH.encode("latin-1")
    tab = show(job(patch=in_latin1.decode(errors="surrogateescape")))
    assert base64.b64decode(tab.get_attribute("[download]", "href").split(",")[1]) == in_latin1
    assert tab.locator(".copy").count() == 0


def test_on_a_phone_names_stay_in_view_and_places_can_be_read(show, profile):
    tab = show(profile)
    tab.set_viewport_size({"width": 390, "height": 700})
    table = table_of(tab, "Expressions")
    table.get_by_role("button", name="held at peak").click()
    assert table.evaluate("table => table.scrollLeft") > 0
    name = table.locator("tbody th").first
    table.evaluate("table => table.scrollIntoView({block: 'center'})")
    assert is_in_view(name)
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
    assert tab.locator("tbody th, tbody small, .what, .costs li").evaluate_all(cut) == 0
    step = tab.locator("#chains li").first
    for reach in (step.focus, lambda: step.dispatch_event("click")):
        tab.keyboard.press("Escape")
        reach()
        assert re.search(r"test_html_page.py:\d+:\d+", tab.inner_text("#tip"))
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_page_of_a_fix_has_the_times_the_patches_and_their_checks(show, tmp_path):
    checks = Checks(calls=30, compared=4, perturbed=2, identical=True)
    place = {"path": "job.py", "lineno": 3, "round": 0, "variant": "", "assumption": ""}
    change = Change(
        rule="divide-once", advice=HOSTILE, safety=Safety.SAFE, diff=PATCH, checks=checks, **place
    )
    before, after = (
        Timing(seconds=time, wall_seconds=time, processor_seconds=time, runs=3) for time in (2, 0.5)
    )
    result = FixResult(
        program=("job.py",),
        before=before,
        after=after,
        agreement=Agreement.SAME,
        changes=(change,),
        rejected=(Rejection(change=change, outcome=Outcome.DIFFERS, reason="`b` differs"),),
        diff=PATCH,
        files=("job.py",),
    )
    (path := tmp_path / "fix.html").write_text(fix_page(result), "utf-8")
    tab = show(path)
    assert tab.inner_text("h1").startswith("2.00 s → 500 ms, 4.0x, with the same output\njob.py, ")
    assert tab.inner_text(".card .safety") == "safe"
    assert SHOWN in tab.inner_text(".card")
    assert "verified on 4 of 30 calls and 2 perturbed copies, identical" in tab.inner_text(".fix")
    assert tab.locator("del code").all_inner_texts() == ["b = np.cumsum(a) / a"] * 2
    assert tab.inner_text("#rejected li") == "job.py:3 divide-once b differs"

    path.write_text(fix_page(FixResult(program=("-m", "job"))), "utf-8")
    assert show(path).inner_text("h1").startswith("No patch to offer\n-m job, ")
