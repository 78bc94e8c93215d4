import asyncio
import importlib
import pickle
import subprocess
import sys
import threading
import traceback
import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ndprof import NdprofError, OpProfiler, PanicError, no_panic

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAN, INF = float("nan"), float("inf")


def panic(work, mode="any", **options):
    with pytest.raises(PanicError) as caught, OpProfiler(panic=mode, **options):
        work()
    return caught.value


def calm(work, mode="any", **options):
    with OpProfiler(panic=mode, **options):
        return work()


def test_the_error_names_the_op_the_expression_the_count_and_the_first_index():
    a = np.asfortranarray([[1.0, 4.0, -1.0], [-1.0, 9.0, 1.0]])
    error = panic(lambda: 2 * np.sqrt(a) + 1, "nan")
    assert isinstance(error, FloatingPointError)
    assert (error.op, error.expression) == ("sqrt", "np.sqrt(a)")
    assert (error.count, error.index, error.inherited) == (2, (0, 2), False)
    assert error.location.endswith(":31")
    assert str(error).splitlines() == [
        "sqrt gave 2 NaN in float64[2,3], the first at index (0, 2)",
        f"  {error.location}: np.sqrt(a)",
        "  Created by this op: no operand held NaN.",
    ]
    assert traceback.extract_tb(error.__traceback__)[-1].name == "<lambda>"
    assert error.__context__ is None
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


def test_each_mode_finds_its_own_values():
    a = np.array([1.0, 0.0, -1.0])
    found = {mode: panic(lambda: np.log(a), mode) for mode in ("nan", "inf", "any")}
    assert [(e.count, e.index) for e in found.values()] == [(1, (2,)), (1, (1,)), (2, (1,))]
    assert calm(lambda: np.log(a[:2]), "nan")[1] == -INF
    assert np.isnan(calm(lambda: np.sqrt(a), "inf")[2])


def test_inherited_values_are_found_and_traced_to_their_operand():
    good, bad, huge = np.ones(3), np.array([1, NAN, NAN]), np.array([INF])
    assert "operand 2 already held 2 NaN" in str(panic(lambda: good + bad))
    assert panic(lambda: good * NAN).inherited
    assert panic(lambda: np.array([[1.0], [NAN]])).inherited
    assert panic(lambda: np.concatenate([good, bad])).index == (4,)
    assert "no operand held NaN, but operand 1 held Inf" in str(panic(lambda: huge - huge))


def test_an_op_in_place_claims_only_what_is_known():
    old = np.array([1, NAN])
    assert panic(lambda: np.add(old, 1, out=old)).inherited is None
    large = np.ones(100_000)
    assert panic(lambda: (large * 0) / 0).inherited is False  # NumPy reuses the temporary

    def after_an_exempt_block():
        a = np.zeros(2)
        with no_panic():
            a[0] = NAN
        a += 1

    assert panic(after_an_exempt_block).inherited is None


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "g", "c8", "c16"])
def test_every_floating_dtype_and_scalar_result(dtype):
    a = np.array([1, 2, NAN], dtype)
    assert panic(lambda: a.copy()).index == (2,)
    assert panic(lambda: a.sum()).index == ()


def test_tuples_fields_and_second_outputs():
    a, first, second = np.array([1, INF]), np.zeros(2), np.zeros(2)
    assert panic(lambda: np.modf(a)).index == (1,)
    assert panic(lambda: np.modf(a, first, second)).index == (1,)
    assert panic(lambda: np.modf(a, out=(first, second))).index == (1,)
    assert panic(lambda: np.linalg.slogdet(np.zeros((2, 2)))).op == "linalg.slogdet"
    records = np.array([(1, 2.0), (3, NAN)], "i4,f8")
    assert panic(lambda: records.copy()).index == (1,)


def test_full_and_files_are_sources(tmp_path):
    error = panic(lambda: np.full((2, 2), NAN))
    assert (error.op, error.count, error.index) == ("full", 4, (0, 0))
    assert error.expression == "np.full((2, 2), NAN)"
    np.save(tmp_path / "a.npy", [[1, 2], [NAN, 4]])
    np.savetxt(tmp_path / "a.txt", [[1, 2], [NAN, 4]])
    for read in (lambda: np.load(tmp_path / "a.npy"), lambda: np.loadtxt(tmp_path / "a.txt")):
        assert "1 NaN among 4 values, the first at flat index 2" in str(panic(read))


MASK = np.array([[False] * 3, [False, False, True]])
WRITES = {
    "element": lambda a, v: a.__setitem__((1, 2), v),
    "slice": lambda a, v: a.__setitem__(np.s_[1:, 2], [v]),
    "mask": lambda a, v: a.__setitem__(MASK, v),
    "fancy": lambda a, v: a.__setitem__(([1], [-1]), np.float32(v)),
    "flat": lambda a, v: a.flat.__setitem__(5, v),
    "put": lambda a, v: np.put(a, [5], v),
    "put method": lambda a, v: a.put([11], v, mode="wrap"),
    "putmask": lambda a, v: np.putmask(a, MASK, v),
    "place": lambda a, v: np.place(a, MASK, v),
    "copyto": lambda a, v: np.copyto(a, v, where=MASK),
    "out and where": lambda a, v: np.add(v, 0, out=a, where=MASK),
    "clip": lambda a, v: np.clip(v, 0, 9, out=a, where=MASK),
    "at": lambda a, v: np.fmax.at(a, (1, 2), v),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_to_part_of_an_array_is_judged_on_that_part(write):
    leftovers = np.full((2, 3), NAN)  # as `np.empty` may give
    calm(lambda: write(leftovers, 1.0))
    assert leftovers[1, 2] == 1
    leftovers = np.full((2, 3), NAN)
    error = panic(lambda: write(leftovers, NAN))
    assert (error.count, error.index) == (1, (1, 2))


def test_a_write_that_overflows_or_selects_nothing():
    a = np.zeros(3, "f4")
    assert panic(lambda: a.__setitem__(1, 1e300)).inherited is False
    calm(lambda: a.__setitem__(a < 0, NAN))


def test_uninitialised_memory_and_numpys_own_nan_pass():
    bad = np.array([1, NAN, 3])

    def work():
        for make in (
            lambda: np.empty(50),
            lambda: np.ndarray(50),
            lambda: np.empty_like(bad, shape=50),
            lambda: np.pad(np.ones(2), 24, mode="empty"),
        ):
            with no_panic():
                np.full(50, NAN)  # freed at once, for the next array to reuse
            make()
        np.testing.assert_array_equal(bad, bad)
        return np.nanmean(bad), np.nanmedian(bad), np.nanstd(bad), bad[::2].sum(), bad.T.shape

    assert calm(work) == (2, 2, 1, 4, (3,))


def test_masked_values_do_not_count():
    masked = np.ma.masked_invalid([1, NAN, 4])
    assert calm(lambda: np.sqrt(masked)).sum() == 3
    unmasked = np.ma.array([NAN, NAN, 4], mask=[1, 0, 0])
    assert panic(lambda: np.negative(unmasked)).index == (1,)


def test_a_subclass_runs_no_more_code_than_without_panic():
    calls = []

    class Spy(np.ndarray):
        def __array_finalize__(self, source):
            calls.append("finalize")

        def __getattribute__(self, name):
            calls.append(name)
            return super().__getattribute__(name)

    spy = np.array([1, NAN]).view(Spy)
    calls.clear()
    np.negative(spy)
    alone = calls.copy()
    calls.clear()
    panic(lambda: np.negative(spy))
    assert calls == alone


def test_scanning_warns_of_nothing_and_makes_no_large_temporary():
    a = np.full((2000, 2000), 1e308)
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
            calm(lambda: np.zeros(1))  # loads the scanner
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            calm(lambda: np.negative(a, out=a).shape)
        assert tracemalloc.get_traced_memory()[1] - before < a.size / 4
    finally:
        tracemalloc.stop()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays.arrays("f8", arrays.array_shapes(max_dims=3), elements=st.sampled_from([1.0, NAN, INF])),
    st.sampled_from("CF"),
    st.sampled_from([1, 30_000]),
)
def test_count_and_index_agree_with_numpy(tail, order, padding):
    a = np.concatenate([np.ones((padding, *tail.shape[1:])), tail]).copy(order)
    expected = np.argwhere(~np.isfinite(a))
    if len(expected):
        error = panic(lambda: -a)
        assert (error.count, error.index) == (len(expected), tuple(expected[0]))
    else:
        assert (calm(lambda: -a) == -1).all()


def test_blocks_functions_and_coroutines_can_be_exempt():
    a = np.zeros(1)

    @no_panic()
    def divide():
        return a / a

    @no_panic()
    async def divide_later():
        await asyncio.sleep(0)
        return a / a

    assert np.isnan(calm(divide))
    assert np.isnan(calm(lambda: asyncio.run(divide_later())))
    assert panic(lambda: divide() + 1).inherited


def test_an_exempt_block_leaves_other_threads_watched():
    a, errors = np.zeros(1), []
    ready = threading.Event()

    def work():
        ready.wait()
        with pytest.raises(PanicError) as caught:
            a / a
        errors.append(caught.value.op)

    with OpProfiler(panic="nan"):
        thread = threading.Thread(target=work)
        thread.start()
        with no_panic():
            ready.set()
            thread.join()
    assert errors == ["divide"]


def test_an_exempt_module_covers_its_submodules_and_not_its_callbacks(tmp_path, monkeypatch):
    package = tmp_path / "site-packages" / "gappy"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("import numpy as np\nLIMITS = np.array([np.inf])\n")
    (package / "fill.py").write_text("def gaps(a): return a / 0\ndef call(f): return f()\n")
    monkeypatch.syspath_prepend(package.parent)
    fill = calm(lambda: importlib.import_module("gappy.fill"))
    del sys.modules["gappy"], sys.modules["gappy.fill"]
    a = np.zeros(1)
    assert np.isnan(calm(lambda: fill.gaps(a), panic_exempt="other, gappy"))
    assert np.isnan(calm(lambda: fill.gaps(a), panic_exempt=[__name__]))
    assert panic(lambda: fill.gaps(a), panic_exempt=["gap"]).expression == "a / 0"
    assert panic(lambda: fill.call(lambda: a / a), panic_exempt=["gappy"]).expression == "a / a"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"panic": True}, "'nan', 'inf' or 'any'"),
        ({"panic": "nan", "panic_exempt": "src/masks.py"}, "not a module's name"),
        ({"panic": "nan", "panic_exempt": [np]}, "names of modules"),
        ({"long_op_ms": -1}, "0 or more"),
        ({"long_op_ms": NAN}, "0 or more"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(NdprofError, match=message):
        OpProfiler.enable(**options)
    assert not OpProfiler.is_enabled()


def test_enabling_panic_does_not_import_numpy():
    script = (
        "import sys, ndprof; ndprof.OpProfiler.enable(panic='nan', long_op_ms=1e6)\n"
        "assert 'numpy' not in sys.modules\n"
        "import numpy; numpy.zeros(2) * numpy.nan"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ndprof.PanicError: multiply gave 2 NaN" in done.stderr
    assert "guards" not in done.stderr
