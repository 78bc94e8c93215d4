"""Functions of SciPy whose checks and conversions take far longer than their work."""

import ast
from collections.abc import Container, Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.ops.table import facts_of
from ndprof.rules.conditions import where
from ndprof.rules.expressions.sizes import often, size, small_and_often
from ndprof.rules.patterns import Match, code, operation
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import calling, guarded, hinted, written_as, written_by

#: Up to so many elements, SciPy's array-API layer costs more than the arithmetic.
_MODEST = 20_000


def uses_scipy(match: Match) -> bool:
    """Whether the file imports SciPy, so that a patch adds no dependency by using it."""
    imports = (
        node
        for node in match.module.file.tree.body
        if isinstance(node, ast.Import | ast.ImportFrom)
    )
    names = (
        getattr(each, "module", None) or alias.name for each in imports for alias in each.names
    )
    return any(name.partition(".")[0] == "scipy" for name in names)


def reducer_of(match: Match, name: str, *, methods: Container[str] | None = None) -> str:
    """Return `mean` for `np.mean`, and for a function that only passes its argument on to that.

    `methods` are those that such a function may call on its argument, if not all.
    """
    module, node = match.module, match[name]
    found = (module, node) if isinstance(node, ast.Lambda) else module.function(node)
    if found:
        module, function = found
        if isinstance(function, ast.Lambda):
            value: ast.AST | None = function.body
        else:
            body = function.body[1:] if ast.get_docstring(function) else function.body
            value = body[0].value if isinstance(body[0], ast.Return) else None
        parameter = ast.unparse(function.args)
        match value:
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id=used), attr=method), args=[], keywords=[]
            ):
                return (
                    method if used == parameter and (methods is None or method in methods) else ""
                )
            case ast.Call(func=callee, args=[ast.Name(id=used)], keywords=[]) if used == parameter:
                node = callee
            case _:
                return ""
    package, _, called = (module.scopes.qualified(node) or "").partition(".")
    return facts_of(called).meaning if package == "numpy" else ""


def _are_doubles(match: Match, *names: str) -> bool:
    return all(match.is_array(name) and match.dtype(name) == "<f8" for name in names)


def _are_double_vectors(match: Match) -> bool:
    return _are_doubles(match, "a", "b") and match.ndim("a") == match.ndim("b") == 1


def _is_modest_and_often(match: Match) -> bool:
    return size(match, "a") <= _MODEST and often(match)


_LOG_SUM = """
def _logsumexp(a):
    peak = a.max() if a.size else np.nan
    if not math.isfinite(peak):
        return scipy.special.logsumexp(a)
    return peak + np.log(np.exp(a - peak).sum())
"""
_LOG_SUM_ALONG = """
def _logsumexp_along(a, axis, keepdims):
    peak = a.max(axis, keepdims=True) if a.size else np.nan
    if not np.isfinite(peak).all():
        return scipy.special.logsumexp(a, axis, keepdims=keepdims)
    total = np.log(np.exp(a - peak).sum(axis, keepdims=True)) + peak
    return total if keepdims else total.squeeze(axis)[()]
"""


def _plain_logsumexp(match: Match) -> Iterator[Rewrite]:
    if match.literal("axis") is None and match.literal("keepdims") is False:
        yield calling(match, _LOG_SUM, "a", saving=0.9)
    else:
        yield calling(match, _LOG_SUM_ALONG, "a, axis, keepdims", saving=0.7)


PLAIN_LOGSUMEXP = SourceRule(
    name="plain-logsumexp",
    cause=PenaltyCause.TINY_OPS,
    explanation="SciPy's `logsumexp` runs dozens of ops to cover weights, signs and infinities. "
    "For finite values, five ops are enough.",
    example=example("return logsumexp(a)", "from scipy.special import logsumexp", a="array(n)"),
    pattern=code(
        "scipy.special.logsumexp(a, axis=axis, keepdims=keepdims)", axis="None", keepdims="False"
    ).where(lambda match: match.is_array("a") and match.dtype("a") in ("<f4", "<f8")),
    replacement=_plain_logsumexp,
    more_examples=[
        example("return scipy.special.logsumexp(a, 1)", "import scipy.special", a="array(n, m)")
    ],
)

_NORMAL = """
def _normal_{name}(x, loc=0.0, scale=1.0):
    mean, sd = np.asarray(loc, float)[()], np.asarray(scale, float)[()]
    if not ((sd > 0).all() if sd.ndim else sd > 0):
        return scipy.stats.norm.{name}(x, loc, scale)
    return {formula}
"""
_FORMULAS = {
    "pdf": "np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * math.sqrt(2 * math.pi))",
    "logpdf": "-0.5 * ((x - mean) / sd) ** 2 - np.log(sd * math.sqrt(2 * math.pi))",
    "cdf": "scipy.special.ndtr((x - mean) / sd)",
    "sf": "scipy.special.ndtr((mean - x) / sd)",
    "logcdf": "scipy.special.log_ndtr((x - mean) / sd)",
    "ppf": "mean + sd * scipy.special.ndtri(x)",
}


def _by_formula(match: Match) -> Iterator[Rewrite]:
    name = match.names[0].rpartition(".")[2]
    given = [key for key in ("loc", "scale") if match.is_given(key)]
    arguments = ", ".join(["a", *(["scale=scale"] if given == ["scale"] else given)])
    yield calling(match, _NORMAL.format(name=name, formula=_FORMULAS[name]), arguments, saving=0.85)


NORMAL_DISTRIBUTION = SourceRule(
    name="normal-distribution",
    cause=PenaltyCause.TINY_OPS,
    explanation="`scipy.stats.norm` checks, broadcasts and masks its arguments on every call. "
    "The formula itself takes a few ops.",
    example=example(
        "return norm.pdf(x, mean, 2.0)",
        "from scipy.stats import norm",
        x="array(n)",
        mean="number()",
    ),
    pattern=code(
        *(f"scipy.stats.norm.{name}(a, loc=loc, scale=scale)" for name in _FORMULAS),
        *(f"scipy.stats.norm.{name}(a, loc, scale=scale)" for name in _FORMULAS),
        *(f"scipy.stats.norm.{name}(a, loc, scale)" for name in _FORMULAS),
        loc="0",
        scale="1",
    ).where(lambda match: match.dtype("a") == "<f8"),
    replacement=_by_formula,
    reorders=True,
    more_examples=[
        example(
            "return norm.cdf(x), norm.logpdf(x, scale=s), norm.ppf(0.3, 1, s), norm.sf(x, s)",
            "from scipy.stats import norm",
            x="number()",
            s="array(n)",
        )
    ],
)

_LAPACK = """
def _lapack_{name}({parameters}):
    if {test}:
        {results}, info = scipy.linalg.lapack.{call}
        if not info{is_sound}:
            return {returned}
    return scipy.linalg.{name}({original})
"""
_FINITE = "0 < a.size < 2**20 and np.isfinite(a).all()"
_SYSTEM = f"b.size and a.shape == (len(b), len(b)) and {_FINITE} and np.isfinite(b).all()"
#: For each wrapper: its parameters, its test, the routine's results, the call, and what it returns.
#: The routines give F order, and the wrappers of newer versions C order.
_ROUTINES = {
    "svd(a, full_matrices=full)": (
        "a, full",
        _FINITE,
        "u, s, vt",
        "dgesdd(a, full_matrices=full)",
        "u.copy(), s, vt.copy()",
    ),
    "solve(a, b)": ("a, b", _SYSTEM, "lu, _, x", "dgesv(a, b)", "x.copy()"),
    "solve_triangular(a, b, lower=lower)": (
        "a, b, lower",
        _SYSTEM,
        "x",
        "dtrtrs(a, b, lower=lower)",
        "x.copy()",
    ),
    "cholesky(a, lower=lower)": (
        "a, lower",
        f"{_FINITE} and len(a) == a.shape[1]",
        "factor",
        "dpotrf(a, lower=lower)",
        "factor.copy()",
    ),
}


def _by_lapack(match: Match) -> Iterator[Rewrite]:
    wrapper = match.pattern.removeprefix("scipy.linalg.")
    name, _, original = wrapper[:-1].partition("(")
    parts = dict(
        zip(("parameters", "test", "results", "call", "returned"), _ROUTINES[wrapper], strict=True)
    )
    # SciPy factorises some matrices in another way, and may then find a pivot of exactly zero.
    is_sound = " and abs(lu.diagonal()).min() > 1e-12 * abs(lu).max()" if name == "solve" else ""
    helper = _LAPACK.format(name=name, original=original, is_sound=is_sound, **parts)
    yield calling(match, helper, parts["parameters"], saving=0.4)


LAPACK_WRAPPER = SourceRule(
    name="lapack-wrapper",
    cause=PenaltyCause.TINY_OPS,
    explanation="On a small matrix, `scipy.linalg` spends longer on checks and on choosing a "
    "routine than on the work. The LAPACK routine can be called directly.",
    example=example(
        "return linalg.svd(a, full_matrices=False)", "from scipy import linalg", a="array(n, m)"
    ),
    pattern=code(*(f"scipy.linalg.{each}" for each in _ROUTINES), full="True", lower="False").where(
        lambda match: (
            _are_doubles(match, *{"a", "b"} & {*match.bindings})
            and match.ndim("a") == 2
            and ("b" not in match.bindings or match.ndim("b") <= 2)
        )
    ),
    pays=small_and_often,
    replacement=_by_lapack,
    more_examples=[
        example(
            "return solve(a, b), solve_triangular(a, b, lower=True), cholesky(a @ a.T)",
            "from scipy.linalg import cholesky, solve, solve_triangular",
            a="invertible(n)",
            b="array(n).copy()",  # SciPy 1.17's `solve` misreads a field of records
        )
    ],
)

#: `corrcoef` squares the values as they are, where `pearsonr` scales them first.
_CORRELATION = guarded(
    "np.corrcoef(a, b)[0, 1]", "len(a) > 2", *(f"1e-100 < np.ptp({x}) < 1e100" for x in "ab")
)
_THIN = {
    "scipy.stats.pearsonr(a, b)[0]": _CORRELATION,
    "scipy.stats.pearsonr(a, b).statistic": _CORRELATION,
}

CORRELATION_WITHOUT_TEST = SourceRule(
    name="correlation-without-test",
    cause=PenaltyCause.TINY_OPS,
    explanation="`pearsonr` also computes a p-value, which takes most of its time and is not used. "
    "`np.corrcoef` gives the coefficient alone.",
    example=example(
        "return pearsonr(a, b)[0]", "from scipy.stats import pearsonr", a="array(n)", b="array(n)"
    ),
    pattern=code(*_THIN).where(_are_double_vectors),
    pays=_is_modest_and_often,
    replacement=written_by(_THIN, saving=0.7),
)

_DISTANCE = """
def _euclidean(a, b):
    distance = math.dist(a.tolist(), b.tolist()) if len(a) == len(b) else math.nan
    return distance if math.isfinite(distance) else scipy.spatial.distance.euclidean(a, b)
"""

DISTANCE_OF_TWO_POINTS = SourceRule(
    name="distance-of-two-points",
    cause=PenaltyCause.TINY_OPS,
    explanation="SciPy's `euclidean` validates both points and passes through three functions. "
    "For short vectors, `math.dist` is many times quicker.",
    example=example(
        "return euclidean(a, b)",
        "from scipy.spatial.distance import euclidean",
        a="array(k)",
        b="array(k)",
    ),
    pattern=code("scipy.spatial.distance.euclidean(a, b)").where(_are_double_vectors),
    pays=lambda match: size(match, "a") <= 64 and often(match),
    replacement=written_as("_euclidean(a, b)", helper=_DISTANCE, saving=0.85),
    traps=[
        example(
            "return distance.euclidean(a, b)",
            "from scipy.spatial import distance",
            a="array(n)",
            b="array(n)",
        )
    ],
)

_BINNED = (
    "scipy.stats.binned_statistic",
    "scipy.stats.binned_statistic_2d",
    "scipy.stats.binned_statistic_dd",
)


def _statistics(site: Site) -> Iterator[Match]:
    module, node = site
    found = operation(module, node)
    if found and found.name in _BINNED and isinstance(node, ast.Call):
        position = 3 if found.name.endswith("2d") else 2
        for function in filter(
            None, [found.keywords.get("statistic"), *found.positional[position:][:1]]
        ):
            match = Match(module, node, "", {"f": function}, (node,))
            # The other names treat a NaN or an empty bin otherwise than the functions do.
            # An empty bin is a list, whose lack of methods makes its statistic NaN.
            if reducer_of(match, "f", methods=("mean", "std")) in ("mean", "sum", "std"):
                yield match


def _binned_dtypes(match: Match) -> set[str]:
    calls = match.module.seen.library_calls(match.node)
    given = (dict(zip(call.names, call.arguments, strict=False)).get("values") for call in calls)
    return {getattr(values, "dtype", "") for values in given}


def _by_name(match: Match) -> Iterator[Rewrite]:
    rewrite = hinted(match, "", saving=0.75)
    rewrite.draft.replace(match["f"], rewrite.draft.fill(repr(reducer_of(match, "f"))))
    yield rewrite


STATISTIC_BY_CALLBACK = SourceRule(
    name="statistic-by-callback",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Given a function, `binned_statistic` collects the values of each bin in Python. "
    "Given the statistic's name, it counts them all at once.",
    example=example(
        "return stats.binned_statistic(x, v, lambda v: np.mean(v), bins=3)[0]",
        "from scipy import stats",
        x="np.arange(n)",
        v="array(n)",
    ),
    pattern=_statistics,
    conditions=[
        where(
            "the values are float64",
            lambda match: _binned_dtypes(match) == {"<f8"},
            example(
                "return stats.binned_statistic(x, v, lambda v: np.sum(v), bins=1)[0]",
                "from scipy import stats",
                x="np.arange(n)",
                v="np.full(n, 2**62)",
            ),
        )
    ],
    replacement=_by_name,
    reorders=True,
    traps=[
        example(
            "return stats.binned_statistic(x, v, lambda v: v.sum(), bins=9)[0]",
            "from scipy import stats",
            x="np.arange(n)",
            v="array(n)",
        ),
    ],
)
