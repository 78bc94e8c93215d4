"""Single random draws whose checks cost more than the draw. The stream stays the same."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.gathers import is_integer
from ndprof.rules.expressions.sizes import often
from ndprof.rules.patterns import Match, ran_plainly
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import guarded, rewritten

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
            if is_known and len(targets) == 1 and ran_plainly(module, node):
                yield Match(module, node, targets.pop(), {"source": source} | bindings, (node,))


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


def _scaled_draw(match: Match) -> Iterator[Rewrite]:
    low, high = (match.literal(n) if n in match.bindings else k for k, n in enumerate(_BOUNDS))
    if (low, high) == (0, 1):
        template = "source.random()"
    else:
        width = "high" if low == 0 else "(high - low)"
        template = f"{'' if low == 0 else 'low + '}{width} * source.random()"
        if any(each.name == "numpy.float64" for n in _BOUNDS for each in match.types(n)):
            template = f"float({template})"
        is_fixed = isinstance(low, int | float) and isinstance(high, int | float) and low <= high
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
        example(
            "return rng.uniform(0, x), rng.uniform(low=y, high=x + y)",
            rng="np.random.default_rng(1)",
            x="number()",
            y="number('f8')",
        ),
    ],
    traps=[example("return np.random.uniform(-x, x)", x="1.0 if n == 5 else 1e308")],
)
