"""The page, driven in Chromium. Any console error, alert or request fails a test."""

import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from browser import browser, page  # noqa: F401
from made_profile import SAMPLE, Builder
from msgspec.structs import replace

from ndprof import Finding, OpProfiler, PenaltyCause, Profile, print_dashboard, section
from ndprof.commands import main
from ndprof.model.data import Source
from ndprof.model.stacks import Frame

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}\u202e\x1b"
SHOWN = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}\\u202e\\x1b"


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
    seconds = {group.key: group.total_ns for group in profile.by_op}
    assert op_widths(tab)["add"] == pytest.approx(100 * seconds["add"] / profile.op_ns, abs=0.01)
    tab.get_by_label("Count").check()
    assert op_widths(tab)["sqrt"] == pytest.approx(100 * 50 / 62, abs=0.01)
    tab.get_by_label("Bytes").check()
    assert "transpose" not in op_widths(tab)
    tab.get_by_label("Cut to a penalty").select_option(label="mixed C/F order (3)")
    assert op_widths(tab) == {"add": 100}


def test_the_flame_graph_zooms_and_searches(show, profile):
    tab = show(profile)
    tab.get_by_label("Count").check()
    tab.get_by_role("searchbox").fill("MANY_small")
    assert tab.inner_text("#flame-matches") == "80.6% matches"
    assert tab.locator("#flame-boxes .match").count() == 2
    tab.get_by_role("searchbox").fill("no such (thing")
    assert tab.inner_text("#flame-matches") == "no match"
    tab.locator("#flame-boxes .user", has_text="blend(a, b)").click()
    assert op_widths(tab) == dict.fromkeys(["transpose", "add", "multiply", "sum"], 25)
    tab.keyboard.press("ArrowDown")
    tab.keyboard.press("Enter")
    assert list(op_widths(tab).values()) == [100]
    tab.keyboard.press("Escape")
    assert "sqrt" in op_widths(tab)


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
    assert is_dark()
    tab.click("#theme")
    assert not is_dark()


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
    assert tab.evaluate("document.documentElement.scrollWidth") == 340


def test_an_empty_profile_says_what_to_do(show):
    with OpProfiler() as run:
        pass
    text = show(run.profile).inner_text("main")
    assert "No array ops were recorded" in text
    assert "ndprof run --html" in text


def test_a_large_profile_is_cut_and_says_so(show):
    made = Builder()
    for line in range(1, 701):
        made.op(f"op{line % 120}", [Frame("big.py", line, "f", line, 0, 5)], total_ns=1000 + line)
    source = Source("big.py", tuple((line, "a + b") for line in range(1, 601)))
    large = Profile(made.data(sources=(source,), findings=()))
    text = show(large).inner_text("main")
    for note in ("200 of 600 expressions", "no source for 100", "100 of 120 rows", "largest boxes"):
        assert note in text
    assert len(large.to_html().encode()) < 500_000


def test_several_views_share_a_notebook_and_leave_it_alone(show, profile, tmp_path):
    host = tmp_path / "notebook.html"
    views = profile._repr_html_() + profile.only("small").with_replay(0)._repr_html_()
    host.write_text(f'<meta charset="utf-8"><h1>Mine</h1>{views}', "utf-8")
    tab = show(host)
    first, second = (tab.locator("iframe").nth(n).content_frame for n in range(2))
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
    profile.save("before")
    after = with_finding(profile, cause=PenaltyCause.STRIDED).data
    Profile(replace(after, wall_ns=after.wall_ns // 2)).save("after")
    assert main(["diff", "before", "after", "--html", "diff.html"]) == 0
    tab = show(tmp_path / "diff.html")
    assert tab.inner_text("h1 .less") == "-50%"
    assert "1 gone, 1 new, 0 remaining" in tab.inner_text("#findings")
    assert sorted(row[-1] for row in rows_of(table_of(tab, "Losses"))) == ["+412 us", "-412 us"]
    assert tab.inner_text(".card .badge") == "new"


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
    assert main(["report", "a", "--html", "b.html", "-o", "b.txt"]) == 0
    assert "Total ops" in (tmp_path / "b.txt").read_text()

    assert main(["report", "a", "--html", "a"]) == 1
    assert (tmp_path / "a").read_bytes() == SAMPLE.read_bytes()
    with pytest.raises(SystemExit):
        main(["report", "a", "--html", "same", "-o", "./same"])
    assert not (tmp_path / "same").exists()
