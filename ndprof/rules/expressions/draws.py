"""Random draws whose checks cost more than the draw. The stream stays the same."""

import ast
import math
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.gathers import is_integer
from ndprof.rules.expressions.sizes import often
from ndprof.rules.patterns import Match, ran_plainly
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import guarded, name_of, rewritten
from ndprof.source.draft import Draft
from ndprof.source.effects import is_path
from ndprof.source.module import Module

_BOUNDS = "low", "high"
_WEIGHTED = """
def _weighted_index(source, count, p):
    totals = p.cumsum()
    if len(p) != count or not count or not (abs(totals[-1] - 1) < 1e-9 and p.min() >= 0):
        return source.choice(count, p=p)
    totals /= totals[-1]
    return int(totals.searchsorted(source.random(), "right"))
"""


def _draws(site: Site, method: str, *forms: tuple[str, ...]) -> Iterator[Match]:
    """Find a method of `np.random` or of a generator, with one of some lists of parameters."""
    module, node = site
    match node:
        case ast.Call(ast.Attribute(source, name), positional, given) if name == method:
            bindings = dict(zip(forms[-1], positional, strict=False))
            bindings |= {each.arg or "": each.value for each in given}
            is_known = len(bindings) == len(positional) + len(given) and (*bindings,) in forms
            targets = {call.op.target for call in module.seen.calls(node)}
            is_plain = len(targets) == 1 and ran_plainly(module, node)
            if is_known and is_plain and _is_generator(module, source, method):
                yield Match(module, node, targets.pop(), {"source": source} | bindings, (node,))


def _is_generator(module: Module, source: ast.expr, method: str) -> bool:
    """Whether it has the other methods too. After `self.choice = rng.choice`, `self` has not."""
    name = module.scopes.qualified(source)
    if name and (name == "numpy.random" or "." not in name):  # a module
        return name == "numpy.random"
    return all(isinstance(each, ast.FunctionDef) for each in module.project.members(method))


def _single_choices(site: Site) -> Iterator[Match]:
    for match in _draws(site, "choice", ("a",), ("a", "p")):
        # The second parameter by position is the size.
        yield from [match] if len(getattr(match.node, "args", ())) == 1 else ()


def _by_index(match: Match) -> Iterator[Rewrite]:
    count = "len(a)" if match.is_array("a", 1) else "a" if is_integer(match, "a") else ""
    helper = _WEIGHTED if "p" in match.bindings else ""
    if not count or (helper and not (match.is_array("p", 1) and match.dtype("p") == "<f8")):
        return
    if helper:
        index = f"_weighted_index(source, {count}, p)"
    elif "Generator" in match.pattern:
        index = f"int(source.integers({count}))"
    else:
        index = f"source.randint({count})"
    template = index if count == "a" else f"a[{index}]"
    yield rewritten(match, template, helper=helper, saving=0.5, benchmark=None)


CHOICE_OF_ONE = SourceRule(
    name="choice-of-one",
    cause=PenaltyCause.TINY_OPS,
    explanation="`choice` takes far longer to convert and check its arguments than to draw one "
    "item. Drawing an index directly gives the same item, and the same random numbers afterwards.",
    example=example("return np.random.choice(a)", a="array(n)"),
    pattern=_single_choices,
    pays=often,
    replacement=_by_index,
    more_examples=[
        example(
            "return np.random.choice(n), np.random.choice(n, p=w / w.sum())", n="n", w="array(n)"
        ),
        example(
            "return rng.choice(w), rng.choice(len(w)), rng.choice(w, p=w / w.sum())",
            rng="np.random.default_rng(1)",
            w="array(n)",
        ),
    ],
)


def _are_floats(match: Match) -> bool:
    names = match.bindings.keys() - {"source"}
    types = [match.type(name) for name in names if type(match.literal(name)) is not int]
    return all(each and each.name in ("float", "numpy.float64") for each in types)


def _fixed(module: Module, node: ast.expr) -> float | None:
    """Return the value of a bound such as `-1` or `2 * np.pi`."""
    match node:
        case ast.Constant(int() | float() as value):
            return value
        case ast.UnaryOp(ast.USub(), operand) if (size := _fixed(module, operand)) is not None:
            return -size
        case ast.BinOp(ast.Constant(int() | float() as factor), ast.Mult(), right):
            return None if (size := _fixed(module, right)) is None else factor * size
    return math.pi if module.scopes.qualified(node) in ("math.pi", "numpy.pi") else None


def _width(match: Match, low: float | None, high: float | None) -> str:
    if low == 0:
        return "high"
    start, end = map(match.literal, _BOUNDS)
    if type(start) is int and type(end) is int:
        return str(end - start)
    is_negated = ast.dump(match["low"]) == ast.dump(ast.UnaryOp(ast.USub(), match["high"]))
    is_symmetric = (high and low == -high) or (is_negated and is_path(match["high"]))
    return "2 * high" if is_symmetric else "(high - low)"


def _scaled_draw(match: Match) -> Iterator[Rewrite]:
    low, high = (
        _fixed(match.module, match[name]) if name in match.bindings else default
        for default, name in enumerate(_BOUNDS)
    )
    if (low, high) == (0, 1):
        template = "source.random()"
    else:
        is_fixed = low is not None and high is not None and 0 <= high - low < math.inf
        width = _width(match, low, high)
        template = f"{'' if low == 0 else 'low + '}{width} * source.random()"
        if any(each.name == "numpy.float64" for n in _BOUNDS for each in match.types(n)):
            template = f"float({template})"
        template = guarded(template, "" if is_fixed else f"0 < {width.strip('()')} < math.inf")
    yield rewritten(match, template, saving=0.7, benchmark=None)


UNIFORM_OF_ONE = SourceRule(
    name="uniform-of-one",
    cause=PenaltyCause.TINY_OPS,
    explanation="`uniform` turns its bounds into arrays before it draws one number. Scaling a draw "
    "of `random` gives the same number, and the same ones afterwards.",
    example=example("return np.random.uniform(-1, x)", x="number()"),
    pattern=lambda site: filter(_are_floats, _draws(site, "uniform", (), _BOUNDS)),
    pays=often,
    replacement=_scaled_draw,
    more_examples=[
        example("return np.random.uniform(), np.random.uniform(0, 1.0), np.random.uniform(2, 5)"),
        example("return np.random.uniform(-np.pi, np.pi), np.random.uniform(0, 2 * np.pi)"),
        example(
            "return rng.uniform(0, x), rng.uniform(low=y, high=x + y)",
            rng="np.random.default_rng(1)",
            x="number()",
            y="number('f8')",
        ),
    ],
    traps=[
        example("return np.random.uniform(-x, x)", x="1.0 if n == 5 else 1e308"),
        example("return Walk().uniform(2, 5)", "class Walk:\n    uniform = np.random.uniform"),
    ],
)

#: The method with which SciPy draws from each distribution, before it scales and shifts.
_STANDARD_DRAWS = {
    "norm.rvs": "standard_normal",
    "uniform.rvs": "random",
    "expon.rvs": "standard_exponential",
}
#: About what its checks take. Beside a large draw, they and the copies hardly count.
_RVS_NS = 20_000
#: For a scale of 0 SciPy draws nothing, and for a negative one it raises.
_RVS = """
def _{name}_rvs(loc=0.0, scale=1.0, size=None):
    if isinstance(loc, int | float) and isinstance(scale, int | float) and scale > 0:
        return np.random.{method}(() if size is None else size) * scale + loc
    return scipy.stats.{name}.rvs(loc, scale, size)
"""


def _scipy_draws(site: Site) -> Iterator[Match]:
    module, node = site
    if isinstance(node, ast.Call) and module.seen.library_calls(node):
        package, _, name = (module.scopes.qualified(node.func) or "").rpartition(".stats.")
        has_no_state = {each.arg for each in node.keywords} <= {"loc", "scale", "size"}
        is_plain = not (node.args[3:] or any(isinstance(each, ast.Starred) for each in node.args))
        if package == "scipy" and name in _STANDARD_DRAWS and has_no_state and is_plain:
            yield Match(module, node, name, ops=(node,))


def _shares_the_stream(match: Match) -> bool:
    stores = (node for _, node in match.module.project.named_members("random_state"))
    return all(ast.unparse(n.value) == "self" for n in stores if isinstance(n, ast.Attribute))


def _standard_draw(match: Match) -> Iterator[Rewrite]:
    call = match.node
    assert isinstance(call, ast.Call)
    helper = _RVS.format(
        name=match.pattern.removesuffix(".rvs"), method=_STANDARD_DRAWS[match.pattern]
    )
    draft = Draft(match.module, call)
    draft.replace(call.func, draft.define(name_of(helper), helper))
    each_ns = match.module.seen.own_nanoseconds(call) / match.module.seen.count(call)
    yield Rewrite(draft, call, saving=min(_RVS_NS / max(each_ns, 1), 0.9), affected=[call])


_STATS = "from scipy import stats"

DRAW_THROUGH_SCIPY = SourceRule(
    name="draw-through-scipy",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`rvs` takes far longer to check its arguments than to draw a few numbers "
    "from `np.random`. Drawing directly gives the same numbers, and the same ones afterwards.",
    example=example("return stats.norm.rvs(1.5, s, size=n)", _STATS, s="number()", n="n"),
    pattern=_scipy_draws,
    conditions=[
        where(
            "the program gives no distribution a `random_state` of its own",
            _shares_the_stream,
            example(
                """
                old, stats.norm.random_state = stats.norm.random_state, 1
                drawn = stats.norm.rvs(size=3)
                stats.norm.random_state = old
                return drawn
                """,
                _STATS,
            ),
        )
    ],
    replacement=_standard_draw,
    more_examples=[
        example(
            "return stats.uniform.rvs(), stats.expon.rvs(scale=s), stats.norm.rvs(s, 2, (n, 2))",
            _STATS,
            s="number()",
            n="n",
        )
    ],
    traps=[
        example("return stats.norm.rvs(0, s, 3)", _STATS, s="float(n - 3)"),
        example(
            "return stats.norm.rvs(a), stats.uniform.rvs(random_state=1)", _STATS, a="array(n)"
        ),
    ],
)
