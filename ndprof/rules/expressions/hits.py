"""Masks whose hits are listed in a slow way, or listed only to be counted or to take one."""

from collections.abc import Iterator

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.gathers import is_mask
from ndprof.rules.expressions.sizes import LARGE, large
from ndprof.rules.patterns import Match, code
from ndprof.rules.rule import Rewrite, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, written_as


def _listed_flat(match: Match) -> Iterator[Rewrite]:
    name, mask = match.names[0], "a" if match.dtype("a") == "|b1" else "a != 0"
    template = f"np.{name}({mask})"
    if match.ndim("a") > 1 and name != "flatnonzero":
        template = f"np.unravel_index(np.flatnonzero({mask}), a.shape)"
        if match.ndim("a") == 2:
            template = f"np.divmod(np.flatnonzero({mask}), a.shape[1])"
        template = f"np.transpose({template})" if name == "argwhere" else template
    if template != match.pattern:
        yield rewritten(match, template, saving=0)


NONZERO_OF_FLAT_MASK = SourceRule(
    name="nonzero-of-flat-mask",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="`nonzero` is fast only on a one-dimensional array of booleans. Find the flat "
    "indices, and work out those of each axis from them.",
    example=example("return np.nonzero(a)", a="array(n, m)"),
    pattern=code(
        *(f"np.{name}(a)" for name in ("nonzero", "where", "argwhere", "flatnonzero"))
    ).where(lambda match: match.is_array("a") and match.dtype("a")[1] in "biuf"),
    pays=large("a", 8 * LARGE),
    replacement=_listed_flat,
    more_examples=[example("return np.argwhere(a > 2), np.where(a[0, 0])", a="array(n, m, k)")],
)

_LISTINGS = ("np.where(i)[0]", "np.nonzero(i)[0]", "np.flatnonzero(i)")
_COUNTS = [f"len({listed})" for listed in (*_LISTINGS, "np.argwhere(i)", "a[i]")] + [
    f"{listed}.{count}" for listed in (*_LISTINGS, "a[i]") for count in ("size", "shape[0]")
]

COUNT_BY_SELECTING = SourceRule(
    name="count-by-selecting",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Elements or their indices are gathered only to be counted. "
    "`count_nonzero` counts without gathering.",
    example=example("return len(np.where(i)[0])", i="mask(n, m)"),
    pattern=code(*_COUNTS).where(
        lambda match: (
            match.is_array("i")
            and ("a" not in match.bindings or is_mask(match, "i", match.ndim("a") or -1))
        )
    ),
    pays=large("i", LARGE // 4),
    replacement=written_as("int(np.count_nonzero(i))", saving=0.85),
    more_examples=[example("return len(a[a > 1]), np.flatnonzero(a).size", a="array(n)")],
)


def _by_argmax(match: Match) -> Iterator[Rewrite]:
    is_last = match.pattern.endswith(("[-1]", ".max()"))
    found = "len(i) - 1 - i[::-1].argmax()" if is_last else "i.argmax()"
    yield rewritten(match, guarded(found, "i.any()"), saving=0.7)


FIRST_OF_ALL_HITS = SourceRule(
    name="first-of-all-hits",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="The indices of all true elements are listed, and only one is used. `argmax` of "
    "the mask stops at the first.",
    example=example("return np.where(i)[0][0]", i="mask(n)"),
    pattern=code(
        *(
            f"{listed}{pick}"
            for listed in _LISTINGS
            for pick in ("[0]", "[-1]", ".min()", ".max()")
        ),
        "np.argwhere(i)[0][0]",
        "np.argwhere(i)[0, 0]",
    ).where(lambda match: match.is_array("i", 1)),
    conditions=[
        where(
            "`i` is a mask",
            lambda match: is_mask(match, "i"),
            example("return np.where(i)[0][0]", i="array(n)"),
        )
    ],
    pays=large("i"),
    replacement=_by_argmax,
    more_examples=[example("return np.flatnonzero(a > 1)[-1]", a="array(n)")],
)
