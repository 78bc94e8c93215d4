import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_profile import Builder
from msgspec.structs import replace
from profile_strategies import profiles

from ndprof import NdprofError
from ndprof.model.findings import Finding, PenaltyCause
from ndprof.model.merge import merge
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Event, Link, Relation, SectionTimes
from ndprof.model.select import select
from ndprof.model.stacks import Frame
from ndprof.model.validation import validate
from ndprof.summaries.analysis import Analysis

HERE = [Frame("a.py", 1, "f")]


@pytest.fixture
def data():
    """`main` runs once, and in it `step` three times. `io` runs in `main` and after it."""
    made = Builder()
    outside = made.op("sin", HERE)
    first = made.op("exp", HERE, 1, inside=["main", "step"], warming=["main", "step"])
    later = made.op("exp", HERE, 2, inside=["main", "step"], warming=["main"])
    made.op("log", HERE, 2, inside=["main", "step"], warming=["main"], parent=later, internal=True)
    made.op("cos", HERE, inside=["main", "io"], warming=["main", "io"], parent=outside)
    made.op("tan", HERE, inside=["io"])
    losses = ((outside, 4.0), (first, 2.0), (later, 1.0))
    return made.data(
        sections=(
            SectionTimes("main", 1, 9000, 2000, 9000),
            SectionTimes("step", 3, 6000, 6000, 4000),
            SectionTimes("io", 2, 1500, 1500, 1000),
        ),
        links=(Link(Relation.FOLLOWS, outside, first, 1), Link(Relation.FOLLOWS, first, later, 1)),
        events=(Event(1, 1, 0, 5, outside), Event(1, 1, 9, 5, later)),
        findings=(
            Finding(PenaltyCause.STRIDED, (), 7.0, 2.0, True, "", None, 4, row_losses=losses),
        ),
    )


def test_a_section_keeps_its_own_ops_time_and_share_of_findings(data):
    cut = Analysis(select(data, section="step"))
    assert dict(cut.op_counts) == {"exp": 3}
    assert dict(cut.op_pairs) == {("exp", "exp"): 1}
    assert list(cut.sections) == ["step"]
    assert (cut.data.wall_ns, cut.data.notes) == (6000, ("This covers only the section 'step'.",))
    assert [cut.op_name(event.row) for event in cut.data.events] == ["exp"]
    assert [(finding.lost_seconds, finding.calls) for finding in cut.findings()] == [(3.0, 3)]


def test_nested_sections_are_included_and_shared_ones_are_flagged(data):
    cut = Analysis(select(data, section="main"))
    assert dict(cut.op_counts) == {"exp": 3, "cos": 1}
    assert set(cut.sections) == {"main", "step", "io"}
    assert cut.data.rows[-1].parent == NOWHERE
    assert cut.data.notes[1] == "The calls and times of 'io' include calls outside this selection."
    assert Analysis(select(data, section="io")).findings() == []


def test_warm_up_is_the_first_call_of_a_repeated_section(data):
    cut = Analysis(select(data, skip_warmup=True))
    assert dict(cut.op_counts) == {"sin": 1, "exp": 2, "tan": 1}
    assert cut.data.wall_ns == 10**6 - 4000 - 1000
    step = Analysis(select(data, section="step", skip_warmup=True))
    assert (step.data.wall_ns, step.sections["step"].calls) == (2000, 2)
    assert step.findings()[0].lost_seconds == 1.0


def test_a_finding_with_many_sites_points_inside_the_section():
    made, inner = Builder(), Frame("a.py", 2, "f")
    losses = (made.op("sin", HERE), 5.0), (made.op("exp", [inner], inside=["s"]), 1.0)
    whole = Finding(PenaltyCause.STRIDED, tuple(HERE), 6.0, 2.0, True, "", row_losses=losses)
    data = made.data(
        sections=(SectionTimes("s", 1, 9, 9, 9),), findings=(replace(whole, also_at=(inner,)),)
    )
    [share] = select(data, section="s").findings
    assert (share.stack, share.call.op.name, share.also_at) == ((inner,), "exp", ())


def test_a_section_of_many_processes_takes_their_mean_wall_time(data):
    cut = select(merge([data] * 4), section="step")
    assert (cut.wall_ns, cut.process_ns, cut.processes) == (6000, 24000, 4)


def test_having_no_warm_up_to_skip_is_said():
    assert "No warm-up was skipped" in select(Builder().data(), skip_warmup=True).notes[0]


def test_an_unknown_section_lists_the_known_ones(data):
    with pytest.raises(NdprofError, match="'stpe'; this profile has 'io', 'main', 'step'"):
        select(data, section="stpe")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(profiles(), st.sampled_from([None, "s", "t"]), st.booleans())
def test_a_cut_is_valid_and_cutting_again_removes_nothing(data, section, skip_warmup):
    cut = select(data, section=section, skip_warmup=skip_warmup)
    validate(cut)
    again = select(cut, section=section, skip_warmup=skip_warmup)
    assert (again.rows, again.links, again.sections) == (cut.rows, cut.links, cut.sections)
