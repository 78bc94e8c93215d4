import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from made_profile import SAMPLE
from msgspec.structs import replace
from running import posix_only

import ndprof
from ndprof.commands import main
from ndprof.model.storage import load, save


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLE, "a.ndprof")


@pytest.fixture
def command(capsys):
    """Returns the exit code, the output and the error output of a command line."""

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_a_report_shows_source_without_the_program(command):
    status, out, err = command("report a.ndprof")
    assert (status, err) == (0, "")
    assert "c = a + b" in out
    assert "mixed C/F order" in out


def test_filters_narrow_the_report(command):
    out = command("report a.ndprof --section reduce --skip-warmup --show ops --limit 1")[1]
    assert "only the section 'reduce'" in out
    assert "top 1 of 3" in out
    assert "Findings" not in out
    assert "c = a + b" in command("report a.ndprof --cause mixed-order")[1]
    assert "a + b" not in command("report a.ndprof --cause scalar_access")[1]
    assert "a + b" in command("report a.ndprof --show long --long-op-us 10")[1]
    assert "a + b" not in command("report a.ndprof --show long --long-op-us 1e9")[1]


def test_json_agrees_with_the_profile(command):
    report, profile = json.loads(command("report a.ndprof --json")[1]), ndprof.load(SAMPLE)
    assert (report["schema"], report["total_ops"]) == (1, profile.total_ops)
    assert {op["op"]: op["calls"] for op in report["ops"]} == dict(profile.op_counts)
    assert sum(site["calls"] for site in report["sites"]) == profile.total_ops
    assert report["penalties"]["mixed_order"] == 3
    assert report["findings"][0]["stack"][-1]["expression"] == "a + b"
    assert report["findings"][0]["lost_seconds"] == profile.findings()[0].lost_seconds
    cut = json.loads(command("report a.ndprof --json --limit 2 --cause object_dtype")[1])
    assert (len(cut["sites"]), cut["findings"], cut["penalties"]) == (2, [], {"object_dtype": 0})


@pytest.mark.parametrize("line", ["report a.ndprof --json", "diff a.ndprof a.ndprof --json"])
def test_every_json_key_is_documented(command, line):
    def keys(value):
        if isinstance(value, dict):
            named = set(value) - {"penalties", "gemm_orders"}
            return set(value).union(*(keys(value[key]) for key in named))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    assert {key for key in keys(json.loads(command(line)[1])) if f"`{key}`" not in page} == set()


def test_merge_adds_up_and_suggests_the_next_command(command):
    status, _, err = command("merge a.ndprof a.ndprof -o sum.ndprof --no-sources")
    assert (status, err.endswith("ndprof report sum.ndprof\n")) == (0, True)
    total = ndprof.load("sum.ndprof")
    assert (total.op_counts["add"], total.data.processes, total.data.sources) == (6, 2, ())
    assert json.loads(command("report a.ndprof a.ndprof --json")[1])["total_ops"] == total.total_ops


@pytest.mark.parametrize(
    "line",
    ["report a.ndprof", "merge a.ndprof", "diff a.ndprof a.ndprof", "export a.ndprof -f csv"],
)
def test_an_output_is_written_but_never_over_an_input(command, line):
    assert command(f"{line} -o new")[:2] == (0, "")
    assert Path("new").stat().st_size
    Path("link").hardlink_to("a.ndprof")
    status, _, err = command(f"{line} -o link")
    assert (status, "it is also an input" in err) == (1, True)
    assert Path("a.ndprof").read_bytes() == SAMPLE.read_bytes()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("report missing", "cannot read missing: No such file"),
        ("report missing\x1b", "cannot read missing\\x1b: "),
        pytest.param("report .", "cannot read .: Is a directory", marks=posix_only),
        ("merge a.ndprof missing -o out", "cannot read missing"),
        ("report a.ndprof --section nope", "this profile has 'reduce', 'step'"),
        ("diff a.ndprof a.ndprof --section nope", "a.ndprof: no section is named 'nope'"),
        ("export a.ndprof -f dot -o nowhere/out", "cannot write nowhere/out"),
    ],
)
def test_a_failure_is_one_line_and_exit_code_1(command, line, cause):
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("repotr", "invalid choice"),
        ("report a.ndprof --show tre", "did you mean 'tree'"),
        ("report a.ndprof --show tree --json", "--show"),
        ("report a.ndprof --cause slow", "mixed_order"),
        ("report a.ndprof --limit -1", "whole number"),
        ("report a.ndprof --long-op-us nan", "threshold"),
        ("export a.ndprof -f dot --table ops", "--table does not apply"),
    ],
)
def test_a_usage_error_has_exit_code_2(command, line, cause):
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert cause in err.splitlines()[-1]


def imported_by(*words):
    line = [sys.executable, "-X", "importtime", "-m", "ndprof", *words]
    log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_help_and_reports_import_only_what_they_need():
    assert not imported_by("--help") & {"msgspec", "numpy", "ndprof.model"}
    assert not imported_by("report", "--help") & {"msgspec", "numpy", "ndprof.model"}
    save(replace(load("a.ndprof"), findings=None), "unpriced.ndprof")
    assert not imported_by("report", "a.ndprof") & {"numpy", "ndprof.capture"}
    assert "ndprof.capture" not in imported_by("report", "unpriced.ndprof")  # loop rules use NumPy


def test_a_closed_pipe_ends_the_command_quietly():
    line = [sys.executable, "-E", "-m", "ndprof", "report", "a.ndprof"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_one_line():
    line = [sys.executable, "-E", "-m", "ndprof", "export", "a.ndprof", "-f", "folded"]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    expected = "ndprof: error: cannot write standard output: No space left on device\n"
    assert (done.returncode, done.stderr) == (1, expected)


def test_a_forgotten_name_for_the_page_costs_no_profile(command):
    shutil.copy(SAMPLE, "b.ndprof")
    status, _, err = command("report --html a.ndprof b.ndprof")
    assert (status, "it is a profile" in err) == (1, True)
    assert Path("a.ndprof").read_bytes() == SAMPLE.read_bytes()
    assert command("merge b.ndprof -o a.ndprof")[0] == 0
