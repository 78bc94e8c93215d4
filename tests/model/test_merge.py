from collections import Counter

import pytest
from hypothesis import given, settings
from msgspec.structs import replace
from profile_strategies import CALLS, FRAMES, profiles

from ndprof.aggregators.timing import Timing
from ndprof.model import merge as merging
from ndprof.model.data import ProfileData, Source
from ndprof.model.findings import Finding, PenaltyCause
from ndprof.model.merge import merge
from ndprof.model.record import NOWHERE
from ndprof.model.rows import Link, Row, Scope, SectionTimes
from ndprof.model.stacks import StackNode
from ndprof.model.validation import validate

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def assert_same(left, right):
    """Everything is equal exactly, but for the rounding of speedups."""
    assert replace(left, findings=None) == replace(right, findings=None)
    assert (left.findings is None) == (right.findings is None)
    for one, other in zip(left.findings or (), right.findings or (), strict=True):
        assert one.speedup == pytest.approx(other.speedup)
        assert replace(one, speedup=1) == replace(other, speedup=1)


def meaning(data):
    """What the tables say, with no indices in it."""

    def key(index):
        if index == NOWHERE:
            return None
        row = data.rows[index]
        where = data.stack(row.stack), data.scopes[row.scope], key(row.parent)
        return data.calls[row.call], row.internal, where

    facts = Counter()
    for index, row in enumerate(data.rows):
        facts["calls", key(index)] += row.count
        facts["time", key(index)] += row.timing.total_ns
        facts["bytes", key(index)] += row.allocated_bytes
    for link in data.links:
        facts[link.relation, key(link.source), key(link.target)] += link.count
    facts.update((event.start_ns, key(event.row)) for event in data.events)
    return facts


@seeded
@given(profiles(), profiles(), profiles())
def test_merging_is_associative_and_commutative(a, b, c):
    whole = merge([a, b, c])
    assert merge([c, a, b]) == merge([b, a, c]) == whole
    assert_same(merge([merge([a, b]), c]), whole)
    assert_same(merge([a, merge([b, c])]), whole)
    assert_same(merge([whole, ProfileData()]), whole)


@seeded
@given(profiles(), profiles())
def test_merging_keeps_every_count(a, b):
    whole = merge([a, b])
    validate(whole)
    assert meaning(whole) == meaning(a) + meaning(b)


@pytest.mark.parametrize(
    ("record", "rules", "others"),
    [
        (
            Row,
            merging.ROW_RULES,
            {"call", "stack", "scope", "parent", "held_bytes", "internal", "detail"},
        ),
        (Link, merging.LINK_RULES, {"relation", "source", "target", "operand"}),
        (SectionTimes, merging.SECTION_RULES, {"name"}),
    ],
)
def test_every_field_is_merged(record, rules, others):
    assert set(record.__struct_fields__) == {*rules, *others}


def one_row(call=0, findings=None, sources=(), **figures):
    return ProfileData(
        frames=(FRAMES[0],),
        stacks=(StackNode(NOWHERE, 0),),
        calls=(CALLS[call],),
        scopes=(Scope(),),
        rows=(Row(0, 0, 0, Timing(1, 1, 8, 8, 8, ((24, 1),)), **figures),),
        findings=findings,
        sources=sources,
        wall_ns=10,
        process_ns=10,
        processes=1,
    )


def priced(call, lost, speedup, measured=True):
    finding = Finding(PenaltyCause.STRIDED, (FRAMES[0],), lost, speedup, measured, f"fix {call}")
    return one_row(call, (replace(finding, call=CALLS[call], calls=1, row_losses=((0, lost),)),))


def test_equal_rows_become_one():
    whole = merge([one_row()] * 100)
    assert [row.timing for row in whole.rows] == [Timing(100, 100, 800, 8, 8, ((24, 100),))]
    assert (whole.wall_ns, whole.process_ns, whole.processes) == (10, 1000, 100)


def test_findings_add_up_by_cause_and_stack():
    whole = merge([priced(1, 3.0, 4.0), priced(0, 1.0, 2.0, measured=False)])
    [finding] = whole.findings
    # 4 s and 2 s of ops would each take 1 s.
    assert (finding.lost_seconds, finding.speedup, finding.calls) == (4.0, 3.0, 2)
    assert (finding.measured, finding.advice) == (False, "fix 1")
    losses = {whole.calls[whole.rows[row].call]: lost for row, lost in finding.row_losses}
    assert losses == {CALLS[1]: 3.0, CALLS[0]: 1.0}


def test_one_unpriced_part_leaves_the_sum_unpriced():
    assert merge([priced(0, 1.0, 2.0), one_row()]).findings is None
    assert len(merge([priced(0, 1.0, 2.0), ProfileData()]).findings) == 1


def test_only_the_highest_peak_keeps_its_holders():
    whole = merge([one_row(0, held_bytes=5, peak_bytes=5), one_row(1, held_bytes=9, peak_bytes=9)])
    assert {whole.calls[row.call]: row.held_bytes for row in whole.rows} == {
        CALLS[0]: 0,
        CALLS[1]: 9,
    }


def test_source_is_kept_only_where_all_parts_agree():
    def with_lines(*lines):
        return one_row(sources=(Source("a.py", lines),))

    agreed = merge([with_lines((1, "x"), (2, "y")), with_lines((1, "x"), (3, "z"))])
    assert agreed.sources == (Source("a.py", ((1, "x"), (2, "y"), (3, "z"))),)
    assert not agreed.notes
    for other in with_lines((1, "edited")), one_row():
        doubted = merge([merge([with_lines((1, "x")), other]), with_lines((1, "x"))])
        assert (doubted.sources, doubted.notes) == ((), (merging.SOURCES_DIFFER,))
