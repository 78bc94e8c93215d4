"""What counts as one op, and under which name."""

import threading

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special

from ndprof import OpProfiler


class Subclass(np.ndarray):
    pass


def counts(statement, **names):
    a, b = np.arange(1.0, 10.0).reshape(3, 3), np.eye(3)
    scope = {"np": np, "scipy": scipy, "a": a, "b": b, "rng": np.random.default_rng(0), **names}
    code = compile(statement, "<test>", "exec")
    with OpProfiler() as run:
        exec(code, scope)
    return dict(run.profile.op_counts)


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("a + b", "add"),
        ("a += b", "add"),
        ("np.add(a, b, out=a)", "add"),
        ("2 * a", "multiply"),
        ("a > b", "greater"),
        ("-a", "negative"),
        ("a @ b", "matmul"),
        ("np.sum(a)", "sum"),
        ("a.sum(axis=0)", "sum"),
        ("np.amax(a)", "max"),
        ("a.std()", "std"),
        ("np.add.reduce(a)", "add.reduce"),
        ("np.add.at(a, (0, 0), 1)", "add.at"),
        ("np.multiply.outer(a, b)", "multiply.outer"),
        ("np.linalg.norm(a)", "linalg.norm"),
        ("np.linalg.solve(b, a)", "linalg.solve"),
        ("np.fft.fft(a)", "fft.fft"),
        ("np.einsum('ij,jk', a, b, optimize=True)", "einsum"),
        ("np.concatenate([a, b])", "concatenate"),
        ("np.zeros(3)", "zeros"),
        ("np.ones((2, 2))", "ones"),
        ("np.eye(3)", "eye"),
        ("np.array([1, 2])", "array"),
        ("np.zeros_like(a)", "zeros_like"),
        ("a.astype('f4')", "astype"),
        ("a.T", "transpose"),
        ("a[0, 0]", "getitem"),
        ("a.__getitem__(0)", "getitem"),
        ("a[...] = b", "setitem"),
        ("a.flat[3]", "flat.getitem"),
        ("4 in a", "contains"),
        ("rng.choice(5, 2)", "random.choice"),
        ("np.random.default_rng(1)", "random.default_rng"),
        ("np.random.RandomState(1)", "random.RandomState"),
        ("np.random.rand(2)", "random.rand"),
        ("np.vectorize(abs)(a)", "vectorize"),
        ("np.r_[a, b]", "r_"),
        ("np.ma.sqrt(a)", "ma.sqrt"),
        ("repr(a)", "repr"),
        ("scipy.special.erf(a)", "erf"),
        ("scipy.linalg.blas.dgemm(1.0, a, b)", "blas.dgemm"),
        ("scipy.linalg.lapack.dgetrf(a)", "lapack.dgetrf"),
    ],
)
def test_one_expression_is_one_op(statement, name):
    assert counts(statement) == {name: 1}


def test_counts_stay_exact_once_bytecode_is_specialised_and_time_is_sampled():
    loop = "for _ in range(5000): np.zeros(2); np.ones(2); a.sum(); a + b; a[0, 0]; np.dot(a, b)"
    assert counts(loop) == dict.fromkeys(["zeros", "ones", "sum", "add", "getitem", "dot"], 5000)


@pytest.mark.parametrize("iterable", ["a", "a.view(Subclass)", "a.flat", "reversed(a)"])
def test_iteration_counts_each_item_and_not_the_end(iterable):
    items = eval(iterable, {"a": np.zeros(7), "Subclass": Subclass})
    assert sum(counts("for _ in items: pass", items=items).values()) == 7


def test_aliases_and_ufuncs_made_before_enable_are_seen(run_program):
    printed = run_program("""
        import numpy as np
        from numpy import add, zeros, ones
        class Early(np.ndarray): pass
        a = np.ones(3)
        early, total, reduce = a.view(Early), a.sum, np.add.reduce
        hidden = [np.frompyfunc(abs, 1, 1)]
        from ndprof import OpProfiler
        OpProfiler.enable()
        add(a, a); zeros(1); ones(1); total(); reduce(a); early[0]; early[0] = 1; hidden[0](a)
        print(sorted(OpProfiler.snapshot().op_counts))
    """)
    names = ["abs (vectorized)", "add", "add.reduce", "getitem", "ones", "setitem", "sum", "zeros"]
    assert printed.strip() == str(names)


def test_enable_imports_no_numpy_and_sees_modules_imported_later(run_program):
    printed = run_program("""
        import sys
        from ndprof import OpProfiler
        sys.modules["blocked"] = None
        OpProfiler.enable()
        assert "numpy" not in sys.modules
        import numpy as np, numpy.fft, numpy.random, numpy.ma
        assert OpProfiler.snapshot().total_ops == 0
        import scipy.special, scipy.linalg
        OpProfiler.reset()
        class Late(np.ndarray): pass
        a = np.random.rand(2, 2).view(Late)
        a[0]; np.fft.fft(a); scipy.special.erf(a); scipy.linalg.blas.dgemm(1.0, a, a)
        print(sorted(OpProfiler.snapshot().op_counts))
    """)
    assert printed.strip() == str(
        ["blas.dgemm", "erf", "fft.fft", "getitem", "random.rand", "view"]
    )


def test_numpys_own_subclasses_count_under_the_plain_name():
    masked = np.ma.array(np.ones(3), mask=[0, 1, 0])
    assert counts("m + m; m[0]; m[0] = 1; m.sum()", m=masked) == dict.fromkeys(
        ["add", "getitem", "setitem", "sum"], 1
    )


def test_an_override_that_defers_to_numpy_is_still_one_op():
    class Deferring(np.ndarray):
        def __array_function__(self, *arguments):
            return super().__array_function__(*arguments)

    assert counts("np.mean(d)", d=np.ones(3).view(Deferring)) == {"mean": 1}


def test_one_site_tells_masked_functions_apart():
    statement = "for f in (np.ma.add, np.ma.subtract): f(a, b)"
    assert counts(statement) == {"ma.add": 1, "ma.subtract": 1}


def test_assertions_of_numpy_testing_are_not_the_programs_work():
    assert counts("np.testing.assert_allclose(a + 0, a)") == {"add": 1}


def test_nor_is_pytests_approx():
    a = np.ones(3)
    with OpProfiler() as run:
        assert a + 0 == pytest.approx(a)
    assert run.profile.op_counts["add"] == 1
    assert set(run.profile.op_counts) == {"add"}


def test_ops_in_a_callback_are_the_users():
    statement = "np.apply_along_axis(lambda row: (row * 2).sum(), 1, a)"
    assert counts(statement) == {"apply_along_axis": 1, "multiply": 3, "sum": 3}


def test_a_composite_inside_a_callback_inside_a_composite():
    statement = "np.vectorize(lambda v: np.ones(1).item(), otypes='d')(a)"
    assert counts(statement) == {"vectorize": 1, "ones": 9, "item": 9}


def test_ops_from_a_compiled_library_are_seen():
    from sklearn.utils.sparsefuncs_fast import csr_row_norms

    matrix = scipy.sparse.csr_matrix(np.eye(3))
    assert counts("norms(matrix)", norms=csr_row_norms, matrix=matrix)["zeros"] == 1


def test_every_thread_is_counted_and_pairs_stay_within_one():
    a = np.ones(2000)  # large enough for NumPy to release the GIL

    def work(function):
        for _ in range(500):
            function(a)

    threads = [threading.Thread(target=work, args=(f,)) for f in (np.sin, np.cos, np.exp)]
    with OpProfiler() as run:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert dict(run.profile.op_counts) == {"sin": 500, "cos": 500, "exp": 500}
    assert dict(run.profile.op_pairs) == {(name, name): 499 for name in ("sin", "cos", "exp")}
    assert run.profile.allocated_bytes == 1500 * a.nbytes


def test_an_op_that_raises_is_counted_and_leaves_later_ops_alone():
    statement = "try: a + np.ones(4)\nexcept ValueError: a.sum()"
    assert counts(statement) == {"ones": 1, "add": 1, "sum": 1}
