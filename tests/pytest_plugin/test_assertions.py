import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.special

from ndprof import OpProfiler, PenaltyCause
from ndprof.ops.table import OpClass
from ndprof.testing import (
    BudgetError,
    assert_no_copy,
    assert_no_penalty,
    assert_used_blas,
    assert_within_budget,
)

C, F = np.ones((50, 50)), np.ones((50, 50), order="F")
INTEGERS = np.ones((50, 50), int)


def measured(work):
    with OpProfiler() as run:
        work()
    return run.profile


@pytest.mark.parametrize(
    "work",
    [
        lambda: C @ F,
        lambda: np.tensordot(C, C, 1),
        lambda: np.einsum("ij,jk", C, C, optimize=True),
        lambda: scipy.linalg.blas.dgemm(1.0, F, F),
    ],
)
def test_products_on_blas(work):
    assert assert_used_blas(measured(work)) is None


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: (C @ C, INTEGERS @ INTEGERS), r"(?s)misses BLAS.*INTEGERS @ INTEGERS"),
        (lambda: np.einsum("ij,jk", C, C), "misses BLAS"),
        (lambda: C * C, "no op ran on BLAS; the ops were multiply"),
        (lambda: None, "no op ran on BLAS"),
    ],
)
def test_products_off_blas(work, message):
    with pytest.raises(AssertionError, match=message):
        assert_used_blas(measured(work))


@pytest.mark.parametrize(
    "work",
    [
        lambda: C.copy(),
        lambda: F.reshape(-1),
        lambda: np.ascontiguousarray(F),
        lambda: C.astype("f4"),
        lambda: C[[0, 2]],
        lambda: np.dot(C[::2, ::2], C[::2, ::2]),
        lambda: C + INTEGERS,
    ],
)
def test_copies_are_reported_once_with_their_site(work):
    with pytest.raises(AssertionError, match=r"^copy in 1 op, expected none\n") as caught:
        assert_no_copy(measured(work))
    assert "test_assertions.py" in str(caught.value)
    assert str(caught.value).count("expected none") == 1


def test_views_and_arithmetic_are_no_copies():
    def work():
        return C.reshape(-1), F.T[1:], np.asarray(F), C.astype("f8", copy=False), C + C, C[0, 0]

    assert assert_no_copy(measured(work)) is None


def test_penalties_by_name_or_all():
    profile = measured(lambda: C + F)
    assert_no_penalty(profile, "strided", PenaltyCause.SCALAR_ACCESS)
    for causes in ([], ["mixed_order"], [PenaltyCause.MIXED_ORDER]):
        with pytest.raises(AssertionError, match=r"(?s)\(mixed_order\) in 1 op.*C \+ F"):
            assert_no_penalty(profile, *causes)
    with pytest.raises(BudgetError, match="choose from strided"):
        assert_no_penalty(profile, "mixed")


def test_every_cause_and_class_is_a_key():
    keys = [member.value for member in (*PenaltyCause, *OpClass)]
    assert assert_within_budget(measured(lambda: None), **dict.fromkeys(keys, 0)) is None


@pytest.mark.parametrize(
    ("key", "work"),
    [
        ("ops", lambda: C + C),
        ("BLAS", lambda: C @ C),
        ("mixed_order", lambda: C + F),
        ("abs", lambda: abs(C)),
        ("amax", lambda: C.max()),
        ("true_divide", lambda: C / C),
        ("getitem", lambda: C[0]),
        ("T", lambda: C.T),
        ("linalg_norm", lambda: np.linalg.norm(C)),
        ("linalg.norm", lambda: np.linalg.norm(C)),
        ("add_reduce", lambda: np.add.reduce(C)),
        ("fft_rfft", lambda: np.fft.rfft(C)),
        ("random_normal", lambda: np.random.default_rng(0).normal()),
        ("expit", lambda: scipy.special.expit(C)),
        ("blas_dgemm", lambda: scipy.linalg.blas.dgemm(1.0, F, F)),
    ],
)
def test_a_limit_is_inclusive_and_any_spelling_of_an_op_counts(key, work):
    assert_within_budget(measured(lambda: None), **{key: 0})
    profile = measured(work)
    assert_within_budget(profile, **{key: 1})
    with pytest.raises(AssertionError, match=f"{key} is 1, over the limit of 0"):
        assert_within_budget(profile, **{key: 0})


@pytest.mark.parametrize(
    ("limit", "exact"),
    [("19.999 kB", "19,999"), ("19KiB", "19,456"), ("0.01 mb", "10,000"), (1e4, "10,000")],
)
def test_sizes(limit, exact):
    profile = measured(lambda: C + C)
    assert_within_budget(profile, allocated="20 kB")
    with pytest.raises(AssertionError, match=rf"\(20,000 B\), over the limit of .*\({exact} B\)"):
        assert_within_budget(profile, allocated=limit)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"mixed_ordr": 0}, "did you mean 'mixed_order'"),
        ({"matmull": 0}, "did you mean 'matmul'"),
        ({"blas": 0}, "did you mean 'BLAS'"),
        ({"inv": 0}, "did you mean 'linalg_inv'"),
        ({"rfft": 0}, "did you mean 'fft_rfft'"),
        ({"qqqq": 0}, "or one of ops, allocated"),
        ({"ops": -1}, "whole number"),
        ({"ops": 1.5}, "whole number"),
        ({"ops": True}, "whole number"),
        ({"ops": "1 MB"}, "whole number"),
        ({"allocated": "1,5 MB"}, "24 MB"),
        ({}, "needs a limit"),
    ],
)
def test_bad_budgets(limits, message):
    with pytest.raises(BudgetError, match=message):
        assert_within_budget(measured(lambda: None), **limits)


def test_an_unused_profiler_cannot_pass_for_a_clean_one():
    with pytest.raises(RuntimeError, match="measured nothing"):
        assert_no_copy(OpProfiler())


def test_assertions_need_no_pytest_and_survive_optimisation():
    script = (
        "import sys, numpy, ndprof, ndprof.testing\n"
        "with ndprof.OpProfiler() as run: numpy.zeros(3).copy()\n"
        "print('pytest' in sys.modules); ndprof.testing.assert_no_copy(run)"
    )
    done = subprocess.run([sys.executable, "-O", "-c", script], capture_output=True, text=True)
    assert done.stdout == "False\n"
    assert "AssertionError: copy in 1 op" in done.stderr
