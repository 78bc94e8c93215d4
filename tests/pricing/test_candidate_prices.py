"""What a source rule proposes becomes a finding only if it pays, and with its patch."""

import numpy as np
import pytest
from msgspec.structs import replace
from scripted_pricing import MS, ClockByName, findings, recorded_file, results_before_and_after

from ndprof import NdprofError
from ndprof.model.findings import PenaltyCause
from ndprof.pricing.findings import price
from ndprof.profile import Profile
from ndprof.replay.allowed import is_pure_code
from ndprof.rules import registry
from ndprof.rules.patterns import code
from ndprof.rules.rule import SourceRule, example
from ndprof.rules.templates import written_as

PROGRAM = """
    a = np.arange(10_000.0).reshape(100, 100)
    b = np.exp2(a / 1000){}
    result = np.sort(b)
"""


@pytest.fixture
def offer(monkeypatch, tmp_path):
    """Return the findings of a rule that writes each of some templates for `np.exp2(x)`."""

    def found(*templates, clock=None, comment="", **details):
        rule = SourceRule(
            name="trial",
            cause=PenaltyCause.SLOW_IDIOM,
            explanation="Another way.",
            example=example(""),
            pattern=code("np.exp2(x)"),
            replacement=written_as(*templates, **{"saving": 0.5} | details),
        )
        monkeypatch.setattr(registry, "source_rules", lambda ignored: [rule])
        data = recorded_file(PROGRAM.format(comment), tmp_path, exp2=4 * MS, sort=MS)
        return findings(data, clock, only=["trial"])

    return found


def test_the_fastest_variant_is_measured_and_has_its_patch(offer, tmp_path):
    clock = ClockByName(exp2=4 * MS, power=3 * MS)
    (finding,) = offer("np.power(2, x)", "np.exp(x * np.log(2))", clock=clock)
    assert (finding.rule, finding.safety, finding.measured) == ("trial", "safe", True)
    assert finding.lost_seconds == pytest.approx(0.003)
    assert 0 < finding.relative_error < 1e-15
    np.testing.assert_allclose(*results_before_and_after(finding.patch, tmp_path))
    assert "np.log(2)" in (tmp_path / "program.py").read_text()


@pytest.mark.parametrize("power_ns", [4 * MS, 40 * MS])
def test_a_patch_that_gains_nothing_is_not_offered(offer, power_ns):
    assert offer("np.power(2, x)", clock=ClockByName(exp2=4 * MS, power=power_ns)) == []


def test_a_patch_that_gives_other_values_is_offered_only_with_its_assumption(offer):
    clock = ClockByName(exp2=4 * MS)
    assert offer("1 + x", clock=clock) == []
    (finding,) = offer("1 + x", clock=clock, assumption="`{x}` is 0 or 1")
    assert (finding.safety, finding.assumption) == ("assumes", "`a / 1000` is 0 or 1")


@pytest.mark.parametrize(("slowdown", "lost"), [(2, [0.002]), (5, [])])
def test_a_patch_is_priced_with_the_op_that_reads_its_result(offer, slowdown, lost):
    class SortsRowsOnly(ClockByName):
        def time(self, function, *arguments):
            is_slow = "sort" in function.__code__.co_names and not arguments[0].flags.c_contiguous
            return super().time(function, *arguments) * (slowdown if is_slow else 1)

    found = offer("np.power(2, x, order='F')", clock=SortsRowsOnly(exp2=4 * MS))
    assert [finding.lost_seconds for finding in found] == pytest.approx(lost)


def test_code_that_is_not_known_to_be_pure_is_estimated_and_never_run(offer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (finding,) = offer("(np.save('ran', x), 2**x)[1]", clock=ClockByName(exp2=4 * MS))
    assert (finding.measured, finding.lost_seconds) == (False, pytest.approx(0.002))
    assert not (tmp_path / "ran.npy").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("np.add.at(a, i, len(a))\na.T.sum()", True),
        ("def half(v):\n    return v / 2\nscipy.fft.rfft(half(a))", True),
        ("np.random.random(3)", False),
        ("a.tofile(name)", False),
        ("f(a)", False),
        ("scipy.io.savemat(name, a)", False),
        ("import os", False),
    ],
)
def test_which_code_is_pure(text, expected):
    assert is_pure_code(text) is expected


def test_a_comment_turns_a_patch_off(offer):
    assert offer("2**x", comment="  # ndprof: ignore[trial]") == []


@pytest.fixture
def unused(tmp_path):
    return recorded_file("np.exp(np.ones(1000))", tmp_path, exp=4 * MS)


def rules_of(profile):
    return {finding.rule for finding in profile.findings()}


def test_a_profile_can_ignore_rules_before_and_after_it_is_priced(unused):
    names = rules_of(Profile(unused))
    assert names
    assert rules_of(Profile(price(unused, None)).ignoring(*names)) == set()
    assert rules_of(Profile(unused).ignoring(*names, "unused-result")) == set()
    with pytest.raises(NdprofError, match="did you mean unused-result"):
        Profile(unused).ignoring("unused-results")


def test_the_project_can_ignore_a_hint(unused, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.ndprof]\nignore = ['unused-result']")
    assert findings(unused) == []


def test_broken_settings_cost_a_note_and_no_finding(unused, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.ndprof")
    priced = price(replace(unused, notes=()), None)
    assert (len(priced.findings), len(priced.notes)) == (1, 1)


def test_a_misspelt_rule_in_the_settings_is_pointed_out(unused, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.ndprof]\nignore = ['unused_result']")
    (note,) = price(replace(unused, notes=()), None).notes
    assert "did you mean unused-result?" in note


def test_a_rule_that_raises_costs_a_note_and_no_other_finding(unused, monkeypatch):
    broken = SourceRule(
        name="broken",
        cause=PenaltyCause.SLOW_IDIOM,
        explanation="",
        example=example(""),
        pattern=lambda site: 1 / 0,
        replacement=list,
    )
    monkeypatch.setattr(registry, "source_rules", lambda ignored: [broken])
    priced = price(unused, None)
    assert [finding.rule for finding in priced.findings] == ["unused-result"]
    assert "broken failed with ZeroDivisionError" in priced.notes[-1]


GAPPED = """
    column = np.arange(40_000.0)[::2]
    result = []
    for k in range(20):
        result.append(np.hypot(column, k))
"""


@pytest.mark.parametrize(("gapped_ns", "count"), [(4 * MS, 1), (MS, 0)])
def test_a_patch_that_packs_an_operand_is_timed(gapped_ns, count, tmp_path):
    def cost(column, *_):
        return MS if column.flags.contiguous else gapped_ns

    found = findings(recorded_file(GAPPED, tmp_path, hypot=gapped_ns), cost, ["convert-once"])
    assert [finding.measured for finding in found] == [True] * count


@pytest.mark.parametrize(("length", "each_ns", "count"), [(3, 2000, 1), (20_000, 200_000, 0)])
def test_a_loop_of_large_elementwise_ops_is_not_batched_on_a_guess(
    length, each_ns, count, tmp_path
):
    source = f"""
        def run(a, out):
            for i in range(len(a)):
                out[i] = np.sin(a[i])
            return out
        a = np.ones(({10**6 // max(length, 1000)}, {length}))
        result = run(a, np.empty_like(a))
    """
    data = recorded_file(source, tmp_path, sin=each_ns)
    assert len(findings(data, only=["batch-loop"])) == count
