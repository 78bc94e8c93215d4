"""A script gets one line for the buffer's size, unless that would reach code which it harms."""

import pytest

from ndprof.graph.context import Context
from ndprof.rules.search import candidates
from ndprof.rules.statements.buffers import SHORT_BUFFERS, SHORT_BUFFERS_THROUGHOUT
from ndprof.source.module import Project


@pytest.mark.parametrize(
    ("ending", "rule"),
    [
        ("grid.sum()", SHORT_BUFFERS_THROUGHOUT),
        ("np.ones(9, 'f4').sum()", SHORT_BUFFERS),
        ("np.getbufsize()", SHORT_BUFFERS),
    ],
)
def test_one_of_the_two_forms_is_offered(box, ending, rule):
    profile = box.profile(f"""
        import numpy as np

        grid = np.ones((100, 300))
        for step in range(200):
            grid[:, 1:] -= 0.1 * (grid[:, 1:] + grid[:, :-1])
        print({ending})
    """)
    found = candidates(Project(Context(profile.data)), [SHORT_BUFFERS, SHORT_BUFFERS_THROUGHOUT])
    assert [each.rule for each in found] == [rule]
