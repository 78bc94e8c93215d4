"""What the user's lines call in libraries: its name, its count, and its operands."""

import json

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.spatial
import scipy.special
import scipy.stats

from ndprof import OpProfiler, section
from ndprof.model.calls import Array, Value

IMAGE, KERNEL = np.ones((16, 16), np.float32, order="F"), np.ones((3, 3))
SPARSE = scipy.sparse.csr_matrix(IMAGE)
TREE = scipy.spatial.cKDTree(IMAGE)

CALLS = {
    "scipy.signal.convolve2d": lambda: scipy.signal.convolve2d(IMAGE, KERNEL),
    "scipy.ndimage.convolve": lambda: scipy.ndimage.convolve(IMAGE, KERNEL),
    "scipy.fft.fft2": lambda: scipy.fft.fft2(IMAGE),
    "scipy.special.logsumexp": lambda: scipy.special.logsumexp(IMAGE),
    "scipy.sparse.csr_matrix": lambda: scipy.sparse.csr_matrix(IMAGE),
    "scipy.sparse.csr_matrix.__matmul__": lambda: SPARSE @ IMAGE,
    "scipy.stats.norm.pdf": lambda: scipy.stats.norm.pdf(IMAGE),
    "scipy.spatial.cKDTree.query": lambda: TREE.query(IMAGE, k=2),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_has_its_public_name_its_count_and_its_operands(name):
    with OpProfiler() as run:
        for _ in range(300):
            CALLS[name]()
    found = next(iter(run.profile.library_calls.values()))
    assert (found.name, found.calls, found.exact) == (name, 300, True)
    assert 0 < found.seconds < 1.2 * run.profile.data.wall_ns / 1e9
    arrays = [it for it in found.forms[0].arguments if isinstance(it, Array)]
    assert (arrays[0].dtype, arrays[0].shape, arrays[0].strides) == ("<f4", (16, 16), (4, 64))
    assert name not in run.profile.op_counts


def test_a_call_is_at_the_users_expression_and_in_its_section():
    with OpProfiler() as run:
        with section("product"):
            total = 1 + (SPARSE @ IMAGE).sum()
        scipy.fft.fft(IMAGE * total)
    profile = run.profile.only("product")
    (form,) = profile.data.library_calls
    assert profile.sources.expression(profile.data.stack(form.stack)[-1]) == "SPARSE @ IMAGE"
    assert form.arguments[0] == Value("csr_matrix")


def test_forms_are_bounded_and_the_count_stays_exact():
    with OpProfiler() as run:
        for size in range(1, 400):
            scipy.special.logsumexp(np.ones(size))
    found = run.profile.library_calls["scipy.special.logsumexp"]
    assert found.calls == 399
    assert 1 < len(found.forms) <= 64


def test_a_call_that_makes_no_op_is_counted_by_sample_and_says_so():
    numbers = [0.1] * 300_000
    with OpProfiler() as run:
        for _ in range(3):
            json.dumps(numbers)
    found = run.profile.library_calls["json.dumps"]
    assert 1 <= found.calls <= 3
    assert not found.exact


def test_a_callback_is_the_users_own_line():
    def slow_mean(values):
        return sum(range(50_000)) and values.mean()

    with OpProfiler() as run:
        scipy.ndimage.generic_filter(IMAGE, slow_mean, 3)
    line, seconds = next(iter(run.profile.line_seconds.items()))
    assert line == (__file__, slow_mean.__code__.co_firstlineno + 1)
    found = run.profile.library_calls["scipy.ndimage.generic_filter"]
    assert found.calls == 1
    assert found.seconds < seconds


def test_a_counted_call_has_the_locals_and_frees_the_arguments_that_it_would_alone(box):
    box.write(
        "site-packages/tool.py",
        """
        import sys
        def look(a, b=2):
            a.sum()
            return type(locals()).__name__, sorted(locals()), sys.getrefcount(a)
        """,
    )
    program = """
        import sys, numpy
        sys.path.append("site-packages")
        import tool
        print([tool.look(numpy.ones(3)) for _ in range(50)][::49])
    """
    box.write(
        "main.py", program.replace('"site-packages"', repr(str(box.folder / "site-packages")))
    )
    alone = box.python("main.py")
    assert box.run("-q", "--no-replay", "-o", "out.ndprof", "main.py") == alone
    assert box.saved().library_calls["tool.look"].calls == 50
