"""Copies that nothing needs, and copies that are made in a slow way."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.ops.forms import is_dense
from ndprof.ops.layout import is_packed
from ndprof.rules.conditions import where
from ndprof.rules.expressions.sizes import LARGE, is_c_ordered, large
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants, written_as
from ndprof.source.aliases import Origin, holders, origins
from ndprof.source.control_flow import parts_of
from ndprof.source.effects import Access, Disjoint, Effects, effects, effects_between, leaves_alone
from ndprof.source.temporaries import runs_first
from ndprof.source.values import is_dead_after, is_new_array, is_returned, is_whole_new_array

#: Arithmetic that only copies floats.
_IDLE = ("1.0 * a", "a * 1.0", "1 * a", "a * 1")
#: Each way to copy, and the same where a copy is made only if it must be.
_WITHOUT_COPY = {
    "a.astype(dtype)": "a.astype(dtype, copy=False)",
    "a.astype(dtype=dtype)": "a.astype(dtype, copy=False)",
    "a.flatten()": "a.ravel()",
    "np.array(a)": "np.asarray(a)",
    "np.array(a, dtype=dtype)": "np.asarray(a, dtype=dtype)",
    "a.copy()": "a",
    "np.copy(a)": "a",
    **dict.fromkeys(_IDLE, "a"),
}


def _gives_the_same_floats(match: Match) -> bool:
    return match.result.kind == "f" and match.types("a") == {match.result}


def _is_spare(match: Match) -> bool:
    """Whether nothing else can see the operand any more, so that it can be the result itself."""
    module, source = match.module, match["a"]
    if not isinstance(source, ast.Name):
        return is_new_array(module, source)
    makers = [origin.node for origin in origins(module, source)]
    is_writable = all(
        isinstance(maker, ast.Name) or (isinstance(maker, ast.expr) and is_new_array(module, maker))
        for maker in makers
    )
    is_own = is_writable and is_whole_new_array(module, source)
    statement = module.file.statement(source)
    return is_own and runs_first(module, source) and is_dead_after(module, source, statement)


def _stays_equal(match: Match) -> Disjoint | None:
    """Return None unless the copy and its source stay as they are for as long as it is read."""
    module, node = match.module, match.node
    assert isinstance(node, ast.expr)
    readers = holders(module, node)
    if readers is None or is_returned(module, node):
        return None
    source, pairs = Effects(inputs={Access(module, match["a"])}), frozenset[tuple[str, str]]()
    for reader in readers:
        if isinstance(module.file.parent(reader), ast.Compare) and not module.seen.rows(
            module.file.parent(reader) or reader
        ):
            return None  # `is` tells a copy from its source
        step = module.flow.step(reader)
        changes = [effects(module, *parts_of(step))]
        changes += [effects_between(module, node, reader)] if reader is not node else []
        for change in changes:
            is_written = any(Origin(module, node) in each.origins for each in change.mutates)
            found = None if is_written else leaves_alone(module, change, source)
            if found is None:
                return None
            pairs |= found
    return pairs


def _could_be_shared(match: Match) -> bool:
    is_flat = "flatten" not in match.pattern or is_c_ordered(match, "a")
    # `copy` gives C order, which its readers may be relying on.
    is_alike = is_c_ordered(match, "a") if match.pattern == "a.copy()" else is_flat
    is_same = match.result.dtype == match.dtype("a")
    return large("a")(match) and is_same and is_alike and all(map(is_dense, match.arrays("a")))


def _without_copy(match: Match) -> Iterator[Rewrite]:
    disjoint = frozenset() if _is_spare(match) else _stays_equal(match) or frozenset()
    # Whoever asks for C order may depend on it.
    template = _WITHOUT_COPY[match.pattern]
    template = "np.ascontiguousarray(a)" if match.pattern == "a.copy()" else template
    yield rewritten(match, template, saving=0.95, disjoint=disjoint)


NEEDLESS_COPY = SourceRule(
    name="needless-copy",
    cause=PenaltyCause.HIDDEN_COPY,
    explanation="An array is copied although it could be used as it is. "
    "`astype`, `flatten` and `np.array` always copy; `copy=False`, `ravel` and `asarray` do not.",
    example=example("x = a.flatten()\nreturn x @ x", a="array(n, m)"),
    pattern=code(*_WITHOUT_COPY).where(
        lambda match: (
            match.is_array("a") and (match.pattern not in _IDLE or _gives_the_same_floats(match))
        )
    ),
    conditions=[
        where(
            "the original is not used again, or neither it nor the copy is changed or handed to "
            "other code",
            lambda match: _is_spare(match) or _stays_equal(match) is not None,
            example("x = a.flatten()\na *= 2\nreturn x.sum()", a="array(n, m)"),
            example("x = np.array(a)\nx *= 2\nreturn x.sum()", a="array(n)"),
            example("return a.astype(float)", a="array(n)"),
            example(
                "x = np.array(a)\nx.flags.writeable = False\nreturn a.flags.writeable", a="array(n)"
            ),
            example("x = a * 2\ny = x.astype(float)\ny += 1\nreturn x, y", a="array(n)"),
            example("x = a * 2\nreturn [x.copy() for _ in range(2)]", a="array(n)"),
            example(
                "x = np.broadcast_to(a * 2, (2, len(a)))\ny = np.array(x)\ny[0] = 0", a="array(n)"
            ),
            example("t = 0\nfor x in a.copy():\n    a[-1] = x\n    t += x\nreturn t", a="array(n)"),
        )
    ],
    pays=_could_be_shared,
    replacement=_without_copy,
    more_examples=[
        example("a = np.array(a, float)\na /= 2\nreturn a.astype(float)", a="array(n)"),
        example("return a[a > 1].copy(), (a * 2).flatten()", a="array(n, m)"),
        example("b = np.sin(a)\nc = 1.0 * b\nc += 1\nreturn c, (a * 1).sum()", a="array(n)"),
        example("return np.array(a, dtype=float).astype(np.float32)", a="array(n)"),
        example(
            "r = []\nfor x in a:\n    x = x.astype(float)\n    r.append(x.max())\nreturn r",
            a="array(n, m)",
        ),
    ],
    traps=[
        example("x = np.polyder(a.copy(), order)\na += 1\nreturn x", a="array(n)", order="n // 5"),
        example(
            "x = scipy.fft.fftn(a.copy(), axes=axes)\na += 1\nreturn x",
            "import scipy.fft",
            a="array(n, dtype='c16')",
            axes="(0,) * (n // 5)",
        ),
        example(
            """
            columns = np.arange(len(a))[::-1].copy()
            matrix = scipy.sparse.csr_matrix((a.copy(), columns, [0, len(a)]))
            return matrix.max()
            """,
            "import scipy.sparse",
            a="array(n)",
        ),
        example("x = a * 2\ny = x.copy()\ny.resize(99)\nreturn y", a="array(n)"),
        example("x = a * 2\nlast = x[-1]\nreturn last.copy()", a="array(n, m)"),
        example(
            "x = scipy.signal.bode(([1], [1, 1]), a.copy())[0]\na += 1\nreturn x",
            "import scipy.signal",
            a="array(n)",
        ),
        example("x = a.copy()\nnp.copyto(src=a[::-1] * 2, dst=x)\nreturn x.sum()", a="array(n)"),
        example("x = np.array([a.copy(), None], dtype=object)\na += 1\nreturn x[0]", a="array(n)"),
    ],
)

_ORDERLESS = ("sum", "mean", "max", "min", "std", "var", "any", "all", "median", "unique", "sort")

FLATTENED_IN_ANY_ORDER = SourceRule(
    name="flattened-in-any-order",
    cause=PenaltyCause.HIDDEN_COPY,
    explanation="An array that is not in C order is copied to flatten it, although what reads it "
    "does not depend on the order. Flattened in memory order, it needs no copy.",
    example=example("return a.T.ravel().max()", a="array(n, m)"),
    pattern=code(
        *(
            f"np.{name}({flat})"
            for name in (*_ORDERLESS, "count_nonzero", "linalg.norm")
            for flat in ("a.ravel()", "a.flatten()", "a.reshape(-1)")
        )
    ).where(lambda match: match.is_array("a") and match.dtype("a")[1] in "biuf"),
    pays=lambda match: (
        large("a")(match)
        and any(is_dense(array) and not is_packed(array, "C") for array in match.arrays("a"))
    ),
    replacement=lambda match: variants(
        match, [f'np.{match.names[0]}(a.ravel(order="K"))'], saving=0.6
    ),
    reorders=True,
    more_examples=[example("x = a.flatten()\nreturn np.median(x)", a="array(n, m).T")],
)

DEEPCOPY_OF_ARRAY = SourceRule(
    name="deepcopy-of-array",
    cause=PenaltyCause.TINY_OPS,
    explanation="`copy.deepcopy` does its bookkeeping for a whole graph of objects. "
    "For one array of numbers, its own `copy` gives the same.",
    example=example("return copy.deepcopy(a)", "import copy", a="array(n, m)"),
    pattern=code("copy.deepcopy(a)").where(lambda match: match.types("a")),
    conditions=[
        where(
            "`a` is an array of numbers",
            lambda match: all(each.is_array and each.kind in "biufc" for each in match.types("a")),
            example(
                "b = copy.deepcopy(a)\nb[0].append(1)", "import copy", a="np.array([[], [1]], 'O')"
            ),
        )
    ],
    pays=lambda match: not large("a", 4 * LARGE)(match),
    replacement=written_as('a.copy(order="K")', saving=0.75),
)


def _is_plain_record(match: Match) -> bool:
    arrays = match.arrays("a")
    fields = [dtype for array in arrays for dtype, _ in array.fields]
    return match.is_array("a") and bool(fields) and all(dtype[1] in "biufcSUmM" for dtype in fields)


def _as_raw_bytes(match: Match) -> Iterator[Rewrite]:
    step = "[i]" if "i" in match.bindings else ".copy()"
    yield rewritten(match, f"a.view((np.void, a.itemsize)){step}.view(a.dtype)", saving=0.6)


RECORDS_AS_BYTES = SourceRule(
    name="records-as-bytes",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Records are copied field by field. Seen as raw bytes, each moves in one piece.",
    example=example("return a.copy()", a="np.rec.fromarrays(array(2, n)).view(np.ndarray)"),
    pattern=code("a.copy()", "np.copy(a)", "np.array(a)", "a[i]").where(
        lambda match: _is_plain_record(match) and ("i" not in match.bindings or match.is_array("i"))
    ),
    pays=large("a"),
    replacement=_as_raw_bytes,
    more_examples=[
        example("return a[i]", a="np.ones(n, 'i4,f8')[::-1]", i="indices(m, below=n)"),
    ],
)

_TILED = ("np.tile(b, reps)", "np.repeat(b, reps, axis=axis)")


def _stretches(match: Match) -> bool:
    """Whether the copies are only what broadcasting `b` against `a` would give."""
    small, full = match.shape("b"), match.shape("a")
    results = {getattr(call.result, "shape", ()) for call in match.module.seen.calls(match.ops[1])}
    pairs = zip(small[::-1], full[::-1], strict=False)
    return large("a")(match) and full in results and all(n in (1, each) for n, each in pairs)


def _by_broadcasting(match: Match) -> Iterator[Rewrite]:
    formula = match.pattern.replace(_TILED[0], "b").replace(_TILED[1], "b")
    if "axis" in match.bindings:
        test = "b.shape[axis] == 1 and a.shape[axis] == reps"
        is_known = match.ndim("a") == match.ndim("b") and match.dtype("reps") == "<i8"
        is_known &= not match.ndim("reps") and isinstance(match.literal("axis"), int)
    else:
        test = "a.shape[:-1] + (1,) == reps and b.shape[:-1] in ((), (1,))"
        is_known = match.ndim("a") == 2 >= match.ndim("b") and isinstance(match["reps"], ast.Tuple)
    if is_known:
        yield rewritten(match, guarded(formula, test), saving=0)


TILED_FOR_BROADCASTING = SourceRule(
    name="tiled-for-broadcasting",
    cause=PenaltyCause.TEMPORARIES,
    explanation="`tile` or `repeat` writes out copies only to match the other operand's shape. "
    "Broadcasting does that without making them.",
    example=example("return a - np.tile(b, (len(a), 1))", a="array(n, m)", b="array(m)"),
    pattern=code(
        *(
            f"{left} {sign} {right}"
            for tiled in _TILED
            for sign in "+-*/<>"
            for left, right in (("a", tiled), (tiled, "a"))
        )
    ).where(lambda match: match.is_array("a") and match.is_array("b")),
    pays=_stretches,
    replacement=_by_broadcasting,
    more_examples=[
        example("return np.repeat(w[:, None], m, axis=1) * a", a="array(n, m)", w="array(n)", m="m")
    ],
)
