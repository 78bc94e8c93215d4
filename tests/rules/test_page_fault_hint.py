"""Memory that is given back and taken again is one finding for the run."""

import numpy as np
import pytest
from msgspec.structs import replace
from scripted_pricing import MS, ScriptedClock, findings, recorded

from ndprof.model.lines import Usage
from ndprof.rules.hints import page_faults

SETTINGS = {"MALLOC_TRIM_THRESHOLD_": "1", "MALLOC_MMAP_THRESHOLD_": "2"}
A = np.ones(100_000)


@pytest.fixture(autouse=True)
def _on_glibc(monkeypatch):
    monkeypatch.setattr(page_faults, "allocator_settings", lambda: SETTINGS)
    for name in SETTINGS:
        monkeypatch.delenv(name, raising=False)


def three_at_once():
    return [max(map(np.max, [A + k, A - k, A * k])) for k in range(20)]


def faulting(program):
    data = recorded(program, add=MS, subtract=MS, multiply=MS)
    return replace(data, usage=Usage(30 * MS, 30 * MS, page_faults=12_000, page_bytes=4096))


def test_measured_faults_are_one_finding_with_the_setting():
    (finding,) = findings(faulting(three_at_once))
    assert finding.rule == "page-faults"
    assert "`MALLOC_TRIM_THRESHOLD_=1 MALLOC_MMAP_THRESHOLD_=2`" in finding.advice
    assert finding.lost_seconds == pytest.approx(0.028, rel=0.05)


def test_their_time_is_not_promised_to_an_op():
    def program():
        return [np.max(np.add(A * k, 1)) for k in range(30)]

    class InPlaceHalves(ScriptedClock):
        def time(self, function, *arguments):
            return MS // 4 if function(*arguments) is arguments[0] else MS // 2

    faults, in_place = findings(faulting(program), InPlaceHalves(None))
    assert (faults.rule, in_place.rule) == ("page-faults", "operand-could-hold-result")
    assert in_place.lost_seconds == pytest.approx((0.03 - faults.lost_seconds / 2) / 2)


def test_the_pattern_alone_raises_the_question():
    (finding,) = findings(recorded(three_at_once, add=MS))
    assert (finding.rule, finding.lost_seconds, finding.measured) == ("page-faults", 0, False)


def test_one_block_at_a_time_is_reused():
    assert findings(recorded(lambda: [np.max(A + k) for k in range(20)], add=MS)) == []


def test_a_run_that_has_the_setting_is_not_asked_again(monkeypatch):
    data = recorded(three_at_once, add=MS)
    for name in SETTINGS:
        monkeypatch.setenv(name, "4000000000")
    assert findings(data) == []
