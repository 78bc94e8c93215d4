"""A grid is thinned out for the loop that uses it, however little it took to make."""

from ndprof.graph.context import Context
from ndprof.rules.search import candidates
from ndprof.rules.statements.grids import SPARSE_GRID
from ndprof.source.module import Project


def test_a_cheap_grid_is_found_through_a_costly_function(box):
    profile = box.profile("""
        import numpy as np

        def wave(x, y, t):
            return np.sin(x - t) * np.cos(y + t)

        X, Y = np.meshgrid(np.arange(100.0), np.arange(100.0))
        for t in range(500):
            wave(X, Y, t)
    """)
    least_ns = sum(profile.line_seconds.values()) * 1e9 / 4
    [found] = candidates(Project(Context(profile.data)), [SPARSE_GRID], least_ns=least_ns)
    assert "np.arange(100.0), sparse=True)" in found.patch
