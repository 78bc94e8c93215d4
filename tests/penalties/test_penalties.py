"""Which ops get which layout causes."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import blas

from ndprof import OpProfiler, PenaltyCause

STRIDED = PenaltyCause.STRIDED
NON_CONTIGUOUS = PenaltyCause.NON_CONTIGUOUS
MIXED_ORDER = PenaltyCause.MIXED_ORDER
AXIS_STRIDED = PenaltyCause.AXIS_STRIDED
AXIS_NON_CONTIGUOUS = PenaltyCause.AXIS_NON_CONTIGUOUS
SCALAR_ACCESS = PenaltyCause.SCALAR_ACCESS
BLAS_COPY = PenaltyCause.BLAS_COPY
BLAS_FALLBACK = PenaltyCause.BLAS_FALLBACK
LAYOUT = {STRIDED, NON_CONTIGUOUS, MIXED_ORDER, AXIS_STRIDED, AXIS_NON_CONTIGUOUS}
BLAS = {BLAS_COPY, BLAS_FALLBACK}

seeded = settings(derandomize=True, deadline=None, max_examples=80)


def C(*shape, dtype=float):
    return np.ones(shape, dtype)


def F(*shape, dtype=float):
    return np.ones(shape, dtype, order="F")


def profile_of(work):
    with OpProfiler() as run:
        work()
    return run.profile


def run(code):
    return profile_of(lambda: exec(code, {"np": np, "blas": blas, "C": C, "F": F}))


def causes(profile, among):
    return {cause for cause in among if profile.penalty_tree(cause).events}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("C(100) + C(100)", set()),
        ("C(2,4,5,6).sum(3)", set()),
        ("C(2,4,5,6).sum((2,3))", set()),
        ("F(10,10) + C(10,10)", {MIXED_ORDER}),
        ("C(3,3,3)[0] + F(3,3)", {MIXED_ORDER}),
        ("np.add(C(9,9), C(9,9), out=F(9,9))", {MIXED_ORDER}),
        ("C(3,3,3)[:,0,:] + F(3,3)", {MIXED_ORDER, NON_CONTIGUOUS}),
        ("F(3,3,3)[1] + F(3,3)", {STRIDED}),
        ("C(2,4,5,6).sum((0,2))", {AXIS_NON_CONTIGUOUS}),
        ("F(2,4,5,6,7).sum((0,2,4))", {AXIS_NON_CONTIGUOUS}),
        ("F(2,4,5,6,7).sum(4)", {AXIS_STRIDED}),
        ("np.matmul(F(9,9), C(9,9), out=F(9,9))", set()),
    ],
)
def test_the_cases_of_nd4j(code, expected):
    profile = run(code)
    assert causes(profile, LAYOUT | BLAS | {SCALAR_ACCESS}) == expected
    assert all(profile.penalty_tree(cause).events == 1 for cause in expected)


def test_two_lines_are_two_branches_and_a_loop_is_one():
    tree = run("x, y = F(9,9), C(9,9)\nx[...] = y\nx[...] = y").penalty_tree(MIXED_ORDER)
    assert (tree.events, tree.unique_branches) == (2, 2)
    tree = run("x, y = F(9,9), C(9,9)\nfor _ in range(10): x[...] = y").penalty_tree(MIXED_ORDER)
    assert (tree.events, tree.unique_branches) == (10, 1)


def test_writing_and_reading_an_element_are_scalar_accesses():
    tree = run("x = C(9)\nx[0] = 1.0\nx[0]").penalty_tree(SCALAR_ACCESS)
    assert (tree.events, tree.unique_branches) == (2, 2)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        # Views, and what only looks at the form of an array, cost nothing.
        ("C(9,9)[::2, ::2].T[1:]", set()),
        ("np.zeros_like(C(9,9)[::2])", set()),
        ("np.shape(C(9)[::2])", set()),
        # Vectors, axes of length 1 and broadcast axes have no order.
        ("F(9,9) + C(9) + C(9,1) + C(1,9)", set()),
        ("C(5,4,3) * C(5,4,1)", set()),
        ("F(9,9) + np.broadcast_to(C(9), (9,9))", set()),
        ("C(0,9)[:, ::2] + F(0,5)", set()),
        ("C(9)[::-1] * 2", {STRIDED}),
        ("F(9,9).copy()", {MIXED_ORDER}),
        ("np.copy(F(9,9))", set()),
        ("np.where(C(9,9) > 0, F(9,9), 0)", {MIXED_ORDER}),
        # Assignment is judged on what the key selects.
        ("C(9,9)[3] = C(9)", set()),
        ("C(9,9)[:, 3] = C(9)", {STRIDED}),
        ("C(9,9)[:, :4] = 0", {NON_CONTIGUOUS}),
        ("C(9,9)[:, ::2][None, 3, :1] = 0", set()),
        ("F(4,9,9)[..., 0] = F(4,9)", set()),
        ("C(9,9)[np.arange(3)]", set()),
        ("F(9,9)[np.arange(3)]", {AXIS_STRIDED}),
        # The default axis differs by op.
        ("C(9,9).sum()", set()),
        ("np.add.reduce(C(9,9))", {AXIS_STRIDED}),
        ("np.add.reduce(C(9,9), axis=None)", set()),
        ("np.sort(C(9,9))", set()),
        ("F(9,9).sort()", {AXIS_STRIDED}),
        ("np.argmax(C(9,9), 0)", {AXIS_STRIDED}),
        ("np.mean(F(9,9), axis=-1)", {AXIS_STRIDED}),
        ("np.linalg.norm(C(9,9), axis=0)", {AXIS_STRIDED}),
        ("C(9,1).sum(0)", set()),
    ],
)
def test_layout_causes(code, expected):
    assert causes(run(code), LAYOUT) == expected


def test_what_numpy_does_inside_an_op_counts_for_it_once():
    profile = run("x, y = C(9,9), F(9,9)\nfor _ in range(3): np.allclose(x, y)")
    assert profile.penalty_tree(MIXED_ORDER).events == profile.op_counts["allclose"] == 3


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("C(9,9) @ F(9,9)", set()),
        ("C(9,20)[:, :9] @ C(9,9)", set()),
        ("C(4,9,9) @ C(9)", set()),
        ("C(9,9) @ C(18)[::2]", set()),
        ("C(9,9, dtype=int) @ C(9,9)", set()),
        ("np.dot(C(9,20)[:, :9], C(9,9))", {BLAS_COPY}),
        ("np.dot(C(9,9)[::-1], C(9))", {BLAS_COPY}),
        ("blas.dgemm(1.0, C(9,9), F(9,9))", {BLAS_COPY}),
        ("blas.dgemm(1.0, F(9,9), F(9,9))", set()),
        ("np.vdot(F(9,9), C(9,9))", {BLAS_COPY}),
        ("np.vdot(C(18)[::2], C(9))", set()),
        ("np.vdot(C(9)[::-1], C(9))", {BLAS_FALLBACK}),
        ("np.zeros((9,9), 'f8,i4')['f0'] @ C(9)", {BLAS_COPY}),
        ("C(9, dtype='f4')[::-1] @ C(9)", set()),
        ("C(9,18)[:, ::2] @ C(9)", {BLAS_FALLBACK}),
        ("C(9,9, dtype=int) @ C(9,9, dtype=int)", {BLAS_FALLBACK}),
        ("C(9, dtype='f2').dot(C(9, dtype='f2'))", {BLAS_FALLBACK}),
        ("np.dot(C(4,9,9), C(9,9))", {BLAS_FALLBACK}),
        ("np.einsum('ij,jk', C(9,9), C(9,9))", {BLAS_FALLBACK}),
        ("np.einsum('ij,jk', C(9,9), C(9,9), optimize=True)", set()),
        ("np.einsum('ij,ij->i', C(9,9), C(9,9))", set()),
    ],
)
def test_blas_causes(code, expected):
    assert causes(run(code), BLAS) == expected


def test_gemm_orders_count_matrix_products_only():
    profile = run(
        "np.matmul(F(9,9), C(9,9), out=F(9,9)); C(9,9).dot(F(9,9)); C(9,9) @ C(9)\n"
        "np.tensordot(C(3,4,5), C(5,6), 1); blas.dgemm(1.0, F(9,9), F(9,9))"
    )
    assert profile.gemm_orders == {"F x C x F": 1, "C x F x C": 1, "C x C x C": 1, "F x F x F": 1}


@st.composite
def views(draw, shape=None):
    """An array whose values are the positions of its elements in memory."""
    shape = shape or draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
    lengths = [
        n * abs(s) + draw(st.sampled_from([0, 0, 1])) for n, s in zip(shape, steps, strict=True)
    ]
    nesting = draw(st.permutations(range(len(shape))))
    owner = np.arange(np.prod(lengths), dtype=float).reshape([lengths[axis] for axis in nesting])
    stepped = owner.transpose(np.argsort(nesting))[tuple(slice(None, None, s) for s in steps)]
    return stepped[tuple(map(slice, shape))]


def by_walking(positions, strided, non_contiguous):
    """Try every nesting of the axes, and see which steps between addresses it takes."""
    walks = [
        set(np.diff(positions.transpose(axes).ravel()))
        for axes in permutations(range(positions.ndim))
    ]
    if any(steps <= {1} for steps in walks):
        return set()
    return {strided} if any(len(steps) == 1 for steps in walks) else {non_contiguous}


@seeded
@given(views())
def test_operand_causes_agree_with_a_walk_of_addresses(array):
    found = causes(profile_of(lambda: np.negative(array)), LAYOUT)
    assert found == by_walking(array, STRIDED, NON_CONTIGUOUS)


@seeded
@given(views(), st.data())
def test_axis_causes_agree_with_a_walk_of_addresses(array, data):
    axes = tuple(data.draw(st.sets(st.integers(0, array.ndim - 1), min_size=1)))
    part = array[tuple(slice(None) if axis in axes else 0 for axis in range(array.ndim))]
    found = causes(profile_of(lambda: array.sum(axes)), {AXIS_STRIDED, AXIS_NON_CONTIGUOUS})
    is_whole = part.size == array.size  # and so judged as an operand
    assert found == (set() if is_whole else by_walking(part, AXIS_STRIDED, AXIS_NON_CONTIGUOUS))


def fastest_axis(positions):
    moving = [axis for axis in range(positions.ndim) if positions.shape[axis] > 1]
    return min(moving, key=lambda axis: abs(np.diff(positions, axis=axis)).max(), default=None)


@seeded
@given(views(), st.data())
def test_mixed_order_agrees_with_the_nearest_neighbours_in_memory(array, data):
    other = data.draw(views(array.shape))
    disagree = fastest_axis(array) != fastest_axis(other)
    profile = profile_of(lambda: np.add(array, other, out=array))
    assert profile.penalty_tree(MIXED_ORDER).events == disagree


@seeded
@given(views(), st.data())
def test_an_assignment_is_judged_on_the_view_that_numpy_selects(array, data):
    parts = st.sampled_from([0, -1, slice(None), slice(1, None), slice(None, None, -2)])
    key = data.draw(st.lists(parts, max_size=array.ndim))
    for extra in data.draw(st.sampled_from([(), (...,), (None,), (None, ...)])):
        key.insert(data.draw(st.integers(0, len(key))), extra)
    expected = by_walking(np.asarray(array[tuple(key)]), STRIDED, NON_CONTIGUOUS)

    def assign():
        array[tuple(key)] = 0.0

    assert causes(profile_of(assign), LAYOUT) == expected


def test_what_numpy_does_with_its_own_arrays_is_no_penalty():
    values = np.arange(9.0)
    with OpProfiler() as seeding:
        np.random.default_rng(0)
    with OpProfiler() as run:
        np.percentile(values, 50), np.gradient(values), np.unique(values)
    assert [cause for cause in PenaltyCause if seeding.profile.penalty_tree(cause).events] == []
    assert run.profile.penalty_tree(PenaltyCause.SCALAR_ACCESS).events == 0
