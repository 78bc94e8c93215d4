"""The table of ops agrees with the NumPy that is installed."""

import contextlib
import functools
import warnings

import numpy as np
import pytest

from ndprof.ops.table import FACTS, Purity, facts_of


def in_numpy(name):
    with contextlib.suppress(AttributeError):
        return functools.reduce(getattr, name.split("."), np)


def calls(name):
    """Yield the operands and the result of each simple call of the function or method."""
    for is_method, function in enumerate([in_numpy(name), getattr(np.ndarray, name, None)]):
        for dtype, shape, count in [(d, s, n) for d in "if" for s in (3, (3, 3)) for n in (1, 2)]:
            values = np.arange(np.prod(shape), dtype=dtype).reshape(shape)[::-1] % 3
            operands = [values.copy() for _ in range(count)]
            if count > getattr(function, "nin", count):
                continue
            with contextlib.suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield facts_of(name, method=is_method), values, operands[0], function(*operands)


KNOWN = [name for name, facts in FACTS.items() if facts.purity is not Purity.OPAQUE]


def test_a_pure_op_leaves_its_operand_alone_and_only_those_that_may_give_a_view_do():
    seen = [(name, *call) for name in KNOWN for call in calls(name)]
    assert len(seen) > 1000
    for name, facts, values, operand, result in seen:
        assert facts.purity is not Purity.PURE or np.array_equal(values, operand), name
        parts = result if isinstance(result, tuple | list) else [result]
        shares = any(isinstance(p, np.ndarray) and np.shares_memory(p, operand) for p in parts)
        assert facts.may_view or not shares, name


def test_every_ufunc_is_pure_under_each_of_its_names():
    ufuncs = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc)}
    for name, ufunc in ufuncs.items():
        assert (facts_of(name).purity, facts_of(name).meaning) == (Purity.PURE, ufunc.__name__)


@pytest.mark.parametrize(
    ("name", "purity"),
    [("hypot.outer", "PURE"), ("add.at", "WRITES"), ("save", "OPAQUE"), ("sum.at", "OPAQUE")],
)
def test_purity(name, purity):
    assert facts_of(name).purity is Purity[purity]
