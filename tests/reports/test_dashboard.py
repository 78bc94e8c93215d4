"""The dashboard of real programs."""

import io
import re

import numpy as np
import pytest
from set_times import with_times
from skimage.color import rgb2hsv
from sklearn.decomposition import NMF

from ndprof import OpProfiler, PenaltyCause, Profile, print_dashboard


def text_of(profile, **options):
    file = io.StringIO()
    print_dashboard(profile.with_replay(0), file=file, **{"width": 140} | options)
    return file.getvalue()


@pytest.fixture(scope="module")
def nmf():
    samples = np.asfortranarray(np.random.default_rng(0).random((60, 40)))
    model = NMF(3, solver="mu", beta_loss="kullback-leibler", init="random", tol=0, max_iter=5)
    with OpProfiler() as run:
        model.fit(samples)
    return run.profile


def test_the_tree_leads_from_the_users_line_to_the_mixed_order_divide_in_nmf(nmf):
    headline, first, *rest = nmf.penalty_tree(PenaltyCause.MIXED_ORDER).render().splitlines()
    assert re.match(r"\d+ events, \d+ unique branches", headline)
    assert re.search(r"test_dashboard.py:\d+:9 in nmf  model.fit\(samples\)$", first)
    assert "divide: float64[60,40] F / float64[60,40] C, in place" in "\n".join(rest)


@pytest.mark.parametrize("width", [80, 140])
def test_every_part_is_there_in_order_and_fits(nmf, width):
    text = text_of(nmf, width=width)
    titles = (
        "ndprof|Total ops|Findings|Worst expressions by time|Sections|Counts and time by class|"
        "Counts and time by op|Class pairs|Op pairs|In-place chains by class|"
        "In-place chains by op|Inverted chains|Long ops|Fixed overhead against work|"
        "Memory allocated|Memory held at the peak|Call tree|Strided access|Non-contiguous access|"
        "Mixed C/F order|Strided axis|Non-contiguous axis|Scalar access|GEMM orders|BLAS call tree"
    )
    assert re.findall(f"^({titles})", text, re.MULTILINE) == titles.split("|")
    assert f"Total ops: {nmf.total_ops:,} " in text
    assert max(map(len, text.splitlines())) <= width
    assert len(text.splitlines()) < 300


def test_the_tree_leads_to_the_reductions_over_the_last_axis_in_rgb2hsv():
    image = np.random.default_rng(0).random((20, 20, 3))
    with OpProfiler() as run:
        rgb2hsv(image)
    text = text_of(run.profile, show="tree", limit=0)
    assert re.search(r"in rgb2hsv  arr.max\(-1\)\n.* max: float64\[20,20,3\] C, axis=-1", text)
    assert "ptp: float64[20,20,3] C, axis=-1" in text


def test_the_blas_tree_marks_copies_and_fallbacks():
    floats, integers = np.ones((4, 4)), np.ones((4, 4), "i4")
    with OpProfiler() as run:
        floats @ floats.T
        np.dot(floats[::-1], floats)
        integers @ integers
    text = text_of(run.profile, show="blas")
    assert "  matmul: float64[4,4] C @ float64[4,4] F\n" in text
    assert "[COPY] dot: float64[4,4] C non-contiguous, float64[4,4] C\n" in text
    assert "[FALLBACK] matmul: int32[4,4] C @ int32[4,4] C\n" in text
    assert re.search(r"\n +1  C x F x C\n", text)


def test_one_shape_that_stands_for_many_is_called_an_example():
    with OpProfiler() as run:
        for length in range(1, 2000):
            np.negative(np.zeros(length))
    text = text_of(run.profile, show="expressions,tree")
    assert re.search(r"negative, 1,999 calls in \d+\+ shapes", text)
    assert "negative: e.g. float64[" in text


def test_a_profile_without_ops_takes_one_line():
    with OpProfiler() as run:
        pass
    (line,) = text_of(run.profile).splitlines()
    assert "no array ops recorded" in line


def test_a_finding_about_many_shapes_gives_its_one_as_an_example():
    grown = np.ones(1)
    with OpProfiler() as run:
        for _ in range(100):
            grown = np.append(grown, 1.0)
    profile = Profile(with_times(run.profile.data, append=10**6))
    text = text_of(profile, show="findings")
    assert "append, 100 calls: e.g. float64[" in text
    assert "Findings: ~" in text
