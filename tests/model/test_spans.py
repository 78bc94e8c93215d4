from hypothesis import given
from hypothesis import strategies as st

from ndprof.model.spans import Overlap

spans = st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted).map(tuple)


@given(st.lists(spans, max_size=6), spans)
def test_overlap_agrees_with_counting_each_moment(busy, window):
    def open_at(moments):
        return [sum(start <= moment < end for start, end in busy) for moment in moments]

    inside = open_at(range(*window))
    assert Overlap(busy).covered_ns == sum(map(bool, open_at(range(30))))
    expected = sum(map(bool, inside)) / sum(inside) if any(inside) else 1
    assert Overlap(busy).share(window) == expected
