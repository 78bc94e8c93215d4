"""Every hint finds its own example, speaks in the example's names, and can be replayed."""

import re

import pytest
from scripted_pricing import MS, ScriptedClock, recorded
from set_times import with_times

from ndprof.graph.context import Context
from ndprof.manual.examples import function_of, source_of
from ndprof.manual.inputs import Inputs
from ndprof.ops.table import FACTS
from ndprof.replay.session import Session
from ndprof.rules.hints.costs import Costs
from ndprof.rules.hints.hint import HintRule
from ndprof.rules.registry import all_rules
from ndprof.source.module import Project

#: These rest on sampled times or on the system's counts, and have test files of their own.
SAMPLED = ("library-call-overhead", "page-faults")
HINTS = [r for r in all_rules().values() if isinstance(r, HintRule) and r.name not in SAMPLED]
NUMPYS = {name.rpartition(".")[2] for name in FACTS} | {"choice", "default_rng"}
OTHER_WORDS = {"MaskedArray", "add.at", "in", "scipy.linalg", "scipy.sparse", "set"}


@pytest.mark.parametrize("rule", HINTS, ids=lambda rule: rule.name)
def test_a_hint_on_its_example(rule, tmp_path):
    source, path = source_of(rule.example), tmp_path / "example.py"
    path.write_text(source)
    function, arguments = function_of(source, str(path)), Inputs().make(rule.example.inputs)
    data = recorded(lambda: function(*arguments))
    each_ns = 1000 if rule.name.startswith("loop-") else MS
    data = with_times(data, **{call.op.name: each_ns for call in data.calls})
    savings = list(rule.finder(rule, Costs(Project(Context(data)), MS / 2)))

    assert savings
    for saving in savings:
        for quoted in re.findall("`(.*?)`", saving.advice):
            is_setting = re.fullmatch(r"\w+=(True|False)", quoted)
            assert quoted in source or quoted in NUMPYS | OTHER_WORDS or is_setting
        for change in saving.changes:
            session = Session(60, 10**9, ScriptedClock(lambda *_: MS))
            timings = session.timings(change.trial._replace(variants=[change.variant]), 1)
            assert change.variant in timings.outcomes
