from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ndprof.aggregators.counts import Counts
from ndprof.aggregators.stack_tree import StackTree
from ndprof.aggregators.timing import Timing

seeded = settings(derandomize=True, deadline=None, max_examples=50)
tallies = st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 9)))
samples = st.lists(st.tuples(st.text("abc", max_size=4), st.integers(1, 9), st.integers(0, 999)))


def test_a_missing_key_counts_zero_and_is_not_added():
    counts = Counts([("add", 2), ("sum", 5), ("add", 1), ("never", 0)])
    assert counts["dot"] == counts.get("dot") == 0
    assert "dot" not in counts
    assert counts == {"sum": 5, "add": 3}
    assert list(counts) == ["sum", "add"]
    with pytest.raises(TypeError):
        counts["dot"] = 1


@seeded
@given(tallies, tallies)
def test_counts_merge_the_same_in_either_order(one, other):
    merged = Counts(one) + Counts(other)
    assert list(merged.items()) == list((Counts(other) + Counts(one)).items())
    assert merged == Counter(key for key, count in one + other for _ in range(count))


def tree_of(events):
    tree = StackTree()
    for path, count, time_ns in events:
        tree.add(tree.descend(path), count, time_ns)
    return tree


@seeded
@given(samples, samples)
def test_each_node_of_a_merged_tree_totals_the_stacks_through_it(one, other):
    pending = [("", (tree_of(one) + tree_of(other)).root)]
    while pending:
        prefix, node = pending.pop()
        through = [event for event in one + other if event[0].startswith(prefix)]
        assert node.count == sum(count for _, count, _ in through)
        assert node.time_ns == sum(time_ns for _, _, time_ns in through)
        pending += [(prefix + key, child) for key, child in node.children.items()]


def test_a_tree_can_be_deeper_than_the_recursion_limit_and_grow_after_being_read():
    tree = tree_of([(range(5000), 1, 7)])
    assert (tree + tree).root.time_ns == 14
    assert tree.root.count == 1
    tree.add(tree.descend([0, 1]), 2, 3, sampled=True)
    assert (tree.root.count, tree.root.time_ns, tree.root.sampled) == (3, 10, True)


@seeded
@given(st.lists(st.integers(1, 10**6), min_size=1), st.integers(0, 10**6))
def test_the_calls_over_a_threshold_lie_within_the_bounds_given(durations, threshold):
    buckets = Counter((ns**8).bit_length() - 1 for ns in durations)
    calls, total = len(durations), sum(durations)
    timing = Timing(calls, calls, total, min(durations), max(durations), tuple(buckets.items()))
    fewest, most = timing.calls_over(threshold)
    assert fewest <= sum(ns > threshold for ns in durations) <= most
