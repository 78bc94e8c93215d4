"""Profiles an example, lets a rule patch it, and runs the old and the new code side by side."""

import contextlib
import dataclasses
import itertools
import random
import re
import tracemalloc
import warnings

import numpy as np

from ndprof.fixing.proposals import Proposal, contents_with
from ndprof.manual.examples import function_of, patches, source_of
from ndprof.manual.inputs import UNLIKE_SHAPES, Inputs
from ndprof.rules.conditions import where
from ndprof.source.edits import edited

DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
SIZES = [(5, 4, 3), (3, 3, 3), (2, 7, 2), (40, 9, 17), (1, 1, 1), (1, 4, 3), (5, 1, 3), (5, 4, 1)]
EMPTY_SIZES = [(0, 4, 3), (5, 0, 3), (5, 4, 0), (0, 0, 0)]
VALUES = ["plain", "signed", "ties", "nan", "extreme"]
LAYOUTS = ["F", "strided", "reversed", "loaded", "field"]


class DisagreementError(AssertionError):
    pass


@contextlib.contextmanager
def _keeping_the_buffer_size():
    size = np.getbufsize()
    try:
        yield
    finally:
        np.setbufsize(size)


@_keeping_the_buffer_size()
def check(rule, example, aliased=False, **settings):
    """Hold each patch to the contract, and return how many there were."""
    found = patches(rule, example, Inputs(**settings))
    for candidate in found:
        patched = edited(candidate.module.file, candidate.edits)
        old, new = function_of(source_of(example)), function_of(patched)
        cases = [(*case, settings) for case in _cases(rule, candidate, aliased)]
        if re.search(r"np\.linalg\.(svd|pinv|lstsq)", example.code):  # these can hang on infinities
            cases = [case for case in cases if case[1] != "extreme"]
        # A patch may not rely on the layouts that the run saw.
        cases += [
            (*case[:2], settings | {"layout": each}) for case in cases[:1] for each in LAYOUTS
        ]
        for seed, (sizes, values, given) in enumerate(cases):
            made = [Inputs(seed, sizes, values, **given) for _ in range(2)]
            try:
                _compare(old, new, example, made, rule)
            except AssertionError as error:
                case = f"{values} values, (n, m, k) = {sizes}, {given}, {dict(example.inputs)}"
                raise DisagreementError(f"{rule.name}: {case}\n{patched}\n{error}") from None
    return len(found)


def either_of(rules):
    """Return one rule that finds what any of some do."""
    return dataclasses.replace(
        rules[0],
        pattern=lambda site: [(rule, found) for rule in rules for found in rule.pattern(site)],
        conditions=[where("", lambda pair: all(c.holds(pair[1]) for c in pair[0].conditions))],
        pays=lambda pair: True,
        replacement=lambda pair: pair[0].replacement(pair[1]),
    )


def check_widely(rule, example):
    """The same, in every dtype and layout, and with one array passed for two parameters."""
    for dtype in DTYPES:
        check(rule, example, dtype=dtype)
    for layout in ("F", "strided"):
        check(rule, example, layout=layout)
    for first, second in itertools.combinations(example.inputs, 2):
        if example.inputs[first] == example.inputs[second]:
            check(rule, example.given(**{second: first}), aliased=True)
    for name, expression in example.inputs.items():
        if expression.startswith("array("):
            for other in (
                f"np.ma.masked_greater({expression}, 2)",
                f"({expression}).tolist()",
                f"({expression})[None]",
                f"({expression})[:1]",
                f"as_dtype('f4', lambda: {expression})",
                f"as_dtype('i1', lambda: {expression})",
            ):
                check(rule, example.given(**{name: other}))


def check_together(rules, example, turns=4):
    """Apply safe patches that `ndprof fix` may make in one round, and return how many at most."""
    found = [Proposal(each, 1) for each in patches(either_of(rules), example, Inputs())]
    found, most = [each for each in found if not each.assumption], 0
    for turn in range(turns):
        group = []
        for each in random.Random(turn).sample(found, len(found)):
            group += [] if any(map(each.excludes, group)) else [each]
        for patched in contents_with(group).values():
            old, new = function_of(source_of(example)), function_of(patched)
            for sizes in SIZES[:2]:
                try:
                    _compare(old, new, example, [Inputs(0, sizes), Inputs(0, sizes)], rules[0])
                except AssertionError as error:
                    texts = source_of(example), patched.decode(), str(error)
                    raise DisagreementError("\n".join(texts)) from None
        most = max(most, len(group))
    return most


def check_memory(rule, example, **settings):
    """A patch that takes over twice the memory must test the size, or work in blocks."""
    is_vector = all(re.search(r"array\(n(\)|, dtype)", each) for each in example.inputs.values())
    sizes = (40_000 if is_vector else 200, 200, 3)
    for candidate in patches(rule, example, Inputs(**settings)):
        if not (candidate.rewrite.assumption or re.search(r"2 ?\*\* ?2\d", candidate.patch)):
            sources = source_of(example), edited(candidate.module.file, candidate.edits)
            old, new = (_peak(each, example, Inputs(0, sizes, **settings)) for each in sources)
            assert new < 2 * old + 200_000, candidate.patch


def _peak(source, example, inputs):
    function = function_of(source)
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore"):
            arguments = inputs.make(example.inputs)
            tracemalloc.reset_peak()
            function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _cases(rule, candidate, aliased):
    if candidate.rewrite.assumption:
        return [(sizes, "plain") for sizes in SIZES[:4]]
    if candidate.rewrite.disjoint and aliased:
        return []
    return [
        *itertools.product(SIZES[:5], VALUES),
        *((sizes, "signed") for sizes in SIZES[5:] + EMPTY_SIZES),
        *((sizes, "extreme") for sizes in SIZES[4:] * 8),  # a lone 0 times an infinity
        *([] if rule.reorders else [(SIZES[0], "tiny")]),
        *((SIZES[0], shapes) for shapes in UNLIKE_SHAPES * 4),
    ]


def _compare(old, new, example, made, rule):
    outcomes = []
    for function, inputs in zip((old, new), made, strict=True):
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("ignore")
            try:
                arguments = inputs.make(example.inputs)
            except (IndexError, ValueError):  # no such input has these sizes
                return
            warnings.simplefilter("always")
            np.random.seed(0)
            try:
                outcome = function(*arguments), arguments, np.random.random()
            except Exception as error:
                outcome = error
        outcomes.append((outcome, len(warned)))
    (before, warned_before), (after, warned_after) = outcomes
    if isinstance(before, Exception):
        if not (_is_about_shapes(before) or made[0].values in UNLIKE_SHAPES):
            assert type(after) is type(before), f"{before!r} is no longer raised"
        return
    assert not isinstance(after, Exception), f"it raises {after!r}"
    has_infinity = rule.reorders and made[0].values == "extreme"
    assert warned_before or not warned_after or has_infinity, "it gives a new warning"
    assert_same(before, after, has_infinity, _rounding(made[0], before))
    assert _sharing(before[0], before[1]) == _sharing(after[0], after[1]), "it shares other memory"
    if all(each.flags.c_contiguous for each in _arrays(before[1])):
        for was, is_now in zip(_arrays(before[0]), _arrays(after[0]), strict=True):
            assert is_now.flags.c_contiguous or not was.flags.c_contiguous, "it loses the C order"


def _arrays(values):
    items = values if isinstance(values, list | tuple) else [values]
    return [each for each in items if isinstance(each, np.ndarray)]


def _is_about_shapes(error):
    words = ("broadcast", "shape", "dimension", "out of bounds", "out of range", "size 0")
    return not isinstance(error, np.linalg.LinAlgError) and any(w in str(error) for w in words)


def _rounding(inputs, outcome):
    """A result can be no more exact than the least exact input."""
    floats = [a.dtype for a in outcome[1] if getattr(a, "dtype", np.dtype(int)).kind in "fc"]
    return max((np.finfo(dtype).eps for dtype in floats), default=0)


def _sharing(result, arguments):
    arrays = _arrays(result) + _arrays(arguments)
    return [np.shares_memory(a, b) for a, b in itertools.combinations(arrays[:8], 2)]


def assert_same(old, new, has_infinity=False, least_eps=0):
    """Types, dtypes and shapes are equal, and values are up to rounding."""
    is_float = isinstance(old, float) and isinstance(new, float)
    assert type(old) is type(new) or is_float, f"{type(old)} became {type(new)}"
    if isinstance(old, dict):
        old, new = list(old.items()), list(new.items())
    if isinstance(old, list | tuple):
        assert len(old) == len(new), f"{len(old)} items became {len(new)}"
        for pair in zip(old, new, strict=True):
            assert_same(*pair, has_infinity, least_eps)
    elif isinstance(old, np.random.Generator):
        assert old.bit_generator.state == new.bit_generator.state, "the random stream differs"
    elif isinstance(old, np.ndarray | np.generic | int | float | complex):
        assert np.array_equal(np.ma.getmask(old), np.ma.getmask(new)), "the mask differs"
        old, new = (np.asarray(np.ma.filled(each, 0)) for each in (old, new))
        assert (old.dtype, old.shape) == (new.dtype, new.shape), f"{old!r} became {new!r}"
        if old.dtype.kind != "O" and old.tobytes() == new.tobytes():
            return
        if old.dtype.kind not in "fc":
            np.testing.assert_array_equal(new, old)
            return
        if has_infinity:
            old, new = (np.where(np.isfinite(each), each, np.nan) for each in (old, new))
        tolerance = float(max(np.finfo(old.dtype).eps, least_eps)) ** 0.5
        old, new = old.astype(complex), new.astype(complex)
        scale = np.abs(old[np.isfinite(old)]).max(initial=1)
        with np.errstate(all="ignore"):
            is_close = np.isclose(new, old, tolerance, tolerance * scale, equal_nan=True)
        assert is_close.all(), f"{old!r} became {new!r}"
    elif hasattr(old, "__dict__"):
        assert_same(vars(old), vars(new), has_infinity, least_eps)
    else:
        assert old == new
