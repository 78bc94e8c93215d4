"""Op classes, pairs and chains."""

import contextlib

import numpy as np
import pytest
from scipy import special
from scipy.linalg import blas, lapack

from ndprof import OpProfiler
from ndprof.model.calls import Call, Family, Op
from ndprof.ops.classes import op_class


def run(code):
    names = {"np": np, "blas": blas, "lapack": lapack, "special": special}
    names |= {"a": np.eye(4) + 1, "b": np.ones((4, 4)), "v": np.ones(4), "i": np.arange(2)}
    names["rng"] = np.random.default_rng(0)
    with OpProfiler() as recording:
        exec(code, names)
    return recording.profile


EXAMPLES = {
    "ScalarOp": "a + 1; 2 * a; a *= np.float64(2); np.clip(a, 0, 1)",
    "TransformOp": "-a; np.exp(a, out=b); a.round(2); special.erf(a); np.diff(v)",
    "PairWiseTransformOp": "a + b; a += b; v < [1, 2, 3, 4]; np.where(a, a, b)",
    "BroadcastOp": "a + v; np.add.outer(v, v); np.outer(v, v)",
    "AccumulationOp": "a.sum(); np.mean(a, 0); np.add.reduce(a); a.cumsum(); np.linalg.norm(a)",
    "IndexAccumulationOp": "a.argmax(); np.nanargmin(a); np.where(a); a.nonzero()",
    "RandomOp": "rng.random(); rng.normal(size=3); rng.shuffle(v)",
    "BLAS": "a @ b; a.dot(v); np.tensordot(a, b); np.einsum('ij,jk', a, b); blas.dnrm2(v)",
    "LAPACK": "np.linalg.inv(a); np.linalg.svd(a); lapack.dgetrf(a)",
    "FFT": "np.fft.rfft(v); np.fft.fft2(a)",
    "MetaOp": "np.cov(a); np.einsum('ij->j', a); np.convolve(v, v)",
    "CreationOp": "np.zeros(3); np.array([1, 2]); np.ones_like(a); np.linspace(0, 1); np.ones(3)",
    "CopyOp": "a.copy(); np.array(a); a.astype(int); np.concatenate([a, b]); a.flatten()",
    "ViewOp": "a.T; a[0]; a.reshape(-1); np.asarray(a); np.split(v, 2)",
    "IndexingOp": "a[0, 0]; a[i]; a[0] = v; a.take(i); np.add.at(v, i, 1)",
    "SortOp": "np.sort(v); v.argsort(); np.unique(v); np.searchsorted(v, v)",
    "InspectOp": "np.shape(a); np.result_type(a, v)",
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_ops_get_their_class(name):
    assert run(EXAMPLES[name]).class_counts == {name: EXAMPLES[name].count(";") + 1}


#: Composite functions that no other class describes.
META = {
    *("apply_along_axis", "apply_over_axes", "array2string", "array_repr", "array_str"),
    *("convolve", "corrcoef", "correlate", "cov", "cross", "linalg.cross", "einsum", "piecewise"),
    *("poly", "polydiv", "polyfit", "polymul", "roots"),
}


def public_ops():
    for prefix, module in (("", np), ("linalg.", np.linalg), ("fft.", np.fft)):
        for name in module.__all__:
            member = vars(module).get(name)
            if isinstance(member, np.ufunc):
                yield Op(member.__name__, Family.UFUNC, "", member.nin, member.signature or "")
            elif isinstance(member, type(np.sum)):
                yield Op(prefix + name, Family.FUNCTION)
    for name, member in vars(np.ndarray).items():
        if callable(member) and not name.startswith("_"):
            yield Op(name, Family.METHOD)


def test_every_public_function_method_and_ufunc_has_a_class():
    ops = list(public_ops())
    assert len(ops) > 350
    assert {op.name for op in ops if op_class(Call(op)) == "MetaOp"} <= META


@pytest.mark.parametrize(("module", "expected"), [(blas, "BLAS"), (lapack, "LAPACK")])
def test_every_fortran_wrapper_has_the_class_of_its_library(module, expected):
    routines = [member for member in vars(module).values() if type(member).__name__ == "fortran"]
    assert len(routines) > 100
    with OpProfiler() as recording:
        for routine in routines:
            with contextlib.suppress(TypeError):  # a call that raises is an op too
                routine(no_such_parameter=None)
    assert recording.profile.class_counts == {expected: len(routines)}


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_ops_written_in_python_are_classed_like_their_plain_twins():
    masked, matrix = np.ma.array([1.0, 2.0], mask=[0, 1]), np.array([[1.0]]).view(np.matrix)
    with OpProfiler() as recording:
        masked + masked, np.ma.add(masked, masked), masked * 2
        np.ma.sqrt(masked), np.emath.sqrt(masked), masked.sum(), matrix * matrix
    assert recording.profile.class_counts == {
        "PairWiseTransformOp": 2,
        "ScalarOp": 1,
        "TransformOp": 2,
        "AccumulationOp": 1,
        "BLAS": 1,
    }


def test_pairs_skip_views_and_elements():
    profile = run("for _ in range(3):\n c = a + b; c.T; c[0, 0]; c.sum()")
    assert profile.total_ops == 12
    assert profile.op_pairs == {("add", "sum"): 3, ("sum", "add"): 2}
    assert profile.class_pairs == {
        ("PairWiseTransformOp", "AccumulationOp"): 3,
        ("AccumulationOp", "PairWiseTransformOp"): 2,
    }
    assert profile.op_pairs["add", "add"] == 0


def test_chains_follow_the_output_of_the_previous_op():
    profile = run("c = a + b; c *= 2; np.exp(c, out=c); d = a - c; b += a")
    assert profile.inplace_chains == {("add", "multiply"): 1, ("multiply", "exp"): 1}
    assert profile.inplace_class_chains == {
        ("PairWiseTransformOp", "ScalarOp"): 1,
        ("ScalarOp", "TransformOp"): 1,
    }
    assert profile.inverted_chains == {("exp", "subtract"): 1}
