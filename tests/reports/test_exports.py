"""Each export, opened with the tool that people open it with."""

import csv
import io
import json
import pstats
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browser import browser, page, shared_tab  # noqa: F401
from made_profile import SAMPLE, Builder
from msgspec.structs import replace

import ndprof
from ndprof.commands import main
from ndprof.model.data import Source
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Event, Link, Relation, SectionTimes
from ndprof.model.stacks import Frame
from ndprof.model.storage import save

AWKWARD = '=a;b "é" \\N &lt; <b>\x1b\n(1) 7'
SOURCE = ["def solve(x):", "    solve(x)", "    return -exp(x)", "solve(x)", "odd(x)"]
TOP, ODD_CALL = (Frame("job.py", line, "<module>", first_lineno=1) for line in (4, 5))
RECURSE = Frame("job.py", 2, "solve", first_lineno=1)
LEAF = Frame("job.py", 3, "solve", 3, 11, 18, first_lineno=1)
ODD = Frame(f"{AWKWARD}.py", 9, AWKWARD, first_lineno=8)
NAMESAKE = Frame("other.py", 2, "solve", first_lineno=1)


def awkward_profile():
    """10 ms and 10 ops, with recursion, an op with no stack, a shared name and awkward text."""
    made = Builder()
    deep = made.op("exp", [TOP, RECURSE, RECURSE, LEAF], 4, 4_000_000, allocated_bytes=3200)
    made.op("inner", [TOP, RECURSE, RECURSE, LEAF], 4, 3_000_000, parent=deep, internal=True)
    made.op("exp", [TOP, LEAF], 2, 2_000_000, inside=[AWKWARD], allocated_bytes=1600)
    odd = made.op("sin", [ODD_CALL, ODD, NAMESAKE], 3, 3_000_000)
    made.op("cos", [], 1, 1_000_000)
    return made.data(
        sources=(Source("job.py", tuple(enumerate(SOURCE, 1))),),
        sections=(SectionTimes(AWKWARD, 2, 5_000_000, 5_000_000, 3_000_000),),
        links=(Link(Relation.FEEDS, deep, odd, 3), Link(Relation.FEEDS, odd, deep, 1)),
        events=(
            Event(7, 2**47, 5_001_000, 1_000_000, deep),
            Event(7, 2**47, 5_000_000, 3_000_000, NOWHERE, AWKWARD),
            Event(7, 2**47, 7_000_000, 2_000_000, NOWHERE, "overlapping task"),
            Event(8, 1, 6_000_000, 1_000_000, odd),
        ),
    )


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.py").write_text("\n".join(SOURCE) + "\n")

    def run(name, *options, data=None):
        save(data or awkward_profile(), "in.ndprof")
        assert main(["export", "in.ndprof", "--format", name, "-o", f"out.{name}", *options]) == 0
        return tmp_path / f"out.{name}"

    return run


def tool(name, package):
    return shutil.which(name) or pytest.skip(f"needs {name}: {package}")


def read_with(*command):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert not done.stderr
    return done.stdout


def test_callgrind_annotate_adds_up_and_annotates_the_source(export):
    reader = tool("callgrind_annotate", "apt-get install valgrind")
    text = read_with(reader, "--threshold=100", export("callgrind"))
    text = re.sub(r" +", " ", re.sub(r"\( *[\d.]+%\)", "", text))
    assert "10,000,000 10 4,800 PROGRAM TOTALS" in text
    assert "6,000,000 6 4,800 job.py:exp" in text
    assert "1,000,000 1 0 ???:cos" in text
    assert "6,000,000 6 4,800 return -exp(x)" in text
    inclusive = read_with(reader, "--inclusive=yes", "--threshold=100", "out.callgrind")
    assert re.search(r"^ *6,000,000 .* job.py:solve \(job.py:1\)$", inclusive, re.MULTILINE)


@pytest.mark.parametrize("name", ["callgrind", "pstats"])
def test_gprof2dot_finds_the_shares(export, name):
    pytest.importorskip("gprof2dot", reason="pip install gprof2dot")
    graph = read_with(sys.executable, "-m", "gprof2dot", "-f", name, export(name))
    assert re.search(r"exp>?\\n60.00%\\n\(60.00%\)\\n6", graph)
    assert len(re.findall(r"label=\"[^\"]*solve", graph)) == 2


def test_pstats_counts_recursion_once(export):
    text = io.StringIO()
    stats = pstats.Stats(str(export("pstats")), stream=text)
    assert (stats.total_tt, stats.stats["~", 0, "<exp>"][:4]) == (
        pytest.approx(0.01),
        (6, 6, 0.006, 0.006),
    )
    assert stats.stats["job.py", 1, "solve"][:4] == (6, 6, 0, 0.006)
    stats.sort_stats("cumulative").print_stats().print_callers().print_callees()
    assert re.search(r"\{exp\} +<- +6 +0.006 +0.006 +job.py:1\(solve\)", text.getvalue())
    assert "\x1b" not in text.getvalue()


@pytest.mark.parametrize(
    ("weight", "total", "exp"),
    [("time", "10,000,000", "4,000,000"), ("calls", "10", "4"), ("bytes", "4,800", "3,200")],
)
def test_flamegraph_draws_the_folded_stacks(export, weight, total, exp):
    debian = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
    script = shutil.which("flamegraph.pl") or debian
    if not Path(script).exists():
        pytest.skip("needs flamegraph.pl: apt-get install libdevel-nytprof-perl")
    svg = ElementTree.fromstring(read_with("perl", script, export("folded", "--weight", weight)))
    titles = [title.text for title in svg.iterfind(".//{*}title")]
    assert f"all ({total} samples, 100%)" in titles
    assert any(title.startswith(f"exp ({exp} samples") for title in titles)
    assert sum("=a,b" in title for title in titles) == (weight != "bytes")


@pytest.fixture
def speedscope(page):  # noqa: F811
    """Opens a file, and returns the total time of each row in the sandwich view."""
    package = Path(tool("speedscope", "npm install --global speedscope")).resolve().parent.parent

    def totals(path):
        page.goto((package / "dist" / "release" / "index.html").as_uri())
        page.set_input_files("input[type=file]", path)
        page.get_by_text("Sandwich").click()
        table = page.locator("tr:visible:has(td)")
        table.first.wait_for(timeout=10_000)
        rows = [row.locator("td").all_inner_texts() for row in table.all()]
        assert not page.problems
        return {name.strip(): total.split()[0] for total, _, name in rows}

    return totals


def test_speedscope_opens_its_own_format(export, speedscope):
    totals = speedscope(export("speedscope"))
    assert (totals["exp"], totals["sin"], totals["cos"]) == ("6.00ms", "3.00ms", "1.00ms")
    assert totals["solve: -exp(x)"] == "6.00ms"


def test_speedscope_opens_the_chrome_trace(export, speedscope):
    totals = speedscope(export("chrome"))
    assert sorted((name[:3], total) for name, total in totals.items()) == [
        ("=a;", "3.00ms"),
        ("exp", "1.00ms"),
    ]


def test_chrome_events_nest_and_overlapping_tasks_are_asynchronous(export):
    trace = json.loads(export("chrome").read_bytes())["traceEvents"]
    assert [(e["ph"], e["pid"], e["ts"], e.get("dur")) for e in trace if e["ph"] != "M"] == [
        ("X", 7, 0, 3000),
        ("X", 7, 1, 1000),
        ("b", 7, 2000, None),
        ("e", 7, 4000, None),
        ("X", 8, 1000, 1000),
    ]
    assert trace[2]["args"]["expression"] == "-exp(x)"


def test_csv_tables_hold_the_figures_and_no_formulas(export):
    def table(name):
        with export("csv", "--table", name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    site = table("sites")[0]
    expected = ["job.py", "3", "12", "solve", "'-exp(x)", "exp"]
    assert (list(site.values())[:6], site["calls"], site["total_seconds"]) == (
        expected,
        "6",
        "0.006",
    )
    assert [(op["op"], op["calls"]) for op in table("ops")] == [
        ("exp", "6"),
        ("sin", "3"),
        ("cos", "1"),
    ]
    [section] = table("sections")
    assert section["section"] == "'" + AWKWARD.replace("\x1b\n", "\\x1b\\n")
    assert (section["ops"], section["first_seconds"]) == ("2", "0.003")


def drawn(path):
    return json.loads(read_with(tool("dot", "apt-get install graphviz"), "-Tjson", path))


def test_graphviz_draws_the_dataflow_with_text_as_it_is(export):
    data = awkward_profile()
    text = 'f("\\N &lt;")'
    data = replace(data, sources=(Source("other.py", ((2, text),)),))
    graph = drawn(export("dot", data=data))
    labels = [[op["text"] for op in node["_ldraw_"] if "text" in op] for node in graph["objects"]]
    assert labels[1] == ["sin, 3 calls, 3.00 ms", text, "other.py:2"]
    assert [(e["tail"], e["head"], e["bytes"]) for e in graph["edges"]] == [
        (0, 1, "2400"),
        (1, 0, "800"),
    ]
    assert "the largest 1 of 2 flows" in drawn(export("dot", "--limit", "1"))["label"]


def test_the_dataflow_of_a_real_run_counts_the_bytes_that_are_used(export):
    graph = drawn(export("dot", data=ndprof.load(SAMPLE).data))
    names = [node["label"].split("\\n")[1] for node in graph["objects"]]
    flows = {(names[e["tail"]], names[e["head"]]): int(e["bytes"]) for e in graph["edges"]}
    assert flows["a + b", "c *= 2"] == 3 * 8 * 1024 * 1024
    assert flows["c *= 2", "c[0]"] == 8 * 1024


@pytest.mark.parametrize(("name", "cause"), [("chrome", "--events"), ("pstats", "no ops")])
def test_a_profile_that_lacks_what_a_format_needs_is_refused(tmp_path, capsys, name, cause):
    save(Builder().data(), path := tmp_path / "empty")
    assert main(["export", str(path), "-f", name, "-o", str(tmp_path / "out")]) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
