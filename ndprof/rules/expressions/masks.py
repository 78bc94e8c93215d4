"""Masks that gather and scatter, where one pass over the whole arrays is quicker."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ndprof.model.findings import PenaltyCause
from ndprof.rules.conditions import where
from ndprof.rules.expressions.formulas import ends_of, formula, steps_of
from ndprof.rules.expressions.gathers import is_mask
from ndprof.rules.expressions.sizes import large
from ndprof.rules.patterns import Match, code, is_same_value, literal
from ndprof.rules.rule import Rewrite, Site, SourceRule, example
from ndprof.rules.templates import guarded, rewritten, variants, written_as
from ndprof.source.effects import is_pure
from ndprof.source.operands import OPERATORS
from ndprof.source.types import type_of

_SIGNS = ("", "+", "-", "*", "/")


def _masks_whole(match: Match) -> bool:
    """Whether the mask has an element for each of the array's."""
    is_numeric = match.is_array("a") and match.dtype("a")[1] in "biufc"
    return is_numeric and is_mask(match, "m", match.ndim("a"))


_STORE = code(*(f"a[m] {sign}= v" for sign in _SIGNS)).where(_masks_whole)


def _masked_updates(site: Site) -> Iterator[Match]:
    """Find a store of a formula over numbers and over arrays under the same mask."""
    module, seen = site.module, site.module.seen
    for store in _STORE(site):
        bindings = {"a": store["a"], "m": store["m"]}
        ops: list[ast.AST] = [*store.ops, *steps_of(module, store["v"])]
        for end in ends_of(module, store["v"]):
            if seen.is_number(end):
                bindings[f"x{len(bindings)}"] = end
            elif isinstance(end, ast.Subscript) and is_same_value(module, end.slice, store["m"]):
                bindings[f"x{len(bindings)}"] = end.value
                ops.append(end)
            else:
                return
        match = replace(store, bindings=bindings, ops=tuple(ops))
        arrays = [name for name, node in bindings.items() if not seen.is_number(node)]
        is_alike = all(match.is_array(name, match.ndim("a")) for name in arrays)
        is_gathered = len(arrays) > 2 or isinstance(site.node, ast.AugAssign)
        if is_alike and is_gathered and all(is_pure(module, n) for n in bindings.values()):
            yield match


def _value(match: Match) -> ast.expr:
    assert isinstance(match.node, ast.Assign | ast.AugAssign)
    return match.node.value


def _keeps_dtype(match: Match) -> bool:
    seen, value = match.module.seen, _value(match)
    results = [call.result for call in seen.calls(match.node) if call.op.inputs]
    types = set(map(type_of, filter(None, results))) if seen.is_number(value) else seen.types(value)
    is_widened = seen.is_number(value) and not all(t.is_python_number for t in seen.types(value))
    return {each.dtype for each in types} == {match.dtype("a")} and not is_widened


def _under_mask(whole: ast.expr) -> str:
    """Return a formula of one ufunc as a call that writes into `a` where `m` is true."""
    match whole:
        case ast.BinOp(left, op, right):
            ufunc, operands = f"np.{OPERATORS[type(op)]}", [left, right]
        case ast.Call(function, operands) if ast.unparse(function).startswith("np."):
            ufunc = ast.unparse(function)
        case _:
            return ""
    is_single = all(type(o) is ast.Name or literal(o) is not NotImplemented for o in operands)
    call = f"{ufunc}({', '.join(map(ast.unparse, operands))}, out=a, where=m)"
    return call if is_single and ufunc not in ("np.clip", "np.where") else ""


def _everywhere(match: Match) -> Iterator[Rewrite]:
    module, value = match.module, _value(match)
    names = [name for name in match.bindings if name.startswith("x")]
    whole = formula(module, value, dict(zip(ends_of(module, value), names, strict=True)))
    if sign := match.pattern.split()[1][:-1]:
        whole = ast.unparse(ast.parse(f"a {sign} ({whole})"))
    if direct := _under_mask(ast.parse(whole, mode="eval").body):
        yield rewritten(match, direct, saving=0.4, variant="where")
    stores = [f"np.putmask(a, m, {whole})", f"a[...] = np.where(m, {whole}, a)"]
    # What is computed outside the mask is dropped, and so are its warnings.
    quiet = 'with np.errstate(all="ignore"):\n    ' if match.names[1:] or sign else ""
    yield from variants(match, [quiet + store for store in stores], saving=0.4)


MASKED_UPDATE = SourceRule(
    name="masked-update",
    cause=PenaltyCause.TEMPORARIES,
    explanation="A mask gathers each operand into a temporary, and scatters the result back. A "
    "single op can take the mask as `where`. A longer formula is computed on the whole arrays and "
    "selected once. Its floating-point warnings are turned off, or elements outside the mask could"
    " cause them.",
    example=example("a[m] = x[m] + y[m]", a="array(n)", x="array(n)", y="array(n)", m="mask(n)"),
    pattern=_masked_updates,
    conditions=[
        where(
            "the values have the dtype of the target",
            _keeps_dtype,
            example("a[m] = x[m] / 2", a="array(n, dtype='i8')", x="array(n)", m="mask(n)"),
        ),
        where(
            "no integer is raised to a power, which can fail outside the mask",
            lambda match: "power" not in match.names or match.dtype("a")[1] in "fc",
            example("a[a > 0] = 2 ** a[a > 0]", a="array(n, dtype='i8')"),
        ),
    ],
    pays=large("a"),
    replacement=_everywhere,
    more_examples=[
        example("a[a > 0] = a[a > 0] ** -1.5", a="array(n, m)"),
        example(
            "a[m] -= s * np.log(x[m])\na[~m] *= 2", a="array(n)", x="array(n)", s="2.0", m="mask(n)"
        ),
    ],
    traps=[
        example("a[m] = x[~m]", a="array(2)", x="array(2)", m="np.array([True, False])"),
        example(
            'with np.errstate(all="raise"):\n    a[m] = np.log(a[m])', a="array(n)", m="mask(n)"
        ),
    ],
)


def _holds_value(match: Match) -> bool:
    """Whether `v` is a number that the array's dtype takes without a cast that could differ."""
    value, kind = match.type("v"), match.dtype("a")[1]
    if value is None or not value.is_number:
        return False
    is_small = isinstance(match.literal("v"), int) and match.literal("v") in range(128)
    fits = value.is_python_number and (
        (kind == "f" and value.kind != "c") or (is_small and kind != "b")
    )
    return fits or value.dtype == match.dtype("a")


MASKED_FILL = SourceRule(
    name="masked-fill",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Assigning through a mask is slow where true and false alternate often. `putmask` "
    "has a quicker loop.",
    example=example("a[m] = 0", a="array(n, k)", m="mask(n, k)"),
    pattern=code("a[m] = v").where(lambda match: _masks_whole(match) and _holds_value(match)),
    pays=large("a"),
    replacement=written_as("np.putmask(a, m, v)", saving=0),
)

_CLAMPS = {
    f"a[{test}] = v": f"np.{extreme}(a, v, out=a)"
    for extreme, sign, mirror in (("maximum", "<", ">"), ("minimum", ">", "<"))
    for equal in ("", "=")
    for test in (f"a {sign}{equal} v", f"v {mirror}{equal} a")
}


def _clamped(match: Match) -> Iterator[Rewrite]:
    template = _CLAMPS[match.pattern]
    if match.dtype("v")[1] == "f" and match.literal("v") is NotImplemented:
        template = f"if not np.isnan(v):\n    {template}"
    yield from variants(match, [template], saving=0)


CLAMP_THROUGH_MASK = SourceRule(
    name="clamp-through-mask",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Values beyond a limit are found with a mask and then set to that limit. "
    "`maximum` or `minimum` does that in one pass, with no mask.",
    example=example("a[a < 0] = 0", a="array(n, m)"),
    pattern=code(*_CLAMPS).where(
        lambda match: match.is_array("a") and match.dtype("a")[1] in "iuf" and _holds_value(match)
    ),
    pays=large("a"),
    replacement=_clamped,
    more_examples=[example("a[top <= a] = top", a="array(n)", top="number()")],
)


def _times_mask(match: Match) -> Iterator[Rewrite]:
    total = "(a * m).sum()" + (" / np.count_nonzero(m)" if match.names[0] == "mean" else "")
    test = "np.isfinite(a).all()" if match.dtype("a")[1] == "f" else ""
    yield from variants(match, [guarded(total, test)], saving=0)


SUM_UNDER_MASK = SourceRule(
    name="sum-under-mask",
    cause=PenaltyCause.SLOW_IDIOM,
    explanation="Elements are selected with a mask, which is slow, only to be summed. Multiplying "
    "by the mask and summing gives the same.",
    example=example("return a[m].sum()", a="array(n)", m="mask(n)"),
    pattern=code("np.sum(a[m])", "np.mean(a[m])", "np.sum(a, where=m)").where(
        lambda match: (
            _masks_whole(match) and match.dtype("a") == match.result.dtype in ("<f8", "<i8")
        )
    ),
    pays=large("a"),
    replacement=_times_mask,
    more_examples=[example("return np.mean(a[a > 1]), a.sum(where=a < 2)", a="array(n, m)")],
)
