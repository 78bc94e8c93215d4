"""What a row holds: its stack, operands, bytes and links."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.linalg
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recorded_rows import rows_of

from ndprof import OpProfiler, PenaltyCause
from ndprof.model.calls import Array, Effect, Slice, Value
from ndprof.model.rows import Detail, Relation
from ndprof.model.storage import to_bytes

MATRIX = np.eye(20) + 1


def call_of(profile, name):
    (row,) = rows_of(profile, name)
    return profile.data.calls[row.call]


def links_of(profile, relation):
    data = profile.data
    name = [data.calls[row.call].op.name for row in data.rows]
    return {(name[k.source], name[k.target]): k for k in data.links if k.relation is relation}


def test_the_stack_ends_at_the_sub_expression():
    def inner(a):
        return (a * 2 + a) / 3

    with OpProfiler() as run:
        inner(np.ones(3))
    (row,) = rows_of(run.profile, "add")
    *_, caller, frame = run.profile.data.stack(row.stack)
    line = next(
        dict(s.lines)[frame.lineno] for s in run.profile.data.sources if s.filename == __file__
    )
    assert (caller.function, frame.function) == (
        "test_the_stack_ends_at_the_sub_expression",
        "inner",
    )
    assert line[frame.colno : frame.end_colno] == "a * 2 + a"


def test_one_site_is_one_row_however_the_interpreter_specialises_it():
    a = np.ones(3)
    with OpProfiler() as run:
        for _ in range(3000):
            np.zeros(3)
            a.copy()
    assert [row.count for row in run.profile.data.rows] == [3000, 3000]


def test_equal_code_from_different_files_stays_apart_when_addresses_are_reused():
    a = np.ones(3)
    with OpProfiler() as run:
        for number in range(200):
            eval(compile("a + a", f"file{number % 50}", "eval"), {"a": a})
    data = run.profile.data
    found = {data.stack(row.stack)[-1].filename: row.count for row in data.rows}
    assert found == {f"file{number}": 4 for number in range(50)}


def test_operands_are_described():
    a = np.zeros((4, 6), "f4")
    view = a[::2, ::3]
    with OpProfiler() as run:
        np.sum(view, axis=1)
        a[1:3, ..., ::2] = 0
    assert call_of(run.profile, "sum").arguments == (
        Array("<f4", 4, (2, 2), (48, 12), owner_nbytes=96),
        Value("int", 1),
    )
    index = call_of(run.profile, "setitem").argument("index")
    assert index.items == (Slice(2, 1), Value("ellipsis"), Slice(3, 2))


def test_a_profile_holds_no_data():
    secret, word = 987654321, "".join(["hun", "ter2"])
    a = np.arange(5)
    with OpProfiler() as run:
        a + secret
        a[0] = secret
        np.array([secret, secret])
        np.full(2, secret)
        np.where(a > 1, secret, 0)
        a.clip(0, max=secret)
        a.searchsorted(secret)
        np.isin(a, (secret,))
        np.arange(secret, secret + 2)
        np.random.default_rng(secret).integers(secret)
        np.array([word]) == word  # noqa: B015
    stored = repr(run.profile.data.calls)
    assert str(secret) not in stored
    assert word not in stored


def test_bytes_cover_hidden_temporaries_and_the_peak_has_its_holders():
    with OpProfiler() as run:
        kept = np.zeros(1000)
        passing = np.zeros(5000)
        del passing
        np.std(kept)
    first, second = rows_of(run.profile, "zeros")
    assert (first.allocated_bytes, second.allocated_bytes) == (8000, 40000)
    assert (first.held_bytes, second.held_bytes) == (8000, 40000)
    assert rows_of(run.profile, "std")[0].allocated_bytes >= 8000
    assert run.profile.peak_bytes == 48000


def resized():
    a = np.ones(10)
    a.resize(100_000, refcheck=False)


@pytest.mark.parametrize(
    "make", [resized, lambda: np.ndarray(100_000), lambda: np.load("saved.npz")["a"]]
)
def test_bytes_are_seen_however_an_array_gets_them(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("saved.npz", a=np.ones(100_000))
    with OpProfiler() as run:
        make()
        make()
    assert run.profile.allocated_bytes == pytest.approx(1_600_000, abs=1000)
    assert run.profile.peak_bytes == pytest.approx(800_000, abs=1000)


def test_producers_and_temporaries():
    a = np.ones((20, 20))
    with OpProfiler() as run:
        kept = a + a
        (kept * kept).sum()
        np.exp(kept.T)
    feeds = links_of(run.profile, Relation.FEEDS)
    assert set(feeds) == {
        ("add", "multiply"),
        ("multiply", "sum"),
        ("add", "transpose"),
        ("transpose", "exp"),
    }
    assert (feeds["multiply", "sum"].only_uses, feeds["add", "multiply"].only_uses) == (1, 0)
    assert [row.unread for row in rows_of(run.profile, "exp")] == [1]


def test_a_result_that_numpy_last_wrote_in_place_is_not_unread():
    values = np.ones((50, 50))
    with OpProfiler() as run:
        np.var(values, axis=0).max()
    assert not any(row.unread for row in run.profile.data.rows)


def test_a_reused_address_makes_no_producer_and_no_chain():
    pickled = pickle.dumps(np.zeros(4), protocol=4)
    with OpProfiler() as run:
        for _ in range(20):
            np.zeros(4)
            stranger = pickle.loads(pickled)  # no op makes this
            stranger += 1
            del stranger
    assert not links_of(run.profile, Relation.FEEDS)
    assert not run.profile.inplace_chains


@pytest.mark.parametrize(
    ("statement", "effect"),
    [
        ("a.round(2)", Effect.COMPUTE),
        ("np.nonzero(a)", Effect.COMPUTE),
        ("f.reshape(-1)", Effect.COMPUTE),
        ("a[[0, 1], :]", Effect.COMPUTE),
        ("a.reshape(-1)", Effect.VIEW),
        ("np.split(a, 2)", Effect.VIEW),
        ("np.asarray(a)", Effect.VIEW),
        ("records[:1]", Effect.VIEW),
        ("records + 1", Effect.COMPUTE),
        ("masked[:1]", Effect.VIEW),
        ("np.negative(masked)", Effect.COMPUTE),
        ("np.broadcast_arrays(a, f)", Effect.VIEW),
        ("a[np.int8(1), 1]", Effect.ELEMENT),
        ("np.ndim(a)", Effect.INSPECT),
    ],
)
def test_effects(statement, effect):
    names = {"np": np, "a": np.ones((2, 2)), "f": np.ones((2, 2), order="F")}
    names["records"] = np.ones(4).view(np.recarray)
    names["masked"] = np.ma.array(np.ones(2), mask=[0, 1])
    with OpProfiler() as run:
        exec(statement, names)
    data = run.profile.data
    assert [data.calls[row.call].effect for row in data.rows if not row.internal] == [effect]


def test_a_result_is_new_however_many_bases_lead_to_its_memory():
    class WrappedTwice(np.ndarray):
        def __array_wrap__(self, result, *context):
            return np.ndarray.view(np.ndarray.view(result, np.recarray), WrappedTwice)

    wrapped = np.ones(4).view(WrappedTwice)
    with OpProfiler() as run:
        wrapped + 1
    data = run.profile.data
    assert data.calls[data.rows[0].call].effect is Effect.COMPUTE


def test_chains_skip_views_and_elements():
    a = np.ones(4)
    with OpProfiler() as run:
        b = a + a
        b[0], b.T
        b *= 2
        a - b
    assert dict(run.profile.op_pairs) == {("add", "multiply"): 1, ("multiply", "subtract"): 1}
    assert dict(run.profile.inplace_chains) == {("add", "multiply"): 1}
    assert dict(run.profile.inverted_chains) == {("multiply", "subtract"): 1}


def repeats(change):
    a = np.eye(30)
    with OpProfiler() as run:
        for step in range(5):
            np.linalg.inv(a)
            change(a, step)
    link = links_of(run.profile, Relation.REPEATS).get(("linalg.inv", "linalg.inv"))
    return link.count if link else 0


def test_a_repeat_needs_unchanged_inputs():
    def through_a_view(a, step):
        a[3][4] = step + 1

    def outside_numpy(a, step):
        a.data[0, 0] = step + 2.0

    assert repeats(lambda a, step: None) == 4
    assert repeats(through_a_view) == 0
    assert repeats(outside_numpy) == 0


def test_shapes_that_never_repeat_are_bucketed():
    base = np.ones(20_000)
    with OpProfiler() as run:
        for length in range(1, 20_000):
            base[:length].sum()
    rows = rows_of(run.profile, "sum")
    assert sum(row.count for row in rows) == 19_999
    assert len(rows) < 60
    assert {row.detail for row in rows} == {Detail.EXACT, Detail.BUCKETED}
    assert to_bytes(run.profile.data)


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(*[st.integers(1, 12)] * 2, st.integers(1, 2), st.booleans()), min_size=80)
)
def test_bucketing_keeps_penalty_counts_exact(layouts):
    base = np.ones((12, 12))
    views = [(base.T if flip else base)[:rows, :cols:step] for rows, cols, step, flip in layouts]
    causes = [PenaltyCause.STRIDED, PenaltyCause.NON_CONTIGUOUS, PenaltyCause.MIXED_ORDER]

    def events(lines):
        with OpProfiler() as run:
            exec(lines, {"views": views, "outs": outs, "np": np})
        return [run.profile.penalty_tree(cause).events for cause in causes]

    outs = [np.empty(view.shape) for view in views]
    one_site = "for view, out in zip(views, outs): np.sin(view, out)"
    a_site_each = "\n".join(f"np.sin(views[{n}], outs[{n}])" for n in range(len(views)))
    assert events(one_site) == events(a_site_each)


def test_the_first_call_in_a_process_has_the_bytes_of_any_other(run_program):
    program = """
        import numpy as np
        from ndprof import OpProfiler
        a = np.arange(100.0)
        for work in (a.std, lambda: np.percentile(a, 50), lambda: np.ones(2), a.sum):
            sizes = set()
            for _ in range(2):
                with OpProfiler() as run:
                    work()
                sizes.add(run.profile.allocated_bytes)
            print(*sizes)
    """
    std, percentile, ones, total = map(int, run_program(program).splitlines())
    assert min(std, percentile) >= 800
    assert (ones, total) == (16, 0)


@pytest.mark.parametrize("name", ["cholesky", "eigh", "inv", "lu_factor"])
def test_scipys_lapack_calls_are_ops_and_their_results_are_held(name):
    routine = getattr(scipy.linalg, name)
    with OpProfiler() as run:
        kept = [routine(MATRIX) for _ in range(5)]
    assert run.profile.class_counts["LAPACK"] >= len(kept)
    assert run.profile.peak_bytes >= len(kept) * MATRIX.nbytes


def test_a_setting_that_is_not_valid_text_is_left_out():
    with OpProfiler() as run, pytest.raises((ValueError, UnicodeError)):
        MATRIX.copy(order="\udce9")
    assert run.profile.op_counts == {"copy": 1}


def functions_in(profile, row):
    names = [frame.function for frame in profile.data.stack(row.stack)]
    return names[max(n for n, name in enumerate(names) if name.startswith("test_")) + 1 :]


def test_recursive_frames_are_folded():
    def direct(depth):
        return MATRIX + 1 if depth == 0 else (direct(depth - 1), direct(depth - 1))

    def even(depth):
        return MATRIX * 2 if depth == 0 else (odd(depth), odd(depth))

    def odd(depth):
        return even(depth - 1)

    with OpProfiler() as run:
        direct(10)
        even(10)
    (row,) = rows_of(run.profile, "add")
    assert (row.count, functions_in(run.profile, row)) == (1024, ["direct"])
    rows = rows_of(run.profile, "multiply")
    assert [(row.count, functions_in(run.profile, row)) for row in rows] == 2 * [
        (512, ["even", "odd", "even"])
    ]


def test_a_shared_wrapper_hides_no_function():
    def call(function):
        return function()

    def outer():
        return call(inner)

    def inner():
        return MATRIX + 1

    with OpProfiler() as run:
        call(outer)
    (row,) = rows_of(run.profile, "add")
    assert functions_in(run.profile, row) == ["call", "outer", "call", "inner"]


BASE, OTHER = np.ones(8), np.ones(8)
VARIANTS = {
    "another owner": (BASE[:4], OTHER[:4]),
    "one owner": (BASE[:4], BASE[1:5]),
    "one object": 2 * (BASE[:4],),
    "borrowed": (BASE[:4], np.lib.stride_tricks.as_strided(BASE[:4])),
    "borrowed from another": (OTHER[:4], np.lib.stride_tricks.as_strided(BASE[:4].view("i8"))),
    "rank": (BASE[:4], OTHER[:4, None]),
    "subclass": (BASE[:4], OTHER[:4].view(np.recarray)),
    "float": (BASE[:4], 1.0),
    "int": (BASE[:4], 1),
    "float32": (BASE[:4], np.float32(1)),
    "seconds": (np.ones(4, "m8[s]"), np.ones(4, "m8[s]")),
    "days": (np.ones(4, "m8[s]"), np.ones(4, "m8[D]")),
}


@pytest.mark.parametrize("earlier_shapes", [0, 1500])
def test_every_combination_of_types_and_overlaps_has_a_row(earlier_shapes):
    def types_seen(calls):
        with OpProfiler() as run:
            for left, right in calls:
                left == right  # noqa: B015
        data = run.profile.data
        return {
            tuple(
                (a.dtype, len(a.shape), a.subclass, a.same_as, a.shares_with)
                if isinstance(a, Array)
                else a.type_name
                for a in data.calls[row.call].arguments
            )
            for row in data.rows
            if row.stack >= 0
        }

    lengths = itertools.islice(itertools.product([0, 1, 2, 9], repeat=6), earlier_shapes)
    earlier = [2 * (np.zeros(shape, "i1"),) for shape in lengths]
    each_alone = set().union(*(types_seen([pair]) for pair in VARIANTS.values()))
    assert len(each_alone) == len(VARIANTS) - 1  # "borrowed" is as "one owner"
    hot = [pair for pair in VARIANTS.values() for _ in range(100)]
    assert types_seen([*earlier, *hot]) >= each_alone
