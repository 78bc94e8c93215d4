"""Single random draws whose checks cost more than the draw. The stream stays the same."""

import ast
from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.expressions.gathers import is_integer
from ndprof.rules.expressions.sizes import often
from ndprof.rules.patterns import Match, ran_plainly
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import rewritten

_WEIGHTED = """
def _weighted_index(source, count, p):
    totals = p.cumsum()
    if len(p) != count or not count or not (abs(totals[-1] - 1) < 1e-9 and p.min() >= 0):
        return source.choice(count, p=p)
    totals /= totals[-1]
    return int(totals.searchsorted(source.random(), "right"))
"""


def _single_choices(site: Site) -> Iterator[Match]:
    """Find `choice(a)` and `choice(a, p=p)` of `np.random`, or of a generator."""
    module, node = site
    match node:
        case ast.Call(func=ast.Attribute(value=source, attr="choice"), args=[a], keywords=given):
            bindings = {"source": source, "a": a} | {each.arg or "": each.value for each in given}
            targets = {call.op.target for call in module.seen.calls(node)}
            is_single = len(targets) == 1 and bindings.keys() <= {"source", "a", "p"}
            if is_single and ran_plainly(module, node):
                yield Match(module, node, targets.pop(), bindings, (node,))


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
